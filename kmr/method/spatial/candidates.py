"""Steps 3 to 5, on a sample: run k-means from several starts, refine each, and keep the one that is most coherent."""

from dataclasses import dataclass, replace

import numpy as np

from kmr.arrays import Array
from kmr.method.choose_k import Choice
from kmr.method.information import normalized_mutual_information
from kmr.method.initialise import initial_centers
from kmr.method.iterate import Run, converge
from kmr.method.neighbours import sample_pairs
from kmr.method.partition import Partition
from kmr.method.projection import Projection
from kmr.method.spatial.mixture import Mixture, evenness, least_covariance, whitening
from kmr.method.spatial.smoothing import Smoothing
from kmr.method.spectra import Spectra
from kmr.options import Options

SAMPLE_PIXELS = 8192
_FEWEST_STARTS = 6
_AUTO_CLASSES = range(2, 17)
_PRICE_OF_A_CLASS = 0.06
"""In nats for each pixel."""
_PARTNER_DISTANCE = 8
_SIZEABLE = 0.02
"""Of an even share of the pixels, where classes are few."""
_START_NOISE = 0.5
"""Beside shading, in the metric of k-means."""


@dataclass(frozen=True)
class Candidate:
    run: Run
    mixture: Mixture
    sizeable: int
    """How many classes are more than a few outliers."""
    coherence: float
    """How well a pixel's class foretells that of a pixel some way off."""


class Sample:
    """Smoothed pixels from all over the scene, as centered columns, and their partners."""

    def __init__(self, smoothed: Spectra, smoothing: Smoothing) -> None:
        self.pixels, partners, self._owners = sample_pairs(smoothed, SAMPLE_PIXELS, _PARTNER_DISTANCE)
        self.origin = self.pixels.mean(axis=0)
        self.points, self._partners = (np.ascontiguousarray((rows - self.origin).T) for rows in (self.pixels, partners))
        self._brightening = smoothing.brightening
        self._start_space = Projection(self.origin, whitening(least_covariance(self._brightening, _START_NOISE)))
        self._for_k_means = self.in_space(self._start_space)

    def in_space(self, projection: Projection) -> Spectra:
        return Spectra.of_cube(self.projected(projection))

    def projected(self, projection: Projection) -> Array:
        return _projected(self.pixels, projection)

    def best(self, k: int, options: Options, given: Array | None = None) -> Candidate:
        """`given` holds components to start from, which are then the only start unless `options.restarts` says more."""
        starts = [] if given is None else [_projected(given, self._start_space)[:, 0].T.astype(np.float64)]
        count = options.restarts if starts else max(options.restarts, _FEWEST_STARTS)
        # k-means++ seeks outliers out, which is how rare materials are found. Among many classes, too many go to them.
        kinds = options, replace(options, init="random", centers=None) if evenness(k) else options
        starts += [initial_centers(self._for_k_means, k, kinds[n % 2], n) for n in range(len(starts), count)]
        candidates = (self._candidate(start, k, options, evenness(k)) for start in starts)
        return max(candidates, key=lambda candidate: (candidate.sizeable, round(candidate.coherence, 9)))

    def clusters(self, classes: Mixture, count: int, options: Options) -> Mixture:
        """Many small ones. They start at the classes, so that each has some of its own, and at random pixels."""
        drawn = initial_centers(
            self._for_k_means, count - len(classes.means), replace(options, init="random", centers=None), 1
        )
        own = _projected(classes.means + self.origin, self._start_space)[:, 0].T
        return self._candidate(np.vstack([own, drawn]), count, options, evenness(count)).mixture

    def choose_k(self, seed: int) -> Choice:
        """The K with the best classification likelihood, less a price for each class."""
        options, scores = Options(seed=seed), []
        for k in _AUTO_CLASSES:
            starts = (initial_centers(self._for_k_means, k, options, restart) for restart in range(2))
            fit = max(self._candidate(start, k, options, 0).mixture.likelihood for start in starts)
            scores.append(round(fit - _PRICE_OF_A_CLASS * k, 9))
        return Choice(_AUTO_CLASSES[int(np.argmax(scores))], _AUTO_CLASSES, scores)

    def _candidate(self, start: Array, k: int, options: Options, even: float) -> Candidate:
        partition = Partition(self._for_k_means, start, k)
        run = next(converge(partition, [options.convergence], options.max_iter))
        mixture = Mixture.fit(self.points, partition.labels().astype(np.int64) - 1, self._brightening, even)
        own, others = (mixture.scores(points).argmax(axis=0) for points in (self.points, self._partners))
        table = np.bincount(own[self._owners] * k + others, minlength=k * k).reshape(k, k)
        sizeable = int(np.count_nonzero(np.bincount(own) >= max(_SIZEABLE, even / 2) * len(own) / k))
        return Candidate(run, mixture, sizeable, normalized_mutual_information(table))


def _projected(rows: Array, projection: Projection) -> Array:
    return projection.apply(rows.T[:, None], tuple(range(rows.shape[1])), np.float32)
