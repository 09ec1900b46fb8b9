"""From many bands to a few axes."""

import functools
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.pixels import aligned_zeros, as_pixels, pad_bands
from kmr.kernels.records import LANES, Pixels
from kmr.method.linear import Linear


@dataclass(frozen=True, eq=False)
class Projection:
    """A spectrum's offset from `origin` along each row of `axes`."""

    origin: Array
    axes: Array
    before_log: Linear | None = None
    """If given, it is log spectra that are projected: values take this change, then LOG_FLOOR, then their logarithm.

    A band whose gain is 0 is taken as it is.
    """

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Projection) and self._content == other._content

    def __hash__(self) -> int:
        return hash(self._content)

    @functools.cached_property
    def _content(self) -> tuple:
        return self.origin.tobytes(), self.axes.tobytes(), self.before_log

    @classmethod
    def of_centers(cls, centers: Array, most: int) -> "Projection":
        """On the centers' principal axes, in units of their spread."""
        origin = centers.mean(axis=0)
        _, lengths, axes = np.linalg.svd(centers - origin, full_matrices=False)
        if not lengths[0]:
            return cls(origin, np.full((1, len(origin)), 1 / (np.abs(origin).sum() or 1)))
        return cls(origin, axes[lengths > 1e-6 * lengths[0]][:most] / lengths[0])

    def apply(self, cube: Array, positions: tuple[int, ...], precision: type = np.float64) -> Array:
        """Returns (axes, rows, cols) of float32. `precision` is the type of the arithmetic."""
        size = cube[0].size
        out = np.empty((len(self.axes), size + LANES), np.float32)
        self.fill(as_pixels(cube, positions), size, out, precision)
        return out[:, :size].reshape(-1, *cube.shape[1:])

    def fill(self, pixels: Pixels, count: int, out: Array, precision: type) -> None:
        """`out` has a row for each axis, with LANES values to spare."""
        bands, change = len(self.origin), self.before_log
        scaling = change.pairs if change else np.zeros(0)
        in_fours = pad_bands(self.axes.T).reshape(bands, -1, 4).transpose(1, 0, 2)
        kernels.project(
            pixels,
            count,
            scaling.astype(pixels.tile.dtype),
            self.origin.astype(precision),
            np.ascontiguousarray(in_fours, precision),
            aligned_zeros((bands + 1) * LANES, precision),
            out,
            out.shape[1],
        )
