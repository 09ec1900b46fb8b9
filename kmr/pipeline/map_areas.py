"""The areas of a map's classes, and of the changes from one map to the next."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.pipeline.map_reading import strip_height
from kmr.scene.pixel_areas import PixelAreas
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Window
from kmr.sources.readers.regrid import onto
from kmr.sources.source import Raster


@dataclass(frozen=True)
class Measured:
    """The arrays have an axis for each map, which goes by that map's values."""

    pixels: Array
    areas: Array
    units: str
    thumbnail: Array
    """Every `step`th pixel of the last map."""


def measure(maps: Sequence[Raster], grid: Grid, values: int, step: int) -> Measured:
    """One map, or two together, on a grid that they cover. Each has so many `values`."""
    readers, ground = [onto(each.reader, grid, "all") for each in maps], PixelAreas.of(grid)
    height, shape = strip_height(readers[0]), (values,) * len(maps)
    pixels, areas, thumbnail = np.zeros(shape, np.int64), np.zeros(shape), []
    with contextlib.closing(Handles()) as handles:
        for top in range(0, grid.rows, height):
            window, combined = Window((0,), range(top, min(top + height, grid.rows)), range(grid.cols)), None
            for each, reader in zip(maps, readers, strict=True):
                classes = reader.fetch(window, handles)[0]
                if classes.dtype.kind != "u" or classes.max() >= values:
                    raise InputError(f"{each.name} has values that its summary does not describe")
                combined = (
                    classes if combined is None else combined * np.min_scalar_type(values**2).type(values) + classes
                )
            assert combined is not None
            counted, covered = ground.by_value(combined, top, pixels.size)
            pixels, areas = pixels + counted.reshape(shape), areas + covered.reshape(shape)
            thumbnail.append(classes[-top % step :: step, ::step].copy())
    return Measured(pixels, areas, ground.units, np.concatenate(thumbnail))
