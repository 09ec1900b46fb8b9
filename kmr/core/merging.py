"""Merge small regions away, and merge the region graph down to objects.

The blocks measure the regions and their contacts. The graph itself is held here, so its memory grows with the regions.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from kmr import kernels
from kmr.core import contrast
from kmr.core.blocks import Block
from kmr.core.contrast import Projection
from kmr.core.features import Features
from kmr.core.legend import Legend
from kmr.core.pixels import as_pixels, padded
from kmr.core.regions import IDS, Regions, local_map, paint, region_classes
from kmr.core.tally import Tally
from kmr.kernels.records import Array, Graph, Pixels
from kmr.options import Options

SEED_SIZE = 16
"""`--merge` first absorbs regions under this size, whose boundaries are too short to judge."""
STOP_COST = 12.0
"""Where `auto` stops on three bands or fewer."""
_ROUND_SHARE = 0.2
_MOST_AXES = 16
_MOST_MEAN_VALUES = 1 << 24
"""Beyond this many regions x bands, spectra are compared on the principal axes of the class centres."""
_BYTES_PER_REGION, _BYTES_PER_PRICED_REGION = 72, 380
_RECENT_CONTACTS = 1 << 15


def merge_regions(regions: Regions, legend: Legend, options: Options, require: Callable[[int, str], None]) -> Regions:
    """Also gives each region its majority class in the class map. `require` makes room in memory, or refuses."""
    features, blocks, directions = legend.features, regions.blocks, options.connectivity // 2
    if options.merge:
        contrast.store_colours(blocks, features, legend.centers)
        space, width = _Space(None), contrast.AXES
    else:
        is_wide = features.size > _MOST_AXES and features.size * regions.count > _MOST_MEAN_VALUES
        space = _Space(features, legend.centers, is_wide)
        width = space.width
    purpose = f"merging {regions.count:,} regions"
    require(regions.count * (_BYTES_PER_REGION + 4 * padded(width)), purpose)
    graph, classes = _measure_regions(regions, space, width)
    sizes = graph.sizes.copy()
    spared = classes == len(legend.centers) + 1 if options.keep_rejects else None

    target = options.merge if isinstance(options.merge, int) else 1
    # A large N is reached by cost, and not by how far down the scene the absorbing had got.
    seed_size = min(SEED_SIZE, int(sizes.sum()) // (8 * target)) if options.merge else 1
    merges = _absorb(graph, regions, directions, spared, options.min_size, regions.count)
    if seed_size > options.min_size:
        _absorb(graph, regions, directions, spared, seed_size, regions.count - merges - target)
    if options.merge:
        roots = np.flatnonzero(graph.parents == np.arange(len(sizes), dtype=graph.parents.dtype))
        require(len(sizes) * 16 + len(roots) * _BYTES_PER_PRICED_REGION, purpose)
    merged = graph.parents
    regions = _renumber(regions, merged)

    if options.merge:
        graph = Graph(np.arange(len(roots), dtype=merged.dtype), graph.sizes[roots], graph.means[roots], graph.width)
        ends, weights = _contacts(regions, directions, None if spared is None else spared[roots], priced=True)
        blocks.apply(Block.drop, contrast.COLOURS)
        stop = options.merge_scale * stop_cost(len(features.bands)) if options.merge == "auto" else np.inf
        _merge_cheapest(graph, ends, weights, stop, regions.count - target)
        regions = _renumber(regions, graph.parents)
        merged = graph.parents[merged]

    majority = np.zeros(regions.count + 1, classes.dtype)
    scratch = np.zeros(len(majority), merged.dtype), np.empty_like(merged), np.zeros(len(legend.centers) + 2, np.int64)
    kernels.majority_classes(merged, classes, sizes, scratch, majority)
    blocks.apply(_repaint_classes, regions.name, each=_portions(regions, majority))
    return regions


def stop_cost(bands: int) -> float:
    """With more bands, a difference in spectrum is more likely to be a difference in material, so merge less."""
    return STOP_COST * (3 / max(bands, 3)) ** 2


class _Space:
    """Where regions' means are compared: on the features, on a projection of them, or on the stored colours."""

    def __init__(self, features: Features | None, centres: Array | None = None, is_wide: bool = False) -> None:
        self.features, self.projection, self.origin, self.unit = features, None, np.zeros(1), 1.0
        if centres is not None and is_wide:
            self.projection = Projection.of_centres(centres, _MOST_AXES)
        elif centres is not None:
            # So that float32 means lose nothing to the data's offset or scale.
            self.origin = np.median(centres, axis=0)
            self.unit = float(np.median(np.abs(centres - self.origin).max(axis=1)) or np.abs(centres).max() or 1)
        self.width = len(self.projection.axes if self.projection else self.origin)

    def pixels(self, block: Block) -> Pixels:
        if self.features is None:
            return contrast.colour_pixels(block)
        if self.projection is None:
            return self.features.pixels(block)
        return as_pixels(self.projection.apply(self.features.pixels(block), block), tuple(range(self.width)))


def _measure_regions(regions: Regions, space: _Space, width: int) -> tuple[Graph, Array]:
    count = regions.count + 1
    means, sizes = np.zeros((count, padded(width)), np.float32), np.zeros(count, np.int64)
    classes = np.zeros(count, np.uint16)
    shares = regions.blocks.map(_measure_block, regions.name, space)
    for first, end, (ids, own_classes, own_sizes, own_means) in zip(
        regions.firsts, regions.firsts[1:], shares, strict=False
    ):
        known, columns = len(ids) - (end - first), slice(own_means.shape[1])
        classes[first:end], sizes[first:end] = own_classes[known:], own_sizes[known:]
        means[first:end, columns] = own_means[known:]
        earlier = ids[:known]
        sizes[earlier] += own_sizes[:known]
        means[earlier, columns] += (own_means[:known] - means[earlier, columns]) * (own_sizes[:known] / sizes[earlier])[
            :, None
        ]
    return Graph(np.arange(count, dtype=regions.dtype), sizes, means, means.shape[1]), classes


def _measure_block(block: Block, name: str, space: _Space) -> tuple[Array, Array, Array, Array]:
    ids, local = local_map(block)
    tally = Tally.of(space.pixels(block), local, len(ids))
    means = ((tally.means() - space.origin) / space.unit).clip(-1e15, 1e15).astype(np.float32)
    return ids, region_classes(block, name, local, len(ids)), tally.counts, means


def _contacts(regions: Regions, directions: int, spared: Array | None, priced: bool = False) -> tuple[Array, Array]:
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


def _absorb(graph: Graph, regions: Regions, directions: int, spared: Array | None, min_size: int, most: int) -> int:
    if min_size <= 1 or most <= 0:
        return 0
    ends = _contacts(regions, directions, spared)[0]
    nearest, gaps = np.zeros_like(graph.parents), np.zeros(len(graph.parents), np.float32)
    return kernels.absorb_small(graph, ends, min_size, most, nearest, gaps)


def _merge_cheapest(graph: Graph, ends: Array, weights: Array, stop: float, most: int) -> None:
    """In rounds over the cheapest contacts. A heap would price all of a large region's contacts at each merge."""
    while most > 0:
        ends, weights = _combined(graph.parents[ends], weights)
        costs = np.empty(len(ends))
        kernels.price_contacts(graph, ends, weights, costs)
        if not (costs <= stop).any():
            return
        rank = int(_ROUND_SHARE * len(costs))
        cut = min(stop, np.partition(costs, rank)[rank])
        order = np.flatnonzero(costs <= cut)
        order = order[np.argsort(costs[order], kind="stable")]
        grown = np.zeros(len(graph.parents), np.uint8)
        most -= kernels.merge_contacts(graph, ends, weights, order, np.array([cut]), most, grown)


def _combined(ends: Array, weights: Array) -> tuple[Array, Array]:
    """One contact for each pair of distinct regions."""
    low, high = np.minimum(*ends.T), np.maximum(*ends.T)
    order = np.flatnonzero(low != high)
    keys = low[order].astype(np.uint64) * np.uint64(high.max(initial=0) + 1) + high[order]
    by_key = np.argsort(keys, kind="stable")
    order, keys = order[by_key], keys[by_key]
    is_first = np.append(True, keys[1:] != keys[:-1])[: len(keys)]
    firsts, groups = order[is_first], np.cumsum(is_first) - 1
    totals = [np.bincount(groups, weights[:, column][order]) for column in range(2)]
    return np.column_stack([low[firsts], high[firsts]]), np.column_stack(totals).astype(np.float64)


def _renumber(regions: Regions, parents: Array) -> Regions:
    """Turn `parents` into each region's new ID, and give those to the blocks. Roots keep their raster order."""
    kernels.number_sets(parents, len(parents))
    regions.blocks.apply(_renumber_block, each=_portions(regions, parents))
    return Regions(
        regions.blocks, np.maximum.accumulate(parents)[regions.firsts - 1].astype(np.int64) + 1, regions.name
    )


def _portions(regions: Regions, table: Array) -> Iterator[tuple]:
    """For each block, no more of a table by region ID than it needs."""
    earlier = list(regions.blocks.map(_earlier_ids, each=regions.firsts[:-1]))
    for first, end, ids in zip(regions.firsts, regions.firsts[1:], earlier, strict=False):
        yield first, ids, np.concatenate([table[ids], table[first:end]])


def _earlier_ids(block: Block, first: int) -> Array:
    ids = block.get(IDS)
    return np.unique(ids[ids < first])


def _looked_up(block: Block, portion: tuple[int, Array, Array]) -> Array:
    first, earlier, values = portion
    ids = block.get(IDS).astype(np.int64)
    is_earlier = ids < first
    positions = ids - (first - len(earlier))
    positions[is_earlier] = np.searchsorted(earlier, ids[is_earlier])
    return values[positions]


def _renumber_block(block: Block, portion: tuple) -> None:
    block.put(IDS, _looked_up(block, portion))


def _repaint_classes(block: Block, name: str, portion: tuple) -> None:
    block.put(name, paint(block, _looked_up(block, portion).astype(block.get(name).dtype)).ravel())
