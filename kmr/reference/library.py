"""Read a spectral library: ENVI's, a table with a spectrum in each column or row, or a folder of single spectra."""

import itertools
import os
import re
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.files.access import open_file
from kmr.files.documents import read_text
from kmr.reference.spectrum_files import Spectrum, spectra_in_text
from kmr.sources.bands import to_nanometres
from kmr.sources.formats import envi
from kmr.sources.tables import IS_MISSING, MEANT_AS_NUMBER, SUMMING_WORDS, read_number, split_rows

MOST_VALUES = 50_000_000
_NOT_A_MATERIAL = re.compile(r"(wavelengths?|resolution|bandpass|fwhm|error ?bars)\b", re.IGNORECASE)
"""USGS libraries list these among their spectra."""
_WAVELENGTH_WORDS = re.compile(r"(wave ?lengths?|wl|wvl|lambda|λ|nm|[uµ]m|microns?)(\b|_).*", re.IGNORECASE)
_WAVELENGTH_CELL = re.compile(r"[xX]?(\d+(?:[.,]\d+)?) ?(nm|[uµ]m)?")
_NAME_HEADINGS = (r"class(_?name)?|label|material|cover|land_?cover|species", r"(.*[_ ])?name", r".*")
"""From the likeliest to head the column of names."""
_TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".asc")


@dataclass(frozen=True)
class Spectra:
    """Some spectra that share their wavelengths."""

    names: list[str]
    values: Array
    """A row each, with NaN where a value is missing."""
    wavelengths: Array | None
    """Nanometres."""


@dataclass(frozen=True)
class Library:
    name: str
    parts: list[Spectra]
    files: tuple[str, ...]

    @property
    def names(self) -> list[str]:
        return [name for part in self.parts for name in part.names]


def read_library(path: str) -> Library:
    """In a folder, each text file that holds a spectrum as USGS, ECOSTRESS or ENVI write them counts."""
    if os.path.isdir(path):
        listed = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names if name[0] != ".")
        files = sorted(file for file in listed if file.lower().endswith(_TEXT_SUFFIXES))
        parts = [_of_spectrum(file, each) for file in files for each in spectra_in_text(file) or ()]
    elif not os.path.isfile(path):
        raise InputError(f"cannot read {path}: it is not a file")
    elif not path.lower().endswith(_TEXT_SUFFIXES):
        parts, files = _from_envi(path)
    elif (spectra := spectra_in_text(path)) is not None:
        parts, files = [_of_spectrum(path, each) for each in spectra], [path]
    else:
        parts, files = [_from_table(path)], [path]
    parts = [part for part in map(_materials_of, parts) if part.values.size]
    if not parts:
        raise InputError(f"{path} holds no spectrum")
    if any("\N{REPLACEMENT CHARACTER}" in name for part in parts for name in part.names):
        raise InputError(f"{path} has names that are not UTF-8: save it as UTF-8")
    return Library(path, parts, tuple(files))


def _of_spectrum(path: str, spectrum: Spectrum) -> Spectra:
    return Spectra([spectrum.name], spectrum.values[None], _in_nanometres(path, spectrum.wavelengths.tolist(), ""))


def _materials_of(found: Spectra) -> Spectra:
    kept = [
        n for n, name in enumerate(found.names) if not (_NOT_A_MATERIAL.match(name) or SUMMING_WORDS.fullmatch(name))
    ]
    values = np.where(abs(found.values) < 1e30, found.values, np.nan)  # USGS marks a gap with -1.23e34.
    kept = kept or [n for n, name in enumerate(found.names) if not _NOT_A_MATERIAL.match(name)]
    return Spectra([found.names[row] for row in kept], values[kept], found.wavelengths)


def _from_envi(path: str) -> tuple[list[Spectra], list[str]]:
    header = envi.read_header(path) if envi.is_header(path) else envi.header_of(path)
    if not header or "spectral library" not in header.file_type:
        raise InputError(f"{path} is neither a CSV nor an ENVI spectral library with its header beside it")
    data = envi.data_beside(path) if envi.is_header(path) else path
    as_image = envi.Header(header.path, {"bands": "1"} | header.fields | {"file type": ""})
    layout = as_image.layout()
    _, count, bands = layout.shape
    if count * bands > MOST_VALUES or layout.shape[0] > 1 or layout.dtype.kind == "c":
        raise InputError(f"{path} is no table of up to {MOST_VALUES:,} real numbers")
    envi.check_data(as_image, data)
    with open_file(data) as file:
        values = np.frombuffer(file.read_at(layout.offset, layout.nbytes), layout.dtype).reshape(count, bands)
    names = [" ".join(name.split()) for name in header.fields.get("spectra names", "").strip("{} ").split(",")]
    if len(names) != count:
        raise InputError(f"{header.path} has {count:,} spectra, but 'spectra names' lists {len(names):,}")
    spectra = values.astype(np.float64)
    spectra[:, ~np.array(marks, bool) if len(marks := header.numbers("bbl") or ()) == bands else []] = np.nan
    spectra[np.isclose(spectra, (header.numbers("data ignore value") or [np.nan])[0], 1e-6, 0)] = np.nan
    listed = header.numbers("wavelength")
    if listed and len(listed) != bands:
        raise InputError(f"{header.path} has {bands:,} samples, but 'wavelength' lists {len(listed):,}")
    wavelengths = _in_nanometres(path, listed, header.fields.get("wavelength units", "")) if listed else None
    return [Spectra(names, spectra, wavelengths)], [header.path, data]


def _from_table(path: str) -> Spectra:
    rows = _wavelengths_first(split_rows(read_text(path, errors="replace")))
    first = next((n for n, (_, cells) in enumerate(rows) if _is_across(cells) or _is_down(cells)), None)
    if first is None or not (first or _is_across(rows[0][1])):
        raise InputError(f"{path} needs a heading, and wavelengths either down its first column or across that heading")
    if is_across := _is_across(rows[first][1]):
        rows, heading = rows[first + 1 :], rows[first][1]
    else:
        rows, heading = [row for row in rows[first:] if not SUMMING_WORDS.fullmatch(row[1][0])], rows[first - 1][1]
    width = max(n for n, cell in enumerate(heading, 1) if cell)
    if long := [line for line, cells in rows if any(cells[width:])]:
        raise InputError(f"{path}, line {long[0]}, has more cells than the heading")
    rows = [(line, (cells + [""] * width)[:width]) for line, cells in rows]
    columns = [n for n in range(1, width) if any(MEANT_AS_NUMBER.fullmatch(cells[n]) for _, cells in rows)]
    columns = [n for n in columns if not is_across or _WAVELENGTH_CELL.fullmatch(heading[n])]
    values = np.array([[_value(f"{path}, line {line}", cells[n]) for n in columns] for line, cells in rows])
    first = _name_column(heading[:width], [cells for _, cells in rows]) if is_across else 0
    firsts = [cells[0] if SUMMING_WORDS.fullmatch(cells[0]) else cells[first] for _, cells in rows]
    titles = [heading[n] for n in columns]
    names, listed, spectra = (firsts, titles, values) if is_across else (titles, firsts, values.T)
    matches = [_WAVELENGTH_CELL.fullmatch(cell) for cell in listed]
    if not all(matches) or not all(names):
        raise InputError(f"{path} needs a name for every spectrum, and a wavelength for every value")
    wavelengths = _in_nanometres(path, [float(match[1].replace(",", ".")) for match in matches if match], "")
    is_counting = np.array_equal(wavelengths, 1000 * np.arange(1, len(listed) + 1))
    return Spectra(names, spectra, None if is_counting else wavelengths)


def _name_column(heading: list[str], rows: list[list[str]]) -> int:
    """Where each row is a spectrum. A column of IDs is taken only if no other holds words."""
    about = [n for n, title in enumerate(heading) if not _WAVELENGTH_CELL.fullmatch(title)]
    worded = [n for n in about if any(re.search(r"[^\W\d]", cells[n]) for cells in rows)]
    worded = [n for n in worded if not re.search(r"(^|[\W_])(f?id|no|number)$", heading[n], re.IGNORECASE)]
    return next((n for names in _NAME_HEADINGS for n in worded if re.fullmatch(names, heading[n], re.IGNORECASE)), 0)


def _wavelengths_first(rows: list[tuple[int, list[str]]]) -> list[tuple[int, list[str]]]:
    """Where a heading names their column. The rows between that and the numbers, such as units, are dropped."""
    for start, (_, cells) in enumerate(rows[:100]):
        named = [n for n, cell in enumerate(cells) if _WAVELENGTH_WORDS.fullmatch(cell)]
        if named and len(cells) > 1 and not _is_across(["", *cells]):
            moved = [
                (line, [*(own[named[0] :] or [""])[:1], *own[: named[0]], *own[named[0] + 1 :]])
                for line, own in rows[start:]
            ]
            return [moved[0], *itertools.dropwhile(lambda row: not MEANT_AS_NUMBER.fullmatch(row[1][0]), moved[1:])]
    return rows


def _is_across(cells: list[str]) -> bool:
    """Whether it is a heading of wavelengths."""
    is_wavelength = [bool(_WAVELENGTH_CELL.fullmatch(cell)) for cell in cells]
    return not is_wavelength[0] and sum(is_wavelength) >= 3


def _is_down(cells: list[str]) -> bool:
    """Whether it is a wavelength and its values."""
    return bool(_WAVELENGTH_CELL.fullmatch(cells[0]) and any(map(MEANT_AS_NUMBER.fullmatch, cells[1:])))


def _value(where: str, cell: str) -> float:
    return np.nan if IS_MISSING.fullmatch(cell) else read_number(where, cell, False)


def _in_nanometres(path: str, values: list[float], units: str) -> Array:
    found = [to_nanometres(value, units) for value in values]
    if None in found:
        raise InputError(f"{path} has wavelengths that are not positive numbers of nanometres or micrometres")
    return np.array(found)
