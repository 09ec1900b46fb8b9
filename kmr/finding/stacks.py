"""Group a folder's band files into scenes by their names."""

import os
import re
from collections import Counter, defaultdict

_BAND_WORDS = r"coastal|blue|green|red|red[_ -]?edge\d?|nir\d*|swir_?\d*|pan|lwir|thermal"
_BAND_NAMES = (
    re.compile(r"(.*)(?:^|[_.\- ])b(?:and)?_?\d{1,3}a?($|[_.\- ].*)", re.IGNORECASE),
    re.compile(rf"(.*?)(?:^|[_.\- ])(?:{_BAND_WORDS})($|(?![_ -]edge|_\d$)[_.\- ].*)", re.IGNORECASE),
    re.compile(r"(.*)[_.\- ]\d{1,3}()"),
)
_LAST_WORD = re.compile(r"[_.\- ][^_.\- ]*$")


def group_stacks(stems: dict[str, str]) -> list[tuple[tuple[str, ...], str]]:
    """From each file's stem: the files of each scene in the order of their names, and the name that they share.

    In a folder where some files name a band, the others, such as quality masks, are left out. Where none does, files
    that differ only in their last word are a scene, and all the rest are one.
    """
    shared = {path: _without_band(stem) for path, stem in stems.items()}
    with_bands = {os.path.dirname(path) for path, name in shared.items() if name is not None}
    leads = {path: (os.path.dirname(path), _LAST_WORD.sub("", stem)) for path, stem in stems.items()}
    counts = Counter(leads.values())
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    for path in sorted(stems):
        folder, lead = leads[path]
        if (name := shared[path]) is not None:
            groups[folder, name].append(path)
        elif folder not in with_bands:
            groups[folder, lead * (counts[folder, lead] > 1)].append(path)
    return [(tuple(files), name) for (_, name), files in groups.items()]


def _without_band(stem: str) -> str | None:
    match = next(filter(None, (pattern.fullmatch(stem) for pattern in _BAND_NAMES)), None)
    return match and (match[1] + match[2]).strip("_.- ")
