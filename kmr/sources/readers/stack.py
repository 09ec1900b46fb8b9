"""Read the bands of several readers on one grid as those of one scene."""

import itertools
from collections.abc import Iterator, Sequence

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window


class StackReader(Reader):
    def __init__(self, bands: Sequence[tuple[Reader, int]], grid: Grid) -> None:
        """Each of `bands` is a reader and one of its bands."""
        self.bands, self.grid = bands, grid
        self.dtypes = tuple(part.dtypes[band] for part, band in bands)
        # A product's unused bands are constants, which have no chunks to follow.
        self.chunk = next((part.chunk for part, _ in bands if part.chunk != (1, 1)), (1, 1))
        self.is_sequential = any(part.is_sequential for part, _ in bands)

    @classmethod
    def of(cls, parts: Sequence[Reader], grid: Grid) -> "StackReader":
        """All bands of each part in turn."""
        return cls([(part, band) for part in parts for band in part.whole.bands], grid)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        for part, first, own in self._by_part(window):
            part.read(own, out[first : first + len(own.bands)], handles)

    def read_sparsely(self, window: Window, out: Array, handles: Handles) -> None:
        for part, first, own in self._by_part(window):
            part.read_sparsely(own, out[first : first + len(own.bands)], handles)

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        for part, first, own in self._by_part(window):
            ours = dict(zip(own.bands, window.bands[first:], strict=False))
            for piece in part.split(own, itemsize):
                yield piece._replace(bands=tuple(ours[band] for band in piece.bands))

    def memory(self) -> Need:
        return Need.largest(part.memory() for part in {part for part, _ in self.bands})

    def _by_part(self, window: Window) -> Iterator[tuple[Reader, int, Window]]:
        """For each run of the window's bands that rise in one part: the part, where the run starts, and its window."""
        pairs = [self.bands[band] for band in window.bands]
        starts = [
            n for n, (part, band) in enumerate(pairs) if not n or part is not pairs[n - 1][0] or band <= pairs[n - 1][1]
        ]
        for first, stop in itertools.pairwise([*starts, len(pairs)]):
            yield pairs[first][0], first, window._replace(bands=tuple(band for _, band in pairs[first:stop]))
