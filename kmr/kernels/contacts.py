"""Find which regions touch, and how strong the boundary between them is."""

from kmr.kernels.records import LANES, Array
from kmr.kernels.tiles import lanes_below
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, load16_clipped, lowest_bit, square_root

_CORNER_LENGTH = 1e-3
"""Regions that touch only by corners may merge, but late."""


@inline
def find_contacts(
    ids: Array, cols: int, directions: int, smooth: Array, texture: Array, recent: Array, ends: Array, weights: Array
) -> int:
    """Write pairs of IDs to `ends`, and return their number. The first row of `ids` belongs to the block above.

    The `directions` are left, up, and with 4 the two upper corners. A pair may repeat, when it has dropped out of
    `recent`, a table of zeros. If `texture` is given, `weights` gets each pair's boundary length and summed contrast.
    """
    count = 0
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
                    if len(texture):
                        step = 0.0
                        for plane in range(len(smooth) // len(ids)):
                            change = smooth[plane * len(ids) + pixel] - smooth[plane * len(ids) + pixel - back]
                            step += change * change
                        length = 1.0 if direction < 2 else _CORNER_LENGTH
                        weights[2 * pair] += length
                        weights[2 * pair + 1] += length * square_root(step) / texture[pixel - back]
    return count
