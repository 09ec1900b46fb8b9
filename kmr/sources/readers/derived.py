"""Readers whose pixels are computed from another reader's. Their functions must be picklable."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window


class ComputedReader(Reader):
    """One band, which `compute` makes of all bands of `source`. A mask is such a band."""

    def __init__(self, source: Reader, compute: Callable[[Array], Array], dtype: str = "uint8") -> None:
        self._source, self._compute, self.dtypes = source, compute, (dtype,)
        self.grid, self.chunk, self.is_sequential = source.grid, source.chunk, source.is_sequential

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[0] = self._compute(self._source.fetch(window._replace(bands=self._source.whole.bands), handles))

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        return super().split(window, max(itemsize, sum(np.dtype(dtype).itemsize for dtype in self._source.dtypes)))

    def memory(self) -> Need:
        return self._source.memory() + super().memory()


class Wrapping(Reader):
    """Has the grid, bands and chunks of `source`. A subclass changes its values."""

    def __init__(self, source: Reader) -> None:
        self.source, self.grid, self.dtypes, self.chunk = source, source.grid, source.dtypes, source.chunk
        self.is_interleaved, self.prefers_interleaved = source.is_interleaved, source.prefers_interleaved
        self.is_sequential = source.is_sequential

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        return self.source.split(window, itemsize)

    def memory(self) -> Need:
        return self.source.memory()


class InvalidAsNodata(Wrapping):
    """Puts each band's nodata in place of its other invalid values, so that all later steps need know only that."""

    def __init__(self, source: Reader, bands: Sequence[Band]) -> None:
        super().__init__(source)
        self._bands = bands

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        self.source.read(window, out, handles)
        self._mark(window, out)

    def read_sparsely(self, window: Window, out: Array, handles: Handles) -> None:
        self.source.read_sparsely(window, out, handles)
        self._mark(window, out)

    def _mark(self, window: Window, out: Array) -> None:
        for plane, band in zip(out, (self._bands[index] for index in window.bands), strict=True):
            if band.invalid and band.nodata is not None:
                markers, low, high = band.invalid
                found = [plane == marker for marker in markers]
                found += [plane < low, plane > high] if np.isfinite([low, high]).any() else []
                for is_invalid in filter(np.any, found):
                    plane[is_invalid] = band.nodata


class ConstantReader(Reader):
    """One band with one value, such as the gaps of a band that has none."""

    def __init__(self, grid: Grid, value: int = 0) -> None:
        self.grid, self.dtypes, self.chunk, self._value = grid, ("uint8",), (1, 1), value

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = self._value
