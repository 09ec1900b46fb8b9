"""Find which regions touch, and how strong the boundary between them is."""

import numpy as np

from kmr.arrays import Array
from kmr.kernels.records import LANES
from kmr.kernels.tiles import lanes_below
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, load16_clipped, lowest_bit, square_root

_CORNER_LENGTH = 1e-3
"""Regions that touch only by corners may merge, but late."""


@inline
def find_contacts(
    ids: Array,
    cols: int,
    directions: int,
    edges: Array,
    start: int,
    pitch: int,
    recent: Array,
    ends: Array,
    weights: Array,
) -> int:
    """Write pairs of IDs to `ends`, and return their number. The first row of `ids` belongs to the block above.

    The `directions` are left, up, and with 4 the two upper corners. A pair may repeat, when it has dropped out of
    `recent`, a table of zeros. If `edges` holds the planes of an `Edges`, whose rows begin at `start`, `weights` gets
    each pair's boundary length and its summed steps and contrasts.
    """
    count, plane = 0, len(edges) >> 2
    for row in range(1, len(ids) // cols):
        for direction in range(directions):
            back = 1 if direction == 0 else cols + (direction == 2) - (direction == 3)
            first, stop = (direction == 0) + (direction == 2), cols - (direction == 3)
            for col in range(first, stop, LANES):
                at = row * cols + col
                here, there = load16_clipped(ids, at), load16_clipped(ids, at - back)
                events = ~bits(here == there) & bits(here > 0) & bits(there > 0) & lanes_below(stop - col)
                while events:
                    pixel = at + lowest_bit(events)
                    events &= events - 1
                    a, b = ids[pixel], ids[pixel - back]
                    low, high = a if a < b else b, b if a < b else a
                    slot = (low * 40503 + high) & (len(recent) - 1)
                    pair = recent[slot]
                    is_new = (pair >= count) | (ends[2 * pair] != low) | (ends[2 * pair + 1] != high)
                    ends[2 * count], ends[2 * count + 1] = low, high
                    recent[slot] = pair = count if is_new else pair
                    count += is_new
                    if plane:
                        place = start + (row - 1) * pitch + pixel - row * cols
                        step = edges[(direction if direction < 2 else 2) * plane + place]
                        step = step if step == step else 0.0  # A pixel may touch others by its corners alone.
                        contrast, length = step / edges[3 * plane + place], 1.0 if direction < 2 else _CORNER_LENGTH
                        weights[3 * pair] += length
                        weights[3 * pair + 1] += length * step
                        weights[3 * pair + 2] += length * contrast * square_root(contrast)
    return count


@inline
def combine_contacts(new_ids: Array, ends: Array, weights: Array, scratch: tuple) -> int:
    """Renumber the ends, and keep one contact for each pair of distinct regions. Returns their number.

    Of `scratch`, the first and the last have a zero for each region, and the second has room for each contact. Only
    the entries of these contacts' regions are used, so calls with no region in common can share them.
    """
    heads, links, latest = scratch
    lowest, highest = len(heads), 0
    for contact in range(len(links)):
        a, b = new_ids[ends[2 * contact]], new_ids[ends[2 * contact + 1]]
        low, high = a if a < b else b, b if a < b else a
        ends[2 * contact], ends[2 * contact + 1] = low, high
        links[contact] = heads[low]
        heads[low] = contact + 1 if a != b else np.int64(heads[low])
        lowest, highest = low if 0 < low < lowest else lowest, low if low > highest else highest
    for low in range(lowest, highest + 1):
        link = np.int64(heads[low])
        while link:
            high = ends[2 * link - 1]
            same = np.int64(latest[high]) - 1
            if same >= 0 and ends[2 * same] == low:
                for column in range(3):
                    weights[3 * same + column] += weights[3 * link - 3 + column]
                ends[2 * link - 1] = low
            else:
                latest[high] = link
            link = np.int64(links[link - 1])
    count = 0
    for contact in range(len(links)):
        low, high = ends[2 * contact], ends[2 * contact + 1]
        ends[2 * count], ends[2 * count + 1] = low, high
        for column in range(3):
            weights[3 * count + column] = weights[3 * contact + column]
        count += low != high
    return count


@inline
def take_shared(is_shared: Array, new_ids: Array, ends: Array, weights: Array, out: tuple) -> int:
    """Move the contacts that will have a shared end to the ends and weights of `out`, and return their number."""
    count = 0
    for contact in range(len(ends) >> 1):
        if is_shared[new_ids[ends[2 * contact]]] | is_shared[new_ids[ends[2 * contact + 1]]]:
            for end in range(2):
                out[0][2 * count + end], ends[2 * contact + end] = ends[2 * contact + end], 0
            for column in range(3):
                out[1][3 * count + column] = weights[3 * contact + column]
            count += 1
    return count
