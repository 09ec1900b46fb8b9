"""Merge small regions away, and merge the region graph down to objects.

The graph is held whole, so its memory grows with the regions.
"""

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.engine.memory import Require
from kmr.engine.pixels import padded
from kmr.kernels.records import Array, Graph
from kmr.method.classifier import Classifier
from kmr.method.grow import Regions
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
_BYTES_PER_REGION, _BYTES_PER_ABSORBED_REGION, _BYTES_PER_PRICED_REGION = 72, 16, 380


def merge_regions(regions: Regions, classifier: Classifier, options: Options, require: Require) -> Regions:
    """Apply `--min-size` and then `--merge`. Each merged region takes its majority class in the class map."""
    purpose, space = f"merging {regions.count:,} regions", _space(regions, classifier, options)
    require(regions.count * (_BYTES_PER_REGION + 4 * padded(space.width)), purpose)
    graph, classes = measure_regions(regions, space)
    sizes, reject = graph.sizes.copy(), len(classifier.centers) + 1
    spared = classes == reject if options.keep_rejects else None

    merges = _absorb(graph, regions, options.connectivity, spared, options.min_size, regions.count)
    if options.merge:
        roots = _absorb_specks(graph, regions, options, spared, merges, int(sizes.sum()))
        require(len(sizes) * _BYTES_PER_ABSORBED_REGION + len(roots) * _BYTES_PER_PRICED_REGION, purpose)
        regions, seeds = renumber(regions, graph.parents), graph.parents
        graph = Graph(np.arange(len(roots), dtype=seeds.dtype), graph.sizes[roots], graph.means[roots], graph.width)
        _merge_objects(graph, regions, options, None if spared is None else spared[roots], classifier)
        regions, new_ids = renumber(regions, graph.parents), graph.parents[seeds]
    else:
        regions, new_ids = renumber(regions, graph.parents), graph.parents

    majority = np.zeros(regions.count + 1, classes.dtype)
    scratch = np.zeros(len(majority), new_ids.dtype), np.empty_like(new_ids), np.zeros(reject + 1, np.int64)
    kernels.majority_classes(new_ids, classes, sizes, scratch, majority)
    repaint_classes(regions, majority)
    return regions


def _space(regions: Regions, classifier: Classifier, options: Options) -> Space:
    features = classifier.features
    if options.merge:
        contrast.store_coordinates(regions.blocks, features, classifier.centers)
        return Space(None)
    is_wide = features.size > MOST_AXES and features.size * regions.count > _MOST_MEAN_VALUES
    return Space(features, classifier.centers, is_wide)


def _target_count(options: Options) -> int:
    return options.merge if isinstance(options.merge, int) else 1


def _absorb_specks(
    graph: Graph, regions: Regions, options: Options, spared: Array | None, merges: int, pixels: int
) -> Array:
    """Absorb the regions that are too small to judge, after `merges` so far. Returns the regions that are left."""
    target = _target_count(options)
    # A large N is reached by cost, and not by how far down the scene the absorbing had got.
    size = min(SEED_SIZE, pixels // (8 * target))
    if size > options.min_size:
        _absorb(graph, regions, options.connectivity, spared, size, regions.count - merges - target)
    return np.flatnonzero(graph.parents == np.arange(len(graph.parents), dtype=graph.parents.dtype))


def _merge_objects(
    graph: Graph, regions: Regions, options: Options, spared: Array | None, classifier: Classifier
) -> None:
    ends, weights = find_contacts(regions, options.connectivity // 2, spared, priced=True)
    regions.blocks.apply(Block.drop, contrast.COORDINATES)
    stop = options.merge_scale * stop_cost(len(classifier.features.bands)) if options.merge == "auto" else np.inf
    _merge_cheapest(graph, ends, weights, stop, regions.count - _target_count(options))


def stop_cost(bands: int) -> float:
    """With more bands, a difference in spectrum is more likely to be a difference in material, so merge less."""
    return STOP_COST * (3 / max(bands, 3)) ** 2


def _absorb(graph: Graph, regions: Regions, connectivity: int, spared: Array | None, min_size: int, most: int) -> int:
    """Join regions under `min_size` to their nearest neighbours, in `most` merges at most. Returns their number."""
    if min_size <= 1 or most <= 0:
        return 0
    ends = find_contacts(regions, connectivity // 2, spared)[0]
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
