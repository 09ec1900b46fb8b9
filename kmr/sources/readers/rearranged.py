"""Read with the axes in another order or direction: for the pages of a TIFF, and for turned photographs."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window


def mirrored(span: range, size: int) -> range:
    """The same indexes, counted from the other end."""
    return range(size - span.stop, size - span.start)


class Rearranged(Reader):
    is_interleaved = True

    def __init__(self, source: Reader, order: tuple[int, ...], flips: tuple[bool, bool] = (False, False)) -> None:
        """`order` gives the source's axis for the bands, the rows and the columns. `flips` then mirror the last two."""
        self._source, self._order, self._flips = source, order, flips
        bands, rows, cols = (source.shape[axis] for axis in order)
        self.grid, self.dtypes, self.is_sequential = Grid(rows, cols), source.dtypes[:1] * bands, source.is_sequential
        # Where the source's bands are the rows, they are read a few at a time. A photograph is decoded whole.
        self.chunk = 1 if order[1] == 0 else rows, 1 if order[2] == 0 else cols

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        bands = range(min(window.bands), max(window.bands) + 1)
        rows = mirrored(window.rows, self.grid.rows) if self._flips[0] else window.rows
        cols = mirrored(window.cols, self.grid.cols) if self._flips[1] else window.cols
        first, second, third = ((bands, rows, cols)[index] for index in np.argsort(self._order))
        values = self._source.fetch(Window(tuple(first), second, third), handles).transpose(self._order)
        values = values[:, :: -1 if self._flips[0] else 1, :: -1 if self._flips[1] else 1]
        for band, plane in zip(window.bands, out, strict=True):
            plane[:] = values[band - bands.start]

    def memory(self) -> Need:
        return self._source.memory() + super().memory()
