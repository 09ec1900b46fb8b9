"""Read an xarray variable whose values are on a disk or yet to be computed, a window at a time."""

from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window


class LazyReader(Reader):
    def __init__(self, variable: Any, dtype: np.dtype, order: tuple[str, ...], grid: Grid) -> None:
        """`order` names the dimensions of the bands, if it has one, and of the rows and the columns."""
        self._variable, self._order, self.grid, self._dtype = variable, order, grid, dtype
        self.dtypes = (kernel_dtype(dtype).name,) * (variable.sizes[order[0]] if len(order) == 3 else 1)
        sizes = {name: max(lengths) for name, lengths in variable.chunksizes.items()}
        sizes = sizes or variable.encoding.get("preferred_chunks", {})
        self.chunk = min(grid.rows, sizes.get(order[-2], 1)), min(grid.cols, sizes.get(order[-1], grid.cols))
        self.is_interleaved = len(order) == 3 and sizes.get(order[0], 1) > 1

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        bands: Any = list(window.bands)
        if bands == list(range(bands[0], bands[-1] + 1)):
            bands = slice(bands[0], bands[-1] + 1)
        picked = self._variable.isel(dict(zip(self._order[::-1], (*window.area[::-1], bands), strict=False)))
        out[:] = picked.compute().transpose(*self._order).values.view(self._dtype)
