"""Count the regions that share a border with each region."""

from collections.abc import Sequence

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.method.merge.contacts import contacts_of


def neighbours_in_block(ids: Array, local: Array, above: Array) -> tuple[Array, Array]:
    """From a block's `local_map` and the row of IDs above it: a count for each region, and some pairs of IDs.

    The counts leave those pairs out. Both of their regions reach a seam, so they may meet in other blocks too.
    """
    ends, known = contacts_of(np.zeros(len(above), local.dtype), local, 4)[0], np.append(0, ids)
    heads, latest = np.zeros((2, len(known)), np.uint32)
    scratch, weights = (heads, np.empty(len(ends), np.uint32), latest), np.zeros((len(ends), 3), np.float32)
    ends = ends[: kernels.combine_contacts(np.arange(len(known), dtype=ends.dtype), ends, weights, scratch)]
    is_outer = np.zeros(len(known), bool)
    is_outer[local[[0, -1]]] = True
    is_open = is_outer[ends[:, 0]] & is_outer[ends[:, 1]]
    counts = np.bincount(ends.ravel(), minlength=len(known)) - np.bincount(ends[is_open].ravel(), minlength=len(known))
    across = np.sort([above.astype(np.int64), known[local[0]]], axis=0).T
    is_new = np.append(True, (across[1:] != across[:-1]).any(axis=1))
    return counts[1:], np.concatenate(
        [known[ends[is_open]], across[is_new & (across[:, 0] > 0) & (np.ptp(across, 1) > 0)]]
    )


def neighbours_across_blocks(pairs: Sequence[Array]) -> Array:
    """From all blocks' pairs: in order, each ID once for each further neighbour that it has."""
    joined = np.concatenate(pairs)
    joined = joined[np.lexsort(joined.T)]
    return np.sort(joined[np.diff(joined, axis=0, prepend=0).any(axis=1)], axis=None)
