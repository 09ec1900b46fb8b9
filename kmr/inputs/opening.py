"""From whatever the user gave to a scene: a file, an open dataset, a list of those to stack, or an array."""

import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.inputs.bands import Band
from kmr.inputs.grid import Grid
from kmr.inputs.rasters import describe_raster
from kmr.inputs.readers.array import ArrayReader
from kmr.inputs.readers.derived import ZeroReader
from kmr.inputs.readers.stack import StackReader
from kmr.inputs.scene import Scene, check_limits
from kmr.kernels.records import Array


def describe_scene(source: Any, spectral: bool = True) -> Scene:
    """From metadata alone. A palette image is refused if `spectral`, since its values are not measurements."""
    if isinstance(source, np.ndarray):
        return _array_scene(source)
    parts = [describe_raster(each) for each in (source if isinstance(source, list | tuple) else [source])]
    if not parts:
        raise InputError("the stack has no files")
    for part in parts:
        if part.has_palette and spectral:
            raise InputError(
                f"{part.name} is a palette image, whose values are colour indexes or classes and "
                "not spectra: to segment its colours, run gdal_translate -expand rgb on it"
            )
    return parts[0] if len(parts) == 1 else stack(parts)


def stack(parts: Sequence[Scene]) -> Scene:
    """The bands of each scene in turn. It lies where the first that is georeferenced does."""
    first = parts[0]
    placed = next((part for part in parts if part.grid.georeference.transform is not None), first)
    for part in parts:
        placed.require_same_grid(part)
    gaps, no_gaps = [], ZeroReader(placed.grid)
    for part in parts:
        own = part.gaps or no_gaps
        gaps += [(own, min(band, len(own.dtypes) - 1)) for band in range(len(part.bands))]
    scene = replace(
        first,
        name=f"{first.name} (+{len(parts) - 1} stacked)",
        stem=_common_stem(part.stem for part in parts),
        bands=tuple(band for part in parts for band in part.bands),
        reader=StackReader.of([part.reader for part in parts], placed.grid),
        gaps=StackReader(gaps, placed.grid) if any(part.gaps for part in parts) else None,
        files=tuple(file for part in parts for file in part.files),
        stamps=[stamp for part in parts for stamp in part.stamps],
        identity=first.identity if all(part.identity for part in parts) else None,
        drivers=tuple(driver for part in parts for driver in part.drivers),
        notes=tuple(note for part in parts for note in part.notes),
    )
    check_limits(scene.name, scene.shape)
    return scene


def _common_stem(stems: Iterable[str]) -> str:
    """What the stems share, in whole words: LC08_SR for LC08_SR_B2 and LC08_SR_B3."""
    words = zip(*(re.split(r"(?=[_.\- ])", stem) for stem in stems), strict=False)
    return "".join(same[0] for same in itertools.takewhile(lambda each: len(set(each)) == 1, words)) or "stack"


def _array_scene(array: Array) -> Scene:
    cube = array[None] if array.ndim == 2 else array
    if cube.ndim != 3 or not cube.size or cube.dtype.kind not in "buif":
        raise InputError(f"an array must hold real numbers as (bands, rows, cols), not {array.dtype} {array.shape}")
    check_limits("the array", cube.shape)
    grid, hidden = Grid(*cube.shape[1:]), np.asarray(getattr(cube, "mask", False))
    reader = ArrayReader(np.asarray(cube), grid)
    gaps = ArrayReader(hidden, grid) if hidden.ndim else None
    return Scene("the array", "array", tuple(map(Band, reader.dtypes)), reader, gaps)
