"""Outline regions as valid polygons in little-endian WKB, from their runs.

Run r has two sides: side 2r on its left, walked downwards, and side 2r + 1 on its right, walked upwards. `xs` holds
each side's column. Where two rows meet, their sides pair off from left to right, and that links them into rings.
"""

import numpy as np

from kmr.arrays import Array
from kmr.kernels.records import Drawing
from kmr.kernels.sets import find, unite
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import put_bytes

_POLYGON, _MULTIPOLYGON, _LITTLE_ENDIAN = 3, 6, 1


@inline
def _find_parts(ys: Array, xs: Array, first: int, end: int, parts: Array) -> None:
    """Unite runs that share an edge. Parts that touch only by a corner must be separate polygons."""
    above = first
    for run in range(first, end):
        parts[run] = run
        while ys[above] < ys[run] - 1 or (ys[above] < ys[run] and xs[2 * above + 1] <= xs[2 * run]):
            above += 1
        other = above
        while ys[other] < ys[run] and xs[2 * other] < xs[2 * run + 1]:
            unite(parts, run, other)
            other += 1


@inline
def _link_sides(ys: Array, xs: Array, first: int, end: int, parts: Array, following: Array) -> None:
    upper = middle = 2 * first
    while upper < 2 * end:
        stop = middle
        while stop < 2 * end and ys[stop >> 1] == ys[middle >> 1]:
            stop += 2
        lower, leaving, entering = middle, -1, -1
        while upper < middle or lower < stop:
            from_above = lower == stop or (upper < middle and xs[upper] <= xs[lower])
            if from_above and lower < stop and xs[upper] == xs[lower] and (upper ^ lower) & 1:
                # Two runs touch by a corner. No ring may touch itself, so pass through it only within one part.
                from_above = (find(parts, upper >> 1) == find(parts, lower >> 1)) == (upper & 1 == 0)
            side = upper if from_above else lower
            upper, lower = upper + from_above, lower + 1 - from_above
            if (side & 1 == 0) == from_above:
                leaving = side
            else:
                entering = side
            if leaving >= 0 and entering >= 0:
                following[leaving] = entering
                leaving = entering = -1
        middle = stop


@inline
def _put_header(out: Array, at: int, kind: int) -> int:
    """Leaves four bytes for a count."""
    out[at] = _LITTLE_ENDIAN
    return put_bytes(out, at + 1, np.uint32(kind)) + 4


@inline
def _put_point(out: Array, at: int, x: int, y: int, transform: Array) -> int:
    at = put_bytes(out, at, transform[0] * x + transform[1] * y + transform[2])
    return put_bytes(out, at, transform[3] * x + transform[4] * y + transform[5])


@inline
def _put_kept(out: Array, at: int, x: int, y: int, to_x: int, to_y: int, drawing: Drawing) -> int:
    """The kept corners along a straight stretch, without its start."""
    while x != to_x or y != to_y:
        x, y = x + (to_x > x) - (to_x < x), y + (to_y > y) - (to_y < y)
        if drawing.kept[y * drawing.width + x]:
            at = _put_point(out, at, x, y, drawing.transform)
    return at


@inline
def _put_ring(out: Array, start: int, side: int, ys: Array, xs: Array, following: Array, drawing: Drawing) -> int:
    at = start + 4
    while following[side] >= 0:
        after, y = following[side], ys[side >> 1] + 1 - (side & 1)
        following[side] = -1
        if len(drawing.kept):
            at = _put_kept(out, at, xs[side], ys[side >> 1] + (side & 1), xs[side], y, drawing)
            at = _put_kept(out, at, xs[side], y, xs[after], y, drawing)
        elif xs[after] != xs[side]:
            at = _put_point(out, _put_point(out, at, xs[side], y, drawing.transform), xs[after], y, drawing.transform)
        side = after
    for byte in range(16):
        out[at + byte] = out[start + 4 + byte]
    put_bytes(out, start, np.uint32((at + 12 - start) >> 4))
    return at + 16


@inline
def trace_regions(
    ys: Array, xs: Array, bounds: Array, drawing: Drawing, multi: int, scratch: tuple, out: Array, offsets: Array
) -> int:
    """Region i has the runs `bounds[i]:bounds[i + 1]` in raster order, and its WKB at `offsets[i]:offsets[i + 1]`."""
    parts, chain, following = scratch
    offsets[0] = at = 0
    for region in range(len(bounds) - 1):
        first, end = bounds[region], bounds[region + 1]
        _find_parts(ys, xs, first, end, parts)
        _link_sides(ys, xs, first, end, parts, following)
        polygons = 0
        for run in range(first, end):
            root = find(parts, run)
            chain[run] = -1 if root == run else chain[root]
            if root != run:
                chain[root] = run
            polygons += root == run
        if multi:
            at = _put_header(out, at, _MULTIPOLYGON)
            put_bytes(out, at - 4, np.uint32(polygons))
        for root in range(first, end):
            if parts[root] == root:
                # A part's first run lies on its shell, so the shell comes first.
                at = start = _put_header(out, at, _POLYGON)
                run, rings = root, 0
                while run >= 0:
                    if following[2 * run] >= 0:
                        at = _put_ring(out, at, 2 * run, ys, xs, following, drawing)
                        rings += 1
                    run = chain[run]
                put_bytes(out, start - 4, np.uint32(rings))
        offsets[region + 1] = at
    return at
