"""Union-find in which a set's root is its lowest member, so that sets stay in raster order."""

from kmr.arrays import Array
from kmr.kernels.toolchain.compiler import inline


@inline
def find(parents: Array, member: int) -> int:
    member = parents[member]
    while parents[member] != member:
        parents[member] = parents[parents[member]]
        member = parents[member]
    return member


@inline
def unite(parents: Array, first: int, second: int) -> None:
    first, second = find(parents, first), find(parents, second)
    root = first if first < second else second
    parents[first] = root
    parents[second] = root


@inline
def number_sets(parents: Array, size: int) -> int:
    """Replace each parent by its set's number, from 1, and return their count. Set 0 stays 0."""
    count = 0
    for member in range(1, size):
        parent = parents[member]
        count += parent == member
        inherited = parents[parent]
        parents[member] = count if parent == member else inherited
    return count
