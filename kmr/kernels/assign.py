"""Assign pixels to their nearest centers: screen in float32 with error bounds, and recheck close calls in float64."""

import math

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes, Pixels, Scratch, Screen, Sketch, Sums
from kmr.kernels.screening import decide, products, write_sketch
from kmr.kernels.sums import add_lanes, add_spectrum, squared_distance
from kmr.kernels.tiles import lanes_below, load_spectra, load_tile, position
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import (
    WIDE,
    bits,
    floats_wide,
    ints_wide,
    load_wide,
    load_wide_clipped,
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
    """Score WIDE pixels of the tile, and return their squared lengths and what the axes miss of them.

    Memory would idle during this arithmetic, so it also prefetches the next tile from `upcoming` on.
    """
    length = other = miss = floats_wide(0.0)
    for band in range(len(screen.middle)):
        if upcoming >= 0:
            prefetch(pixels.values, upcoming + pixels.ahead[band])
            if WIDE > LANES:
                prefetch(pixels.values, upcoming + pixels.ahead[band] + LANES * pixels.col_stride)
        x = floats_wide(load_wide(pixels.tile, band * pixels.pitch + i) - screen.middle[band])
        length, other = other, multiply_add(x, x, length)  # Two sums, so that neither waits for itself.
    length = length + other
    products(
        pixels.tile,
        i,
        pixels.pitch,
        screen.middle,
        screen.weights,
        scratch.coordinates if screen.axes else scratch.scores,
    )
    if screen.axes:
        for axis in range(screen.axes):
            x = load_wide(scratch.coordinates, axis * WIDE)
            miss = multiply_add(x, x, miss)
        miss = square_root(multiply_add(length, screen.constants[2], magnitude(length - miss)))
        store(scratch.coordinates, screen.axes * WIDE, miss)
        products(scratch.coordinates, 0, WIDE, scratch.zeros, screen.axis_weights, scratch.scores)
    return length, miss


@inline
def _recheck(pixels: Pixels, i: int, lane: int, screen: Screen, scratch: Scratch, rejects: Array) -> int:
    """The label that float64 gives, from the centers that the screen could not rule out."""
    load_spectra(pixels, i + (lane & -8))
    nearest, least = -1, math.inf
    for index in range(screen.classes):
        if not scratch.scores[index * WIDE + lane] > scratch.limits[lane]:
            distance = squared_distance(pixels, i + lane, screen.centers, index)
            if distance < least or nearest < 0:
                nearest, least = index, distance
    if len(screen.radii) and square_root(least) > screen.radii[nearest]:
        rejects[nearest] += 1
        return screen.classes + 1
    return nearest + 1


@inline
def _move(pixels: Pixels, count: int, scratch: Scratch, labels: Array, first: int, totals: Sums) -> int:
    """Give the tile's pixels that are in `scratch.masks` their new labels, and return their number."""
    moved, loaded = 0, -1
    for start in range(0, count, WIDE):
        pending = scratch.masks[start // WIDE]
        while pending:
            i = start + lowest_bit(pending)
            pending &= pending - 1
            if i & -8 != loaded:
                loaded = i & -8
                load_spectra(pixels, loaded)
            label, previous = scratch.nearest[i], labels[first + i]
            labels[first + i] = label
            moved += 1
            add_spectrum(pixels, i, totals, previous - 1, -1)
            if label <= len(totals.counts):
                add_spectrum(pixels, i, totals, label - 1, 1)
    return moved


@inline
def assign(
    pixels: Pixels, screen: Screen, scratch: Scratch, labels: Array, totals: Sums, fresh: int, sketch: Sketch
) -> int:
    """Update `labels` (0 is nodata, then the centers, then reject) and return how many changed.

    Only pixels that change touch `totals`, and rejects stay rejects. With `fresh`, the old labels say no more than
    which pixels are valid, and every pixel is summed. A `sketch` that is not empty gets filled.
    """
    changed = first = 0
    while first < len(labels):
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(0, count, WIDE):
            at = first + i
            old = ints_wide(load_wide_clipped(labels, at))
            pending = bits(old > 0) & lanes_below(count - i)
            if not fresh:
                pending &= bits(old <= screen.classes)
            scratch.masks[i // WIDE] = 0
            if not pending:
                continue
            ahead = upcoming + i * pixels.col_stride
            length, miss = _score(pixels, i, -1 if fresh else ahead, screen, scratch)
            nearest, limit, certain = decide(length, miss, screen, scratch.scores)
            if len(sketch.lengths):
                write_sketch(sketch, at, length, screen, scratch)
            nearest = where(old > 0, nearest, old)
            store(scratch.nearest, i, nearest)
            doubtful = pending & ~certain
            if doubtful:
                store(scratch.limits, 0, limit)
                while doubtful:
                    lane = lowest_bit(doubtful)
                    doubtful &= doubtful - 1
                    scratch.nearest[i + lane] = _recheck(pixels, i, lane, screen, scratch, totals.rejects)
                nearest = load_wide(scratch.nearest, i)
            if fresh:
                lanes = WIDE if count - i > WIDE else count - i
                if lanes == WIDE:
                    store(labels, at, nearest)
                else:
                    for lane in range(lanes):
                        labels[at + lane] = scratch.nearest[i + lane]
                add_lanes(pixels, i, lanes, scratch.nearest, i, totals, ahead)
            else:
                # They move later, since a mispredicted branch here would throw away the next vector's arithmetic.
                scratch.masks[i // WIDE] = pending & ~bits(nearest == old)
        changed += _move(pixels, count, scratch, labels, first, totals)
        first += count
    return changed
