"""The blocks measure regions and their contacts, which make the graph that `--min-size` works on."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, padded
from kmr.kernels.records import Graph, Pixels
from kmr.method.grow import IDS, Regions, local_map, paint, region_classes
from kmr.method.merge.contacts import contacts_of
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.tally import Tally, pool_means

MOST_AXES = 16


class Space:
    """Where regions' means are compared: on the features, or on a projection of them."""

    def __init__(self, features: Features, centers: Array, is_wide: bool) -> None:
        self.features, self.projection, self.origin, self.unit = features, None, np.zeros(1), 1.0
        if is_wide:
            self.projection = Projection.of_centers(centers, MOST_AXES)
        else:
            # So that float32 means lose nothing to the data's offset or scale.
            self.origin = np.median(centers, axis=0)
            self.unit = float(np.median(np.abs(centers - self.origin).max(axis=1)) or np.abs(centers).max() or 1)
        self.width = len(self.projection.axes if self.projection else self.origin)

    def pixels(self, block: Block) -> Pixels:
        if self.projection is None:
            return self.features.pixels(block)
        return as_pixels(self.projection.apply(*self.features.cube(block)), tuple(range(self.width)))


def measure_regions(regions: Regions, space: Space, spared_class: int | None) -> tuple[Graph, Array | None]:
    """The graph without its contacts, and which regions are of the class that is spared."""
    count = regions.count + 1
    means, sizes = np.zeros((count, padded(space.width)), np.float32), np.zeros(count, np.int64)
    is_spared = np.zeros(count, bool)
    shares = regions.blocks.map(_measure_block, space, spared_class)
    for first, end, (ids, own_spared, own_sizes, own_means) in zip(
        regions.firsts, regions.firsts[1:], shares, strict=False
    ):
        known, columns = len(ids) - (end - first), slice(own_means.shape[1])
        is_spared[first:end], sizes[first:end] = own_spared[known:], own_sizes[known:]
        means[first:end, columns] = own_means[known:]
        earlier = ids[:known]
        sizes[earlier] += own_sizes[:known]
        pool_means(means[:, columns], earlier, own_means[:known], (own_sizes[:known] / sizes[earlier])[:, None])
    return Graph(
        np.arange(count, dtype=regions.dtype), sizes, means, means.shape[1]
    ), is_spared if spared_class else None


def _measure_block(block: Block, space: Space, spared_class: int | None) -> tuple[Array, Array, Array, Array]:
    ids, local = local_map(block)
    tally = Tally.of(space.pixels(block), local, len(ids))
    means = ((tally.means() - space.origin) / space.unit).clip(-1e15, 1e15).astype(np.float32)
    is_spared = region_classes(block, local, len(ids)) == spared_class if spared_class else np.zeros(len(ids), bool)
    return ids, is_spared, tally.counts, means


def find_contacts(regions: Regions, connectivity: int, spared: Array | None) -> Array:
    """Pairs of regions that touch. A pair may repeat."""
    ends, count = np.empty((0, 2), regions.dtype), 0
    for own in regions.blocks.map(_block_contacts, connectivity, each=regions.rows_above()):
        own = own if spared is None else own[~(spared[own[:, 0]] | spared[own[:, 1]])]
        if count + len(own) > len(ends):
            # Pages that are never touched cost nothing, and this is nearly always enough.
            ends, old = np.empty((max(6 * regions.count, 2 * (count + len(own))), 2), ends.dtype), ends
            ends[:count] = old[:count]
        ends[count : count + len(own)] = own
        count += len(own)
    return ends[:count]


def _block_contacts(block: Block, connectivity: int, above: Array) -> Array:
    return contacts_of(above, paint(block, block.get(IDS)), connectivity)[0].copy()
