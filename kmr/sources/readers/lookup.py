"""Put a swath on the ground through its geometry lookup table, as EMIT's products carry one."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window

_TILE = 64
"""A swath lies askew, so small tiles of the ground need the least of it."""


class LookupReader(Reader):
    """`table` holds, for each pixel of `grid`, the swath's row and column from 1, or 0 where it has none."""

    is_interleaved = True

    def __init__(self, swath: Reader, table: Array, grid: Grid) -> None:
        self._swath, self._table, self.grid = swath, table, grid
        self.dtypes, self.chunk, self.prefers_interleaved = swath.dtypes, (_TILE, _TILE), swath.prefers_interleaved

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
        table = self._table[:, *window.area]
        is_seen = table.all(axis=0)
        if not is_seen.any():
            return
        (down, across), (rows, cols) = np.nonzero(is_seen), table[:, is_seen] - 1
        needed = Window(window.bands, range(rows.min(), rows.max() + 1), range(cols.min(), cols.max() + 1))
        for piece in self._swath.split(needed, out.itemsize):
            own = (
                (piece.rows.start <= rows)
                & (rows < piece.rows.stop)
                & (piece.cols.start <= cols)
                & (cols < piece.cols.stop)
            )
            if own.any():
                first = window.bands.index(piece.bands[0])
                values = self._swath.fetch(piece, handles)[
                    :, rows[own] - piece.rows.start, cols[own] - piece.cols.start
                ]
                out[first : first + len(piece.bands), down[own], across[own]] = values

    def memory(self) -> Need:
        return super().memory() + self._swath.memory() + Need(resident=self._table.nbytes)
