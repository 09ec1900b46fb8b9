"""Read an array that is already in memory."""

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window


class ArrayReader(Reader):
    def __init__(self, array: Array, grid: Grid) -> None:
        """`array` is (bands, rows, cols), with any strides."""
        self.array, self.grid = array, grid
        self.dtypes, self.chunk = (kernel_dtype(array.dtype).name,) * len(array), (1, 1)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        for band, plane in zip(window.bands, out, strict=True):
            plane[:] = self.array[band][window.area]
