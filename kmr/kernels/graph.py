"""Merge regions along their contacts. `ends` holds each contact's two region IDs."""

import math

import numpy as np

from kmr.arrays import Array
from kmr.kernels.records import BATCH, LANES, Graph, Lanes
from kmr.kernels.sets import find
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import floats4, load4, load16, square_root, store, sum4


@inline
def _squared_gap(graph: Graph, a: int, b: int) -> float:
    total = floats4(0.0)
    for at in range(0, graph.width, 4):
        gap = load4(graph.means, a * graph.width + at) - load4(graph.means, b * graph.width + at)
        total = total + gap * gap
    return sum4(total)


@inline
def _join(graph: Graph, a: int, b: int) -> int:
    root, other = a if a < b else b, b if a < b else a
    graph.parents[other] = root
    graph.sizes[root] += graph.sizes[other]
    share = graph.sizes[other] / graph.sizes[root]
    for at in range(0, graph.width, 4):
        mean = load4(graph.means, root * graph.width + at)
        store(
            graph.means, root * graph.width + at, mean + (load4(graph.means, other * graph.width + at) - mean) * share
        )
    return root


@inline
def absorb_small(graph: Graph, ends: Array, min_size: int, nearest: Array, gaps: Array) -> int:
    """Join regions under `min_size` to their nearest neighbours.

    Each round doubles the size that counts as small, so specks go first, and one round per doubling is enough.
    `nearest` starts as zeros. `ends` is used up.
    """
    parents, sizes = graph.parents, graph.sizes
    count, limit = len(ends) >> 1, 1
    while limit < min_size and count:
        limit = 2 * limit if 2 * limit < min_size else min_size
        kept = 0
        for contact in range(count):
            a, b = parents[ends[2 * contact]], parents[ends[2 * contact + 1]]
            ends[2 * kept], ends[2 * kept + 1] = a, b
            smaller = sizes[a] if sizes[a] < sizes[b] else sizes[b]
            kept += (a != b) & (smaller < min_size)
            if (a != b) & (smaller < limit):
                gap = _squared_gap(graph, a, b)
                is_nearer = (sizes[a] < limit) & ((gap < gaps[a]) | (nearest[a] == 0))
                nearest[a], gaps[a] = b if is_nearer else nearest[a], gap if is_nearer else gaps[a]
                is_nearer = (sizes[b] < limit) & ((gap < gaps[b]) | (nearest[b] == 0))
                nearest[b], gaps[b] = a if is_nearer else nearest[b], gap if is_nearer else gaps[b]
        count = kept
        for region in range(len(parents)):
            if nearest[region]:
                a, b = find(parents, region), find(parents, nearest[region])
                nearest[region] = 0
                if a != b:
                    _join(graph, a, b)
        for region in range(len(parents)):
            parents[region] = parents[parents[region]]
    return 0


@inline
def _price(squared_gap: Lanes, size: Lanes, length: Lanes, steps: Lanes, contrasts: Lanes, evenness: float) -> Lanes:
    """The cost of a merge, where `size` is the two sizes' product over their sum. It takes numbers or vectors."""
    difference, contrast = square_root(squared_gap) + steps / length, contrasts / length
    return difference * contrast * contrast * square_root(square_root(size) / length * (size * evenness + 1.0))


@inline
def _cost(graph: Graph, a: int, b: int, weights: Array, at: int, evenness: float) -> float:
    size = 1 / (1 / graph.sizes[a] + 1 / graph.sizes[b])
    return _price(_squared_gap(graph, a, b), size, weights[3 * at], weights[3 * at + 1], weights[3 * at + 2], evenness)


@inline
def _ceiling(graph: Graph, region: int, speck: float) -> float:
    """The most that a region of its size can cost."""
    return square_root(np.float32(graph.sizes[region]) / np.float32(speck))


@inline
def find_cheapest(
    graph: Graph, ends: Array, weights: Array, start: int, constants: Array, terms: Array, cheapest: Array, costs: Array
) -> int:
    """For each region, its cheapest contact, counted from `start`, and that one's cost.

    `constants` are the unit of cost, a speck's size, the round's limit and the evenness. `terms` is scratch space:
    six rows for BATCH contacts, whose roots are then taken a vector at a time.
    """
    for first in range(0, len(ends) >> 1, BATCH):
        count = (len(ends) >> 1) - first if 2 * (first + BATCH) > len(ends) else BATCH
        for i in range(count):
            a, b = ends[2 * (first + i)], ends[2 * (first + i) + 1]
            terms[i], terms[BATCH + i], terms[2 * BATCH + i] = _squared_gap(graph, a, b), graph.sizes[a], graph.sizes[b]
            for column in range(3):
                terms[(3 + column) * BATCH + i] = weights[3 * (first + i) + column]
        for i in range(0, count, LANES):
            gap, one, other = load16(terms, i), load16(terms, BATCH + i), load16(terms, 2 * BATCH + i)
            length, steps = load16(terms, 3 * BATCH + i), load16(terms, 4 * BATCH + i)
            prices = _price(gap, one * other / (one + other), length, steps, load16(terms, 5 * BATCH + i), constants[3])
            store(terms, i, prices / constants[0])
        for i in range(2 * count):
            region, cost = ends[2 * first + i], terms[i >> 1]
            known, least = np.int64(cheapest[region]), costs[region]
            # Arithmetic, since a branch here could not be predicted.
            cheapest[region] = known + (start + first + (i >> 1) - known) * (cost < least)
            costs[region] = cost if cost < least else least
    return 0


@inline
def cap_costs(graph: Graph, constants: Array, costs: Array) -> int:
    """However it stands out, a small region costs little."""
    for region in range(len(costs)):
        ceiling = np.float32(_ceiling(graph, region, constants[1]))
        costs[region] = ceiling if ceiling < costs[region] < math.inf else costs[region]
    return 0


@inline
def join_cheapest(
    graph: Graph, ends: Array, weights: Array, constants: Array, cheapest: Array, costs: Array, most: int, grown: Array
) -> int:
    """Join each region to its cheapest neighbour, if that is no smaller and costs `constants[2]` or less.

    A region that has grown has stale contacts. That matters little to the larger side, so a sea can take all of its
    islands in one round, but the cost is taken again.
    """
    merges, limit = 0, constants[2]
    for region in range(1, len(costs)):
        if costs[region] <= limit and not grown[region] and merges < most:
            contact = np.int64(cheapest[region])
            other = np.int64(find(graph.parents, ends[2 * contact + (ends[2 * contact] == region)]))
            if graph.sizes[other] >= graph.sizes[region] and (
                not grown[other]
                or _ceiling(graph, region, constants[1]) <= limit
                or _cost(graph, region, other, weights, contact, constants[3]) <= limit * constants[0]
            ):
                _join(graph, region, other)
                grown[region] = grown[other] = 1
                merges += 1
    return merges


@inline
def join_seeds(graph: Graph, above: Array, above_kinds: Array, ids: Array, kinds: Array, diagonal: int) -> int:
    """Join the regions of two rows that touch and are of one kind, other than 0."""
    for col in range(len(ids)):
        for other in range(col - diagonal, col + diagonal + 1):
            if kinds[col] and 0 <= other < len(ids) and above_kinds[other] == kinds[col]:
                a, b = find(graph.parents, ids[col]), find(graph.parents, above[other])
                if a != b:
                    _join(graph, a, b)
    return 0


@inline
def keep_roots(graph: Graph) -> int:
    """Move the sizes and means of the sets' roots to the front, in order. Returns their number."""
    count = 0
    for region in range(len(graph.parents)):
        graph.sizes[count] = graph.sizes[region]
        for at in range(0, graph.width, 4):
            store(graph.means, count * graph.width + at, load4(graph.means, region * graph.width + at))
        count += graph.parents[region] == region
    return count
