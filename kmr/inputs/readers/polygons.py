"""Read polygons as a mask."""

from collections.abc import Iterable, Sequence

import numpy as np
from rasterio import Affine

from kmr.files.gdal import gdal_session
from kmr.inputs.grid import Grid
from kmr.inputs.readers.handles import Handles
from kmr.inputs.readers.reader import Reader, Window
from kmr.kernels.records import Array
from kmr.platform.host import ignoring_warnings

Polygon = Sequence[Array]
"""Its outer ring and then its holes, each as rows of (x, y)."""


class PolygonReader(Reader):
    """Keeps the pixels whose centers are inside any of the polygons, or with `keeps_outside` all others."""

    def __init__(
        self,
        polygons: Iterable[Polygon],
        grid: Grid,
        keeps_outside: bool = False,
        values: Sequence[int] | None = None,
        background: int = 0,
    ) -> None:
        """The polygons are in the grid's CRS. With `values`, each one's pixels get its value in place of 1."""
        self.grid, self.dtypes, self.chunk = grid, ("uint8" if values is None else "int32",), (1, 1)
        self._keeps_outside, self._values, self._background = keeps_outside, values, background
        self._polygons = [[grid.to_pixels(ring) for ring in polygon] for polygon in polygons]
        self._boxes = np.array([[*shell.min(axis=0), *shell.max(axis=0)] for shell, *_ in self._polygons]).reshape(
            -1, 4
        )

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        from rasterio.features import rasterize

        corner, (left, top, right, bottom) = (window.cols.start, window.rows.start), self._boxes.T
        is_near = (left < window.cols.stop) & (right > corner[0]) & (top < window.rows.stop) & (bottom > corner[1])
        shapes = [
            (
                {"type": "Polygon", "coordinates": [(ring - corner).tolist() for ring in self._polygons[index]]},
                self._values[index] if self._values else 1,
            )
            for index in np.flatnonzero(is_near).tolist()
        ]
        inside = np.full(window.shape[1:], self._background, self.dtypes[0])
        if shapes:
            with gdal_session("cannot rasterise the polygons"), ignoring_warnings():
                rasterize(shapes, out=inside, transform=Affine.identity())
        out[0] = inside ^ self._keeps_outside
