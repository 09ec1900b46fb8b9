"""Cluster one class of a map again."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES, Classifier
from kmr.method.initialise import initialise
from kmr.method.iterate import Starts, iterate
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra
from kmr.method.tally import Tally, tally_labels
from kmr.method.valid import store_valid
from kmr.options import Options

_OPTIONS = Options(restarts=4, convergence=0.5)
"""One class seldom divides by brightness alone, so k-means++ gets its turns beside the informed start.
The best on a sample then starts a run on all of its pixels."""


def split_class(blocks: Blocks, classifier: Classifier, value: int, parts: int) -> tuple[Array, Tally]:
    """The parts' centers in the decider's features, and their tally of stored values, both by rising energy.

    There are fewer if the class has fewer distinct spectra. The class map stays as it is.
    """
    members = Spectra(blocks, classifier.decider.features, list(blocks.map(_keep_only, value)))
    sample = members.sample(parts, _OPTIONS.seed)
    ((partition, run),) = iterate(sample, initialise(sample, parts, _OPTIONS), _OPTIONS)
    if sample is not members:
        ((partition, run),) = iterate(members, Starts([run.centers], parts), _OPTIONS)
    stored = Features.plain(classifier.features.bands)
    tally = tally_labels(blocks, stored, partition.name, len(partition.centers))
    blocks.apply(_keep_only, None)
    order = np.argsort(tally.means().mean(axis=1), kind="stable")
    return partition.centers[order], tally.take(order)


def _keep_only(block: Block, value: int | None) -> int:
    """Count only that class as valid, or with None all classes again."""
    classes = block.get(CLASSES)
    return store_valid(block, classes > 0 if value is None else classes == value)
