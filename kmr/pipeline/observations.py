"""From what the user gave as a series to its dates."""

import datetime
import os
import re
from collections.abc import Sequence
from typing import Any

from kmr.errors import InputError
from kmr.files import names
from kmr.finding.discovery import find_scenes
from kmr.finding.searching import is_folder_scene
from kmr.finding.series import is_json, json_stem
from kmr.platform.system import slashed
from kmr.scene.dates import Dated
from kmr.sources.band_names import name_in_file
from kmr.sources.dates import date_in, dates_in
from kmr.sources.drivers.driver import Hints
from kmr.sources.opening import open_dates
from kmr.sources.source import Origin, Source

MOST_FILES = 20_000


def open_series(
    givens: Sequence[Any], hints: Hints, exclude: Sequence[str], masks: Sequence[Any]
) -> tuple[Origin, list[Dated]]:
    """The series as a whole, and its scenes. The files in `exclude` and `masks` are none."""
    paths = [os.fspath(each) for each in givens if isinstance(each, str | os.PathLike)]
    for is_recursive in (False, True):  # A folder with no scenes of its own may have a folder for each date.
        if found := find_scenes([path for path in paths if not is_json(path)], is_recursive, exclude, masks=masks):
            break
    listed = [each for each in givens if not isinstance(each, str | os.PathLike)]
    listed += [*(scene.path for scene in found), *filter(is_json, paths)]
    if not listed:
        raise InputError(f"{names.shown(paths[0])} holds no scene")
    if len(listed) > MOST_FILES:
        raise InputError(f"a series takes at most {MOST_FILES:,} files, not {len(listed):,}")
    sources = [source for each in listed for source in open_dates(each, hints)]
    origins = [source.origin for source in sources]
    whole = Origin.of_several(origins, "series", "in a series") if len(listed) > 1 else origins[0]
    name, stem, identity = whole.name, whole.stem, whole.identity
    if len(givens) == len(paths) == 1 and (_is_folder(path := paths[0]) or is_json(path)):
        stem = json_stem(path) if is_json(path) else os.path.basename(os.path.abspath(path))
        name, identity = names.shown(path), names.identity(os.path.abspath(path) if _is_folder(path) else path)
    origin = Origin(name, stem or "series", identity=identity, drivers=whole.drivers[:1] or ("product",))
    return origin, _with_band_files_joined(sources, _dates(origins))


def holds_dates(given: Any) -> bool:
    """Whether it is a whole series, and not one date of one."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, list | tuple) or "time" in getattr(given, "dims", ())
    return _is_folder(os.fspath(given)) or len(open_dates(given, Hints())) > 1


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not is_folder_scene(path)


def _dates(origins: Sequence[Origin]) -> list[datetime.date]:
    """From metadata, or else from names. A folder's name counts only where the scenes do not all share it."""
    stated = [date_in(origin.date or (origin.product or {}).get("date") or "") for origin in origins]
    paths = [slashed(origin.name) for origin in origins]
    shared = min(paths).rpartition("/")[0] if len(set(paths)) > 1 else ""
    while shared and not all(path.startswith(f"{shared}/") for path in paths):
        shared = shared.rpartition("/")[0]
    wanted = ["" if date else path.removeprefix(shared).lstrip("/") for date, path in zip(stated, paths, strict=True)]
    dates = []
    for origin, own, named in zip(origins, stated, dates_in(wanted), strict=True):
        if len(date := own or named or "") < len("2023-05"):
            raise InputError(f"{origin.name} has no date: name it with one as YYYY-MM-DD, or keep it out of the series")
        dates.append(datetime.date.fromisoformat(f"{date}-01"[:10]))
    return dates


def _with_band_files_joined(sources: Sequence[Source], dates: Sequence[datetime.date]) -> list[Dated]:
    """Files of one band each, whose names differ only in that band, are one scene."""
    groups: dict[object, Dated] = {}
    for place, (source, date) in enumerate(zip(sources, dates, strict=True)):
        origin = source.origin
        band = name_in_file(origin.stem) if len(source.layers) == 1 and not source.is_delivered else None
        rest = band and re.sub(r"[_.\- ]*\d\dm$", "", "".join(origin.stem.rsplit(band, 1)))
        key = (date, os.path.dirname(origin.name), rest) if band else place
        groups[key] = Dated(date, [*(groups[key].sources if key in groups else ()), source])
    return list(groups.values())
