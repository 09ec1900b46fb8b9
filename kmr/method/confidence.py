"""How clearly each pixel belongs to the class that the map gives it."""

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.kernels.records import LANES
from kmr.method.classifier import CLASSES, Classifier
from kmr.method.regroup import live_centers

NO_CONFIDENCE = 255
"""For nodata."""
MARGINS = "vote margins"
"""Where a forest leaves its own confidence."""


@np.errstate(all="ignore")
def confidence_of(block: Block, classifier: Classifier) -> Array:
    """100 * (1 - d1 / d2), for the distances to the pixel's own class and to the nearest other, as (rows, cols).

    It is 0 for a reject, and for a pixel that its objects or merging took from its nearest class.
    """
    classes = block.get(CLASSES)
    confidence = np.full(block.size, NO_CONFIDENCE, np.uint8)
    if (margins := block.get(MARGINS)) is not None:
        np.copyto(confidence, margins, where=classes > 0)
    elif classes.any():
        decider, distances = classifier.decider, np.empty((2, block.size + LANES))
        centers, owners = _owned_centers(classifier)
        kernels.nearest_rivals(decider.features.pixels(block), classes, centers, owners, *distances)
        own, other = distances[:, : block.size]
        ratios = np.sqrt(np.fmin(np.divide(own, other, out=own), 1, out=own), out=own)
        np.copyto(confidence, np.rint(100 - 100 * ratios), "unsafe", where=classes > 0)
    return confidence.reshape(block.shape)


def _owned_centers(classifier: Classifier) -> tuple[Array, Array]:
    """Every center that a pixel can end up at, and its class."""
    fitted, regrouping = classifier.decider.centers, classifier.regrouping
    if not regrouping:
        return np.ascontiguousarray(fitted), np.arange(1, len(fitted) + 1)
    centers = live_centers(fitted, regrouping.splits)
    return np.array(list(centers.values())), regrouping.owners(len(fitted))[list(centers)]
