"""Read given centres from a CSV as a spreadsheet saves it, or say why not."""

import csv
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kmr.core.selection import Cube
from kmr.errors import InputError
from kmr.kernels.records import Array
from kmr.options import MAX_CLASSES

_MAX_BYTES = 256 << 20
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
_NOT_FINITE = re.compile(r"[+-]?(nan|inf(inity)?|#?n/?a|#\w+[!?])", re.IGNORECASE)


@dataclass(frozen=True)
class GivenCentres:
    name: str
    values: Array
    may_have_heading: bool

    def for_scene(self, cube: Cube, bands: tuple[int, ...]) -> Array:
        """The spectra in the used bands. Rows may hold those, or all of the scene's."""
        values, width = self.values, self.values.shape[1]
        if width not in (len(bands), len(cube.bands)):
            expected = " or ".join(map(str, sorted({len(bands), len(cube.bands)})))
            hint = ": it seems to have a spectrum per column" if len(values) in (len(bands), len(cube.bands)) else ""
            raise InputError(f"{self.name} has {width} values per row, but {cube.name} needs {expected}{hint}")
        listed = list(bands) if width == len(bands) else list(range(width))
        wavelengths = np.array([cube.bands[band].wavelength or np.nan for band in listed])
        headings = [np.array(listed) + 1.0, np.arange(width), np.arange(width) + 1.0, wavelengths, wavelengths / 1000]
        if (
            self.may_have_heading
            and width > 2
            and any(np.allclose(values[0], heading, rtol=2e-3) for heading in headings)
        ):
            raise InputError(
                f"{self.name} starts with a row of band numbers or wavelengths, which could be a heading or a centre: "
                "remove it, start it with #, or move it down if it is a centre"
            )
        return values if width == len(bands) else values[:, list(bands)]


def read_centres(source: Any) -> GivenCentres:
    """From a CSV file or an array."""
    name = source if isinstance(source, str) else "centers"
    try:
        values = np.array(_parse(name, read_text(name)) if isinstance(source, str) else source, np.float64)
    except (TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{name} is not a table of numbers: {error}") from error
    if values.ndim != 2 or not values.size or len(values) > MAX_CLASSES or not (np.abs(values) < 1e150).all():
        raise InputError(f"{name} must hold from 1 to {MAX_CLASSES:,} rows of finite numbers, a spectrum per row")
    return GivenCentres(name, values, isinstance(source, str))


def read_text(path: str) -> str:
    try:
        with Path(path).open(encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_BYTES)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text or len(text) == _MAX_BYTES:
        raise InputError(f"{path} is not UTF-8 text under 256 MB: save it as CSV UTF-8")
    return text


def _parse(name: str, text: str) -> list[list[float]]:
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line.strip(',;\t" ') and not re.match(r'"?#(?!N/A)', line)]
    numeric = [line for _, line in lines if re.search(r"\d", line)]
    delimiter = next(
        (mark for mark in "\t;|," if numeric and 2 * sum(mark in line for line in numeric) > len(numeric)), " "
    )
    rows: list[list[float]] = []
    for number, line in lines:
        cells = [
            cell.strip().replace("\N{MINUS SIGN}", "-")
            for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        ]
        while not cells[-1]:
            cells.pop()
        while not cells[0]:
            cells.pop(0)
        if len(cells) > 1 and not _is_value(cells[0]) and _is_value(cells[1]):
            if not rows and re.search(r"(?i)wavel|band|class$|name|label", cells[0]):
                continue
            cells.pop(0)  # The class's name.
        if not rows and not any(map(_is_value, cells)):
            continue  # A title, or the columns' names.
        rows.append([_number(name, number, cell) for cell in cells])
        if len(rows[-1]) != len(rows[0]):
            raise InputError(
                f"{name}, line {number}: {len(rows[-1])} values, but the first spectrum has {len(rows[0])}"
            )
    return rows


def _is_value(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(re.sub(r"[,.](?=.*[,.])", "", cell).replace(",", ".")) or _NOT_FINITE.fullmatch(cell))


def _number(name: str, line: int, cell: str) -> float:
    if _GROUPED.fullmatch(cell):
        raise InputError(
            f"{name}, line {line}: is the comma in {cell!r} a decimal mark? Write it with a point, or none"
        )
    if not _NUMBER.fullmatch(cell.replace(",", ".")):
        raise InputError(f"{name}, line {line}: {cell[:40]!r} is not a plain, finite number")
    return float(cell.replace(",", "."))
