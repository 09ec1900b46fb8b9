"""Find the series among folders, globs and files, for `batch` and `fit`."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from kmr.files import names
from kmr.finding.discovery import Found, find_scenes, folder_under, named_key, stem_choices


def find_series(
    inputs: Sequence[str],
    recursive: bool,
    exclude: Sequence[str] = (),
    out: str | None = None,
    masks: Sequence[Any] = (),
) -> list[Found]:
    """As `find_scenes`, but each folder that holds scenes is one, with those as its dates.

    A folder with none of its own stands for the folders in it. A lone file that is named must hold its own dates.
    """
    found = [
        Found((entry,), ".", stem_choices(entry, json_stem(entry)), 0, named_key(entry))
        for entry in filter(is_json, inputs)
    ]
    searched = [entry for entry in inputs if not is_json(entry)]
    for entry in [entry for entry in searched if os.path.isdir(entry)]:
        if not find_scenes([entry], False, exclude, out, masks=masks):
            searched.append(os.path.join(glob.escape(entry), "*", ""))
    by_folder: dict[str, list[Found]] = defaultdict(list)
    for scene in find_scenes(searched, recursive, exclude, out, masks=masks):
        by_folder[os.path.dirname(os.path.abspath(scene.path)) if os.path.exists(scene.path) else ""].append(scene)
    top = names.common_folder([os.path.dirname(folder) for folder in by_folder if folder])
    for folder, scenes in by_folder.items():
        paths = tuple(scene.path for scene in scenes)
        if not folder or (len(paths) == 1 and paths[0] in inputs):
            found += scenes
            continue
        is_whole = len(paths) == len(find_scenes([folder], False, exclude, out, masks=masks))
        stems = stem_choices(folder, os.path.basename(folder) or "series")
        key = names.relative(folder, top) if top else names.real(folder)
        found.append(Found((folder,) if is_whole else paths, folder_under(top, folder), stems, 0, key, paths))
    return sorted(found, key=lambda series: series.path)


def is_json(path: str) -> bool:
    """A search passes over a STAC collection, but one that is named counts."""
    return bool(re.fullmatch(r"[^*?[]*\.(geo)?json", names.shown(path), re.IGNORECASE))


def json_stem(path: str) -> str:
    return os.path.basename(names.shown(path)).rpartition(".")[0]
