"""Filter planes of float32 in which NaN is nodata, and find their basins.

Planes are padded with NaN, so a pixel's neighbours are at fixed offsets. Each filter fills `out[first:stop]`.
"""

from kmr.arrays import Array
from kmr.kernels.records import LANES
from kmr.kernels.sets import find
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import floats16, load16, square_root, store, where


@inline
def average(plane: Array, taps: Array, stride: int, first: int, stop: int, out: Array) -> int:
    """The weighted mean of the values that are there, along one axis. Nodata stays nodata."""
    reach = (len(taps) >> 1) * stride
    for at in range(first, stop, LANES):
        total, weight = load16(plane, at) * 0.0, floats16(0.0)
        for tap in range(len(taps)):
            value = load16(plane, at - reach + tap * stride)
            total = total + where(value == value, value * taps[tap], floats16(0.0))
            weight = weight + where(value == value, floats16(taps[tap]), floats16(0.0))
        store(out, at, total / weight)
    return 0


@inline
def step_lengths(planes: Array, stride: int, first: int, stop: int, out: Array) -> int:
    """The distance, over all planes, from each pixel to the one `stride` before it."""
    count = len(planes) // len(out)
    for at in range(first, stop, LANES):
        total = floats16(0.0)
        for plane in range(count):
            change = load16(planes, plane * len(out) + at) - load16(planes, plane * len(out) + at - stride)
            total = total + change * change
        store(out, at, square_root(total))
    return 0


@inline
def mean_steps(steps: Array, pitch: int, first: int, stop: int, out: Array) -> int:
    """The mean of the steps to a pixel's four neighbours. `steps` has a plane for the left and one for above."""
    for at in range(first, stop, LANES):
        total = weight = floats16(0.0)
        for side in range(4):
            value = load16(steps, at + (side & 1) if side < 2 else len(out) + at + (side & 1) * pitch)
            total = total + where(value == value, value, floats16(0.0))
            weight = weight + where(value == value, floats16(1.0), floats16(0.0))
        store(out, at, total / weight)
    return 0


@inline
def find_basins(heights: Array, cols: int, basins: Array) -> int:
    """Give each pixel the index of the pit that it runs down to. On level ground it runs left or up.

    The first and the last row, which must be NaN like the last column, are left alone.
    """
    for at in range(cols, len(heights) - cols):
        lowest, target = heights[at], at
        for side in range(4):
            other = at - cols if side == 0 else at - 1 if side == 1 else at + 1 if side == 2 else at + cols
            is_lower = heights[other] <= lowest if side < 2 else heights[other] < lowest
            lowest, target = heights[other] if is_lower else lowest, other if is_lower else target
        basins[at] = target
    for at in range(cols, len(heights) - cols):
        basins[at] = find(basins, at)
    return 0
