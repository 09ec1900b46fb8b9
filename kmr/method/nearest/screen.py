"""The screen: a float32 search for each pixel's nearest center, which also tells when its answer is certain.

This file prepares the centers for it, with bounds on all that float32 can get wrong. A pixel whose two best centers lie
within those bounds of each other is rechecked in float64. docs/internals/exactness.md derives the bounds.
"""

import functools
import threading
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.pixels import aligned_zeros, pad_bands, padded
from kmr.kernels.records import GROUP, LANES, MOST_LANES, MOST_TILE_PIXELS, SKETCH_STEPS, Scratch, Screen
from kmr.kernels.toolchain.cache import Prepared
from kmr.method.median import median

_ROUNDING = 2.0**-24
_UNDERFLOW = 1e-30
OVERFLOW = 1e36
_MISS_TO_SPACING = 0.1
"""Axes suffice once a typical center lies this close to them, relative to its distance from its nearest neighbour."""


class Basis(NamedTuple):
    middle: Array
    axes: Array
    """Orthonormal rows, a multiple of GROUP."""


class Centers:
    """Centers and optional reject radii. Their screens are prepared on first use, once for all blocks."""

    def __init__(self, values: Array, radii: Array | None = None, sketch_basis: Basis | None = None) -> None:
        self.values, self._radii, self.sketch_basis = values, radii, sketch_basis
        self._screens: dict[tuple[np.dtype, bool], Prepared[Screen]] = {}

    def screen(self, tile_dtype: np.dtype, for_sketch: bool = False) -> Prepared[Screen]:
        key = tile_dtype, for_sketch
        if key not in self._screens:
            with np.errstate(all="ignore"):
                basis = self.sketch_basis if for_sketch and self.sketch_basis else _own_basis(self.values, tile_dtype)
                self._screens[key] = Prepared(_prepare_screen(self.values, self._radii, basis, tile_dtype, for_sketch))
        return self._screens[key]


def _prepare_screen(centers: Array, radii: Array | None, basis: Basis, dtype: np.dtype, for_sketch: bool) -> Screen:
    (count, bands), axes = centers.shape, basis.axes
    shifted = centers - basis.middle
    lengths = np.square(shifted).sum(axis=1)
    arithmetic = 1.01 * (bands + len(axes) + 16) * _ROUNDING
    rounding = arithmetic + 1.05 * for_sketch / SKETCH_STEPS
    if len(axes):
        coordinates = shifted @ axes.T
        misses = 1.001 * np.linalg.norm(shifted - coordinates @ axes, axis=1)
        errors = rounding * (np.square(np.abs(coordinates).sum(axis=1)) + lengths)
        weights = _grouped(np.zeros(len(axes)), axes)
        axis_weights = _grouped(lengths - errors, -2 * np.column_stack([coordinates, misses]))
    else:
        misses, errors = np.zeros(count), 2 * rounding * lengths
        weights, axis_weights = _grouped(lengths - errors, -2 * shifted), np.zeros(0, np.float32)
    errors = 2 * errors + (_UNDERFLOW if lengths.max() < OVERFLOW else np.nan)
    radii = np.zeros(0) if radii is None else np.ascontiguousarray(radii, np.float64)
    return Screen(
        classes=count,
        centers=pad_bands(centers),
        radii=radii,
        squared_radii=(np.square(radii) * (1 - 4 * _ROUNDING)).astype(np.float32),
        middle=basis.middle.astype(dtype),
        weights=weights,
        axes=len(axes),
        axis_weights=axis_weights,
        errors=errors.astype(np.float32),
        misses=(4 * misses).astype(np.float32),
        constants=np.array([3 * rounding, errors.max(), arithmetic * (1 + 2 * len(axes) ** 0.5)], np.float32),
    )


def scratch_for(screen: Prepared[Screen]) -> Prepared[Scratch]:
    return _scratch(threading.get_ident(), screen.record.classes, screen.record.axes)


@functools.lru_cache(maxsize=512)
def _scratch(thread: int, count: int, axes: int) -> Prepared[Scratch]:
    room = Scratch(
        coordinates=aligned_zeros((axes + 1) * MOST_LANES, np.float32),
        scores=aligned_zeros(padded(count, GROUP) * MOST_LANES, np.float32),
        limits=aligned_zeros(MOST_LANES, np.float32),
        nearest=aligned_zeros(MOST_TILE_PIXELS, np.int32),
        masks=np.zeros(MOST_TILE_PIXELS // LANES, np.int64),
        zeros=np.zeros(axes + 1, np.float32),
    )
    return Prepared(room)


def _grouped(constants: Array, matrix: Array) -> Array:
    table = np.zeros((padded(len(matrix), GROUP), matrix.shape[1] + 1), np.float32)
    table[: len(matrix), 0], table[: len(matrix), 1:] = constants, matrix
    return np.ascontiguousarray(table.reshape(-1, GROUP, table.shape[1]).transpose(0, 2, 1))


def _own_basis(centers: Array, tile_dtype: np.dtype) -> Basis:
    """Axes that nearly span the centers, or none if they would save little."""
    count, bands = centers.shape
    middle = np.sort(centers, axis=0)[count // 2].astype(tile_dtype)
    sample = centers[:: -(-count // 256)] - middle
    most = int(0.8 * padded(count, GROUP) * bands / (bands + count + 8)) // GROUP * GROUP
    if most >= GROUP and np.square(sample).sum() < OVERFLOW:
        products = sample @ sample.T
        gaps = products.diagonal()[:, None] + products.diagonal() - 2 * products
        np.fill_diagonal(gaps, np.inf)
        spacing = median(gaps.min(axis=1))
        energies, mixtures = (part[..., ::-1] for part in np.linalg.eigh(products))
        for size in range(GROUP, min(most, len(sample)) + 1, GROUP):
            if median(np.square(mixtures[:, size:]) @ energies[size:]) <= _MISS_TO_SPACING**2 * spacing:
                return Basis(middle, np.linalg.qr(sample.T @ mixtures[:, :size])[0].T)
    return Basis(middle, sample[:0])
