"""The state of k-means: centers, the labels that they give, and the tally of those labels."""

import copy
import functools

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.method.drawing import draw_spectra
from kmr.method.nearest.assign import assign_again, assign_all, own_distances
from kmr.method.nearest.screen import Centers
from kmr.method.nearest.sketch import drop_sketch, plan_sketches
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra
from kmr.method.tally import Tally, require_finite, tally_labels

_LABELS, _COPIED_LABELS = "k-means labels", "k-means labels of a copy"
_CANCELLATION = 2.0**22
"""Sums are taken afresh once they have held this many times what is left in them."""


def _distances(features: Features, name: str, centers: Array, block: Block) -> Array:
    return own_distances(block, features, block.get(name), centers)


def _copy_labels(block: Block, old: str, new: str) -> None:
    block.put(new, block.get(old).copy())


class Partition:
    """Pixels assigned to their nearest centers. The blocks keep the labels under `name`."""

    centers: Array
    tally: Tally
    _peak: Array

    def __init__(self, spectra: Spectra, centers: Array, classes: int) -> None:
        """Assign every valid pixel, adding or moving centers until `classes` have members or the spectra run out."""
        self.blocks, self.features, self.name = spectra.blocks, spectra.features, _LABELS
        self._start(centers)
        self.fill_empty(classes)
        if not self.tally.counts.all():
            self._start(self.centers[self.tally.counts > 0])

    def assign(self, centers: Array, radii: Array | None = None) -> int:
        """Move the centers, reject what lies beyond `radii`, and return how many pixels changed class."""
        self.centers, prepared = centers, Centers(centers, radii, self._basis)
        changed = assign_again(self.blocks, self.features, self.name, prepared, self._sketched, self.tally)
        # An extreme pixel that passes through a class leaves its rounding error behind in the sums.
        self._peak = np.maximum(self._peak, self.tally.squares.sum(axis=1))
        left = self.tally.squares_about(self.tally.means()).sum(axis=1)
        if ((self._peak > _CANCELLATION * left) & (self.tally.counts > 0)).any():
            recount = tally_labels(self.blocks, self.features, self.name, len(centers))
            recount.rejects = self.tally.rejects
            self._adopt(recount)
        return changed

    def labels(self) -> Array:
        """Of all pixels, so only for a sample."""
        return np.concatenate(list(self.blocks.map(Block.get, self.name)))

    def means(self) -> Array:
        """Each class's mean, or its center if it is empty."""
        return np.where(self.tally.counts[:, None] > 0, self.tally.means(), self.centers)

    def sum_of_squares(self) -> float:
        return float(self.tally.squares_about(self.centers).sum())

    def fill_empty(self, classes: int) -> int:
        """Put the centers of empty classes on pixels drawn by squared distance, and return how many pixels moved."""
        changed, random = 0, None
        while wanted := classes - int(np.count_nonzero(self.tally.counts)):
            random = random or np.random.default_rng(0)
            weigh = functools.partial(_distances, self.features, self.name, self.centers)
            found = np.unique(draw_spectra(self.blocks, self.features, weigh, wanted, random), axis=0)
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

    def copy(self) -> "Partition":
        """One that can be changed without changing this. It lasts until the next copy is made."""
        self.blocks.apply(_copy_labels, self.name, _COPIED_LABELS)
        twin = copy.copy(self)
        twin.name, twin.tally = _COPIED_LABELS, copy.deepcopy(self.tally)
        return twin

    def drop_sketches(self) -> None:
        if self._sketched:
            self.blocks.apply(drop_sketch)

    def _start(self, centers: Array) -> None:
        self.centers = centers
        self._basis, self._sketched = plan_sketches(self.blocks, self.features, centers)
        rounds = [Centers(centers, None, self._basis)]
        self._adopt(assign_all(self.blocks, self.features, self.name, rounds, self._sketched))

    def _adopt(self, tally: Tally) -> None:
        require_finite(tally.squares)
        self.tally, self._peak = tally, tally.squares.sum(axis=1)
