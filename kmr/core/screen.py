"""Prepare centres for the assignment kernel, with bounds on what float32 can get wrong.

With x and c measured from the middle of the centres, |x - c|^2 = |x|^2 + score, where score = |c|^2 - 2 x.c. The
kernel computes a score that is never above the true one by more than the rounding due to |x|, and never below it by
more than that plus the centre's entry in `errors`. A pixel whose two best scores are closer than this is rechecked.

Many centres in many bands lie close to a few axes. The dot products are then taken on those axes alone, and the part
that the axes miss is bounded by the product of its lengths in the pixel and in the centre.
"""

import numpy as np

from kmr.core.pixels import aligned_zeros, pad_bands, padded
from kmr.kernels.records import GROUP, LANES, Array, Scratch, Screen

_ROUNDING = 2.0**-24
_UNDERFLOW = 1e-30
_OVERFLOW = 1e36
_MISS_TO_SPACING = 0.1
"""Axes suffice once a typical centre lies this close to them, relative to its distance from its nearest neighbour."""


class Centres:
    """Centres and optional reject radii, with their screen for each tile type prepared once for all blocks."""

    def __init__(self, values: Array, radii: Array | None = None) -> None:
        self._values, self._radii = values, radii
        self._screens: dict[np.dtype, Screen] = {}

    def screen(self, tile_dtype: np.dtype) -> Screen:
        if tile_dtype not in self._screens:
            self._screens[tile_dtype] = _prepare_screen(self._values, self._radii, tile_dtype)
        return self._screens[tile_dtype]


def _prepare_screen(centres: Array, radii: Array | None, tile_dtype: np.dtype) -> Screen:
    count, bands = centres.shape
    with np.errstate(all="ignore"):
        middle = np.sort(centres, axis=0)[count // 2].astype(tile_dtype)
        shifted = centres - middle
        lengths = np.square(shifted).sum(axis=1)
        in_range = bool(lengths.max() < _OVERFLOW)
        axes = _principal_axes(shifted) if in_range else shifted[:0]
        rounding = 1.01 * (bands + len(axes) + 16) * _ROUNDING
        if len(axes):
            coordinates = shifted @ axes.T
            misses = 1.001 * np.linalg.norm(shifted - coordinates @ axes, axis=1)
            errors = rounding * (np.square(np.abs(coordinates).sum(axis=1)) + lengths)
            weights = _grouped(np.zeros(len(axes)), axes)
            axis_weights = _grouped(lengths - errors, -2 * np.column_stack([coordinates, misses]))
        else:
            misses, errors = np.zeros(count), 2 * rounding * lengths
            weights, axis_weights = _grouped(lengths - errors, -2 * shifted), np.zeros(0, np.float32)
        errors = 2 * errors + (_UNDERFLOW if in_range else np.nan)
        radii = np.zeros(0) if radii is None else np.ascontiguousarray(radii, np.float64)
        return Screen(
            count=count,
            centres=pad_bands(centres),
            radii=radii,
            squared_radii=_by_label(np.square(radii) * (1 - 4 * _ROUNDING)),
            middle=middle,
            weights=weights,
            axes=len(axes),
            axis_weights=axis_weights,
            zeros=np.zeros(len(axes) + 1, np.float32),
            errors=_by_label(errors),
            misses=_by_label(4 * misses),
            constants=np.array([3 * rounding, errors.max(), rounding * (1 + 2 * len(axes) ** 0.5)], np.float32),
        )


def new_scratch(screen: Screen) -> Scratch:
    return Scratch(
        scores=aligned_zeros(padded(screen.count, GROUP) * LANES, np.float32),
        coordinates=aligned_zeros((screen.axes + 1) * LANES, np.float32),
        limits=np.zeros(LANES, np.float32),
        nearest=np.zeros(LANES, np.int32),
    )


def _by_label(values: Array) -> Array:
    return np.concatenate([[0], values]).astype(np.float32)


def _grouped(constants: Array, matrix: Array) -> Array:
    table = np.zeros((padded(len(matrix), GROUP), matrix.shape[1] + 1), np.float32)
    table[: len(matrix), 0], table[: len(matrix), 1:] = constants, matrix
    return np.ascontiguousarray(table.reshape(-1, GROUP, table.shape[1]).transpose(0, 2, 1))


def _principal_axes(shifted: Array) -> Array:
    """Orthonormal rows that nearly span the centres, or none if they would save little. They affect speed alone."""
    count, bands = shifted.shape
    most = int(0.8 * padded(count, GROUP) * bands / (bands + count + 8)) // GROUP * GROUP
    if most < GROUP:
        return shifted[:0]
    sample = shifted[:: -(-count // 256)]
    products = sample @ sample.T
    gaps = products.diagonal()[:, None] + products.diagonal() - 2 * products
    np.fill_diagonal(gaps, np.inf)
    spacing = np.median(gaps.min(axis=1))
    energies, mixtures = (part[..., ::-1] for part in np.linalg.eigh(products))
    for size in range(GROUP, min(most, len(sample)) + 1, GROUP):
        if np.median(np.square(mixtures[:, size:]) @ energies[size:]) <= _MISS_TO_SPACING**2 * spacing:
            return np.linalg.qr(sample.T @ mixtures[:, :size])[0].T
    return shifted[:0]
