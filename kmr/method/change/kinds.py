"""Sort the changed pixels into kinds. In a block's class map they then count from 2, after nodata and unchanged."""

import math

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import as_pixels
from kmr.method import paper
from kmr.method.change.comparison import CHANGED, UNCHANGED, Comparison, dates_of
from kmr.method.classifier import CLASSES
from kmr.method.nearest.assign import label_dtype, nearest_labels
from kmr.method.nearest.screen import Centers
from kmr.method.spectra import Spectra, sample_size, scattered
from kmr.options import Options


def cluster_changes(blocks: Blocks, comparison: Comparison, changed: int, k: int, seed: int) -> int:
    """By what they were and what they became. Returns the number of kinds."""
    sample = np.concatenate(list(blocks.map(_sample, comparison, sample_size(k) / changed)), axis=2)
    options = Options(k=k, seed=seed, init="kmeans++", restarts=3, reject=False)
    centers = next(paper.classify(Spectra.of_cube(sample), options)).classifier.centers
    blocks.apply(_assign, comparison, Centers(centers), len(centers))
    return len(centers)


def _sample(block: Block, comparison: Comparison, share: float) -> Array:
    changed = np.flatnonzero(block.get(CLASSES) == CHANGED)
    if not len(changed):
        return np.zeros((2 * len(comparison.trend), 1, 0), np.float32)
    chosen = changed if share >= 1 else changed[scattered(math.ceil(share * len(changed)), len(changed))]
    return comparison.coordinates_at(block, chosen)


def _assign(block: Block, comparison: Comparison, centers: Centers, kinds: int) -> None:
    classes = block.get(CLASSES).astype(label_dtype(kinds + 1), copy=False)
    if len(changed := np.flatnonzero(classes == CHANGED)):
        cube = comparison.coordinates_at(block, changed)
        nearest = nearest_labels(as_pixels(cube, tuple(range(len(cube)))), len(changed), centers)
        classes[changed] = nearest.astype(classes.dtype) + UNCHANGED
    block.put(CLASSES, classes)


def keep_new_classes(block: Block) -> int:
    """Each date has a class map. Count the changed pixels that kept their class, and make them unchanged."""
    marks, (before, after) = block.get(CLASSES), (date.get(CLASSES) for date in dates_of(block))
    kept = (marks == CHANGED) & (before == after)
    marks[kept] = UNCHANGED
    block.put(CLASSES, marks)
    return int(np.count_nonzero(kept))


def pair_classes(block: Block, classes: int) -> None:
    """Give each changed pixel the kind of its two classes, which count from 1 to `classes`."""
    marks, (before, after) = block.get(CLASSES), (date.get(CLASSES) for date in dates_of(block))
    kinds, changed = marks.astype(label_dtype(classes**2 + 1)), np.flatnonzero(marks == CHANGED)
    kinds[changed] = (before[changed].astype(np.int64) - 1) * classes + after[changed] + UNCHANGED
    block.put(CLASSES, kinds)


def renumber_kinds(block: Block, numbers: Array) -> None:
    block.put(CLASSES, numbers.take(block.get(CLASSES)))
