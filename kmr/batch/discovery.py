"""Find each scene once among folders, globs and files, and say where its outputs belong."""

import functools
import glob
import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kmr.errors import InputError, UsageError
from kmr.io import envi
from kmr.io.documents import read_text
from kmr.io.names import is_virtual
from kmr.io.publish import staging_folder
from kmr.io.rasters import dataset_stem, is_named_whole

_RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".png", ".jpg", ".jpeg", ".img", ".bsq", ".bil", ".bip", ".pix"}
_RASTER_SUFFIXES |= {".ntf", ".nitf", ".nc", ".h5", ".he5", ".hdf", ".gtiff"}
_OTHER_SUFFIXES = re.compile(
    r"\.(xml|ovr|msk|aux|rrd|prj|[a-z0-9]{2}w|wld|rpb|imd|sta|enp|sli|qml|json|geojson|csv|tsv|txt|md|log|html|pdf|gpkg"
    r"|shp|shx|dbf|cpg|md5|sha256|sh|py|part|partial|filepart|tmp|crdownload)$",
    re.IGNORECASE,
)
_BAND_NUMBERS = (
    re.compile(r"(.*)(?:^|[_.\- ])b(?:and)?_?\d{1,3}a?($|[_.\- ].*)", re.IGNORECASE),
    re.compile(r"(.*)[_.\- ]\d{1,3}()"),
)
_OUTPUT_NAME = re.compile(r"(.*)_(?:(?:classes|regions)\.(?:tif|img|hdr)|preview\.png)", re.DOTALL)


@dataclass(frozen=True)
class Found:
    files: tuple[str, ...]
    """One, or the bands of a stack."""
    folder: str
    """Where its outputs go, within the output folder."""
    stem: str
    has_namesake: bool
    key: str
    """What decides its shard. It depends on no other scene, and not on where a folder is mounted."""

    @property
    def path(self) -> str:
        return self.files[0]

    def shard(self, count: int) -> int:
        return int.from_bytes(hashlib.sha256(os.fsencode(self.key)).digest()) % count + 1


def read_list(path: str) -> list[str]:
    """A path or a glob per line. Relative ones are tried from the working folder, then from the list's."""
    entries = []
    for line in read_text("/dev/stdin" if path == "-" else path).split("\n"):
        entry = line.strip()
        if not os.path.lexists(entry):
            entry = re.sub(r"""^(["'])(.*)\1$""", r"\2", entry.rstrip(",;\t "))
        if entry and not entry.startswith("#"):
            entry = os.path.expanduser(entry)
            beside = os.path.join(os.path.dirname(path), entry)
            entries.append(
                beside if not os.path.lexists(entry) and (os.path.lexists(beside) or glob.glob(beside)) else entry
            )
    return entries


def find_scenes(
    inputs: Iterable[str], recursive: bool, exclude: Iterable[str] = (), out: str | None = None, stack: bool = False
) -> list[Found]:
    """`exclude` holds files that are no scenes, such as the mask, and `out` is a folder not to search."""
    listing = functools.cache(lambda folder: sorted(os.listdir(folder or ".")))
    seen = {os.path.realpath(path) for path in exclude}
    roots, scenes, has_named, has_searched = [], [], False, False
    for entry in inputs:
        root, paths = _expand(entry, recursive, out)
        has_searched |= root is not None
        has_named |= root is None
        for path in paths:
            scene = _scene_of(path, listing, is_named=root is None)
            if scene and (identity := os.path.realpath(scene)) not in seen:
                seen.add(identity)
                scenes.append((scene, os.path.abspath(scene) if root is None else os.path.relpath(scene, root)))
        if root is not None or (os.path.exists(entry) and _scene_of(entry, listing, is_named=True)):
            roots.append(os.path.abspath(os.path.dirname(entry) if root is None else root))
    if has_named and not has_searched and not scenes:
        raise UsageError("none of these files is a scene: to read scenes from a list, use kmr batch --list FILE")

    top = os.path.commonpath(roots) if roots else ""
    groups = _stacks(scenes) if stack else [((path,), _stem(path), key) for path, key in scenes]
    places = [(_folder_under(top, files[0]), stem) for files, stem, _ in groups]
    counts = Counter((folder, stem.lower()) for folder, stem in places)
    found = [
        Found(files, folder, stem, counts[folder, stem.lower()] > 1, key)
        for (files, _, key), (folder, stem) in zip(groups, places, strict=True)
    ]
    return sorted(found, key=lambda scene: scene.path)


def _stacks(scenes: list[tuple[str, str]]) -> list[tuple[tuple[str, ...], str, str]]:
    """Files of one folder whose names differ only in a band number, as (files, stem, key).

    Files with no band number, such as quality masks, are left out, unless the folder has no others.
    """
    groups: dict[tuple[str, str | None], list[tuple[str, str]]] = defaultdict(list)
    for path, key in scenes:
        stem = _stem(path)
        number = next(filter(None, (pattern.fullmatch(stem) for pattern in _BAND_NUMBERS)), None)
        groups[os.path.dirname(path), number and (number[1] + number[2]).strip("_.- ")].append((path, key))
    numbered = {folder for folder, name in groups if name is not None}
    return [
        (tuple(path for path, _ in members), name or "stack", os.path.join(os.path.dirname(members[0][1]), name or ""))
        for (folder, name), members in groups.items()
        if name is not None or folder not in numbered
    ]


def _stem(path: str) -> str:
    header = envi.header_beside(path) if os.path.exists(path) else None
    return dataset_stem(path, bool(header and is_named_whole(path, header)))


def _folder_under(top: str, path: str) -> str:
    return os.path.relpath(os.path.dirname(os.path.abspath(path)), top) if top and os.path.exists(path) else "."


def _expand(entry: str, recursive: bool, out: str | None) -> tuple[str | None, Iterable[str]]:
    """The folder that an entry searches, if it searches, and the files."""
    if os.path.isdir(entry):
        return entry, _walk(entry, recursive, {os.path.realpath(out)} - {os.path.realpath(entry)} if out else set())
    if os.path.lexists(entry) or is_virtual(entry) or not re.search(r"[*?[]", entry):
        return None, [entry]
    root = os.path.dirname(re.split(r"[*?[]", entry)[0]) or "."
    if not os.path.isdir(root):
        raise InputError(f"cannot search {entry}: {root} is not a folder")
    matches = sorted(glob.glob(entry, recursive=True))
    return root, [file for match in matches for file in (_expand(match, recursive, out)[1])]


def _walk(folder: str, recursive: bool, visited: set[str]) -> Iterator[str]:
    """Hidden names are passed over: rsync's partial files and kmr's drafts are among them."""
    if os.path.realpath(folder) in visited:
        return
    visited.add(os.path.realpath(folder))
    for entry in sorted(os.scandir(folder), key=lambda entry: (entry.is_symlink(), entry.name)):
        if entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield entry.path
        elif recursive and not os.access(entry, os.R_OK | os.X_OK):
            yield from [os.path.join(entry.path, "*.tif")] * (entry.name != "lost+found")  # To fail by name.
        elif recursive:
            yield from _walk(entry.path, recursive, visited)


def _scene_of(path: str, listing: Callable[[str], list[str]], is_named: bool) -> str | None:
    """The scene that a file stands for. One that was named is given the benefit of the doubt."""
    if not os.path.exists(path):
        return path if is_named or os.path.splitext(path)[1].lower() in _RASTER_SUFFIXES else None
    folder, name = os.path.split(path)
    if _is_output(folder, name):
        return None
    if envi.is_header(name):
        try:
            header = envi.read_header(path)
            if header and "spectral library" in header.file_type:
                return None
            return envi.data_beside(path, lambda folder, stem: listing(folder))
        except (InputError, OSError):
            # It will fail by name, unless its data files are scenes in their own right.
            siblings = (path[:-4] + suffix for suffix in envi.DATA_SUFFIXES)
            return None if any(map(os.path.isfile, siblings)) else path
    suffix = os.path.splitext(name)[1].lower()
    if suffix in _RASTER_SUFFIXES or (suffix in envi.DATA_SUFFIXES and suffix != ".sli" and envi.header_beside(path)):
        return path
    return path if is_named and not _OTHER_SUFFIXES.search(name) else None


def _is_output(folder: str, name: str) -> bool:
    """A user's own `farm_classes.tif` is a scene: kmr's have a model, a summary or a run under way beside them."""
    match = _OUTPUT_NAME.fullmatch(name)
    if not match:
        return False
    marks = [os.path.join(folder, f"{match[1]}_{kind}.json") for kind in ("model", "summary")]
    return staging_folder(Path(folder), match[1]).exists() or any(map(os.path.exists, marks))
