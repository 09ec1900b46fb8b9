"""Spectra in the text files of ENVI's plots, of the ECOSTRESS (once ASTER) library and of USGS's."""

import functools
import os
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.files.documents import read_text
from kmr.sources.bands import to_number

_USGS_TITLE = re.compile(r"\s*(?:splib|s07)\w* +Record= *\d+: *(.+)")
_USGS_6_TITLE_LINE = 14


class Spectrum(NamedTuple):
    name: str
    wavelengths: Array
    """In nanometres or micrometres."""
    values: Array


def spectra_in_text(path: str) -> list[Spectrum] | None:
    """None for a file of any other kind."""
    lines = read_text(path, errors="replace").split("\n")  # Their descriptions are often not UTF-8.
    if lines[0].startswith("ENVI ASCII Plot File"):
        titles = [found[1].partition("~~")[0] for line in lines if (found := re.match(r"Column \d+: *(.+)", line))]
        wavelengths, *columns = _columns(path, lines, len(titles))
        return [Spectrum(title.strip(), wavelengths, own) for title, own in zip(titles[1:], columns, strict=True)]
    if lines[0].startswith("Name:"):
        has_spectrum = any(line.startswith("X Units") for line in lines[:100])  # Or it is an ancillary file.
        return [Spectrum(lines[0].removeprefix("Name:").strip(), *_columns(path, lines, 2))] if has_spectrum else []
    if title := _USGS_TITLE.match(lines[0]):
        if re.match(r"wave|bandpass|resolution|error", title[1], re.IGNORECASE) or "errorbars" in path:
            return []
        (values,) = _columns(path, lines, 1)
        return [Spectrum(" ".join(title[1].split()), _usgs_wavelengths(path, len(values)), values)]
    if lines[0].startswith("USGS Digital Spectral Library") and len(lines) > _USGS_6_TITLE_LINE:
        wavelengths, values, _ = _columns(path, lines, 3)
        name = " ".join(lines[_USGS_6_TITLE_LINE].split())
        return [Spectrum(name, wavelengths[wavelengths > 0], values[wavelengths > 0])]
    return None


def _columns(path: str, lines: list[str], count: int) -> Array:
    """Of the lines that are so many numbers and no more. Fortran writes stars for a number that does not fit."""
    rows = [words for line in lines if len(words := re.findall(r"\*+|[^\s*]+", line)) == count and words]
    table = np.array([list(map(to_number, words)) for words in rows]).reshape(len(rows), count)
    table = table[~np.isnan(table[:, :1]).any(axis=1)]
    if len(table) < 2:
        raise InputError(f"{path} holds no table of numbers")
    return table.T


def _usgs_wavelengths(path: str, count: int) -> Array:
    """Version 7 keeps each spectrometer's in a file of their own, in the spectrum's folder or the one above it."""
    for folder in Path(os.path.abspath(path)).parents[:2]:
        for file in sorted(folder.glob("*[Ww]avelength*.txt")):
            if len(wavelengths := _listed_in(str(file), file.stat().st_mtime_ns)) == count:
                return wavelengths
    raise InputError(f"{path} has no wavelengths: put USGS's Wavelengths file with {count} channels beside it")


@functools.lru_cache(maxsize=16)
def _listed_in(path: str, version: int) -> Array:
    return _columns(path, read_text(path, errors="replace").split("\n"), 1)[0]
