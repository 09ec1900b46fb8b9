"""How much ground a grid's pixels cover, in any projection."""

from dataclasses import dataclass

import numpy as np
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.measures.ground import ground_of
from kmr.sources.grid import Grid, reprojected

_TOLERATED = 0.005
"""A projection that is this true, as UTM is, is taken at its word: areas are then those that a GIS shows."""
_FEW, _MANY = (3, 3), (257, 33)
"""The rows and columns of the lattices on which a projection is checked, and then measured."""
_RADIUS, _SQUARED_ECCENTRICITY = 6378137.0, 0.00669437999014
"""Of WGS 84."""


@dataclass(frozen=True)
class PixelAreas:
    units: str
    """What is squared: `metre`, or for a grid with no CRS `map unit` or `pixel`."""
    lattice: Array
    """The areas of pixels that are spread evenly from the first row and column to the last."""
    shape: tuple[int, int]

    @classmethod
    def of(cls, grid: Grid) -> "PixelAreas":
        where, shape = grid.georeference, (grid.rows, grid.cols)
        ground = ground_of(where.transform, where.crs)
        if ground.ellipsoid:
            is_upright = not ground.transform[3]
            return cls("metre", ground.sizes(*_centers(grid, (grid.rows, 1) if is_upright else _MANY))[2], shape)
        on_map = np.array([[ground.sizes(np.zeros(1), np.zeros(1))[2]]])
        if where.transform is None or not where.crs:
            return cls(ground.units, on_map, shape)
        on_map *= where.crs.units_factor[1] ** 2
        is_true = (abs(_on_the_ellipsoid(grid, _FEW) / on_map - 1) <= _TOLERATED).all()
        true = on_map if is_true else _on_the_ellipsoid(grid, _MANY)
        return cls("metre", np.where(true > 0, true, on_map), shape)

    def of_rows(self, rows: range) -> Array:
        """Broadcasts to (rows, cols)."""
        if self.lattice.size == 1:
            return self.lattice
        logs = _stretched(np.log(self.lattice), np.array(rows), self.shape[0])
        return np.exp(_stretched(logs.T, np.arange(self.shape[1]), self.shape[1]).T if logs.shape[1] > 1 else logs)

    @property
    def middle(self) -> float:
        row = self.of_rows(range(self.shape[0] // 2, self.shape[0] // 2 + 1))[0]
        return float(row[len(row) // 2])

    def by_value(self, values: Array, first_row: int, count: int) -> tuple[Array, Array]:
        """For whole rows of a map, the pixels and the area of each value below `count`."""
        pixels, areas = (
            np.bincount(values.ravel(), minlength=count),
            self.of_rows(range(first_row, first_row + len(values))),
        )
        if areas.size == 1:
            return pixels, pixels * areas.item()
        return pixels, np.bincount(values.ravel(), np.broadcast_to(areas, values.shape).ravel(), count)


def _stretched(lattice: Array, wanted: Array, length: int) -> Array:
    """Interpolate between the lattice's rows, which span `length`."""
    places = wanted * (len(lattice) - 1) / max(1, length - 1)
    lower = places.astype(np.int64)
    return (
        lattice[lower] + (lattice[np.minimum(lower + 1, len(lattice) - 1)] - lattice[lower]) * (places - lower)[:, None]
    )


def _centers(grid: Grid, shape: tuple[int, int]) -> tuple[Array, ...]:
    """Columns and rows."""
    return np.meshgrid(np.linspace(0.5, grid.cols - 0.5, shape[1]), np.linspace(0.5, grid.rows - 0.5, shape[0]))


@np.errstate(all="ignore")
def _on_the_ellipsoid(grid: Grid, shape: tuple[int, int]) -> Array:
    """From the lines across each pixel, in space, where no pole or date line gets in the way. NaN off the Earth."""
    where, (cols, rows) = grid.georeference, _centers(grid, shape)
    cols, rows = cols[..., None] + [-0.5, 0.5, 0, 0], rows[..., None] + [0, 0, -0.5, 0.5]
    a, b, c, d, e, f = ground_of(where.transform, where.crs).transform
    points = np.column_stack([(a * cols + b * rows + c).ravel(), (d * cols + e * rows + f).ravel()])
    try:
        east, north = np.radians(reprojected(points, where.crs, CRS.from_epsg(4326))).T.reshape(2, -1, 4)
    except InputError:  # A local CRS, or one of another planet.
        return np.full(shape, np.nan)
    normal = _RADIUS / np.sqrt(1 - _SQUARED_ECCENTRICITY * np.sin(north) ** 2)
    space = normal * [
        np.cos(north) * np.cos(east),
        np.cos(north) * np.sin(east),
        (1 - _SQUARED_ECCENTRICITY) * np.sin(north),
    ]
    across, down = space[..., 1] - space[..., 0], space[..., 3] - space[..., 2]
    return np.linalg.norm(np.cross(across, down, axis=0), axis=0).reshape(shape)
