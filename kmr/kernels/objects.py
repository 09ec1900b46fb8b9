"""Gather evidence by object, and decide classes from it."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes, Nodes
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, floats16, load16, store, where

_LARGE_BRANCH = 24


@inline
def add_rows(targets: Array, sources: Array, table: Array, width: int, out: Array) -> int:
    """For each pair, add row `source` of the table to row `target` of `out`. Repeats of a pair are added at once."""
    first = 0
    for last in range(len(targets)):
        if last + 1 == len(targets) or targets[last + 1] != targets[last] or sources[last + 1] != sources[last]:
            for column in range(width):
                out[targets[last] * width + column] += table[sources[last] * width + column] * (last + 1 - first)
            first = last + 1
    return 0


@inline
def choose_classes(
    objects: Array, clusters: Array, by_object: Array, by_cluster: Array, width: int, classes: Array
) -> int:
    """Each pixel takes the class, from 1, that its object and its cluster together score best."""
    best = 0
    for at in range(len(objects)):
        if at == 0 or objects[at] != objects[at - 1] or clusters[at] != clusters[at - 1]:
            own, other = objects[at] * width, clusters[at] * width
            best, most = 0, by_object[own] + by_cluster[other]
            for column in range(1, width):
                score = by_object[own + column] + by_cluster[other + column]
                best, most = (column, score) if score > most else (best, most)
        classes[at] = best + 1
    return 0


@inline
def _step(places: Lanes, planes: Array, at: int, nodes: Nodes, node: int) -> Lanes:
    onward = where(load16(planes, at) > nodes.limits[node], floats16(nodes.uppers[node]), floats16(nodes.lowers[node]))
    return where(places == node, onward, places)


@inline
def _add_vote(votes: Array, at: int, is_chosen: Lanes) -> None:
    store(votes, at, load16(votes, at) + where(is_chosen, 1, floats16(0)))


@inline
def count_votes(planes: Array, pitch: int, nodes: Nodes, votes: Array) -> int:
    """Add each tree's vote for each of `pitch` items. Both `planes` and `votes` have rows of that length.

    64 items go down a tree together. Every test is made for all of them, since a wrong guess at a branch would cost
    more. Only a large branch is first checked for whether any item takes it.
    """
    for first in range(0, pitch, 4 * LANES):
        root = 0
        while root < len(nodes.features):
            node, a = root, floats16(root)
            b = c = d = a
            while node < nodes.ends[root]:
                is_large = nodes.ends[node] - node > _LARGE_BRANCH
                if is_large and not bits(a == node) | bits(b == node) | bits(c == node) | bits(d == node):
                    node = nodes.ends[node]
                    continue
                at = nodes.features[node] * pitch + first
                a, b = _step(a, planes, at, nodes, node), _step(b, planes, at + LANES, nodes, node)
                c, d = _step(c, planes, at + 2 * LANES, nodes, node), _step(d, planes, at + 3 * LANES, nodes, node)
                node += 1
            for row in range(len(votes) // pitch):
                at, leaf = row * pitch + first, -1 - row
                _add_vote(votes, at, a == leaf)
                _add_vote(votes, at + LANES, b == leaf)
                _add_vote(votes, at + 2 * LANES, c == leaf)
                _add_vote(votes, at + 3 * LANES, d == leaf)
            root = nodes.ends[root]
    return 0
