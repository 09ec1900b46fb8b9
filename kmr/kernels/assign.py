"""Assign pixels to their nearest centres: screen in float32 with error bounds, and recheck close calls in float64."""

import math

from kmr.kernels.compiler import inline
from kmr.kernels.records import GROUP, LANES, Array, Lanes, Pixels, Scratch, Screen, Sums
from kmr.kernels.simd import (
    bits,
    floats16,
    ints16,
    load16,
    load16_clipped,
    lowest_bit,
    magnitude,
    multiply_add,
    prefetch,
    square_root,
    store,
    take,
    where,
)
from kmr.kernels.sums import add_pixel, squared_distance
from kmr.kernels.tiles import lanes_below, load_tile, position


@inline
def _products(
    source: Array, at: int, pitch: int, middle: Array, weights: Array, out: Array, pixels: Pixels, upcoming: int
) -> Lanes:
    """Apply `weights` to LANES columns of `source`, less `middle`, and return the columns' squared lengths.

    Memory would idle during this arithmetic, so it also prefetches the next tile from `upcoming` on.
    """
    inputs = len(middle)
    length = floats16(0.0)
    w = o = 0
    while w < len(weights):
        a, b, c = floats16(weights[w]), floats16(weights[w + 1]), floats16(weights[w + 2])
        d, e = floats16(weights[w + 3]), floats16(weights[w + 4])
        length = floats16(0.0)
        for band in range(inputs):
            w += GROUP
            prefetch(pixels.values, upcoming + pixels.ahead[band])
            x = floats16(load16(source, at + band * pitch) - middle[band])
            length = multiply_add(x, x, length)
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
    return length


@inline
def _screen(pixels: Pixels, i: int, upcoming: int, screen: Screen, scratch: Scratch) -> int:
    """Put the likely labels of LANES pixels in `scratch.nearest`, and return the mask of those that are certain."""
    scores, coordinates = scratch.scores, scratch.coordinates
    first = coordinates if screen.axes else scores
    length = _products(pixels.tile, i, pixels.pitch, screen.middle, screen.weights, first, pixels, upcoming)
    miss = floats16(0.0)
    if screen.axes:
        for axis in range(screen.axes):
            x = load16(coordinates, axis * LANES)
            miss = multiply_add(x, x, miss)
        miss = square_root(multiply_add(length, screen.constants[2], magnitude(length - miss)))
        store(coordinates, screen.axes * LANES, miss)
        _products(coordinates, 0, LANES, screen.zeros, screen.axis_weights, scores, pixels, upcoming)

    best, second, nearest = load16(scores, 0), floats16(math.inf), ints16(1)
    for index in range(1, screen.count):
        score = load16(scores, index * LANES)
        nearest = where(score < best, index + 1, nearest)
        loser = where(best > score, best, score)
        second = where(loser < second, loser, second)
        best = where(score < best, score, best)

    # NaN and overflow fail every comparison below, and so count as uncertain.
    rounding = length * screen.constants[0]
    limit = best + rounding + screen.constants[1]
    certain = bits(second > limit)
    if certain != (1 << LANES) - 1 or screen.axes or len(screen.radii):
        limit = best + rounding + multiply_add(miss, take(screen.misses, nearest), take(screen.errors, nearest))
        certain = bits(second > limit)
        if len(screen.radii):
            radius = take(screen.squared_radii, nearest)
            certain &= bits(limit + length < radius)
    store(scratch.limits, 0, limit)
    store(scratch.nearest, 0, nearest)
    return certain


@inline
def _recheck(pixels: Pixels, i: int, lane: int, screen: Screen, scratch: Scratch, rejects: Array) -> int:
    """The label that float64 gives, from the centres that the screen could not rule out."""
    nearest, least = -1, math.inf
    for index in range(screen.count):
        if not scratch.scores[index * LANES + lane] > scratch.limits[lane]:
            distance = squared_distance(pixels, i + lane, screen.centres, index)
            if distance < least or nearest < 0:
                nearest, least = index, distance
    if len(screen.radii) and square_root(least) > screen.radii[nearest]:
        rejects[nearest] += 1
        return screen.count + 1
    return nearest + 1


@inline
def assign(pixels: Pixels, screen: Screen, scratch: Scratch, labels: Array, totals: Sums, fresh: int) -> int:
    """Update `labels` (0 is nodata, then the centres, then reject) and return how many changed.

    Only pixels that change touch `totals`, and rejects stay rejects. With `fresh`, the old labels say no more than
    which pixels are valid, and every pixel is summed.
    """
    reject = screen.count + 1
    changed = first = 0
    while first < len(labels):
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(0, count, LANES):
            at = first + i
            old = ints16(load16_clipped(labels, at))
            pending = bits(old > 0) & lanes_below(count - i)
            if not fresh:
                pending &= bits(old < reject)
            if not pending:
                continue
            certain = _screen(pixels, i, upcoming + i * pixels.col_stride, screen, scratch)
            if not fresh:
                pending &= ~(certain & bits(load16(scratch.nearest, 0) == old))
            while pending:
                lane = lowest_bit(pending)
                pending &= pending - 1
                label = scratch.nearest[lane]
                if not certain >> lane & 1:
                    label = _recheck(pixels, i, lane, screen, scratch, totals.rejects)
                previous = 0 if fresh else labels[at + lane]
                if label != previous:
                    changed += 1
                    labels[at + lane] = label
                    if previous:
                        add_pixel(pixels, i + lane, totals, previous - 1, -1, False)
                    if label != reject:
                        add_pixel(pixels, i + lane, totals, label - 1, 1, fresh != 0)
        first += count
    return changed
