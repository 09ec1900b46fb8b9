"""How large pixels are on the ground."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.kernels.records import Array


@dataclass(frozen=True)
class Ground:
    transform: tuple[float, ...]
    """x = a col + b row + c, and y = d col + e row + f."""
    units: str
    ellipsoid: tuple[float, float, float] | None = None
    """For longitude and latitude: the semi-major axis in metres, the flattening, and radians per map unit."""

    def sizes(self, cols: Array, rows: Array) -> tuple:
        """The width, height and area of a pixel centered at each position."""
        a, b, _, d, e, f = self.transform
        east = north = np.float64(1)
        if self.ellipsoid:
            radius, flattening, radians = self.ellipsoid
            latitude, squared = (d * cols + e * rows + f) * radians, flattening * (2 - flattening)
            normal = radius / np.sqrt(1 - squared * np.sin(latitude) ** 2)
            east = normal * np.abs(np.cos(latitude)) * radians
            north = normal**3 * (1 - squared) / radius**2 * radians
        area = abs(a * e - b * d) * east * north
        if self.ellipsoid:
            # The mean of the cosine over a pixel's height, which counts on global grids.
            area *= np.sinc(e * radians / (2 * np.pi))
        return np.hypot(a * east, d * north), np.hypot(b * east, e * north), area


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
