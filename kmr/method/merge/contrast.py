"""What merging sees of the pixels: a few axes in place of many bands, and contrast measured against local texture."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import as_pixels
from kmr.kernels.records import LANES, Array, Pixels
from kmr.method.classifier import CLASSES
from kmr.method.preprocess import Features

COORDINATES = "merge coordinates"
"""Blocks keep their pixels' coordinates under this name, as (axes, rows, cols), with NaN for nodata."""
AXES = 4
_BLUR = (1, 4, 6, 4, 1)
_TEXTURE_RADIUS = 6
_TEXTURE_FLOOR = 0.2
"""In standard deviations of the scene: keeps faint edges in flat areas from counting as strong."""
_HALO = _TEXTURE_RADIUS + 1
_FARTHEST = 1e6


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

    def apply(self, pixels: Pixels, block: Block) -> Array:
        out = np.empty((len(self.axes), block.size + LANES), np.float32)
        kernels.project(pixels, block.size, self.origin, np.ascontiguousarray(self.axes), out, out.shape[1])
        return out[:, : block.size].reshape(-1, *block.shape)


def coordinate_pixels(block: Block) -> Pixels:
    coordinates = block.get(COORDINATES)
    return as_pixels(coordinates, tuple(range(len(coordinates))))


def store_coordinates(blocks: Blocks, features: Features, centers: Array) -> None:
    """Project, half-whiten by the differences between neighbours, and scale to a total variance of 1.

    Whitening plays down the direction in which texture and shading vary most. In full, it would play up noise.
    """
    projection = Projection.of_centers(centers, AXES)
    parts = list(blocks.map(_project, features, projection))
    count, sums, products, steps = (np.sum(column, axis=0) for column in zip(*parts, strict=True))
    count = max(count, 1)
    energies, directions = np.linalg.eigh(steps)
    whitening = (directions * (energies + 1e-3 * energies.max()) ** -0.25).T if energies.max() else np.eye(len(steps))
    variance = np.trace(whitening @ (products / count - np.outer(sums, sums) / count**2) @ whitening.T)
    blocks.apply(_whiten, Projection(sums / count, whitening / np.sqrt(variance if variance > 0 else 1)))


def _project(block: Block, features: Features, projection: Projection) -> tuple[int, Array, Array, Array]:
    """Also returns the moments of the pixels and of their steps. Far outliers are left out: one would swamp them."""
    labels = block.get(CLASSES).reshape(block.shape)
    coordinates = np.where(
        labels > 0, projection.apply(features.pixels(block), block).clip(-_FARTHEST, _FARTHEST), np.nan
    )
    block.put(COORDINATES, coordinates)
    usual = np.where(np.abs(coordinates).max(axis=0) < 10, coordinates, np.nan)
    down, across = (_products(np.diff(usual, axis=axis)) for axis in (1, 2))
    count = int(np.count_nonzero(usual[0] == usual[0]))
    products = _products(usual)
    return count, usual.sum(axis=(1, 2), dtype=np.float64), products, down + across


def _products(planes: Array) -> Array:
    """Summed over the pixels, after setting NaN to 0 in place."""
    np.copyto(planes, 0, where=planes[0] != planes[0])
    products = np.zeros((len(planes), len(planes)))
    for a, b in zip(*np.triu_indices(len(planes)), strict=True):
        products[a, b] = products[b, a] = (planes[a] * planes[b]).sum()
    return products


def _whiten(block: Block, whitening: Projection) -> None:
    block.put(COORDINATES, whitening.apply(coordinate_pixels(block), block))


def halos(blocks: Blocks) -> Iterator[tuple[Array, Array]]:
    """For each block, the coordinates of the rows just above and below it, which may come from several thin blocks."""
    edges, waiting = blocks.map(_edge_rows), deque[tuple[Array, Array]]()
    waiting.append(next(edges))
    above = nothing = waiting[0][0][:, :0]
    while waiting:
        last = waiting.popleft()[1]
        while sum(top.shape[1] for top, _ in waiting) < _HALO and (edge := next(edges, None)):
            waiting.append(edge)
        yield above, np.concatenate([nothing, *(top for top, _ in waiting)], axis=1)[:, :_HALO]
        above = np.concatenate([above, last], axis=1)[:, -_HALO:]


def _edge_rows(block: Block) -> tuple[Array, Array]:
    coordinates = block.get(COORDINATES)
    return coordinates[:, :_HALO].copy(), coordinates[:, -_HALO:].copy()


@np.errstate(all="ignore")
def smooth_and_texture(block: Block, above: Array, below: Array) -> tuple[Array, Array]:
    """The blurred coordinates and the mean step between neighbours, for the block and the row above it.

    Nodata and the scene's surroundings have no weight in either.
    """
    own = block.get(COORDINATES)
    rows, cols = block.shape
    coordinates = np.full((len(own), rows + 2 * _HALO, cols + 2 * _HALO), np.nan, np.float32)
    coordinates[:, _HALO - above.shape[1] : _HALO + rows + below.shape[1], _HALO:-_HALO] = np.concatenate(
        [above, own, below], 1
    )

    corner = coordinates[:, :-1, :-1]
    down, across = (
        np.sqrt(np.square(to - corner).sum(axis=0)) for to in (coordinates[:, 1:, :-1], coordinates[:, :-1, 1:])
    )
    known = np.add(down == down, across == across, dtype=np.float32)
    total = np.fmax(down, 0) + np.fmax(across, 0)
    box = (1,) * (2 * _TEXTURE_RADIUS + 1)
    texture = _filtered(total[:, 1:], box) / np.maximum(_filtered(known[:, 1:], box), 1) + _TEXTURE_FLOOR

    margin = _HALO - len(_BLUR) // 2
    near = coordinates[:, margin - 1 : -margin, margin:-margin]
    valid = near[0] == near[0]
    weights = _filtered(valid.astype(np.float32), _BLUR)
    return np.array([_filtered(np.where(valid, plane, 0), _BLUR) / weights for plane in near]), texture


def _filtered(plane: Array, taps: tuple[int, ...]) -> Array:
    """Along both axes, wherever the taps fit."""
    for _ in range(2):
        size = len(plane) - len(taps) + 1
        total = plane[:size] * np.float32(taps[0])
        for shift, tap in enumerate(taps[1:], 1):
            total += plane[shift : shift + size] if tap == 1 else plane[shift : shift + size] * np.float32(tap)
        plane = total.T
    return plane
