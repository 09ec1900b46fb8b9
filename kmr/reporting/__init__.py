"""`kmr report`: class areas by scene and date, and the changes between dates."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kmr.engine.memory import MEGABYTE, Need
from kmr.engine.monitor import Monitor, Progress
from kmr.errors import InputError
from kmr.files.publish import publishing
from kmr.model.legend import Legend
from kmr.options import Resources
from kmr.outputs.class_table import class_rows
from kmr.outputs.csv_text import as_csv
from kmr.pipeline.map_areas import Measured, measure
from kmr.pipeline.map_reading import reading
from kmr.reporting.page import render_page
from kmr.reporting.relabelling import are_alike, is_relabelled
from kmr.reporting.series import Finished, chosen_pairs, find_series, successions

MOST_CLASSES = 1000
_AREAS, _TRANSITIONS, _PAGE = "report.csv", "report_transitions.csv", "report.html"
_TRANSITION_COLUMNS = (
    *("from_scene", "from_date", "to_scene", "to_date"),
    *("from_class", "from_name", "to_class", "to_name", "pixels", "area", "hectares", "kind"),
)
_COVERAGE = "mapped_hectares", "clouded_hectares", "unmapped_hectares"
_LIBRARIES = Need(resident=60 * MEGABYTE)
_ALL_MAPS_SIDE, _MAP_SIDES = 3000, (240, 1200)
"""In pixels. The more maps a page has, the smaller each is."""


def write_report(
    maps: Path,
    folder: Path,
    between: Sequence[str] | None,
    resources: Resources,
    overwrite: bool,
    progress: Progress | None,
) -> dict[str, Any]:
    series = find_series(maps)
    legend = next((each for each in series if each.legend_id), series[0]).legend
    pairs = chosen_pairs(series, *between) if between else successions(series)
    if legend.classes > MOST_CLASSES:
        raise InputError(f"a report takes up to {MOST_CLASSES:,} classes, not {legend.classes:,}")
    with publishing(folder, "report", [file for each in series for file in each.files], overwrite) as publication:
        publication.check([_AREAS, _TRANSITIONS, _PAGE])
        side = int(np.clip(_ALL_MAPS_SIDE / len(series) ** 0.5, *_MAP_SIDES))
        wanted = [([each.map], each.map.grid) for each in series] + [
            ([old.map, new.map], grid) for old, new, grid in pairs
        ]
        calls = [(own, grid, len(legend.names), -(-max(grid.rows, grid.cols) // side)) for own, grid in wanted]
        readers = sorted((each.map.reader for each in series), key=lambda reader: -reader.grid.cols)
        with reading(readers, resources, str(maps), _LIBRARIES) as threads:
            measured = Monitor(progress, label="report").track(threads.starmap(measure, calls), len(calls))
            own = [next(measured) for _ in series]
            changes = [_transition(*pair[:2], each, legend) for pair, each in zip(pairs, measured, strict=True)]
        scenes = [_scene(scene, each, legend) for scene, each in zip(series, own, strict=True)]
        result = {"scenes": scenes, "transitions": changes, "notes": _notes(scenes, changes)}
        rows = [
            {key: scene[key] for key in ("scene", "date", "cloud_cover")} | row | {key: scene[key] for key in _COVERAGE}
            for scene in scenes
            for row in scene["classes"]
        ]
        publication.draft(_AREAS).write_bytes(as_csv([list(rows[0]), *(list(row.values()) for row in rows)]))
        rows = [change | cell for change in changes for cell in change["cells"]]
        publication.draft(_TRANSITIONS).write_bytes(
            as_csv([_TRANSITION_COLUMNS, *([row[key] for key in _TRANSITION_COLUMNS] for row in rows)])
        )
        page = render_page(maps.resolve().name, result, legend, [each.thumbnail for each in own])
        publication.draft(_PAGE).write_text(page, encoding="utf-8", errors="replace")
        publication.commit(_PAGE)
    return result | {"outputs": [str(folder / name) for name in (_AREAS, _TRANSITIONS, _PAGE)]}


def _scene(scene: Finished, measured: Measured, legend: Legend) -> dict[str, Any]:
    classes = class_rows(legend, measured.pixels, measured.areas, measured.units)
    mapped, unmapped, clouds = float(measured.areas[1:].sum()), float(measured.areas[0]), scene.summary.cloud_pixels
    clouded = None if clouds is None else unmapped * clouds / max(1, int(measured.pixels[0]))
    hectares = (
        area / 1e4 if area is not None and measured.units == "metre" else None for area in (mapped, clouded, unmapped)
    )
    about = {"scene": scene.name, "date": scene.date, "cloud_cover": scene.cloud_cover}
    return about | dict(zip(_COVERAGE, hectares, strict=True)) | {"classes": classes}


def _transition(earlier: Finished, later: Finished, measured: Measured, legend: Legend) -> dict[str, Any]:
    """Of the pixels that have a class on both dates. A pair whose classes follow the date gets no cells."""
    cells, is_void = [], is_relabelled(earlier, later, measured.pixels)
    for old, new in [] if is_void else (np.argwhere(measured.pixels[1:, 1:]) + 1).tolist():
        area = float(measured.areas[old, new])
        cells.append(
            {"from_class": old, "from_name": legend.names[old], "to_class": new, "to_name": legend.names[new]}
            | {
                "pixels": int(measured.pixels[old, new]),
                "area": area,
                "hectares": area / 1e4 if measured.units == "metre" else None,
                "kind": "same" if old == new else "uncertain" if are_alike(earlier, later, old, new) else "change",
            }
        )
    return {
        "from_scene": earlier.name,
        "from_date": earlier.date,
        "to_scene": later.name,
        "to_date": later.date,
        "is_relabelled": is_void,
        "cells": cells,
    }


def _notes(scenes: list[dict[str, Any]], changes: list[dict[str, Any]]) -> list[str]:
    notes = []
    if len(scenes) > 1 and not changes:
        notes.append("no two scenes of different dates share a grid, so there are no transitions")
    notes += [
        f"{change['from_scene']} and {change['to_scene']} are not compared: most ground has another class, and its "
        "spectra moved one way, as with other light or another season. Fit one model to both, or use kmr change"
        for change in changes
        if change["is_relabelled"]
    ]
    if any(change["to_date"] is None for change in changes):
        notes.append("scenes with no date in their metadata or names are compared in the order of their names")
    if any(scene["classes"][0]["hectares"] is None for scene in scenes):
        notes.append("a scene with no CRS has its areas in map units or pixels")
    return notes
