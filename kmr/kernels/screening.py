"""Find WIDE pixels' nearest centers in float32, and tell which of the answers are certain.

See docs/internals/exactness.md.
"""

import math

from kmr.arrays import Array
from kmr.kernels.records import GROUP, MOST_TILE_PIXELS, SKETCH_STEPS, Lanes, Scratch, Screen, Sketch
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import (
    WIDE,
    bits,
    floats_wide,
    ints_wide,
    load_wide,
    load_wide_clipped,
    lowest_bit,
    multiply_add,
    prefetch,
    square_root,
    store,
    where,
)

_PIXELS_AHEAD = 256


@inline
def products(source: Array, start: int, pitch: int, origin: Array, weights: Array, out: Array) -> None:
    """Apply `weights` to the offsets from `origin` of WIDE points. `source` has a row for each of their coordinates."""
    w = o = 0
    while w < len(weights):
        a, b, c = floats_wide(weights[w]), floats_wide(weights[w + 1]), floats_wide(weights[w + 2])
        d, e = floats_wide(weights[w + 3]), floats_wide(weights[w + 4])
        for row in range(len(origin)):
            w += GROUP
            x = floats_wide(load_wide(source, start + row * pitch) - origin[row])
            a = multiply_add(x, weights[w], a)
            b = multiply_add(x, weights[w + 1], b)
            c = multiply_add(x, weights[w + 2], c)
            d = multiply_add(x, weights[w + 3], d)
            e = multiply_add(x, weights[w + 4], e)
        store(out, o, a)
        store(out, o + WIDE, b)
        store(out, o + 2 * WIDE, c)
        store(out, o + 3 * WIDE, d)
        store(out, o + 4 * WIDE, e)
        w += GROUP
        o += GROUP * WIDE


@inline
def decide(length: Lanes, miss: Lanes, screen: Screen, scores: Array) -> tuple[Lanes, Lanes, int]:
    """The likely labels, the scores above which a center cannot be the nearest, and the mask of the certain labels."""
    best, second, nearest = load_wide(scores, 0), floats_wide(math.inf), ints_wide(1)
    for index in range(1, screen.classes):
        score = load_wide(scores, index * WIDE)
        nearest = where(score < best, index + 1, nearest)
        loser = where(best > score, best, score)
        second = where(loser < second, loser, second)
        best = where(best < score, best, score)

    # NaN and overflow fail every comparison below, and so count as uncertain.
    rounding = length * screen.constants[0]
    limit = best + rounding + screen.constants[1]
    certain = bits(second > limit)
    if screen.axes or certain != (1 << WIDE) - 1:
        # Going through all centers is quicker than looking each lane's own up.
        limit = floats_wide(math.inf)
        for index in range(screen.classes):
            highest = multiply_add(miss, screen.misses[index], load_wide(scores, index * WIDE) + screen.errors[index])
            limit = where(highest < limit, highest, limit)
        limit = limit + rounding
        certain = bits(second > limit)
    if len(screen.radii):
        squared_radius = floats_wide(0.0)
        for index in range(screen.classes):
            squared_radius = where(nearest == index + 1, screen.squared_radii[index], squared_radius)
        certain &= bits(limit + length < squared_radius)
    return nearest, limit, certain


@inline
def write_sketch(sketch: Sketch, at: int, length: Lanes, screen: Screen, scratch: Scratch) -> None:
    """Keep `scratch.coordinates` as 16-bit shares of each pixel's length. The last, the miss, is rounded up."""
    store(sketch.lengths, at, length)
    gain = floats_wide(SKETCH_STEPS) / square_root(where(length > 1e-36, length, floats_wide(1e-36)))
    for axis in range(screen.axes + 1):
        share = load_wide(scratch.coordinates, axis * WIDE) * gain + (axis == screen.axes)
        store(sketch.shares, axis * len(sketch.lengths) + at, ints_wide(share))


@inline
def _unsettled_lanes(sketch: Sketch, at: int, screen: Screen, scratch: Scratch, labels: Array) -> int:
    old = ints_wide(load_wide_clipped(labels, at))
    pending = bits(old > 0) & bits(old <= screen.classes)
    if not pending:
        return 0
    prefetch(sketch.lengths, at + _PIXELS_AHEAD)
    prefetch(sketch.lengths, at + _PIXELS_AHEAD + WIDE // 2)
    length = load_wide(sketch.lengths, at)
    step = square_root(where(length > 1e-36, length, floats_wide(1e-36))) * (1 / SKETCH_STEPS)
    for axis in range(screen.axes + 1):
        start = axis * len(sketch.lengths) + at
        prefetch(sketch.shares, start + _PIXELS_AHEAD)
        store(scratch.coordinates, axis * WIDE, floats_wide(load_wide(sketch.shares, start)) * step)
    products(scratch.coordinates, 0, WIDE, scratch.zeros, screen.axis_weights, scratch.scores)
    nearest, _, certain = decide(length, load_wide(scratch.coordinates, screen.axes * WIDE), screen, scratch.scores)
    return pending & ~(certain & bits(nearest == old))


@inline
def find_unsettled(sketch: Sketch, screen: Screen, scratch: Scratch, labels: Array, out: Array) -> int:
    """List the pixels whose labels may change, from their sketch alone, and return their number."""
    count = 0
    for first in range(0, len(labels), MOST_TILE_PIXELS):
        size = MOST_TILE_PIXELS if len(labels) - first > MOST_TILE_PIXELS else len(labels) - first
        # In two loops, since a mispredicted branch in the second would throw away the arithmetic of the first.
        for i in range(0, size, WIDE):
            scratch.masks[i // WIDE] = _unsettled_lanes(sketch, first + i, screen, scratch, labels)
        for i in range(0, size, WIDE):
            pending = scratch.masks[i // WIDE]
            while pending:
                out[count] = first + i + lowest_bit(pending)
                count += 1
                pending &= pending - 1
    return count
