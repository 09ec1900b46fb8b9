"""Find LANES pixels' nearest centers in float32, and tell which of the answers are certain. See docs/exactness.md."""

import math

from kmr.kernels.records import GROUP, LANES, SKETCH_STEPS, Array, Lanes, Scratch, Screen, Sketch
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import (
    bits,
    floats16,
    ints16,
    load16,
    load16_clipped,
    lowest_bit,
    multiply_add,
    square_root,
    store,
    take,
    where,
)


@inline
def products(source: Array, inputs: int, weights: Array, out: Array) -> None:
    """Apply `weights` to `inputs` rows of LANES values."""
    w = o = 0
    while w < len(weights):
        a, b, c = floats16(weights[w]), floats16(weights[w + 1]), floats16(weights[w + 2])
        d, e = floats16(weights[w + 3]), floats16(weights[w + 4])
        for row in range(inputs):
            w += GROUP
            x = load16(source, row * LANES)
            a = multiply_add(x, weights[w], a)
            b = multiply_add(x, weights[w + 1], b)
            c = multiply_add(x, weights[w + 2], c)
            d = multiply_add(x, weights[w + 3], d)
            e = multiply_add(x, weights[w + 4], e)
        store(out, o, a)
        store(out, o + LANES, b)
        store(out, o + 2 * LANES, c)
        store(out, o + 3 * LANES, d)
        store(out, o + 4 * LANES, e)
        w += GROUP
        o += GROUP * LANES


@inline
def decide(length: Lanes, miss: Lanes, screen: Screen, scratch: Scratch) -> int:
    """From `scratch.scores`, put the likely labels in `scratch.nearest`, and return the mask of the certain ones."""
    best, second, nearest = load16(scratch.scores, 0), floats16(math.inf), ints16(1)
    for index in range(1, screen.classes):
        score = load16(scratch.scores, index * LANES)
        nearest = where(score < best, index + 1, nearest)
        loser = where(best > score, best, score)
        second = where(loser < second, loser, second)
        best = where(best < score, best, score)

    # NaN and overflow fail every comparison below, and so count as uncertain.
    rounding = length * screen.constants[0]
    limit = best + rounding + screen.constants[1]
    certain = bits(second > limit)
    if certain != (1 << LANES) - 1 or screen.axes or len(screen.radii):
        limit = best + rounding + multiply_add(miss, take(screen.misses, nearest), take(screen.errors, nearest))
        certain = bits(second > limit)
        if len(screen.radii):
            certain &= bits(limit + length < take(screen.squared_radii, nearest))
    store(scratch.limits, 0, limit)
    store(scratch.nearest, 0, nearest)
    return certain


@inline
def write_sketch(sketch: Sketch, at: int, length: Lanes, screen: Screen, scratch: Scratch) -> None:
    """Keep `scratch.coordinates` as 16-bit shares of each pixel's length. The last, the miss, is rounded up."""
    store(sketch.lengths, at, length)
    gain = floats16(SKETCH_STEPS) / square_root(where(length > 1e-36, length, floats16(1e-36)))
    for axis in range(screen.axes + 1):
        share = load16(scratch.coordinates, axis * LANES) * gain + (axis == screen.axes)
        store(sketch.shares, axis * len(sketch.lengths) + at, ints16(share))


@inline
def find_unsettled(sketch: Sketch, screen: Screen, scratch: Scratch, labels: Array, out: Array) -> int:
    """List the pixels whose labels may change, from their sketch alone, and return their number."""
    count = 0
    for at in range(0, len(labels), LANES):
        old = ints16(load16_clipped(labels, at))
        pending = bits(old > 0) & bits(old <= screen.classes)
        if not pending:
            continue
        length = load16(sketch.lengths, at)
        step = square_root(where(length > 1e-36, length, floats16(1e-36))) * (1 / SKETCH_STEPS)
        for axis in range(screen.axes + 1):
            share = floats16(load16(sketch.shares, axis * len(sketch.lengths) + at))
            store(scratch.coordinates, axis * LANES, share * step)
        products(scratch.coordinates, screen.axes + 1, screen.axis_weights, scratch.scores)
        certain = decide(length, load16(scratch.coordinates, screen.axes * LANES), screen, scratch)
        pending &= ~(certain & bits(load16(scratch.nearest, 0) == old))
        while pending:
            out[count] = at + lowest_bit(pending)
            count += 1
            pending &= pending - 1
    return count
