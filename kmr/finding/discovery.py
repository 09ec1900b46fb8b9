"""Find each scene once among folders, globs and files, and say where its outputs belong."""

import contextlib
import hashlib
import os
import posixpath
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from kmr.errors import InputError, UsageError
from kmr.files import names
from kmr.files.sidecars import files_behind, is_vrt
from kmr.finding.recognition import Recogniser
from kmr.finding.searching import expand
from kmr.finding.stacks import group_stacks
from kmr.platform.system import slashed
from kmr.scene.masks import is_template, name_for, split_values
from kmr.sources.formats import envi
from kmr.sources.opening import product_driver
from kmr.sources.stems import dataset_stem, is_named_whole


@dataclass(frozen=True)
class Found:
    files: tuple[str, ...]
    """One, the bands of a stack, or the folder of a series."""
    folder: str
    """Where its outputs go, within the output folder."""
    stems: tuple[str, ...]
    """What its outputs may be called: its own stem, then that with its extension, then that with a hash."""
    contested: int
    """How many of those another scene of the batch would want too."""
    key: str
    """What decides its shard. It depends on no other scene, and not on where a searched folder is mounted."""

    dates: tuple[str, ...] = ()
    """If it is a series, the files of that."""

    @property
    def inputs(self) -> tuple[str, ...]:
        return self.dates or self.files

    @property
    def path(self) -> str:
        return self.files[0]

    def shard(self, count: int) -> int:
        return int.from_bytes(hashlib.sha256(os.fsencode(self.key)).digest()) % count + 1


def find_scenes(
    inputs: Iterable[str],
    recursive: bool,
    exclude: Iterable[str] = (),
    out: str | None = None,
    stack: bool = False,
    masks: Iterable[Any] = (),
) -> list[Found]:
    """`exclude` holds files that are no scenes, and so do `masks`, as `--mask` gives them. `out` is not searched."""
    recogniser, seen = Recogniser(takes_band_files=stack), set(map(_identity, exclude))
    mask_names = [split_values(mask)[0] for mask in masks if isinstance(mask, str)]
    seen |= set(map(_identity, mask_names))
    roots, keys = _search(inputs, recursive, out, recogniser, seen)
    top, stems = names.common_folder(roots), {path: _stem(path) for path in keys}
    # A mask of each scene's own may lie among the scenes.
    owned = (
        name_for(name, names.identity(path), stems[path]) for name in mask_names if is_template(name) for path in keys
    )
    if own_masks := set(map(_identity, owned)):
        keys = {path: key for path, key in keys.items() if _identity(path) not in own_masks}
    groups = _grouped(keys, stems, stack)
    places = [(folder_under(top, files[0]), stem_choices(files[0], stem)) for files, stem, _ in groups]
    wanted = Counter((folder, stem.lower()) for folder, choices in places for stem in choices[:-1])
    found = [
        Found(files, folder, choices, sum(wanted[folder, stem.lower()] > 1 for stem in choices[:-1]), key)
        for (files, _, key), (folder, choices) in zip(groups, places, strict=True)
    ]
    return sorted(found, key=lambda scene: scene.path)


def _search(
    inputs: Iterable[str], recursive: bool, out: str | None, recogniser: Recogniser, seen: set[str]
) -> tuple[list[str], dict[str, str]]:
    """The folders that were searched or named, and each scene that is not yet `seen`, with its key."""
    roots, keys, has_named, has_searched = [], {}, False, False
    for entry in inputs:
        root, paths = expand(entry, recursive, out)
        has_searched |= root is not None
        has_named |= root is None
        for path in paths:
            scene = recogniser.scene_of(path, is_named=root is None)
            if scene and root is None and os.path.exists(path):
                roots.append(os.path.dirname(os.path.abspath(path)))
            if scene and (identity := _identity(scene)) not in seen:
                seen.add(identity)
                keys[scene] = named_key(scene) if root is None else names.relative(scene, root)
        if root is not None:
            roots.append(os.path.abspath(root))
    if has_named and not has_searched and not keys:
        raise UsageError("none of these files is a scene: to read scenes from a list, use kmr batch --list FILE")
    return roots, keys


def _grouped(keys: dict[str, str], stems: dict[str, str], stack: bool) -> list[tuple[tuple[str, ...], str, str]]:
    """Each scene's files, stem and key. Under `--stack`, loose files that belong together are one scene."""
    groups: list[tuple[tuple[str, ...], str, str]] = [
        ((path,), stems[path], key) for path, key in keys.items() if not stack or product_driver(path)
    ]
    if stack:
        groups += [
            (files, name or "stack", posixpath.join(posixpath.dirname(keys[files[0]]), name))
            for files, name in group_stacks({path: stems[path] for path in keys if not product_driver(path)})
        ]
    return groups


def input_files(scenes: Iterable[Found]) -> Iterable[str]:
    """The local files that the scenes are made of, as far as their names and VRTs tell."""
    for path in (path for scene in scenes for path in scene.inputs):
        whole = names.absolute(path)
        yield names.outer_file(whole)
        if is_vrt(whole) and not names.is_remote(whole):
            with contextlib.suppress(InputError):
                yield from files_behind(whole)


def _identity(path: str) -> str:
    return names.real(path) if os.path.exists(path) else names.identity(path)


def named_key(path: str) -> str:
    """The same from any working folder. A URL that ends in a file's name counts without its query, signed or not."""
    if os.path.lexists(path):
        folder, name = os.path.split(slashed(path).rstrip("/"))
        return posixpath.join(names.real(folder), name)
    whole = names.absolute(path)
    return names.shown(whole) if envi.has_own_format(names.file_of(whole)) else names.identity(path)


def _stem(path: str) -> str:
    if product := product_driver(path):
        return product[0].product_stem(product[1])
    header = envi.header_beside(path) if os.path.exists(path) else None
    return dataset_stem(path, bool(header and is_named_whole(path, header)))


def stem_choices(path: str, stem: str) -> tuple[str, ...]:
    extension = "".join(
        char if char.isalnum() else "_" for char in os.path.splitext(names.shown(names.file_of(path)))[1]
    )
    digest = hashlib.sha256(os.fsencode(_identity(path))).hexdigest()[:8]
    return tuple(dict.fromkeys([stem, stem + extension, f"{stem}_{digest}"]))


def folder_under(top: str, path: str) -> str:
    return os.path.relpath(os.path.dirname(os.path.abspath(path)), top) if top and os.path.exists(path) else "."
