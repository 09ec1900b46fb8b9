"""Simplify all borders between regions at once, so that none comes to cross another.

The borders are a plane graph whose vertices are corners of pixels. `marks` has a byte for each corner, `width` to a
row. It is 0 where there is no vertex, and else says which ways borders leave it and whether it may be dropped.
"""

import numpy as np

from kmr.arrays import Array
from kmr.kernels.records import DOWN, FREE, LEFT, UP, Borders
from kmr.kernels.toolchain.compiler import inline

_WAITS = 2 * FREE


@inline
def _add_link(graph: Borders, vertex: int, other: int) -> None:
    slot = 4 * vertex
    while graph.links[slot] >= 0:
        slot += 1
    graph.links[slot] = other


@inline
def link_borders(marks: Array, width: int, graph: Borders, above: Array) -> int:
    """Fill the graph in raster order. Its links start as -1, and `above` is scratch for one row."""
    count = 0
    for row in range(len(marks) // width):
        for col in range(width):
            mark = marks[row * width + col]
            if mark:
                graph.xs[count], graph.ys[count] = col, row
                if mark & LEFT:
                    _add_link(graph, count, count - 1)
                    _add_link(graph, count - 1, count)
                if mark & UP:
                    _add_link(graph, count, above[col])
                    _add_link(graph, above[col], count)
                if mark & DOWN:
                    above[col] = count
                count += 1
    return count


@inline
def _inside_of(left: int, right: int, y: int, px: int, py: int, qx: int, qy: int) -> tuple[int, int]:
    """The part of a row's span that lies on the inner side of the edge from p to q."""
    if qy > py:
        return left, min(right, px + (qx - px) * (y - py) // (qy - py))
    if qy < py:
        return max(left, px - (qx - px) * (y - py) // (py - qy)), right
    return left, right


@inline
def _holds_a_vertex(marks: Array, width: int, ax: int, ay: int, bx: int, by: int, cx: int, cy: int) -> bool:
    """Whether a triangle, whose corners turn towards positive area, has a vertex in it besides those three."""
    found = 0
    for y in range(min(ay, by, cy), max(ay, by, cy) + 1):
        left, right = min(ax, bx, cx), max(ax, bx, cx)
        left, right = _inside_of(left, right, y, ax, ay, bx, by)
        left, right = _inside_of(left, right, y, bx, by, cx, cy)
        left, right = _inside_of(left, right, y, cx, cy, ax, ay)
        for x in range(left, right + 1):
            found += marks[y * width + x] != 0
    return found > 3


@inline
def _relink(graph: Borders, vertex: int, old: int, new: int) -> None:
    for slot in range(4 * vertex, 4 * vertex + 4):
        if graph.links[slot] == old:
            graph.links[slot] = new


@inline
def drop_vertices(marks: Array, width: int, graph: Borders, limit: int) -> int:
    """Drop each free vertex whose triangle with its two neighbours has at most half `limit` of area, and is empty.

    A vertex that has just lost a neighbour waits for the next call. So a staircase loses the corners of one side, and
    becomes a straight line. Returns how many it dropped.
    """
    dropped, xs, ys, links = 0, graph.xs, graph.ys, graph.links
    for vertex in range(len(xs)):
        bx, by = np.int64(xs[vertex]), np.int64(ys[vertex])
        if not marks[by * width + bx] & FREE:
            continue
        a, c = links[4 * vertex], links[4 * vertex + 1]
        ax, ay, cx, cy = np.int64(xs[a]), np.int64(ys[a]), np.int64(xs[c]), np.int64(ys[c])
        area = (bx - ax) * (cy - ay) - (by - ay) * (cx - ax)
        has_to_wait = marks[by * width + bx] & _WAITS
        marks[by * width + bx] -= has_to_wait
        if abs(area) > (0 if has_to_wait else limit):
            continue
        if links[4 * a] == c or links[4 * a + 1] == c or links[4 * a + 2] == c or links[4 * a + 3] == c:
            continue  # The triangle is a whole ring.
        if area < 0:
            a, c, ax, ay, cx, cy = c, a, cx, cy, ax, ay
        if area and _holds_a_vertex(marks, width, ax, ay, bx, by, cx, cy):
            continue
        _relink(graph, a, vertex, c)
        _relink(graph, c, vertex, a)
        marks[by * width + bx] = 0
        marks[ay * width + ax] |= _WAITS * (a > vertex)
        marks[cy * width + cx] |= _WAITS * (c > vertex)
        dropped += 1
    return dropped
