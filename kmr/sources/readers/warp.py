"""Read flags or labels on a grid of another CRS or direction, through GDAL's warper."""

import math
from collections.abc import Iterator

import numpy as np
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.files.gdal import gdal_session
from kmr.sources.grid import Grid
from kmr.sources.readers.handles import Handles
from kmr.sources.readers.reader import Reader, Window, tiled

_TILE, _SOURCE_TILE = 512, 2048
"""The most pixels a side that are warped at once, on the new grid and on the source's."""
_ANY_CRS = CRS.from_wkt('LOCAL_CS["unknown",UNIT["metre",1]]')


class Warped(Reader):
    """GDAL approximates within each call. So it is always given the same whole tiles, whatever window is wanted."""

    def __init__(self, source: Reader, grid: Grid, beyond: int, pooling: str = "nearest") -> None:
        """`beyond` is the value outside the source, and `pooling` GDAL's name for how finer pixels become one."""
        self._source, self.grid, self.dtypes, self._beyond, self._pooling = source, grid, source.dtypes, beyond, pooling
        left, top, right, bottom = source.grid.extent_of(grid)
        self._ratio = math.sqrt((right - left) * (bottom - top) / grid.size)
        side = max(1, min(_TILE, int(_SOURCE_TILE / self._ratio)))
        self.chunk, self.is_sequential = (side, side), source.is_sequential

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        side = self.chunk[0]
        for piece in tiled(window, len(window.bands), side, side):
            top, left = piece.rows.start // side * side, piece.cols.start // side * side
            tile = Window(piece.bands, range(top, top + side), range(left, left + side))
            out[:, *piece.within(window)] = self._warp(tile, handles)[:, *piece.within(tile)]

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        return tiled(window, len(window.bands), *self.chunk)

    def memory(self) -> Need:
        return self._source.memory() + Need(per_thread=8 * np.dtype(self.dtypes[0]).itemsize * _SOURCE_TILE**2)

    def _warp(self, tile: Window, handles: Handles) -> Array:
        from rasterio.warp import Resampling, reproject

        source, target = self._source.grid, self.grid.cropped(tile.rows, tile.cols)
        left, top, right, bottom = source.extent_of(target)
        rows = range(max(0, math.floor(top) - 2), min(source.rows, math.ceil(bottom) + 2))
        cols = range(max(0, math.floor(left) - 2), min(source.cols, math.ceil(right) + 2))
        warped = np.full(tile.shape, self._beyond, self.dtypes[0])
        if rows and cols:
            flags = self._source.fetch(Window(tile.bands, rows, cols), handles)
            pooling = Resampling[self._pooling]
            crss = source.georeference.crs, target.georeference.crs
            with gdal_session("cannot warp onto the grid"):
                reproject(
                    flags,
                    warped,
                    src_transform=source.cropped(rows, cols).georeference.transform,
                    dst_transform=target.georeference.transform,
                    src_crs=crss[0] if all(crss) else _ANY_CRS,
                    dst_crs=crss[1] if all(crss) else _ANY_CRS,
                    resampling=pooling if self._ratio > 1.4 else Resampling.nearest,  # A turned grid spans up to 1.4.
                    init_dest_nodata=False,
                )
        return warped
