"""Read tiles that lie on one lattice of pixels as one scene."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.scene.scene import Scene
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing
from kmr.sources.readers.handles import Handles
from kmr.sources.readers.reader import Reader, Window


class Tile(NamedTuple):
    scene: Scene
    top: int
    left: int

    def shown(self, window: Window, handles: Handles) -> Array:
        """Where the tile's own masks keep the pixels of one of its own windows."""
        shown = np.ones(window.shape[1:], bool)
        for mask in self.scene.masks:
            shown &= mask.fetch(window._replace(bands=(0,)), handles)[0] != 0
        if gaps := self.scene.gaps:
            shown &= ~gaps.fetch(window._replace(bands=gaps.whole.bands), handles).any(axis=0)
        return shown


class _Tiled(Reader):
    def __init__(self, tiles: Sequence[Tile], grid: Grid) -> None:
        self._tiles, self.grid = tiles, grid
        self.chunk, self.is_sequential = tiles[0].scene.reader.chunk, any(t.scene.reader.is_sequential for t in tiles)

    def memory(self) -> Need:
        parts = (part for tile in self._tiles for part in (tile.scene.reader, *tile.scene.masks))
        return super().memory() + Need.largest(part.memory() for part in parts)

    def _overlaps(self, window: Window) -> Iterator[tuple[Tile, Window, tuple[slice, slice]]]:
        """The tiles in a window: each with its own window, and where that lies in the whole one."""
        for tile in self._tiles:
            rows = range(max(window.rows.start, tile.top), min(window.rows.stop, tile.top + tile.scene.grid.rows))
            cols = range(max(window.cols.start, tile.left), min(window.cols.stop, tile.left + tile.scene.grid.cols))
            if rows and cols:
                own_rows = range(rows.start - tile.top, rows.stop - tile.top)
                own = Window(window.bands, own_rows, range(cols.start - tile.left, cols.stop - tile.left))
                yield tile, own, Window((), rows, cols).within(window)


class MosaicReader(_Tiled):
    """Where tiles overlap, a pixel comes from the first that has data there."""

    is_interleaved = True  # All of a pixel's bands must come from one tile.

    def __init__(self, tiles: Sequence[Tile], grid: Grid) -> None:
        super().__init__(tiles, grid)
        columns = zip(*(tile.scene.reader.dtypes for tile in tiles), strict=True)
        self.dtypes = tuple(np.result_type(*set(dtypes)).name for dtypes in columns)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
        best = np.zeros(window.shape[1:], np.uint8)
        for tile, own, place in self._overlaps(window):
            values, bands = tile.scene.reader.fetch(own, handles), [tile.scene.bands[band] for band in own.bands]
            # A pixel that its tile shows ranks 1, 2 if it also has values, and 3 if they are whole and not all 0.
            missing = np.array([is_missing(plane, band) for plane, band in zip(values, bands, strict=True)])
            is_whole = ~missing.any(axis=0) & values.any(axis=0)
            for plane in (plane for plane, band in zip(values, bands, strict=True) if band.opaque is not None):
                is_whole &= plane != 0
            rank = tile.shown(own, handles) * (np.uint8(1) + ~missing.all(axis=0) + is_whole)
            np.copyto(out[:, *place], values, where=rank > best[place])
            np.maximum(best[place], rank, out=best[place])


class CoverageReader(_Tiled):
    """A mosaic's mask: 1 where some tile shows a pixel."""

    dtypes = ("uint8",)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
        for tile, own, place in self._overlaps(window):
            out[0][place] |= tile.shown(own, handles)
