"""What every reader offers: it fills a window of its grid with pixels, or raises, and says what memory that takes."""

import contextlib
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.grid import Grid

_MOST_IDLE = 64
WINDOW_BYTES = 16 << 20
"""About how much one call decodes."""
_COPIES_OF_A_WINDOW = 2
"""The decoded pixels, and the bytes or the array that they come from."""
_COPIES_OF_A_CHUNK = 3
"""As stored, as decoded, and as converted."""


class Window(NamedTuple):
    """All count from 0."""

    bands: tuple[int, ...]
    rows: range
    cols: range

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.bands), len(self.rows), len(self.cols)

    @property
    def area(self) -> tuple[slice, slice]:
        """To index the rows and columns of an array of the whole grid."""
        return slice(self.rows.start, self.rows.stop), slice(self.cols.start, self.cols.stop)

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """To index the rows and columns of an array that holds `outer`."""
        top, left = self.rows.start - outer.rows.start, self.cols.start - outer.cols.start
        return slice(top, top + len(self.rows)), slice(left, left + len(self.cols))


class Handles:
    """Open files and datasets, each lent to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[tuple[tuple, Any]] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def lend(self, opener: Callable[[str], Any], name: str) -> Iterator[Any]:
        """An idle result of `opener(name)`, or else a new one."""
        with self._lock:
            found = [index for index, (key, _) in enumerate(self._idle) if key == (opener, name)]
            handle = self._idle.pop(found[-1])[1] if found else None
        handle = opener(name) if handle is None else handle
        try:
            yield handle
        except BaseException:
            handle.close()  # It may remember the failure.
            raise
        with self._lock:
            self._idle.append(((opener, name), handle))
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0)[1].close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()


class Reader(ABC):
    """A reader holds nothing open, so it can be pickled and used on many threads. `Handles` lends it open files."""

    grid: Grid
    dtypes: tuple[str, ...]
    """For each band."""
    chunk: tuple[int, int]
    """The rows and columns that are decoded together, however few of them are wanted."""
    is_interleaved = False
    """Whether a chunk holds all bands."""
    prefers_interleaved = False
    """Whether it is quickest at filling an array that has each pixel's bands together."""
    is_sequential = False
    """Whether windows must be read one at a time, and in order."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.dtypes), self.grid.rows, self.grid.cols

    @property
    def whole(self) -> Window:
        return Window(tuple(range(len(self.dtypes))), range(self.grid.rows), range(self.grid.cols))

    @abstractmethod
    def read(self, window: Window, out: Array, handles: Handles) -> None:
        """Fill `out`, which has the window's shape, any strides, and a type that holds the bands' values."""

    def fetch(self, window: Window, handles: Handles) -> Array:
        """`read`, into a new array."""
        out = np.empty(window.shape, np.result_type(*{self.dtypes[band] for band in window.bands}))
        self.read(window, out, handles)
        return out

    def read_sparsely(self, window: Window, out: Array, handles: Handles) -> None:
        """For a picture: fill an `out` of fewer rows and columns with pixels from all over the window.

        A reader whose file has overviews may take those.
        """
        rows, cols = (
            span.start + np.arange(count) * len(span) // count
            for span, count in zip(window[1:], out.shape[1:], strict=True)
        )
        for piece in self.split(window, out.itemsize):
            down, across = (
                slice(*at.searchsorted([span.start, span.stop]))
                for span, at in ((piece.rows, rows), (piece.cols, cols))
            )
            picked = self.fetch(piece, handles)[:, rows[down] - piece.rows.start].take(
                cols[across] - piece.cols.start, axis=2
            )
            out[list(map(window.bands.index, piece.bands)), down, across] = picked

    def samples(self, side: int, most: int) -> Iterator[Window]:
        """Square windows of all bands, spread over the grid. The first ones are as far apart as the rest."""
        rows, cols = (_cut(range(length), side) for length in self.shape[1:])
        count = len(rows) * len(cols)
        order = (
            range(count) if count <= most else dict.fromkeys(int(n * 0.6180339887 % 1 * count) for n in range(1, most))
        )
        return (Window(self.whole.bands, rows[index // len(cols)], cols[index % len(cols)]) for index in order)

    def read_once(self, window: Window) -> Array:
        """`fetch`, for a caller that reads nothing else."""
        with contextlib.closing(Handles()) as handles:
            return self.fetch(window, handles)

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        """Cover a window with smaller ones, of about WINDOW_BYTES each, that decode no chunk twice."""
        (height, width), (bands, rows, cols) = self.chunk, window.shape
        band_step, col_step, chunk_row = bands, self.grid.cols, min(height, rows) * cols * itemsize
        if chunk_row * bands <= WINDOW_BYTES:
            height *= WINDOW_BYTES // (chunk_row * bands)
        elif self.is_interleaved or chunk_row > WINDOW_BYTES:
            if not self.is_interleaved:
                band_step = max(1, min(bands, WINDOW_BYTES // (height * width * itemsize)))
            col_step = width * max(1, WINDOW_BYTES // (height * width * itemsize * band_step))
        else:
            band_step = WINDOW_BYTES // chunk_row
        return tiled(window, band_step, height, col_step)

    def memory(self) -> Need:
        """For each thread that reads the windows that `split` gives."""
        itemsize = np.result_type(*set(self.dtypes)).itemsize
        window = min(WINDOW_BYTES, int(np.prod(self.shape)) * itemsize)
        return Need(per_thread=_COPIES_OF_A_WINDOW * window + _COPIES_OF_A_CHUNK * self.chunk_bytes())

    def chunk_bytes(self) -> int:
        return (
            self.chunk[0]
            * self.chunk[1]
            * np.dtype(self.dtypes[0]).itemsize
            * (self.shape[0] if self.is_interleaved else 1)
        )


def tiled(window: Window, bands: int, rows: int, cols: int) -> Iterator[Window]:
    """Cut a window every so many bands, and at the multiples of `rows` and of `cols`."""
    groups = (window.bands[first : first + bands] for first in range(0, len(window.bands), bands))
    return itertools.starmap(Window, itertools.product(groups, _cut(window.rows, rows), _cut(window.cols, cols)))


def shifted(span: range, by: int) -> range:
    return range(span.start + by, span.stop + by)


def _cut(span: range, step: int) -> list[range]:
    starts = range(span.start - span.start % step, span.stop, step)
    return [range(max(start, span.start), min(start + step, span.stop)) for start in starts]
