"""Step 6: grow regions in each block, and join them exactly at the seams.

A run is a stretch of one class in a row, a piece is a region as far as one block goes, and a seam is where two blocks
meet. A block stores its runs, each run's piece and each piece's region ID, which is far smaller than a map. Memory
beyond that grows only with the pieces that touch a seam, the nodes.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.memory import Require, expected_in_all
from kmr.kernels.records import LANES
from kmr.method.classifier import CLASSES

STARTS, PIECES, IDS = "run starts", "run pieces", "piece regions"
LEVELS = "piece regions at coarser levels"
MAP_ARRAYS = CLASSES, STARTS, PIECES, IDS
"""All that `both_maps` reads."""
_BYTES_PER_NODE = 14


class _BlockEdges(NamedTuple):
    """A block's first and last rows, which are all that its neighbours need of it."""

    pieces: int
    border: Array
    """The pieces on the first or last row, led by piece 0."""
    labels: Array
    nodes: Array
    """For the first and the last row, each pixel's index in `border`."""


@dataclass(frozen=True)
class Regions:
    """A region map. Its pixels are in the blocks."""

    blocks: Blocks
    firsts: Array
    """Per block, the first ID among the regions that start in it; then one past the last ID."""

    @property
    def count(self) -> int:
        return int(self.firsts[-1]) - 1

    @property
    def dtype(self) -> np.dtype:
        return id_dtype(self.count)

    def strips(self) -> Iterator[tuple[Array, Array]]:
        """Both maps, from the top: (classes, regions)."""
        return self.blocks.map(both_maps, self.dtype)

    def whole_maps(self) -> tuple[Array, Array]:
        """Both maps in memory."""
        shape = self.blocks.blocks[-1].stop, self.blocks.blocks[-1].cols
        maps: tuple[Array, ...] = ()
        for block, strips in zip(self.blocks.blocks, self.strips(), strict=True):
            maps = maps or tuple(np.empty(shape, strip.dtype) for strip in strips)
            for whole, strip in zip(maps, strips, strict=True):
                whole[block.start : block.stop] = strip
        return maps[0], maps[1]

    def rows_above(self) -> Iterator[Array]:
        """For each block, the region IDs of the row above it."""
        yield np.zeros(self.blocks.blocks[0].cols, self.dtype)
        yield from itertools.islice(self.blocks.map(_last_row), len(self.blocks) - 1)


def id_dtype(count: int) -> np.dtype:
    return np.promote_types(np.min_scalar_type(count), np.uint32)


def grow(blocks: Blocks, connectivity: int, require: Require | None = None, name: str = CLASSES) -> Regions:
    """Find the pieces of each block, join those that meet at a seam, and number them in raster order.

    `name` is that of the stored map that is flooded.
    """
    diagonal = connectivity == 8
    parents = np.zeros(0, np.int64)
    strips: list[tuple[int, Array, int]] = []
    above, node_count = None, 0
    for block, edges in zip(blocks.blocks, blocks.map(_label_block, name, diagonal), strict=True):
        first_node, node_count = node_count, node_count + len(edges.border)
        if node_count > len(parents):
            if require:
                expected = expected_in_all(node_count, len(strips) + 1, len(blocks))
                require(_BYTES_PER_NODE * expected, "joining regions across strips")
            parents.resize(node_count * 9 // 8, refcheck=False)
        parents[first_node:node_count] = np.arange(first_node, node_count)
        nodes = edges.nodes + np.int64(first_node)
        if above and block.start:  # A block at row 0 begins another scene.
            kernels.join_seam(*above, edges.labels[0], nodes[0], diagonal, parents)
        above = edges.labels[1], nodes[1]
        strips.append((edges.pieces, edges.border, first_node))

    firsts = [1]
    dtype = id_dtype(sum(pieces for pieces, _, _ in strips))

    def numbered() -> Iterator[tuple]:
        for pieces, border, first_node in strips:
            first, absorbed = firsts[-1], np.zeros(len(border), np.uint8)
            firsts.append(first + pieces - kernels.number_nodes(border, first_node, parents, first, absorbed))
            taken = np.flatnonzero(absorbed)
            yield pieces, first, border[taken], parents[first_node + taken].astype(dtype)

    blocks.apply(_number_block, each=numbered())
    return Regions(blocks, np.array(firsts))


def _number_block(block: Block, numbering: tuple[int, int, Array, Array]) -> None:
    """Pieces take consecutive IDs, but for those that continue an earlier piece's region."""
    pieces, first, absorbed, their_ids = numbering
    is_new = np.ones(pieces + 1, bool)
    is_new[0] = is_new[absorbed] = False
    ids = np.zeros(pieces + 1, their_ids.dtype)
    ids[is_new] = np.arange(first, first + pieces - len(absorbed), dtype=ids.dtype)
    ids[absorbed] = their_ids
    block.put(IDS, ids)


def label_pieces(block: Block, labels: Array, diagonal: bool) -> int:
    """Store the runs and the pieces of a map of the block, and return the number of pieces."""
    starts = np.empty((len(labels), -(-block.cols // 64)), np.uint64)
    pieces = np.empty(block.size + 1, np.uint32)
    count = kernels.label_runs(labels, block.cols, diagonal, starts.view(np.int64), pieces)
    block.put(STARTS, starts.view(np.int64))
    block.put(PIECES, pieces[1 : 1 + np.bitwise_count(starts).sum(dtype=np.int64)].copy())
    return count


def _label_block(block: Block, name: str, diagonal: bool) -> _BlockEdges:
    labels = block.get(name).reshape(block.shape)
    count = label_pieces(block, labels, diagonal)
    starts, pieces = block.get(STARTS)[[0, -1]], block.get(PIECES)
    runs_per_row = np.bitwise_count(starts.view(np.uint64)).sum(axis=1, dtype=np.int64)
    outer = np.concatenate([pieces[: runs_per_row[0]], pieces[len(pieces) - runs_per_row[-1] :]])
    is_border = np.zeros(count + 1, bool)
    is_border[0] = is_border[outer] = True
    border = np.flatnonzero(is_border).astype(np.uint32)
    node_of = np.empty(count + 1, np.uint32)
    node_of[border] = np.arange(len(border))
    nodes = _painted(starts, block.cols, outer, node_of)
    return _BlockEdges(count, border, labels[[0, -1]], nodes)


def _painted(starts: Array, cols: int, pieces: Array, values: Array) -> Array:
    size = len(starts) * cols
    out = np.empty(size + LANES, values.dtype)
    kernels.paint_runs(starts, cols, pieces, values, out)
    return out[:size].reshape(-1, cols)


def paint(block: Block, values: Array) -> Array:
    """A map of the block with one value per piece."""
    return _painted(block.get(STARTS), block.cols, block.get(PIECES), values)


def _last_row(block: Block) -> Array:
    starts, pieces = block.get(STARTS)[-1:], block.get(PIECES)
    runs = int(np.bitwise_count(starts.view(np.uint64)).sum())
    return _painted(starts, block.cols, pieces[-runs:], block.get(IDS))[0]


def region_runs(block: Block) -> tuple[Array, Array, Array, Array]:
    """The ID, row in the block, column and length of each stretch of one region or of nodata, in raster order."""
    bits = np.unpackbits(block.get(STARTS).view(np.uint8), axis=1, count=block.cols, bitorder="little")
    starts, ids = np.flatnonzero(bits.view(bool)), block.get(IDS)[block.get(PIECES)]
    rows, cols = np.divmod(starts, block.cols)
    is_new = np.append(True, ids[1:] != ids[:-1]) | (cols == 0)  # Merging may have made neighbouring runs one.
    if not is_new.all():
        starts, ids, rows, cols = (each[is_new] for each in (starts, ids, rows, cols))
    return ids, rows, cols, np.diff(starts, append=block.size)


def local_map(block: Block) -> tuple[Array, Array]:
    """The regions in a block, in order, and a map of their positions in that list, counted from 1."""
    ids, positions = np.unique(block.get(IDS), return_inverse=True)
    return ids[1:].astype(np.int64), paint(block, positions.astype(np.uint32))


def ids_by_level(block: Block, levels: int) -> Array:
    """For each of `--levels`, a row with each piece's region ID. Where nothing was merged, all levels are alike."""
    ids, coarser = block.get(IDS), block.get(LEVELS)
    return np.broadcast_to(ids, (levels, len(ids))) if coarser is None else np.vstack([ids, coarser])


def region_classes(block: Block, local: Array, count: int) -> Array:
    """The class of each of the `count` regions in a `local_map`."""
    classes = np.zeros(count + 1, np.uint16)
    classes[local.ravel()] = block.get(CLASSES)
    return classes[1:]


def both_maps(block: Block, dtype: np.dtype) -> tuple[Array, Array]:
    return block.get(CLASSES).reshape(block.shape), paint(block, block.get(IDS).astype(dtype, copy=False))
