"""Compare two dates, 16 pixels at a time in float32."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import floats16, ints16, load16, square_root, store, where


@inline
def _row_of_three(plane: Array, at: int, valid: Array, place: int, rule: Array, tap: int, own: Lanes) -> Lanes:
    left = where(load16(valid, place) > 0, load16(plane, at), own) * rule[tap]
    middle = where(load16(valid, place + 1) > 0, load16(plane, at + 1), own) * rule[tap + 1]
    return left + middle + where(load16(valid, place + 2) > 0, load16(plane, at + 2), own) * rule[tap + 2]


@inline
def _filtered(plane: Array, at: int, cols: int, valid: Array, place: int, rule: Array, tap: int) -> Lanes:
    """The weighted sum of the 3 x 3 whose corner is `at`. The middle pixel stands in for one that is not valid."""
    own, width = load16(plane, at + cols + 1), cols + 2 + LANES
    total = _row_of_three(plane, at, valid, place, rule, tap, own)
    total = total + _row_of_three(plane, at + cols, valid, place + width, rule, tap + 3, own)
    return total + _row_of_three(plane, at + 2 * cols, valid, place + 2 * width, rule, tap + 6, own)


@inline
def mark_change(
    before: Array,
    after: Array,
    valid: Array,
    cols: int,
    rows: int,
    trend: Array,
    rule: Array,
    lengths: Array,
    out: Array,
) -> int:
    """Write 0 for nodata, 1 for unchanged or 2 for changed, for all but the first two and last two of the rows.

    Each date has a plane for each row of `trend`, and room for one more. A plane's pixels start at its second value.
    Rows of `valid`, and of the scratch space `lengths`, have one value before the pixels and LANES + 1 after them.
    `rule` holds each date's 9 weights, the length at which change begins, a pixel's own share in it, and the spill.
    """
    axes, width = len(trend) // 3, cols + 2 + LANES
    pitch = len(before) // (axes + 1)
    for lane in range(LANES):
        lengths[len(lengths) - LANES + lane] = lane
    lanes = load16(lengths, len(lengths) - LANES)
    for row in range(rows - 2):
        for col in range(0, cols, LANES):
            place, total = row * width + col, floats16(0)
            for axis in range(axes):
                at = axis * pitch + row * cols + col
                gap = _filtered(before, at, cols, valid, place, rule, 0) - _filtered(
                    after, at, cols, valid, place, rule, 9
                )
                gap = (
                    gap
                    - floats16(row + 1) * trend[3 * axis + 1]
                    - (lanes + col) * trend[3 * axis + 2]
                    - trend[3 * axis]
                )
                total = total + gap * gap
            store(lengths, place + 1, where(load16(valid, place + width + 1) > 0, square_root(total), floats16(-1)))
    for row in range(rows - 4):
        for col in range(0, cols, LANES):
            own = largest = load16(lengths, (row + 1) * width + col + 1)
            total = floats16(0)
            for near in range(9):
                other = load16(lengths, (row + near // 3) * width + col + near % 3)
                total, largest = total + where(other < 0, own, other), where(other > largest, other, largest)
            mixed = own * rule[19] + total * ((1 - rule[19]) / 9)
            found = where(own > largest * rule[20], where(mixed > rule[18], 2, floats16(1)), floats16(1))
            store(out, row * cols + col, ints16(where(own < 0, 0, found)))
    return 0
