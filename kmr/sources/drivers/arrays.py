"""NumPy arrays, masked ones and Spectral Python's images among them."""

from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.sources.axes import axis_order
from kmr.sources.bands import Band
from kmr.sources.drivers.driver import Driver, Hints
from kmr.sources.grid import Grid
from kmr.sources.readers.array import ArrayReader
from kmr.sources.source import Origin, Raster, Source, check_limits


class ArrayDriver(Driver):
    def open_object(self, given: Any, hints: Hints) -> Source | None:
        if not isinstance(given, np.ndarray):
            return None
        if given.ndim not in (2, 3) or not given.size or given.dtype.kind not in "buif":
            raise InputError(f"an array must hold real numbers as (bands, rows, cols), not {given.dtype} {given.shape}")
        is_bands_last = hasattr(given, "nbands") and hasattr(given, "nrows")  # As Spectral Python's images are.
        order = axis_order(hints.axes or ("y,x,band" if is_bands_last else "band,y,x"))

        def reader_of(values: np.ndarray) -> ArrayReader:
            cube = values[None] if values.ndim == 2 else values.transpose(order)
            check_limits("the array", cube.shape)
            return ArrayReader(cube, Grid(*cube.shape[1:]))

        reader, hidden = reader_of(np.asarray(given)), np.asarray(getattr(given, "mask", False))
        bands, gaps = tuple(map(Band, reader.dtypes)), reader_of(hidden) if hidden.ndim else None
        return Source.of(Raster(Origin("the array", "array"), bands, reader, gaps))
