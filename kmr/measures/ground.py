"""How large pixels are on the ground."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.arrays import Array


@dataclass(frozen=True)
class Ground:
    transform: tuple[float, ...]
    """x = a col + b row + c, and y = d col + e row + f."""
    units: str
    ellipsoid: tuple[float, float, float] | None = None
    """For longitude and latitude: the semi-major axis in metres, the flattening, and radians per map unit."""

    def stretch(self, cols: Array, rows: Array) -> tuple:
        """Ground units for each map unit at each position, eastwards and northwards."""
        if not self.ellipsoid:
            return np.float64(1), np.float64(1)
        (d, e, f), (radius, flattening, radians) = self.transform[3:], self.ellipsoid
        latitude, squared = (d * cols + e * rows + f) * radians, flattening * (2 - flattening)
        normal = radius / np.sqrt(1 - squared * np.sin(latitude) ** 2)
        return normal * np.abs(np.cos(latitude)) * radians, normal**3 * (1 - squared) / radius**2 * radians

    def sizes(self, cols: Array, rows: Array) -> tuple:
        """The width, height and area of a pixel centered at each position."""
        (a, b, _, d, e, _), (east, north) = self.transform, self.stretch(cols, rows)
        area = abs(a * e - b * d) * east * north
        if self.ellipsoid:
            # The mean of the cosine over a pixel's height, which counts on global grids.
            area *= np.sinc(e * self.ellipsoid[2] / (2 * np.pi))
        return np.hypot(a * east, d * north), np.hypot(b * east, e * north), area

    def elongation(self, cols: Array, rows: Array, across: Array, mixed: Array, down: Array) -> Array:
        """The long axis over the short one, for shapes at those positions with those second moments in pixels."""
        (width, height, area), (east, north) = self.sizes(cols, rows), self.stretch(cols, rows)
        a, b, _, d, e, _ = self.transform
        total = width**2 * across + height**2 * down + 2 * mixed * (a * b * east**2 + d * e * north**2)
        ratio = np.maximum(total / (2 * area * np.sqrt(across * down - mixed**2)), 1)
        return (ratio + np.sqrt(ratio**2 - 1)).round(5)  # The root magnifies rounding, and a square should give 1.


def ground_of(affine: Any, crs: Any) -> Ground:
    """From a grid's geotransform and CRS, either of which may be None."""
    if affine is None:
        return Ground((1.0, 0.0, 0.0, 0.0, 1.0, 0.0), "pixel")
    transform = tuple(affine)[:6]
    if not crs:
        return Ground(transform, "map unit")
    spheroid = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', crs.to_wkt())
    if not (crs.is_geographic and spheroid):
        return Ground(transform, crs.units_factor[0])
    radius, inverse = float(spheroid[1]), float(spheroid[2])
    return Ground(transform, "metre", (radius, inverse and 1 / inverse, crs.units_factor[1]))
