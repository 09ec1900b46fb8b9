"""The pixels around a pixel, and the rows around a block."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra, scattered
from kmr.method.valid import nth_valid, valid_count, valid_mask

Rows = tuple[Array, Array]
"""Two runs of rows, the upper first, each as (planes, rows, cols)."""


class Pairs(NamedTuple):
    """A sample of spectra and of their neighbours, a row each."""

    spectra: Array
    neighbours: Array
    owners: Array
    """For each neighbour, the row of `spectra` that it lies beside."""


def sample_pairs(spectra: Spectra, size: int, distance: int) -> Pairs:
    """About `size` pixels from all over the scene, and those at `distance` to their right and below them."""
    parts = list(spectra.blocks.map(_sample_pairs, spectra.features, size / spectra.count, distance))
    firsts = np.cumsum([0, *(len(part.spectra) for part in parts)])
    parts = [part._replace(owners=part.owners + first) for part, first in zip(parts, firsts, strict=False)]
    return Pairs(*map(np.concatenate, zip(*(part for part in parts if len(part.spectra)), strict=True)))


def _sample_pairs(block: Block, features: Features, share: float, distance: int) -> Pairs:
    valid = valid_count(block)
    if not valid:
        return Pairs(*np.zeros((3, 0)))
    count = math.ceil(share * valid)
    chosen = nth_valid(block, np.arange(valid) if share >= 1 else scattered(count, valid, block.index * count))
    owners, beside = neighbours_of(block, chosen, distance)
    spectra = features.spectra_at(block, np.append(chosen, beside))
    return Pairs(spectra[: len(chosen)], spectra[len(chosen) :], owners)


def neighbours_of(block: Block, chosen: Array, distance: int) -> tuple[Array, Array]:
    """The valid pixels of the block that lie `distance` to the right of or below the `chosen` ones.

    Returns the position in `chosen` that each belongs to, and its raster index.
    """
    rows, cols = np.divmod(chosen, block.cols)
    right, below = np.flatnonzero(cols + distance < block.cols), np.flatnonzero(rows + distance < block.shape[0])
    beside = np.append(chosen[right] + distance, chosen[below] + distance * block.cols)
    is_valid = valid_mask(block).view(bool)[beside]
    return np.append(right, below)[is_valid], beside[is_valid]


def halos(blocks: Blocks, edges: Iterable[Rows], depth: int) -> Iterator[Rows]:
    """From each block's first and last `depth` rows, the rows of its scene just above and below it."""
    scenes = itertools.accumulate(int(block.start == 0) for block in blocks.blocks)
    for _, own in itertools.groupby(zip(scenes, edges, strict=True), lambda pair: pair[0]):
        yield from _halos_of_scene((edge for _, edge in own), depth)


def _halos_of_scene(edges: Iterator[Rows], depth: int) -> Iterator[Rows]:
    """A halo may come from several thin blocks."""
    waiting = deque([next(edges)])
    nothing = above = waiting[0][0][:, :0]
    while waiting:
        last = waiting.popleft()[1]
        while sum(top.shape[1] for top, _ in waiting) < depth and (edge := next(edges, None)):
            waiting.append(edge)
        yield above, _joined([nothing, *(top for top, _ in waiting)])[:, :depth]
        above = last if last.shape[1] == depth else _joined([above, last])[:, -depth:]


def _joined(parts: list[Array]) -> Array:
    filled = [part for part in parts if part.size] or parts
    return filled[0] if len(filled) == 1 else np.concatenate(filled, axis=1)
