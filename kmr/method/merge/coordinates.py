"""What merging sees of the pixels: a few axes in place of many bands."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES
from kmr.method.neighbours import halos, neighbours_of
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.spectra import scattered

AXES = 4
_SAMPLE = 1 << 16
_CELL = 32, 512
"""The rows and columns within which the spread is taken, so that it does not grow with the area in view."""
_OUTLIER, _FARTHEST = 10, 1e4


@dataclass(frozen=True)
class Coordinates:
    """Pixels on the centers' principal axes, half-whitened by the steps between neighbours, in units of their spread.

    Whitening plays down the direction in which texture and shading vary most. In full, it would play up noise.
    """

    features: Features
    projection: Projection

    @classmethod
    def fit(cls, blocks: Blocks, features: Features, centers: Array, valid: int) -> "Coordinates":
        plain = cls(features, Projection.of_centers(centers, AXES))
        offsets, steps = (np.hstack(part) for part in zip(*blocks.map(_sample, plain, _SAMPLE / valid), strict=True))
        energies, directions = np.linalg.eigh(np.einsum("ai,bi", steps, steps))
        energies = energies + 1e-3 * energies.max() if energies.max() else np.ones(len(steps))
        whitening = (directions * energies**-0.25).T
        # About the mean distance between two pixels of one cell.
        spread = math.sqrt(2) * np.linalg.norm(np.einsum("ab,bi", whitening, offsets), axis=0).mean()
        axes = np.einsum("ab,bc", whitening / (spread or whitening.max() or 1), plain.projection.axes)
        return cls(plain.features, Projection(plain.projection.origin, axes))

    def of(self, block: Block, rows: slice = slice(None)) -> Array:
        """As (axes, rows, cols), with NaN for nodata."""
        cube, positions = self.features.cube(block)
        values = self.projection.apply(cube[:, rows], positions)
        np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        if not (classes := block.get(CLASSES).reshape(block.shape)[rows]).all():
            np.copyto(values, np.nan, where=classes == 0)
        return values

    def halos(self, blocks: Blocks, depth: int) -> Iterator[tuple[Array, Array]]:
        """For each block, the rows just above and below it."""
        nothing = np.zeros((len(self.projection.axes), 0, blocks.blocks[0].cols), np.float32)
        return halos(blocks, blocks.map(_edge_rows, self, depth) if len(blocks) > 1 else [(nothing, nothing)], depth)


def _edge_rows(block: Block, coordinates: Coordinates, depth: int) -> tuple[Array, Array]:
    if block.shape[0] > 2 * depth and coordinates.features.is_plain:
        return coordinates.of(block, slice(depth)), coordinates.of(block, slice(-depth, None))
    whole = coordinates.of(block)
    return whole[:, :depth].copy(), whole[:, -depth:].copy()


def _sample(block: Block, coordinates: Coordinates, share: float) -> tuple[Array, Array]:
    """For a share of the valid pixels: their offsets from their cell's mean, and their steps right and down."""
    classes = block.get(CLASSES)
    valid = np.flatnonzero(classes)
    chosen = valid if share >= 1 else valid[scattered(math.ceil(share * len(valid)), len(valid))]
    if not len(chosen):
        return (np.zeros((len(coordinates.projection.axes), 0)),) * 2
    rows, cols = np.divmod(chosen, block.cols)
    owners, beside = neighbours_of(block, chosen, 1)
    values = coordinates.projection.apply(*coordinates.features.cube_at(block, np.append(chosen, beside)))
    values = values[:, 0].astype(np.float64).clip(-_OUTLIER, _OUTLIER)
    own, cells = values[:, : len(chosen)], rows // _CELL[0] * (block.cols // _CELL[1] + 1) + cols // _CELL[1]
    means = np.array([np.bincount(cells, axis) for axis in own])[:, cells] / np.bincount(cells)[cells]
    return own - means, values[:, len(chosen) :] - own[:, owners]
