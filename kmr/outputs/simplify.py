"""`--simplify`: choose the corners of pixels that outlines keep. Neighbours keep the same ones, so they still meet."""

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.memory import Require
from kmr.errors import InputError
from kmr.kernels.records import DOWN, FREE, LEFT, RIGHT, UP, Borders
from kmr.method.grow import IDS, Regions, paint

_BYTES_PER_VERTEX = 24
_MOST_REPEATS = 8


def kept_corners(regions: Regions, area: float, require: Require) -> Array:
    """As (rows + 1, cols + 1), and not 0 where a corner is kept. Those that cut off up to `area` pixels go."""
    last = regions.blocks.blocks[-1]
    width, size = last.cols + 1, (last.stop + 1) * (last.cols + 1)
    require(size, "simplifying the polygons")
    marks = np.empty((last.stop + 1, width), np.uint8)
    for block, own in zip(
        regions.blocks.blocks, regions.blocks.map(_marks_of, last.stop, each=regions.rows_above()), strict=True
    ):
        marks[block.start : block.start + len(own)] = own
    count = int(np.count_nonzero(marks))
    require(size + count * _BYTES_PER_VERTEX, "simplifying the polygons")
    if count >= 1 << 31:
        raise InputError(f"--simplify takes under {1 << 31:,} corners, not {count:,}: merge regions first")
    graph = Borders(np.empty(count, np.int32), np.empty(count, np.int32), np.full(4 * count, -1, np.int32))
    kernels.link_borders(marks, width, graph, np.empty(width, np.int32))
    # The smallest go first, as in Visvalingam and Whyatt's method. Limits are of twice the area, a whole number.
    most = int(min(2 * area * (1 + 1e-9), 2 * size))
    for limit in [1 << power for power in range(most.bit_length()) if 1 << power < most]:
        kernels.drop_vertices(marks, width, graph, limit)
    for _ in range(_MOST_REPEATS):
        if kernels.drop_vertices(marks, width, graph, most) <= count // 500:
            break
    return marks


def _marks_of(block: Block, rows: int, above: Array) -> Array:
    """For the corners at the top of each of the block's rows, and for those at the foot of the scene."""
    ids = np.pad(paint(block, block.get(IDS)), ((1, int(block.stop == rows)), (1, 1)))
    ids[0, 1:-1] = above
    across, down, is_data = ids[:, 1:] != ids[:, :-1], ids[1:] != ids[:-1], ids != 0
    ways = zip((UP, DOWN, LEFT, RIGHT), (across[:-1], across[1:], down[:, :-1], down[:, 1:]), strict=True)
    marks = sum((found * np.uint8(bit) for bit, found in ways), np.uint8(0))
    # Borders with nodata and the scene's edge keep their shape.
    is_inland = is_data[:-1, :-1] & is_data[1:, :-1] & is_data[:-1, 1:] & is_data[1:, 1:]
    is_turn = (np.bitwise_count(marks) == 2) & (across[:-1] != across[1:])
    return (marks | (is_turn & is_inland) * np.uint8(FREE)) * (is_turn | (np.bitwise_count(marks) > 2))
