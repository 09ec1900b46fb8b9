"""Assign pixels to their nearest centers: screen in float32 with error bounds, and recheck close calls in float64."""

import math

from kmr.kernels.records import LANES, Array, Lanes, Pixels, Scratch, Screen, Sketch, Sums
from kmr.kernels.screening import decide, products, write_sketch
from kmr.kernels.sums import add_lanes, add_spectrum, squared_distance
from kmr.kernels.tiles import lanes_below, load_spectra, load_tile, position
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import (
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
    where,
)


@inline
def _score(pixels: Pixels, i: int, upcoming: int, screen: Screen, scratch: Scratch) -> tuple[Lanes, Lanes]:
    """Score LANES pixels of the tile, and return their squared lengths and what the axes miss of them.

    Memory would idle during this arithmetic, so it also prefetches the next tile from `upcoming` on.
    """
    length = other = miss = floats16(0.0)
    for band in range(len(screen.middle)):
        if upcoming >= 0:
            prefetch(pixels.values, upcoming + pixels.ahead[band])
        x = floats16(load16(pixels.tile, band * pixels.pitch + i) - screen.middle[band])
        store(scratch.centered, band * LANES, x)
        length, other = other, multiply_add(x, x, length)  # Two sums, so that neither waits for itself.
    length = length + other
    products(
        scratch.centered, len(screen.middle), screen.weights, scratch.coordinates if screen.axes else scratch.scores
    )
    if screen.axes:
        for axis in range(screen.axes):
            x = load16(scratch.coordinates, axis * LANES)
            miss = multiply_add(x, x, miss)
        miss = square_root(multiply_add(length, screen.constants[2], magnitude(length - miss)))
        store(scratch.coordinates, screen.axes * LANES, miss)
        products(scratch.coordinates, screen.axes + 1, screen.axis_weights, scratch.scores)
    return length, miss


@inline
def _recheck(pixels: Pixels, i: int, lane: int, screen: Screen, scratch: Scratch, rejects: Array) -> int:
    """The label that float64 gives, from the centers that the screen could not rule out."""
    nearest, least = -1, math.inf
    for index in range(screen.classes):
        if not scratch.scores[index * LANES + lane] > scratch.limits[lane]:
            distance = squared_distance(pixels, i + lane, screen.centers, index)
            if distance < least or nearest < 0:
                nearest, least = index, distance
    if len(screen.radii) and square_root(least) > screen.radii[nearest]:
        rejects[nearest] += 1
        return screen.classes + 1
    return nearest + 1


@inline
def assign(
    pixels: Pixels, screen: Screen, scratch: Scratch, labels: Array, totals: Sums, fresh: int, sketch: Sketch
) -> int:
    """Update `labels` (0 is nodata, then the centers, then reject) and return how many changed.

    Only pixels that change touch `totals`, and rejects stay rejects. With `fresh`, the old labels say no more than
    which pixels are valid, and every pixel is summed. A `sketch` that is not empty gets filled.
    """
    reject = screen.classes + 1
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
            ahead = upcoming + i * pixels.col_stride
            length, miss = _score(pixels, i, -1 if fresh else ahead, screen, scratch)
            certain = decide(length, miss, screen, scratch)
            if len(sketch.lengths):
                write_sketch(sketch, at, length, screen, scratch)
            doubtful = pending & ~certain
            while doubtful:
                lane = lowest_bit(doubtful)
                doubtful &= doubtful - 1
                load_spectra(pixels, i + (lane & 8))
                scratch.nearest[lane] = _recheck(pixels, i, lane, screen, scratch, totals.rejects)
            if fresh:
                new = where(old > 0, load16(scratch.nearest, 0), old)
                lanes = LANES if count - i > LANES else count - i
                store(scratch.nearest, 0, new)
                if lanes == LANES:
                    store(labels, at, new)
                else:
                    for lane in range(lanes):
                        labels[at + lane] = scratch.nearest[lane]
                add_lanes(pixels, i, lanes, scratch.nearest, 0, totals, ahead)
                continue
            pending &= ~bits(load16(scratch.nearest, 0) == old)
            loaded = -1
            while pending:
                lane = lowest_bit(pending)
                if lane & 8 != loaded:
                    loaded = lane & 8
                    load_spectra(pixels, i + loaded)
                pending &= pending - 1
                label, previous = scratch.nearest[lane], labels[at + lane]
                changed += 1
                labels[at + lane] = label
                add_spectrum(pixels, i + lane, totals, previous - 1, -1, False)
                if label != reject:
                    add_spectrum(pixels, i + lane, totals, label - 1, 1, False)
        first += count
    return changed
