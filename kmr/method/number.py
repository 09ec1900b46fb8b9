"""Step 5: number the classes by the rising energy of their centers."""

import numpy as np

from kmr.method.classifier import Classifier, store_classes
from kmr.method.partition import Partition
from kmr.method.reject import RejectBounds
from kmr.method.tally import Tally


def number(partition: Partition, bounds: RejectBounds) -> tuple[Classifier, Tally]:
    """This uses the partition up: its labels become the blocks' class map."""
    order = np.argsort(partition.centers.mean(axis=1), kind="stable")
    unnumbered = Classifier(partition.features, partition.centers, *bounds, np.arange(len(order)))
    classifier = unnumbered.renumbered(order)
    partition.blocks.apply(store_classes, partition.name, classifier.tie_order)
    return classifier, partition.tally.take(order)
