"""From many bands to a few axes."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.engine.pixels import as_pixels
from kmr.kernels.records import LANES, Array


@dataclass(frozen=True)
class Projection:
    origin: Array
    axes: Array

    @classmethod
    def of_centers(cls, centers: Array, most: int) -> "Projection":
        """On the centers' principal axes, in units of their spread."""
        origin = centers.mean(axis=0)
        _, lengths, axes = np.linalg.svd(centers - origin, full_matrices=False)
        if not lengths[0]:
            return cls(origin, np.full((1, len(origin)), 1 / (np.abs(origin).sum() or 1)))
        return cls(origin, axes[lengths > 1e-6 * lengths[0]][:most] / lengths[0])

    def apply(self, cube: Array, positions: tuple[int, ...]) -> Array:
        """Returns (axes, rows, cols)."""
        size = cube[0].size
        out = np.empty((len(self.axes), size + LANES), np.float32)
        kernels.project(
            as_pixels(cube, positions), size, self.origin, np.ascontiguousarray(self.axes), out, size + LANES
        )
        return out[:, :size].reshape(-1, *cube.shape[1:])
