"""Read on a grid of another CRS or direction, through GDAL's warper."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.files.gdal import gdal_session
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing
from kmr.sources.readers.reader import Handles, Reader, Window, tiled

_TILE, _SOURCE_TILE = 512, 2048
"""The most pixels a side that are warped at once, on the new grid and on the source's."""
_ANY_CRS = CRS.from_wkt('LOCAL_CS["unknown",UNIT["metre",1]]')


class Warped(Reader):
    """GDAL approximates within each call. So it is always given the same whole tiles, whatever window is wanted."""

    def __init__(
        self, source: Reader, grid: Grid, beyond: int, pooling: str = "nearest", bands: Sequence[Band] = ()
    ) -> None:
        """`beyond` is the value outside the source, and `pooling` GDAL's name for how finer pixels become one.

        To average, it needs the `bands`: a pixel is NaN if any finer one in it is missing.
        """
        self._source, self.grid, self._beyond = source, grid, beyond
        left, top, right, bottom = source.grid.extent_of(grid)
        self._ratio = math.sqrt((right - left) * (bottom - top) / grid.size)
        self._pooling = pooling if self._ratio > 1.4 else "nearest"  # A turned grid spans up to 1.4.
        self._bands = bands if self._pooling == "average" else ()
        self.dtypes = tuple(np.promote_types(each, np.float32).name if self._bands else each for each in source.dtypes)
        side = max(1, min(_TILE, int(_SOURCE_TILE / self._ratio)))
        self._bands_at_once = max(1, min(len(self.dtypes), int(_SOURCE_TILE**2 / max(side, side * self._ratio) ** 2)))
        self.chunk, self.is_sequential = (side, side), source.is_sequential

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        side = self.chunk[0]
        for piece in tiled(window, len(window.bands), side, side):
            top, left = piece.rows.start // side * side, piece.cols.start // side * side
            tile = Window(piece.bands, range(top, top + side), range(left, left + side))
            out[:, *piece.within(window)] = self._warp(tile, handles)[:, *piece.within(tile)]

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        return tiled(window, self._bands_at_once, *self.chunk)

    def memory(self) -> Need:
        return self._source.memory() + Need(per_thread=8 * np.result_type(*set(self.dtypes)).itemsize * _SOURCE_TILE**2)

    def _warp(self, tile: Window, handles: Handles) -> Array:
        from rasterio.warp import Resampling, reproject

        source, target = self._source.grid, self.grid.cropped(tile.rows, tile.cols)
        left, top, right, bottom = source.extent_of(target)
        rows = range(max(0, math.floor(top) - 2), min(source.rows, math.ceil(bottom) + 2))
        cols = range(max(0, math.floor(left) - 2), min(source.cols, math.ceil(right) + 2))
        warped = np.full(tile.shape, self._beyond, np.result_type(*{self.dtypes[band] for band in tile.bands}))
        if rows and cols:
            stored = self._source.fetch(Window(tile.bands, rows, cols), handles)
            values = stored.astype(warped.dtype, copy=False)
            for place, band in enumerate(tile.bands if self._bands else ()):
                values[place][is_missing(stored[place], self._bands[band])] = np.nan
            crss = source.georeference.crs, target.georeference.crs
            with gdal_session("cannot warp onto the grid"):
                reproject(
                    values,
                    warped,
                    src_transform=source.cropped(rows, cols).georeference.transform,
                    dst_transform=target.georeference.transform,
                    src_crs=crss[0] if all(crss) else _ANY_CRS,
                    dst_crs=crss[1] if all(crss) else _ANY_CRS,
                    resampling=Resampling[self._pooling],
                    init_dest_nodata=False,
                )
        return warped
