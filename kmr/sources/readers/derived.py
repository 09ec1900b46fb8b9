"""Readers whose pixels are computed from another reader's, such as masks."""

from collections.abc import Callable, Iterator

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.grid import Grid
from kmr.sources.readers.handles import Handles
from kmr.sources.readers.reader import Reader, Window


class FlagReader(Reader):
    """A band for each of `rules`: 1 where it holds. A rule is given all bands of `source`, and must be picklable."""

    def __init__(self, source: Reader, *rules: Callable[[Array], Array]) -> None:
        self._source, self._rules, self.dtypes = source, rules, ("uint8",) * len(rules)
        self.grid, self.chunk, self.is_sequential = source.grid, source.chunk, source.is_sequential
        self.is_interleaved = len(rules) > 1

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        values = self._source.fetch(window._replace(bands=self._source.whole.bands), handles)
        for band, plane in zip(window.bands, out, strict=True):
            plane[:] = self._rules[band](values)

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        return super().split(window, sum(np.dtype(dtype).itemsize for dtype in self._source.dtypes))

    def memory(self) -> Need:
        return self._source.memory() + super().memory()


class ZeroReader(Reader):
    """One band of zeros: the gaps of a band that has none."""

    def __init__(self, grid: Grid) -> None:
        self.grid, self.dtypes, self.chunk = grid, ("uint8",), (1, 1)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
