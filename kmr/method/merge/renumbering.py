"""Hand the outcome of a merge back to the blocks."""

from collections.abc import Iterator

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.method.grow import IDS, Regions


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


def _renumber_block(block: Block, portion: tuple[int, Array, Array]) -> None:
    first, earlier, values = portion
    ids = block.get(IDS).astype(np.int64)
    is_earlier = ids < first
    positions = ids - (first - len(earlier))
    positions[is_earlier] = np.searchsorted(earlier, ids[is_earlier])
    block.put(IDS, values[positions])
