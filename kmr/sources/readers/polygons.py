"""Read polygons as a mask, or as labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window

_MOST_CROSSINGS = 1 << 17
"""Of edges with rows, that are worked on at once."""


class Outlines(NamedTuple):
    """Polygons in three flat arrays, as shapely's `to_ragged_array` gives them."""

    points: Array
    """Rows of (x, y). Each ring ends at its first point."""
    ring_starts: Array
    """Where each ring starts among the points, and then where the last ends."""
    polygon_starts: Array
    """The same for polygons among the rings. A polygon's first ring is its outer one."""

    @classmethod
    def of(cls, polygons: Sequence[Sequence[Array]]) -> "Outlines":
        """From each polygon's rings."""
        rings = [ring for polygon in polygons for ring in polygon]
        starts = (np.cumsum([0, *map(len, each)]) for each in (rings, polygons))
        return cls(np.concatenate([np.zeros((0, 2)), *rings]), *starts)

    def boxes_on(self, grid: Grid) -> Array:
        """Each polygon's left, top, right and bottom, in pixels."""
        pixels, firsts = grid.to_pixels(self.points), self.ring_starts[self.polygon_starts[:-1]]
        return np.hstack([np.minimum.reduceat(pixels, firsts), np.maximum.reduceat(pixels, firsts)])


class PolygonReader(Reader):
    """Gives each polygon's value to the pixels whose centers lie inside it. Where polygons overlap, the later counts.

    GDAL's rasteriser does the same, but tests every edge against every row, and needs a Python object for each ring.
    """

    def __init__(self, outlines: Outlines, grid: Grid, values: Array | int = 1, background: int = 0) -> None:
        """The outlines are in the grid's CRS. `values` has one for each polygon, or is 0 or 1 for all."""
        self.grid, self.dtypes, self.chunk = grid, ("uint8" if isinstance(values, int) else "int32",), (1, 1)
        self._values, self._background = np.broadcast_to(values, len(outlines.polygon_starts) - 1), background
        pixels = grid.to_pixels(outlines.points)
        below = np.ceil(pixels[:, 1] - 0.5).clip(0, grid.rows).astype(np.int32)  # The first row of centers below each.
        crosses_rows = below[:-1] != below[1:]
        crosses_rows[outlines.ring_starts[1:-1] - 1] = False  # No edge leads from one ring to the next.
        edges = np.flatnonzero(crosses_rows)
        self._tops, self._bottoms = np.sort([below[edges], below[edges + 1]], axis=0)
        self._origins, steps = pixels[edges], pixels[edges + 1] - pixels[edges]
        self._slopes = steps[:, 0] / steps[:, 1]
        self._owners = np.searchsorted(outlines.ring_starts[outlines.polygon_starts], edges, "right") - 1

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[0] = self.paint(window.rows, window.cols, np.zeros(0, np.uint8))

    def paint(self, rows: range, cols: range, covered: Array) -> Array:
        """If `covered` has a place for each value, it marks those that lose a pixel to a later polygon."""
        plane = np.full((len(rows), len(cols)), self._background, self.dtypes[0])
        self._fill(rows, cols, plane, np.arange(len(self._tops)), covered)
        return plane

    def _fill(self, rows: range, cols: range, plane: Array, edges: Array, covered: Array) -> None:
        """Along a row, the crossings of a polygon's edges lead into it and out of it by turns."""
        edges = edges[(self._tops[edges] < rows.stop) & (self._bottoms[edges] > rows.start)]
        tops = np.maximum(self._tops[edges], rows.start)
        counts = np.minimum(self._bottoms[edges], rows.stop) - tops
        if counts.sum() > _MOST_CROSSINGS and (half := len(rows) // 2):
            self._fill(rows[:half], cols, plane[:half], edges, covered)
            self._fill(rows[half:], cols, plane[half:], edges, covered)
            return
        ys = np.repeat(tops - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        edges = np.repeat(edges, counts)
        xs = self._origins[edges, 0] + (ys + 0.5 - self._origins[edges, 1]) * self._slopes[edges]
        xs = (np.floor(xs + 0.5) - cols.start).clip(0, len(cols)).astype(np.int64)
        # The end of a row has the place of the next one's start, so either order of the two gives the same runs.
        keys = np.sort(self._owners[edges] * (plane.size + 1) + (ys - rows.start) * len(cols) + xs)
        owners, places = np.divmod(keys, plane.size + 1)
        values = self._values[owners[::2]].astype(plane.dtype)
        kernels.fill_runs(places[::2].copy(), places[1::2].copy(), values, plane, covered)
