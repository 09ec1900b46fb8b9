"""Average pixels with those like them."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import floats16, load16, store, where


@inline
def _weight(squared_distance: Lanes, inverse_limit: float) -> Lanes:
    left = floats16(1.0) - squared_distance * inverse_limit
    square = where(left > 0, left * left, floats16(0.0))
    return square * square


@inline
def _average(planes: Array, size: int, stride: int, first: int, stop: int, inverse_limit: float, out: Array) -> None:
    """Each pixel with the two that lie `stride` before and after it."""
    count = len(planes) // size
    for at in range(first, stop, LANES):
        before = after = floats16(0.0)
        for plane in range(count):
            here = plane * size + at
            own = load16(planes, here)
            back, ahead = load16(planes, here - stride) - own, load16(planes, here + stride) - own
            before, after = before + back * back, after + ahead * ahead
        before, after = _weight(before, inverse_limit), _weight(after, inverse_limit)
        share = floats16(1.0) / (before + after + 1.0)
        for plane in range(count):
            here = plane * size + at
            total = (
                load16(planes, here) + load16(planes, here - stride) * before + load16(planes, here + stride) * after
            )
            store(out, here, total * share)


@inline
def smooth(planes: Array, size: int, pitch: int, rows: int, spans: Array, inverse_limit: Array, scratch: Array) -> int:
    """At each of `spans` in turn, down the columns and then along the rows.

    A plane has `size` values, in rows of `pitch`. It holds `rows` rows, in a margin as wide as all spans together on
    every side. The margin is used up.
    """
    margin = 0
    for level in range(len(spans)):
        margin += spans[level]
    first, stop = 0, (rows + 2 * margin) * pitch
    for level in range(len(spans)):
        first, stop = first + spans[level] * pitch, stop - spans[level] * pitch
        _average(planes, size, spans[level] * pitch, first, stop, inverse_limit[0], scratch)
        _average(scratch, size, spans[level], first, stop, inverse_limit[0], planes)
    return 0
