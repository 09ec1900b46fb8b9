"""Join the pieces of neighbouring strips into regions. Only pieces on a strip's first or last row are nodes here."""

from kmr.arrays import Array
from kmr.kernels.sets import unite
from kmr.kernels.toolchain.compiler import inline


@inline
def join_seam(
    above_labels: Array, above_nodes: Array, labels: Array, nodes: Array, diagonal: int, parents: Array
) -> int:
    for col in range(len(labels)):
        if col and nodes[col] == nodes[col - 1] and above_nodes[col] == above_nodes[col - 1]:
            continue
        if labels[col] == above_labels[col]:
            unite(parents, nodes[col], above_nodes[col])
        elif diagonal and col:
            if labels[col] == above_labels[col - 1]:
                unite(parents, nodes[col], above_nodes[col - 1])
            if labels[col - 1] == above_labels[col]:
                unite(parents, nodes[col - 1], above_nodes[col])
    return 0


@inline
def number_nodes(border: Array, first_node: int, parents: Array, first_id: int, absorbed: Array) -> int:
    """Replace the parents of a strip's nodes by their regions' IDs. Strips must come in order.

    `border` lists the pieces that are nodes, led by piece 0. Marks and counts those that belong to an earlier piece.
    """
    parents[first_node] = count = 0
    for index in range(1, len(border)):
        node = first_node + index
        if parents[node] == node:
            parents[node] = first_id + border[index] - 1 - count
        else:
            parents[node] = parents[parents[node]]
            absorbed[index] = 1
            count += 1
    return count
