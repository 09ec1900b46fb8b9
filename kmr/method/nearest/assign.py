"""Give each block's pixels the label of their nearest center: 0 is nodata, then come the centers, then reject."""

from collections.abc import Sequence

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import as_pixels, pad_bands
from kmr.kernels.records import Pixels, Sketch
from kmr.method.nearest.screen import Centers, scratch_for
from kmr.method.nearest.sketch import NO_SKETCH, keep_sketch, new_sketch, stored_sketch
from kmr.method.preprocess import Features
from kmr.method.tally import Tally
from kmr.method.valid import valid_mask

_MOST_GATHERED = 0.3
"""Beyond this share of a block, reading it all is quicker than picking pixels out."""


def label_dtype(classes: int) -> np.dtype:
    """Holds nodata, the classes and reject."""
    return np.min_scalar_type(classes + 1)


def assign_all(blocks: Blocks, features: Features, name: str, rounds: Sequence[Centers], sketched: int = 0) -> Tally:
    """Label every valid pixel, store the labels under `name`, and tally them.

    Each of `rounds` assigns the pixels that those before it did not reject. The first `sketched` blocks keep a sketch.
    """
    total = Tally.about(rounds[-1].values)
    for part in blocks.map(_assign_block, features, name, rounds, sketched):
        total.absorb(part)
    return total


def assign_again(blocks: Blocks, features: Features, name: str, centers: Centers, sketched: int, tally: Tally) -> int:
    """Bring stored labels and their `tally` up to date with new centers. Returns how many pixels changed."""
    changed = 0
    for count, changes in blocks.map(_update_block, features, name, centers, sketched, tally.origins):
        changed += count
        if changes:
            tally.add_changes(changes)
    return changed


def nearest_labels(pixels: Pixels, count: int, centers: Centers) -> Array:
    """For pixels that are all valid."""
    labels = np.ones(count, label_dtype(len(centers.values)))
    _assign(pixels, labels, centers, Tally.about(centers.values), False)
    return labels


def own_distances(block: Block, features: Features, labels: Array, centers: Array) -> Array:
    """Each pixel's squared distance to its label's center; 0 for nodata and rejects."""
    distances = np.empty(block.size)
    kernels.distances_to_own(features.pixels(block), labels, pad_bands(centers), len(centers), distances)
    return distances


def _assign_block(block: Block, features: Features, name: str, rounds: Sequence[Centers], sketched: int) -> Tally:
    first = rounds[0]
    labels, tally = valid_mask(block).astype(label_dtype(len(first.values)), copy=False), Tally.about(rounds[-1].values)
    sketch = new_sketch(block, first.sketch_basis) if first.sketch_basis and block.index < sketched else NO_SKETCH
    if labels.any():
        pixels = features.pixels(block)
        for centers in rounds:
            _assign(pixels, labels, centers, tally, centers is first, sketch)
    block.put(name, labels)
    if sketch is not NO_SKETCH:
        keep_sketch(block, sketch)
    return tally


def _update_block(
    block: Block, features: Features, name: str, centers: Centers, sketched: int, origins: Array
) -> tuple[int, Tally | None]:
    labels, tally, changed = block.get(name), Tally.about_padded(features.size, origins), 0
    unsettled = _unsettled(block, labels, centers) if block.index < sketched else None
    if unsettled is None or len(unsettled) > _MOST_GATHERED * block.size:
        changed = _assign(features.pixels(block), labels, centers, tally, False) if labels.any() else 0
    elif len(unsettled):
        few = labels[unsettled]
        changed = _assign(as_pixels(*features.cube_at(block, unsettled)), few, centers, tally, False)
        labels[unsettled] = few
    if changed:
        block.put(name, labels)
    return changed, tally if changed else None


def _unsettled(block: Block, labels: Array, centers: Centers) -> Array:
    """The pixels whose sketch does not prove that they keep their label."""
    screen, indexes = centers.screen(np.dtype(np.float32), for_sketch=True), np.empty(block.size, np.int64)
    return indexes[: kernels.find_unsettled(stored_sketch(block), screen, scratch_for(screen), labels, indexes)]


def _assign(
    pixels: Pixels, labels: Array, centers: Centers, tally: Tally, fresh: bool, sketch: Sketch = NO_SKETCH
) -> int:
    screen = centers.screen(pixels.tile.dtype, for_sketch=sketch is not NO_SKETCH)
    return kernels.assign_labels(pixels, screen, scratch_for(screen), labels, tally.record, fresh, sketch)
