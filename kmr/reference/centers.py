"""Read given centers from a CSV as a spreadsheet saves it, or say why not."""

import csv
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.files.documents import read_text
from kmr.options import MAX_CLASSES
from kmr.scene.scene import Scene
from kmr.sources.tables import MEANT_AS_NUMBER, SUMMING_WORDS, read_number, split_rows

_HEADING_WORDS = re.compile(r"(wavelengths?|bands?|class|name|label|id|nm)\b\W*(\(?[nu]m\)?)?", re.IGNORECASE)


@dataclass(frozen=True)
class GivenCenters:
    name: str
    values: Array
    heading: list[str] | None
    """The columns' names, which a file may lack. None for an array."""

    def for_scene(self, scene: Scene, bands: tuple[int, ...]) -> Array:
        """The spectra in the used bands. Rows may hold those, or all of the scene's."""
        values, width, heading = self.values, self.values.shape[1], [name.lower() for name in self.heading or ()]
        names = [(scene.bands[band].name or "").lower() for band in bands]
        if len(set(names)) == len(names) and all(name and heading.count(name) == 1 for name in names):
            return values[:, [heading.index(name) for name in names]]
        if width not in (len(bands), len(scene.bands)):
            expected = " or ".join(map(str, sorted({len(bands), len(scene.bands)})))
            hint = ": it seems to have a spectrum per column" if len(values) in (len(bands), len(scene.bands)) else ""
            raise InputError(f"{self.name} has {width} values per row, but {scene.name} needs {expected}{hint}")
        listed = list(bands) if width == len(bands) else list(range(width))
        wavelengths = np.array([scene.bands[band].wavelength or np.nan for band in listed])
        likely = [np.array(listed) + 1.0, np.arange(width), np.arange(width) + 1.0, wavelengths, wavelengths / 1000]
        if self.heading == [] and width > 2 and any(np.allclose(values[0], row, rtol=2e-3) for row in likely):
            raise InputError(
                f"{self.name} starts with a row of band numbers or wavelengths, which could be a heading or a center: "
                "remove it, start it with #, or move it down if it is a center"
            )
        return values if width == len(bands) else values[:, list(bands)]


def read_centers(source: Any) -> GivenCenters:
    """From a CSV file or an array."""
    name = source if isinstance(source, str) else "centers"
    try:
        rows, heading = _parse(name, read_text(name, errors="replace")) if isinstance(source, str) else (source, None)
        values = np.array(rows, np.float64)
    except (TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{name} is not a table of numbers: {error}") from error
    if values.ndim != 2 or not values.size or len(values) > MAX_CLASSES or not (np.abs(values) < 1e150).all():
        raise InputError(f"{name} must hold from 1 to {MAX_CLASSES:,} rows of finite numbers, a spectrum per row")
    return GivenCenters(name, values, heading)


def _parse(name: str, text: str) -> tuple[list[list[float]], list[str]]:
    """Titles and a heading above the numbers, a row of totals below, and columns with no number are passed over."""
    rows, heading = split_rows(text), []
    while rows and (_HEADING_WORDS.fullmatch(rows[0][1][0]) or not any(map(MEANT_AS_NUMBER.fullmatch, rows[0][1]))):
        heading = rows.pop(0)[1]
    if len(rows) > 1 and any(map(SUMMING_WORDS.fullmatch, rows[-1][1])):
        rows.pop()
    width = max([len(heading), *(len(cells) for _, cells in rows)])
    heading, *table = (cells + [""] * (width - len(cells)) for cells in (heading, *(cells for _, cells in rows)))
    columns = [column for column in range(width) if any(MEANT_AS_NUMBER.fullmatch(cells[column]) for cells in table)]
    has_commas = any("," in cells[column] for cells in table for column in columns)
    values = [
        [read_number(f"{name}, line {line}", cells[column], has_commas) for column in columns]
        for (line, _), cells in zip(rows, table, strict=True)
    ]
    if len(values) > 2 and len(columns) > 1 and np.allclose(values[-1], np.sum(values[:-1], axis=0), rtol=1e-4, atol=0):
        raise InputError(
            f"{name}, line {rows[-1][0]}, is the sum of the lines above it: remove it, or move it up if it is a center"
        )
    return values, [heading[column] for column in columns] if any(heading) else []
