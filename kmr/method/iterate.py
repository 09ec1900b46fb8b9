"""Steps 1 and 2 of the method, with restarts and the choice of K."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.errors import InputError
from kmr.inputs.validity import LABELS
from kmr.kernels.records import Array
from kmr.method.initialise import drawn_centers, informed_centers, seeding_sample
from kmr.method.partition import Partition, require_finite
from kmr.method.preprocess import Features
from kmr.method.tally import Tally
from kmr.options import Options

AUTO_CLASSES = range(1, 13)
"""The values of K that `-k auto` tries."""


@dataclass(frozen=True)
class Run:
    """How one run of k-means went."""

    initial_centers: Array
    centers: Array
    iterations: int
    converged: bool
    sum_of_squares: float


def fit_features(blocks: Blocks, bands: tuple[int, ...], options: Options) -> Features:
    features = Features(bands, min(len(bands), options.blur_bands or len(bands)))
    if options.standardize:
        total = Tally.about(np.zeros((1, features.size)))
        for part in blocks.map(_tally_valid, features):
            total.absorb(part)
        require_finite(total.squares)
        deviations = total.deviations()[0]
        means = total.origins[0, : features.size] + total.sums[0, : features.size] / total.counts[0]
        deviations[deviations == 0] = 1
        features = replace(features, means=tuple(means.tolist()), deviations=tuple(deviations.tolist()))
    if options.distance == "angle" and features.size == 1:
        raise InputError("--distance angle needs at least 2 bands: one band has brightness alone")
    return replace(features, angle=options.distance == "angle")


def _tally_valid(block: Block, features: Features) -> Tally:
    tally = Tally.of(features.pixels(block), (block.get(LABELS) > 0).view(np.uint8), 1)
    block.drop(features)
    return tally


def initial_centers(blocks: Blocks, features: Features, classes: int, options: Options, restart: int = 0) -> Array:
    if options.init == "informed" and not restart:
        return informed_centers(blocks, features, classes, options.init_clip)
    return drawn_centers(blocks, features, classes, options.init != "random", [options.seed, restart])


def iterate(partition: Partition, max_iter: int) -> Iterator[tuple[int, int | None]]:
    """Yield each iteration's number and how many pixels changed class in it, which the first cannot say."""
    yield 1, None
    for iteration in range(2, max_iter + 1):
        partition.blocks.monitor.label = f"iteration {iteration}"
        changed = partition.assign(partition.means())
        yield iteration, changed + partition.fill_empty(len(partition.centers))


def has_converged(changed: int | None, valid: int, percent: float) -> bool:
    return changed is not None and changed * 100 <= percent * valid


def converge(partition: Partition, options: Options) -> Run:
    initial, valid = partition.centers, int(partition.tally.counts.sum())
    for iterations, changed in iterate(partition, options.max_iter):  # noqa: B007
        if converged := has_converged(changed, valid, options.convergence):
            break
    return Run(initial, partition.centers, iterations, converged, partition.sum_of_squares())


def cluster(
    blocks: Blocks, valid: list[int], features: Features, options: Options, given: Array | None = None
) -> tuple[Partition, Run]:
    """The best of the restarts. `given` holds preprocessed centers for the first."""
    with blocks.monitor.stage("initialise"):
        if given is not None:
            classes = len(given)
        elif options.k == "auto":
            classes = choose_classes(blocks, valid, features, options)[0]
        else:
            classes = options.classes
        starts = [] if given is None else [given]
        if len(starts) < options.restarts:
            sample = seeding_sample(blocks, valid, features, classes, options.seed)
            starts += [initial_centers(*sample, classes, options, n) for n in range(len(starts), options.restarts)]
    with blocks.monitor.stage("cluster"):
        runs = []
        for centers in starts:
            partition = Partition(blocks, features, centers, classes)
            runs.append(converge(partition, options))
        best = min(runs, key=lambda run: run.sum_of_squares)
        if best is not runs[-1]:
            partition = Partition(blocks, features, best.centers, len(best.centers))
    return partition, best


def choose_classes(blocks: Blocks, valid: list[int], features: Features, options: Options) -> tuple[int, list[float]]:
    """The K at the elbow of the sums of squares on the seeding sample, and those sums for each of AUTO_CLASSES."""
    sample = seeding_sample(blocks, valid, features, max(AUTO_CLASSES), options.seed)
    settings = Options(seed=options.seed)
    sums = []
    for classes in AUTO_CLASSES:
        # Informed centers alone miss materials that differ in colour but not in brightness.
        starts = [initial_centers(*sample, classes, settings, restart) for restart in range(2)]
        sums.append(min(converge(Partition(*sample, start, classes), settings).sum_of_squares for start in starts))
    return elbow(AUTO_CLASSES, sums), sums


def elbow(classes: Sequence[int], sums_of_squares: Sequence[float]) -> int:
    """The K whose log sum of squares lies furthest below the straight line from the first to the last."""
    sums = np.minimum.accumulate(sums_of_squares)
    if sums[-1] <= 1e-20 * sums[0]:
        return classes[int(np.argmax(sums <= 1e-20 * sums[0]))]
    logs = np.log(sums)
    line = np.interp(classes, [classes[0], classes[-1]], logs[[0, -1]])
    return classes[1 + int(np.argmax((line - logs)[1:]))]
