"""Merge small regions away, and merge the region graph down to objects.

The graph is held whole, so its memory grows with the regions.
"""

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.engine.pixels import padded
from kmr.kernels.records import Array, Graph
from kmr.method.classifier import Classifier
from kmr.method.grow import Regions, Require
from kmr.method.merge import contrast
from kmr.method.merge.graph import MOST_AXES, Space, find_contacts, measure_regions
from kmr.method.merge.renumbering import renumber, repaint_classes
from kmr.options import Options

SEED_SIZE = 16
"""`--merge` first absorbs regions under this size, whose boundaries are too short to judge."""
STOP_COST = 16.0
"""Where `auto` stops on three bands or fewer."""
_ROUND_SHARE = 0.2
_MOST_MEAN_VALUES = 1 << 24
"""Beyond this many regions x bands, spectra are compared on the principal axes of the class centers."""
_BYTES_PER_REGION, _BYTES_PER_PRICED_REGION = 72, 380


def merge_regions(regions: Regions, classifier: Classifier, options: Options, require: Require) -> Regions:
    """Also gives each region its majority class in the class map."""
    features, blocks, directions = classifier.features, regions.blocks, options.connectivity // 2
    if options.merge:
        contrast.store_coordinates(blocks, features, classifier.centers)
        space = Space(None)
    else:
        is_wide = features.size > MOST_AXES and features.size * regions.count > _MOST_MEAN_VALUES
        space = Space(features, classifier.centers, is_wide)
    purpose = f"merging {regions.count:,} regions"
    require(regions.count * (_BYTES_PER_REGION + 4 * padded(space.width)), purpose)
    graph, classes = measure_regions(regions, space)
    sizes = graph.sizes.copy()
    spared = classes == len(classifier.centers) + 1 if options.keep_rejects else None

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
    regions = renumber(regions, merged)

    if options.merge:
        graph = Graph(np.arange(len(roots), dtype=merged.dtype), graph.sizes[roots], graph.means[roots], graph.width)
        ends, weights = find_contacts(regions, directions, None if spared is None else spared[roots], priced=True)
        blocks.apply(Block.drop, contrast.COORDINATES)
        stop = options.merge_scale * stop_cost(len(features.bands)) if options.merge == "auto" else np.inf
        _merge_cheapest(graph, ends, weights, stop, regions.count - target)
        regions = renumber(regions, graph.parents)
        merged = graph.parents[merged]

    majority = np.zeros(regions.count + 1, classes.dtype)
    scratch = (
        np.zeros(len(majority), merged.dtype),
        np.empty_like(merged),
        np.zeros(len(classifier.centers) + 2, np.int64),
    )
    kernels.majority_classes(merged, classes, sizes, scratch, majority)
    repaint_classes(regions, majority)
    return regions


def stop_cost(bands: int) -> float:
    """With more bands, a difference in spectrum is more likely to be a difference in material, so merge less."""
    return STOP_COST * (3 / max(bands, 3)) ** 2


def _absorb(graph: Graph, regions: Regions, directions: int, spared: Array | None, min_size: int, most: int) -> int:
    if min_size <= 1 or most <= 0:
        return 0
    ends = find_contacts(regions, directions, spared)[0]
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
