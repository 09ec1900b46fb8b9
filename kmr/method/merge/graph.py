"""The blocks measure regions and their contacts, which make the graph that merging works on."""

import itertools

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, padded
from kmr.kernels.records import Array, Graph, Pixels
from kmr.method.grow import IDS, Regions, local_map, paint, region_classes
from kmr.method.merge import contrast
from kmr.method.merge.contrast import Projection
from kmr.method.preprocess import Features
from kmr.method.tally import Tally, pool_means

MOST_AXES = 16
_RECENT_CONTACTS = 1 << 15


class Space:
    """Where regions' means are compared: on the features, on a projection of them, or on the stored coordinates."""

    def __init__(self, features: Features | None, centers: Array | None = None, is_wide: bool = False) -> None:
        self.features, self.projection, self.origin, self.unit = features, None, np.zeros(1), 1.0
        if centers is not None and is_wide:
            self.projection = Projection.of_centers(centers, MOST_AXES)
        elif centers is not None:
            # So that float32 means lose nothing to the data's offset or scale.
            self.origin = np.median(centers, axis=0)
            self.unit = float(np.median(np.abs(centers - self.origin).max(axis=1)) or np.abs(centers).max() or 1)
        self.width = (
            contrast.AXES if features is None else len(self.projection.axes if self.projection else self.origin)
        )

    def pixels(self, block: Block) -> Pixels:
        if self.features is None:
            return contrast.coordinate_pixels(block)
        if self.projection is None:
            return self.features.pixels(block)
        return as_pixels(self.projection.apply(self.features.pixels(block), block), tuple(range(self.width)))


def measure_regions(regions: Regions, space: Space) -> tuple[Graph, Array]:
    count = regions.count + 1
    means, sizes = np.zeros((count, padded(space.width)), np.float32), np.zeros(count, np.int64)
    classes = np.zeros(count, np.uint16)
    shares = regions.blocks.map(_measure_block, space)
    for first, end, (ids, own_classes, own_sizes, own_means) in zip(
        regions.firsts, regions.firsts[1:], shares, strict=False
    ):
        known, columns = len(ids) - (end - first), slice(own_means.shape[1])
        classes[first:end], sizes[first:end] = own_classes[known:], own_sizes[known:]
        means[first:end, columns] = own_means[known:]
        earlier = ids[:known]
        sizes[earlier] += own_sizes[:known]
        pool_means(means[:, columns], earlier, own_means[:known], (own_sizes[:known] / sizes[earlier])[:, None])
    return Graph(np.arange(count, dtype=regions.dtype), sizes, means, means.shape[1]), classes


def _measure_block(block: Block, space: Space) -> tuple[Array, Array, Array, Array]:
    ids, local = local_map(block)
    tally = Tally.of(space.pixels(block), local, len(ids))
    means = ((tally.means() - space.origin) / space.unit).clip(-1e15, 1e15).astype(np.float32)
    return ids, region_classes(block, local, len(ids)), tally.counts, means


def find_contacts(regions: Regions, directions: int, spared: Array | None, priced: bool = False) -> tuple[Array, Array]:
    """Pairs of regions that touch and, if `priced`, their boundaries' lengths and summed contrasts."""
    halos = contrast.halos(regions.blocks) if priced else itertools.repeat(None)
    ends, weights, count = np.empty((0, 2), regions.dtype), [], 0
    each = zip(regions.rows_above(), halos, strict=False)
    for own_ends, own_weights in regions.blocks.map(_block_contacts, directions, regions.dtype, each=each):
        kept = slice(None) if spared is None else ~(spared[own_ends[:, 0]] | spared[own_ends[:, 1]])
        own_ends = own_ends[kept]
        if count + len(own_ends) > len(ends):
            # Pages that are never touched cost nothing, and this is nearly always enough.
            ends, old = np.empty((max(6 * regions.count, 2 * (count + len(own_ends))), 2), ends.dtype), ends
            ends[:count] = old[:count]
        ends[count : count + len(own_ends)] = own_ends
        count += len(own_ends)
        weights.append(own_weights[kept] if priced else own_weights)
    return ends[:count], np.concatenate(weights)


def _block_contacts(block: Block, directions: int, dtype: np.dtype, neighbours: tuple) -> tuple[Array, Array]:
    above, halo = neighbours
    ids = np.concatenate([above[None], paint(block, block.get(IDS))], dtype=dtype)
    smooth, texture = contrast.smooth_and_texture(block, *halo) if halo else (np.zeros(0, np.float32),) * 2
    ends = np.empty((directions * block.size + 1, 2), dtype)
    weights = np.zeros((len(ends) if halo else 0, 2))
    recent = np.zeros(_RECENT_CONTACTS, np.uint32)
    count = kernels.find_contacts(
        ids, block.cols, directions, smooth, np.ascontiguousarray(texture), recent, ends, weights
    )
    return ends[:count].copy(), weights[:count].copy()
