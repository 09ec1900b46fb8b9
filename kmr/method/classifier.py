"""What steps 3 to 5 have fitted, and how it classifies any scene."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol, Self

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.nearest.assign import assign_all, label_dtype
from kmr.method.nearest.screen import Centers
from kmr.method.preprocess import Features
from kmr.method.regroup import Regrouping, regroup
from kmr.method.tally import Tally, tally_labels

if TYPE_CHECKING:
    from kmr.method.spatial.smoothing import Smoothing

CLASSES = "class map"
"""Where a block stores it, flat: 0 is nodata, 1 to K are the classes, and K + 1 is reject."""
_UNNUMBERED = "classes in tie order"


@dataclass(frozen=True, eq=False)
class Classifier:
    """Rows are in class order, and centers are preprocessed spectra."""

    features: Features
    centers: Array
    reject_centers: Array
    reject_radii: Array | None
    tie_order: Array
    """The rows, in the order that the classes had while they were fitted. A tie goes to the earlier."""
    spatial: "SpatialRule | None" = None
    """If given, this decides. `centers` are then the classes' mean spectra, and only describe them."""
    regrouping: Regrouping | None = None
    """A legend's. The rows are then those of the clusters that its classes are made from."""

    @property
    def classes(self) -> int:
        return len(self.regrouping.groups) if self.regrouping else len(self.centers)

    @property
    def decider(self) -> "Classifier":
        """The classifier whose nearest center gives a pixel's class."""
        return self.spatial.decider if self.spatial else self

    def on_bands(self, bands: tuple[int, ...]) -> "Classifier":
        """For a scene that has the same bands in other places."""
        return replace(self, features=replace(self.features, bands=bands))

    def renumbered(self, order: Array) -> "Classifier":
        """With its rows in this order."""
        return replace(
            self,
            centers=self.centers[order],
            reject_centers=self.reject_centers[order],
            reject_radii=None if self.reject_radii is None else self.reject_radii[order],
            tie_order=np.argsort(order)[self.tie_order],
        )

    def apply(self, blocks: Blocks) -> Tally:
        """Give the blocks their class map. Since both sets of centers are known, each pixel is read only once."""
        if self.spatial:
            self.spatial.smoothing.run(blocks, self.features)
        tally, regrouping, fitted = self.decider._assign(blocks), self.regrouping, len(self.centers)
        if self.spatial and self.spatial.objects:
            self.spatial.objects.apply(blocks, self.features)
        rejects = tally.rejects
        if regrouping and (regrouping.splits or regrouping.groups != tuple((row,) for row in range(fitted))):
            searches = [Centers(split.centers) for split in regrouping.splits]
            blocks.apply(regroup, CLASSES, regrouping, self.decider.features, fitted, searches)
            rejects = np.bincount(regrouping.owners(fitted)[:fitted] - 1, rejects, self.classes).astype(np.int64)
        elif not self.spatial:
            return tally
        return tally_classes(blocks, self.features, rejects)

    def _assign(self, blocks: Blocks) -> Tally:
        order = self.tie_order
        rounds = [] if self.reject_radii is None else [Centers(self.reject_centers[order], self.reject_radii[order])]
        if not rounds or not np.array_equal(self.centers, self.reject_centers):
            rounds.append(Centers(self.centers[order]))
        tally = assign_all(blocks, self.features, _UNNUMBERED, rounds)
        blocks.apply(store_classes, _UNNUMBERED, order)
        return tally.take(np.argsort(order))


class ObjectRule(Protocol):
    """Settles the classes by the objects that pixels lie in: a `Voting` or a `Forest`."""

    def apply(self, blocks: Blocks, spectra: Features, /) -> None:
        """Rewrite the blocks' class map."""

    def renumbered(self, order: Array) -> Self: ...


@dataclass(frozen=True)
class SpatialRule:
    smoothing: "Smoothing"
    decider: Classifier
    """It works on the smoothed components."""
    objects: ObjectRule | None = None
    """If given, it has the last word on each pixel that is not rejected."""


def tally_classes(blocks: Blocks, features: Features, rejects: Array) -> Tally:
    """Tally the class map afresh. `rejects` counts the pixels that each class has lost."""
    return replace(tally_labels(blocks, features, CLASSES, len(rejects)), rejects=rejects)


def store_classes(block: Block, name: str, tie_order: Array) -> None:
    """Turn the labels stored under `name`, which count in `tie_order`, into the class map."""
    labels = block.get(name)
    numbers = np.concatenate([[0], tie_order + 1, [len(tie_order) + 1]]).astype(labels.dtype)
    block.drop(name)
    block.put(CLASSES, numbers.take(labels, mode="clip") if (np.diff(tie_order) < 0).any() else labels)


def store_no_classes(block: Block, classes: int) -> None:
    block.put(CLASSES, np.zeros(block.size, label_dtype(classes)))
