"""Hand the outcome of a merge back to the blocks."""

from collections.abc import Iterator

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.kernels.records import Array
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, Regions, paint


def renumber(regions: Regions, parents: Array) -> Regions:
    """Turn `parents` into each region's new ID, and give those to the blocks. Roots keep their raster order."""
    kernels.number_sets(parents, len(parents))
    regions.blocks.apply(_renumber_block, each=_portions(regions, parents))
    return Regions(regions.blocks, np.maximum.accumulate(parents)[regions.firsts - 1].astype(np.int64) + 1)


def _portions(regions: Regions, table: Array) -> Iterator[tuple]:
    """Cut a table by region ID into what each block needs: the rows of its own regions, and of those from above."""
    earlier = list(regions.blocks.map(_earlier_ids, each=regions.firsts[:-1]))
    for first, end, ids in zip(regions.firsts, regions.firsts[1:], earlier, strict=False):
        yield first, ids, np.concatenate([table[ids], table[first:end]])


def _earlier_ids(block: Block, first: int) -> Array:
    ids = block.get(IDS)
    return np.unique(ids[ids < first])


def _looked_up(block: Block, portion: tuple[int, Array, Array]) -> Array:
    first, earlier, values = portion
    ids = block.get(IDS).astype(np.int64)
    is_earlier = ids < first
    positions = ids - (first - len(earlier))
    positions[is_earlier] = np.searchsorted(earlier, ids[is_earlier])
    return values[positions]


def _renumber_block(block: Block, portion: tuple) -> None:
    block.put(IDS, _looked_up(block, portion))


def _repaint_block(block: Block, portion: tuple) -> None:
    block.put(CLASSES, paint(block, _looked_up(block, portion).astype(block.get(CLASSES).dtype)).ravel())


def repaint_classes(regions: Regions, classes: Array) -> None:
    """Rewrite the class map from a class per region ID."""
    regions.blocks.apply(_repaint_block, each=_portions(regions, classes))
