"""Draw pixels at random by weight: first a strip of rows, and then a pixel in it.

The strips are not the blocks, so a seed gives the same pixels however the work is shared out.
"""

from collections.abc import Callable

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.preprocess import Features
from kmr.method.tally import require_finite

Weigh = Callable[[Block], Array]
"""Gives the weight of each of a block's pixels. It may be called twice for a block."""


def draw_spectra(blocks: Blocks, features: Features, weigh: Weigh, count: int, random: "np.random.Generator") -> Array:
    """So many draws, with replacement and in no fixed order. None, if all weights are 0."""
    by_row, fractions = np.concatenate(list(blocks.map(_weigh_rows, weigh))), random.random(count)
    require_finite(by_row.sum())
    if not by_row.any():
        return np.zeros((0, features.size))
    is_first = np.concatenate([np.arange(block.start, block.stop) % block.strip_height == 0 for block in blocks.blocks])
    firsts = np.flatnonzero(is_first)
    strips, by_strip = np.split(by_row, firsts[1:]), np.add.reduceat(by_row, firsts)
    chosen = random.choice(len(strips), count, p=by_strip / by_strip.sum())
    tops = np.cumsum([0, *(block.stop - block.start for block in blocks.blocks)])
    wanted: list[list[tuple[int, float]]] = [[] for _ in blocks.blocks]
    for strip, fraction in zip(chosen, fractions, strict=True):
        row, rest = _locate(strips[strip], fraction * by_strip[strip])
        owner = np.searchsorted(tops, firsts[strip] + row, side="right") - 1
        wanted[owner].append((firsts[strip] + row - tops[owner], rest))
    return np.concatenate(list(blocks.map(_pick, features, weigh, each=wanted)), dtype=np.float64)


def _locate(weights: Array, target: float) -> tuple[int, float]:
    """The index at which the running sum passes `target`, and what is left of that there."""
    running = np.cumsum(weights, dtype=np.float64)
    index = int(np.searchsorted(running, min(target, np.nextafter(running[-1], 0)), side="right"))
    return index, target - (running[index - 1] if index else 0)


@np.errstate(over="ignore")
def _weigh_rows(block: Block, weigh: Weigh) -> Array:
    return weigh(block).reshape(block.shape).sum(axis=1, dtype=np.float64)


def _pick(block: Block, features: Features, weigh: Weigh, wanted: list[tuple[int, float]]) -> Array:
    """Each of `wanted` is a row of the block, and a weight to pass in it."""
    if not wanted:
        return np.zeros((0, features.size))
    weights = weigh(block).reshape(block.shape)
    return features.spectra_at(
        block, np.array([row * block.cols + _locate(weights[row], rest)[0] for row, rest in wanted])
    )
