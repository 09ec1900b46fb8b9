"""The state of k-means: centers, the labels that they give, and the tally of those labels."""

import copy

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import as_pixels, pad_bands
from kmr.errors import InputError
from kmr.inputs.validity import LABELS
from kmr.kernels.records import Array, Pixels, Sketch
from kmr.method.nearest.screen import Centers, scratch_for
from kmr.method.nearest.sketch import NO_SKETCH, keep_sketch, new_sketch, plan_sketches, stored_sketch
from kmr.method.preprocess import Features
from kmr.method.tally import Tally, tally_labels

_CANCELLATION = 2.0**22
"""Sums are taken afresh once they have held this many times what is left in them."""
_MOST_GATHERED = 0.3
"""Beyond this share of a block, reading it all is quicker than picking pixels out."""


def label_dtype(classes: int) -> np.dtype:
    """Holds nodata, the classes and reject."""
    return np.min_scalar_type(classes + 1)


def assign_pixels(
    pixels: Pixels, labels: Array, centers: Centers, tally: Tally, fresh: bool, sketch: Sketch = NO_SKETCH
) -> int:
    screen = centers.screen(pixels.tile.dtype, for_sketch=sketch is not NO_SKETCH)
    return kernels.assign_labels(pixels, screen, scratch_for(screen), labels, tally.record, fresh, sketch)


def as_validity(labels: Array, classes: int) -> Array:
    """Labels of any earlier run, in the type for this many classes."""
    return labels if labels.dtype == label_dtype(classes) else (labels > 0).astype(label_dtype(classes))


def _start_block(block: Block, features: Features, name: str, centers: Centers, sketched: int) -> Tally:
    labels, tally = as_validity(block.get(name), len(centers.values)), Tally.about(centers.values)
    sketch = new_sketch(block, centers.sketch_basis) if centers.sketch_basis and block.index < sketched else NO_SKETCH
    if labels.any():
        assign_pixels(features.pixels(block), labels, centers, tally, True, sketch)
    block.put(name, labels)
    keep_sketch(block, sketch)
    return tally


def _reassign_block(
    block: Block, features: Features, name: str, centers: Centers, sketched: int, origins: Array
) -> tuple[int, Tally]:
    labels, tally, unsettled = block.get(name), Tally.about(origins), None
    if block.index < sketched:
        screen, unsettled = centers.screen(np.dtype(np.float32), for_sketch=True), np.empty(block.size, np.int64)
        unsettled = unsettled[
            : kernels.find_unsettled(stored_sketch(block), screen, scratch_for(screen), labels, unsettled)
        ]
    if unsettled is None or len(unsettled) > _MOST_GATHERED * block.size:
        changed = assign_pixels(features.pixels(block), labels, centers, tally, False) if labels.any() else 0
    elif len(unsettled):
        few = labels[unsettled]
        changed = assign_pixels(as_pixels(*features.cube_at(block, unsettled)), few, centers, tally, False)
        labels[unsettled] = few
    else:
        changed = 0
    if changed:
        block.put(name, labels)
    return changed, tally


def own_distances(block: Block, features: Features, labels: Array, centers: Array) -> Array:
    """Each pixel's squared distance to its label's center; 0 for nodata and rejects."""
    distances = np.empty(block.size)
    kernels.distances_to_own(features.pixels(block), labels, pad_bands(centers), len(centers), distances)
    return distances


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


def _draw_distant(block: Block, features: Features, name: str, centers: Array, fractions: Array) -> tuple[float, Array]:
    return draw_from_block(block, features, own_distances(block, features, block.get(name), centers), fractions)


def _copy_labels(block: Block, old: str, new: str) -> None:
    block.put(new, block.get(old).copy())


def require_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise InputError("the values are too large to square in float64: if they mark missing data, pass --nodata")


class Partition:
    """Pixels assigned to their nearest centers. The blocks keep the labels under `name`."""

    centers: Array
    tally: Tally
    _peak: Array

    def __init__(self, blocks: Blocks, features: Features, centers: Array, classes: int, name: str = LABELS) -> None:
        """Assign every valid pixel, adding or moving centers until `classes` have members or the spectra run out."""
        self.blocks, self.features, self.name = blocks, features, name
        self._start(centers)
        self.fill_empty(classes)
        if not self.tally.counts.all():
            self._start(self.centers[self.tally.counts > 0])

    def assign(self, centers: Array, radii: Array | None = None) -> int:
        """Move the centers, reject what lies beyond `radii`, and return how many pixels changed class."""
        self.centers, changed = centers, 0
        origins = self.tally.origins[:, : self.features.size].copy()
        for count, changes in self.blocks.map(_reassign_block, *self._assignment(radii), origins):
            changed += count
            self.tally.add_changes(changes)
        # An extreme pixel that passes through a class leaves its rounding error behind in the sums.
        self._peak = np.maximum(self._peak, self.tally.squares.sum(axis=1))
        left = self.tally.squares_about(self.tally.means()).sum(axis=1)
        if ((self._peak > _CANCELLATION * left) & (self.tally.counts > 0)).any():
            recount = tally_labels(self.blocks, self.features, self.name, len(centers))
            recount.rejects = self.tally.rejects
            self._adopt(recount)
        return changed

    def means(self) -> Array:
        """Each class's mean, or its center if it is empty."""
        return np.where(self.tally.counts[:, None] > 0, self.tally.means(), self.centers)

    def sum_of_squares(self) -> float:
        return float(self.tally.squares_about(self.centers).sum())

    def fill_empty(self, classes: int) -> int:
        """Put the centers of empty classes on pixels drawn by squared distance, and return how many pixels moved."""
        changed, random = 0, None
        while wanted := classes - np.count_nonzero(self.tally.counts):
            random = random or np.random.default_rng(0)
            draws = self.blocks.map(_draw_distant, self.features, self.name, self.centers, random.random(wanted))
            found = np.unique(draw_from_scene(list(draws), random), axis=0)
            if not len(found):
                break
            empty = np.flatnonzero(self.tally.counts == 0)[: len(found)]
            centers = self.centers.copy()
            centers[empty] = found[: len(empty)]
            if len(found) > len(empty):
                self._start(np.concatenate([centers, found[len(empty) :]]))
            else:
                changed += self.assign(centers)
        return changed

    def copy(self, name: str) -> "Partition":
        self.blocks.apply(_copy_labels, self.name, name)
        twin = copy.copy(self)
        twin.name, twin.tally = name, copy.deepcopy(self.tally)
        return twin

    def _start(self, centers: Array) -> None:
        self.centers, total = centers, Tally.about(centers)
        self._basis, self._sketched = plan_sketches(self.blocks, self.features, centers)
        for part in self.blocks.map(_start_block, *self._assignment()):
            total.absorb(part)
        self._adopt(total)

    def _assignment(self, radii: Array | None = None) -> tuple:
        return self.features, self.name, Centers(self.centers, radii, self._basis), self._sketched

    def _adopt(self, tally: Tally) -> None:
        require_finite(tally.squares)
        self.tally, self._peak = tally, tally.squares.sum(axis=1)
