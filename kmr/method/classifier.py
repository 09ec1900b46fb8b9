"""What steps 3 to 5 have fitted, and how it classifies any scene."""

from dataclasses import dataclass

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.kernels.records import Array
from kmr.method.nearest.assign import assign_all, label_dtype
from kmr.method.nearest.screen import Centers
from kmr.method.preprocess import Features
from kmr.method.tally import Tally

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

    def apply(self, blocks: Blocks) -> Tally:
        """Give the blocks their class map. Since both sets of centers are known, each pixel is read only once."""
        order = self.tie_order
        rejecting = [] if self.reject_radii is None else [Centers(self.reject_centers[order], self.reject_radii[order])]
        tally = assign_all(blocks, self.features, _UNNUMBERED, [*rejecting, Centers(self.centers[order])])
        blocks.apply(store_classes, _UNNUMBERED, order)
        return tally.take(np.argsort(order))


def store_classes(block: Block, name: str, tie_order: Array) -> None:
    """Turn the labels stored under `name`, which count in `tie_order`, into the class map."""
    labels = block.get(name)
    numbers = np.concatenate([[0], tie_order + 1, [len(tie_order) + 1]]).astype(labels.dtype)
    block.drop(name)
    block.put(CLASSES, numbers.take(labels, mode="clip") if (np.diff(tie_order) < 0).any() else labels)


def store_no_classes(block: Block, classes: int) -> None:
    block.put(CLASSES, np.zeros(block.size, label_dtype(classes)))
