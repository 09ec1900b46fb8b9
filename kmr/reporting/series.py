"""The finished scenes in a folder: their dates, their one legend, and which of them follow one another."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kmr.errors import InputError, listed
from kmr.files.names import relative
from kmr.model.legend import Legend
from kmr.model.model import Model
from kmr.outputs.summary import Summary, damaged_summary, model_name, summary_name
from kmr.pipeline.map_reading import open_map
from kmr.sources.dates import date_in, dates_in
from kmr.sources.grid import Grid
from kmr.sources.source import Raster

_LEAST_OVERLAP = 0.5
"""Of the smaller of two scenes. Neighbouring tiles share less."""
_PIXELS_OFF = 0.01


@dataclass(frozen=True, eq=False)
class Finished:
    name: str
    """Its stem, after its folder among the results."""
    date: str | None
    map: Raster
    legend_id: str | None
    """None for a wholly clouded scene that had no model."""
    legend: Legend
    summary: Summary
    files: tuple[str, ...]

    @property
    def cloud_cover(self) -> float | None:
        clouds = self.summary.cloud_pixels
        return clouds / (clouds + self.summary.valid_pixels) if clouds else clouds


def find_series(folder: Path) -> list[Finished]:
    """By date, and then by name. Maps of different legends are refused."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of results")
    paths = sorted(folder.rglob("*" + summary_name("")))
    paths = [path for path in paths if not any(part[0] == "." for part in path.relative_to(folder).parts)]
    summaries = zip(paths, map(Summary.load, paths), strict=True)
    found = [_finished(path, summary, folder) for path, summary in summaries if not summary.change]
    if not found:
        raise InputError(f"{folder} holds no results: make them with kmr batch --model")
    first, *others = {each.legend_id: each for each in found[::-1] if each.legend_id}.values() or [found[0]]
    if others:
        raise InputError(
            f"{others[0].name} and {first.name} have different legends, so their classes cannot be compared: "
            "make one with kmr fit, and map all scenes with kmr batch --model"
        )
    named = dates_in(["" if each.date else each.name for each in found])
    found = [replace(each, date=each.date or date) for each, date in zip(found, named, strict=True)]
    return sorted(found, key=lambda each: (each.date is None, each.date or "", each.name))


def _finished(path: Path, summary: Summary, root: Path) -> Finished:
    stem = path.name.removesuffix(summary_name(""))
    classes = open_map(path, summary, "classes")
    legend_id = summary.options.get("model")
    if not legend_id and not summary.is_clouded:
        legend_id = f"sha256:{Model.load(path.with_name(model_name(stem))).digest()}"
    try:
        date, legend = date_in((summary.product or {}).get("date") or ""), summary.legend
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise damaged_summary(path, error) from error
    name = relative(path.with_name(stem), root)
    return Finished(name, date, classes, legend_id, legend, summary, (str(path), *classes.files))


def successions(series: list[Finished]) -> list[tuple[Finished, Finished, Grid]]:
    """Each scene with the latest earlier one on its grid, and the part of that grid which they share."""
    scenes = [
        each for each in series if not each.summary.is_clouded and (each.date or each.map.grid.georeference.transform)
    ]
    boxes, is_latest, pairs = np.array([each.map.grid.bounds for each in scenes]), np.zeros(len(scenes), bool), []
    for index, scene in enumerate(scenes):
        meets = (boxes[:, :2] < boxes[index, 2:]).all(axis=1) & (boxes[:, 2:] > boxes[index, :2]).all(axis=1)
        for other in np.flatnonzero(is_latest & meets)[::-1]:
            earlier = scenes[other]
            is_before = earlier.date != scene.date if scene.date else earlier.date is None
            if is_before and (shared := _shared_grid(earlier, scene)):
                pairs.append((earlier, scene, shared))
                is_latest[other] = False
                break
        is_latest[index] = True
    return pairs


def chosen_pairs(series: list[Finished], first: str, second: str) -> list[tuple[Finished, Finished, Grid]]:
    """As `successions`, from one date or scene to another. A date may be a year or a month, and have several tiles."""
    earlier, later = (_scenes_of(series, str(wanted)) for wanted in (first, second))
    pairs = [
        (old, new, grid) for old in earlier for new in later if old is not new and (grid := _shared_grid(old, new))
    ]
    if not pairs:
        raise InputError(f"no scene of {first} shares its grid with another of {second}")
    return pairs


def _scenes_of(series: list[Finished], wanted: str) -> list[Finished]:
    date = date_in(wanted) or wanted
    found = [each for each in series if wanted in (each.name, os.path.basename(each.name))]
    found = found or [each for each in series if each.date and f"{each.date}-".startswith(f"{date}-")]
    if len({each.date for each in found}) != 1:
        known = list(dict.fromkeys(each.date or each.name for each in found or series))
        raise InputError(
            f"--between {wanted} fits {'several dates' if found else 'no scene'}: give one of {listed(known, 12)}"
        )
    return found


def _shared_grid(first: Finished, second: Finished) -> Grid | None:
    """Landsat's scenes of one place have the same pixels, but not the same extent."""
    ours, theirs = first.map.grid, second.map.grid
    if ours.georeference.transform is None or theirs.georeference.transform is None:
        is_unplaced = ours.georeference.transform is theirs.georeference.transform
        return ours if is_unplaced and not ours.difference(theirs) else None
    if not (place := ours.placement_of(theirs)):
        return None
    top, left = round(place.f), round(place.c)
    slips = place.c - left, place.f - top, (place.a - 1) * theirs.cols, (place.e - 1) * theirs.rows
    rows, cols = (
        range(max(0, top), min(ours.rows, top + theirs.rows)),
        range(max(0, left), min(ours.cols, left + theirs.cols)),
    )
    is_shared = max(map(abs, slips)) <= _PIXELS_OFF and len(rows) * len(cols) >= _LEAST_OVERLAP * min(
        ours.size, theirs.size
    )
    return ours.cropped(rows, cols) if is_shared else None
