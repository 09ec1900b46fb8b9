"""Draw pixels at random by weight from a scene in blocks: each block offers a pixel, and then one block is chosen."""

import numpy as np

from kmr.engine.blocks import Block
from kmr.kernels.records import Array
from kmr.method.preprocess import Features
from kmr.method.tally import require_finite


def draw_from_block(block: Block, features: Features, weights: Array, fractions: Array) -> tuple[float, Array]:
    """The block's total weight, and the spectrum found at each fraction of it."""
    running = np.cumsum(weights, dtype=np.float64)
    if not 0 < running[-1] < np.inf:
        return float(running[-1]), np.zeros((0, features.size))
    targets = np.minimum(fractions * running[-1], np.nextafter(running[-1], 0))
    return float(running[-1]), features.spectra_at(block, np.searchsorted(running, targets, side="right"))


def draw_from_scene(draws: list[tuple[float, Array]], random: "np.random.Generator") -> Array:
    """Settle each draw on one block's offer, in proportion to the blocks' weights. Empty if all weights are 0."""
    weights = np.array([weight for weight, _ in draws])
    require_finite(weights.sum())
    if not weights.any():
        return draws[0][1]
    chosen = random.choice(len(draws), len(draws[weights.argmax()][1]), p=weights / weights.sum())
    return np.array([draws[block][1][draw] for draw, block in enumerate(chosen)], np.float64)
