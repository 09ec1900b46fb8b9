"""A fitted classifier, and steps 3 to 5 of the method: reject, the final iteration and numbering."""

from dataclasses import dataclass

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.inputs.validity import LABELS
from kmr.kernels.records import Array
from kmr.method.nearest.screen import Centers
from kmr.method.partition import Partition, as_validity, assign_pixels
from kmr.method.preprocess import Features
from kmr.method.tally import Tally


@dataclass(frozen=True, eq=False)
class Classifier:
    """Rows are in class order, and centers are preprocessed spectra."""

    features: Features
    centers: Array
    reject_centers: Array
    reject_radii: Array | None
    tie_order: Array
    """Rows, in the order that the classes had while they were fitted. A tie goes to the earlier."""


def finish(partition: Partition, reject_sigma: float | None) -> tuple[Classifier, Tally]:
    """Take a converged partition to its final, numbered classes."""
    reject_centers, radii = partition.centers, None
    if reject_sigma is not None:
        radii = reject_sigma * partition.tally.sigmas(reject_centers)
        partition.assign(reject_centers, radii)
    partition.assign(partition.means())
    partition.fill_empty(len(reject_centers))
    order = np.argsort(partition.centers.mean(axis=1), kind="stable")
    classifier = Classifier(
        partition.features,
        partition.centers[order],
        reject_centers[order],
        None if radii is None else radii[order],
        np.argsort(order),
    )
    if (order != np.arange(len(order))).any():
        partition.blocks.apply(_renumber_block, partition.name, classifier.tie_order)
    return classifier, partition.tally.take(order)


def _renumbered(labels: Array, tie_order: Array) -> Array:
    numbers = np.concatenate([[0], tie_order + 1, [len(tie_order) + 1]]).astype(labels.dtype)
    return numbers.take(labels, mode="clip")


def _renumber_block(block: Block, name: str, tie_order: Array) -> None:
    block.put(name, _renumbered(block.get(name), tie_order))


def apply_classifier(blocks: Blocks, classifier: Classifier) -> Tally:
    """Classify in one pass over the blocks, which keep the class map."""
    order = classifier.tie_order
    steps = [Centers(classifier.centers[order])]
    if classifier.reject_radii is not None:
        steps.insert(0, Centers(classifier.reject_centers[order], classifier.reject_radii[order]))
    total = Tally.about(classifier.centers)
    for part in blocks.map(_apply_block, classifier, steps):
        total.absorb(part, order)
    return total


def _apply_block(block: Block, classifier: Classifier, steps: list[Centers]) -> Tally:
    labels = as_validity(block.get(LABELS), len(classifier.centers))
    pixels, tally = classifier.features.pixels(block), Tally.about(classifier.centers[classifier.tie_order])
    for step in steps:
        assign_pixels(pixels, labels, step, tally, fresh=step is steps[0])
    block.put(LABELS, _renumbered(labels, classifier.tie_order))
    return tally
