"""Merge regions along their contacts. `ends` holds each contact's two region IDs."""

import math

from kmr.kernels.records import Array, Graph
from kmr.kernels.sets import find
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import floats4, load4, square_root, store, sum4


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
def absorb_small(graph: Graph, ends: Array, min_size: int, most: int, nearest: Array, gaps: Array) -> int:
    """Join regions under `min_size` to their nearest neighbours, in `most` merges at most. Returns their number.

    Each round doubles the size that counts as small, so specks go first, and one round per doubling is enough.
    `nearest` starts as zeros. `ends` is used up.
    """
    parents, sizes = graph.parents, graph.sizes
    count, merges, limit = len(ends) >> 1, 0, 1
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
                if a != b and merges < most:
                    _join(graph, a, b)
                    merges += 1
        for region in range(len(parents)):
            parents[region] = parents[parents[region]]
    return merges


@inline
def _cost(graph: Graph, a: int, b: int, weights: Array, contact: int) -> float:
    length = weights[2 * contact]
    contrast = weights[2 * contact + 1] / length
    size = 1 / (1 / graph.sizes[a] + 1 / graph.sizes[b])
    cost = size * square_root(_squared_gap(graph, a, b) / length) * contrast * contrast * contrast
    return cost if cost < math.inf else math.inf


@inline
def price_contacts(graph: Graph, ends: Array, weights: Array, costs: Array) -> int:
    for contact in range(len(costs)):
        costs[contact] = _cost(graph, ends[2 * contact], ends[2 * contact + 1], weights, contact)
    return 0


@inline
def merge_contacts(graph: Graph, ends: Array, weights: Array, order: Array, cut: Array, most: int, grown: Array) -> int:
    """Merge along the contacts in `order` while they still cost `cut[0]` or less. Returns the number of merges."""
    merges = 0
    for index in range(len(order)):
        contact = order[index]
        a, b = find(graph.parents, ends[2 * contact]), find(graph.parents, ends[2 * contact + 1])
        # A region that has grown has a stale boundary. That matters little to the larger side, so a sea can take
        # all of its islands in one round.
        smaller = a if graph.sizes[a] <= graph.sizes[b] else b
        if a != b and merges < most and not grown[smaller] and _cost(graph, a, b, weights, contact) <= cut[0]:
            grown[_join(graph, a, b)] = 1
            merges += 1
    for region in range(len(graph.parents)):
        graph.parents[region] = graph.parents[graph.parents[region]]
    return merges


@inline
def majority_classes(merged: Array, classes: Array, sizes: Array, scratch: tuple, out: Array) -> int:
    """For each ID in `merged`, the class with the most pixels among its regions. A tie goes to the lower class."""
    heads, links, votes = scratch
    for region in range(1, len(merged)):
        links[region] = heads[merged[region]]
        heads[merged[region]] = region
    for target in range(1, len(out)):
        region, best = heads[target], 0
        while region:
            own = classes[region]
            votes[own] += sizes[region]
            if votes[own] > votes[best] or (votes[own] == votes[best] and own < best):
                best = own
            region = links[region]
        out[target], region = best, heads[target]
        while region:
            votes[classes[region]] = 0
            region = links[region]
    return 0
