"""How many classes to make. `-k auto` takes the elbow of the sum of squares."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.method.initialise import initial_centers
from kmr.method.iterate import converge
from kmr.method.partition import Partition
from kmr.method.spectra import Spectra
from kmr.options import Options

AUTO_CLASSES = range(1, 13)
"""The values of K that are tried."""


class Choice(NamedTuple):
    """What `-k auto` picks, and the score of each K that it tried."""

    k: int
    tried: Sequence[int]
    scores: list[float]


def count_classes(spectra: Spectra, options: Options, given: Array | None) -> int:
    if given is not None:
        return len(given)
    with spectra.blocks.monitor.stage("initialise"):
        return choose_k(spectra, options.seed).k if options.k == "auto" else options.classes


def choose_k(spectra: Spectra, seed: int) -> Choice:
    """The K at the elbow on a sample. The scores are sums of squares."""
    sample, options = spectra.sample(max(AUTO_CLASSES), seed), Options(seed=seed)
    sums = []
    for classes in AUTO_CLASSES:
        # Informed centers alone miss materials that differ in colour but not in brightness.
        starts = [initial_centers(sample, classes, options, restart) for restart in range(2)]
        runs = (
            converge(Partition(sample, start, classes), [options.convergence], options.max_iter) for start in starts
        )
        sums.append(min(next(run).sum_of_squares for run in runs))
    return Choice(elbow(AUTO_CLASSES, sums), AUTO_CLASSES, sums)


def elbow(classes: Sequence[int], sums_of_squares: Sequence[float]) -> int:
    """The K whose log sum of squares lies furthest below the straight line from the first to the last."""
    sums = np.minimum.accumulate(sums_of_squares)
    if sums[-1] <= 1e-20 * sums[0]:
        return classes[int(np.argmax(sums <= 1e-20 * sums[0]))]
    logs = np.log(sums)
    line = np.interp(classes, [classes[0], classes[-1]], logs[[0, -1]])
    return classes[1 + int(np.argmax((line - logs)[1:]))]
