"""Preprocessing: from a block's stored bands to the spectra that are clustered."""

import threading
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, gather, padded
from kmr.kernels.records import LANES, Pixels
from kmr.method.linear import Linear
from kmr.method.projection import Projection

_buffers = threading.local()


@dataclass(frozen=True)
class Features:
    """How stored values become the spectra that are clustered, whose values are the features.

    In order: take `bands`, average them in so many `runs`, standardise by `means` and `deviations`, under `angle` scale
    to unit length, and apply any `projection`. A block may keep its features, under this object as their name.
    """

    bands: tuple[int, ...]
    runs: int
    means: tuple[float, ...] | None = None
    deviations: tuple[float, ...] | None = None
    angle: bool = False
    scaling: Linear | None = None
    """From stored to physical values, before all else. None where that would change no label."""
    projection: Projection | None = None
    source: str | None = None
    """The name of planes that blocks store, which then take the place of the scene's bands."""

    @classmethod
    def plain(cls, bands: tuple[int, ...]) -> "Features":
        return cls(bands, len(bands))

    @property
    def size(self) -> int:
        return len(self.projection.axes) if self.projection else self.runs

    @property
    def is_plain(self) -> bool:
        return self._starts_plain and not self.projection

    @property
    def _starts_plain(self) -> bool:
        return self.runs == len(self.bands) and self.means is None and not self.angle and not self.scaling

    @property
    def bounds(self) -> Array:
        """Where each blurred run starts among the used bands. The longer runs come first."""
        runs = np.arange(self.runs + 1)
        length, longer = divmod(len(self.bands), self.runs)
        return runs * length + np.minimum(runs, longer)

    def to_reported(self, wanted: Linear) -> Linear:
        """From features to the units that `wanted` makes of stored values. Only blurring leaves them any."""
        change = self.scaling.inverse().then(wanted) if self.scaling else wanted
        is_blurred, has_no_units = self.runs < len(self.bands), self.means or self.angle or self.projection
        if has_no_units or wanted == self.scaling or (is_blurred and not change.common_gain):
            return Linear.identity(self.size)
        shifts = np.add.reduceat(change.shifts, self.bounds[:-1]) / np.diff(self.bounds)
        return Linear.of(np.take(change.gains, self.bounds[:-1]), shifts)

    def stored(self, block: Block) -> tuple[Array, tuple[int, ...]]:
        """The values that the features are made from."""
        return (block.get(self.source), self.bands) if self.source else block.cube(self.bands)

    def cube(self, block: Block) -> tuple[Array, tuple[int, ...]]:
        """The block's spectra, as `Source.cube` gives them. They last until this thread asks for another block's."""
        if self.source and self.projection:
            return self.projection.apply(*self.stored(block), np.float32), tuple(range(self.size))
        if self.is_plain:
            return self.stored(block)
        pitch = padded(block.size, LANES) + LANES
        rows = block.get(self)
        if rows is None:
            stored, positions = block.cube(self.bands)
            # Keep them only where that costs little memory or saves reading: never a float copy of a whole cube.
            keep = 16 * self.size <= stored.itemsize * len(self.bands) or block.index == 0
            rows = np.empty((self.size, pitch)) if keep else _reused(self.size * pitch).reshape(self.size, pitch)
            self._compute(as_pixels(stored, positions), block.size, rows)
            if keep:
                block.put(self, rows)
        return rows[:, : block.size].reshape(self.size, *block.shape), tuple(range(self.size))

    def pixels(self, block: Block) -> Pixels:
        return as_pixels(*self.cube(block))

    def cube_at(self, block: Block, indexes: Array) -> tuple[Array, tuple[int, ...]]:
        """Only the pixels with these raster indexes, as a cube of one row."""
        return self._of_row(*gather(*self.stored(block), indexes))

    def spectra_at(self, block: Block, indexes: Array) -> Array:
        return as_rows(*self.cube_at(block, indexes))

    def of_spectra(self, spectra: Array) -> Array:
        """Preprocess float64 rows that hold the used bands."""
        return as_rows(*self._of_row(spectra.T[:, None], tuple(range(len(self.bands))))).copy()

    def _of_row(self, cube: Array, positions: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        if self.is_plain:
            return cube, positions
        count = cube.shape[2]
        rows = np.empty((self.size, count + LANES))
        self._compute(as_pixels(cube, positions), count, rows)
        return rows[:, None, :count], tuple(range(self.size))

    def _compute(self, pixels: Pixels, count: int, out: Array) -> None:
        if not self.projection:
            self._compute_runs(pixels, count, out)
            return
        if not self._starts_plain:
            rows = np.empty((self.runs, count + LANES))
            self._compute_runs(pixels, count, rows)
            pixels = as_pixels(rows[:, None, :count], tuple(range(self.runs)))
        self.projection.fill(pixels, count, out, out.dtype.type)

    def _compute_runs(self, pixels: Pixels, count: int, out: Array) -> None:
        means = np.array(self.means or np.zeros(self.runs), np.float64)
        gains = 1 / np.array(self.deviations or np.ones(self.runs), np.float64)
        lengths = np.empty(pixels.width if self.angle else 0)
        scaling = self.scaling.pairs if self.scaling else np.zeros(0)
        kernels.make_features(pixels, count, scaling, self.bounds, means, gains, lengths, out, out.shape[1])


def _reused(size: int) -> Array:
    if len(getattr(_buffers, "values", ())) < size:
        _buffers.values = np.empty(size)
    return _buffers.values[:size]


def as_rows(cube: Array, positions: tuple[int, ...]) -> Array:
    """A cube of one row, as a spectrum per row."""
    return (cube if positions == tuple(range(len(cube))) else cube[list(positions)])[:, 0].T
