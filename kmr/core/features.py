"""Preprocessing: from a block's stored bands to the spectra that are clustered."""

import threading
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.core.blocks import Block
from kmr.core.pixels import as_pixels, padded
from kmr.kernels.records import LANES, Array, Pixels

_ALWAYS_KEPT_BLOCKS = 4
_buffers = threading.local()


@dataclass(frozen=True)
class Features:
    """Band selection, then blurring to `size` values, standardising, and scaling to unit length."""

    bands: tuple[int, ...]
    size: int
    means: tuple[float, ...] | None = None
    deviations: tuple[float, ...] | None = None
    angle: bool = False

    @classmethod
    def plain(cls, bands: tuple[int, ...]) -> "Features":
        return cls(bands, len(bands))

    @property
    def is_plain(self) -> bool:
        return self.size == len(self.bands) and self.means is None and not self.angle

    @property
    def bounds(self) -> Array:
        """Where each blurred run starts among the used bands. The longer runs come first."""
        runs = np.arange(self.size + 1)
        length, longer = divmod(len(self.bands), self.size)
        return runs * length + np.minimum(runs, longer)

    def cube(self, block: Block) -> tuple[Array, tuple[int, ...]]:
        """The block's spectra, as `Source.cube` gives them. They last until this thread asks for another block's."""
        if self.is_plain:
            return block.cube(self.bands)
        pitch = padded(block.size, LANES) + LANES
        rows = block.get(self)
        if rows is None:
            stored, positions = block.cube(self.bands)
            # Keep them only where that costs little memory or saves reading: never a float copy of a whole cube.
            keep = 16 * self.size <= stored.itemsize * len(self.bands) or block.index < _ALWAYS_KEPT_BLOCKS
            rows = np.empty((self.size, pitch)) if keep else _reused(self.size * pitch).reshape(self.size, pitch)
            self._compute(as_pixels(stored, positions), block.size, rows)
            if keep:
                block.put(self, rows)
        return rows[:, : block.size].reshape(self.size, *block.shape), tuple(range(self.size))

    def pixels(self, block: Block) -> Pixels:
        return as_pixels(*self.cube(block))

    def of_spectra(self, spectra: Array) -> Array:
        """Preprocess rows that hold the used bands."""
        if self.is_plain:
            return spectra.astype(np.float64)
        rows = np.empty((self.size, len(spectra) + LANES))
        self._compute(as_pixels(spectra.T[:, None], tuple(range(len(self.bands)))), len(spectra), rows)
        return rows[:, : len(spectra)].T.copy()

    def _compute(self, pixels: Pixels, count: int, out: Array) -> None:
        means = np.array(self.means or np.zeros(self.size), np.float64)
        gains = 1 / np.array(self.deviations or np.ones(self.size), np.float64)
        lengths = np.empty(pixels.width if self.angle else 0)
        kernels.make_features(pixels, count, self.bounds, means, gains, lengths, out, out.shape[1])


def _reused(size: int) -> Array:
    if len(getattr(_buffers, "values", ())) < size:
        _buffers.values = np.empty(size)
    return _buffers.values[:size]


def pick_spectra(cube: Array, positions: tuple[int, ...], indexes: Array) -> Array:
    """The pixels with these raster indexes, one per row."""
    rows, cols = np.divmod(indexes, cube.shape[2])
    picked = cube[:, rows, cols].T
    return picked if positions == tuple(range(len(cube))) else picked[:, list(positions)]
