"""The spatial method, step by step. docs/method.md tells it in words."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from kmr.arrays import Array
from kmr.method.choose_k import Choice
from kmr.method.classifier import CLASSES, Classifier, SpatialRule, store_classes, tally_classes
from kmr.method.iterate import Run
from kmr.method.linear import Linear
from kmr.method.paper import Classes
from kmr.method.partition import Partition
from kmr.method.spatial.candidates import Sample
from kmr.method.spatial.components import fit_smoothing
from kmr.method.spatial.mixture import Mixture
from kmr.method.spectra import Spectra
from kmr.method.tally import require_finite
from kmr.options import SPATIAL_COMPONENTS, Options


class SpatialMethod:
    """Smooths the scene once, for any number of classifications."""

    def __init__(self, spectra: Spectra, options: Options, physical: Linear | None, has_periods: bool) -> None:
        self.spectra, stage = spectra, spectra.blocks.monitor.stage
        with stage("initialise"):
            # 1. Find a few components of the log spectra.
            count = options.mnf or SPATIAL_COMPONENTS
            self._smoothing = fit_smoothing(spectra, _darkness(spectra, physical), count, has_periods)
        with stage("smooth"):
            self._smoothing.run(spectra.blocks, spectra.features)  # 2. Average each pixel with like pixels around it.
            self._sample = Sample(replace(spectra, features=self._smoothing.features()), self._smoothing)

    def classify(
        self, options: Options, given: Array | None = None, percents: Sequence[float] = ()
    ) -> Iterator[Classes]:
        """As `paper.classify`."""
        stage = self.spectra.blocks.monitor.stage
        if given is not None:
            given = self._smoothing.projection.apply(given.T[:, None], tuple(range(given.shape[1])))[:, 0].T
        k = options.classes if given is None else len(given)
        if options.k == "auto":
            with stage("cluster"):
                k = self.choose_k(options.seed).k
        for percent in sorted(percents or [options.convergence], reverse=True):
            with stage("cluster"):
                # 3. Run k-means from several starts. 4. Refine each as a mixture. 5. Keep the most coherent.
                best = self._sample.best(k, replace(options, convergence=percent), given)
                decider = self._decider(best.mixture, options.sigma)  # 6. Find how far out a class's outliers begin.
            with stage("classify"):
                classes = self._numbered(decider, best.run)  # 7. Classify every pixel, and number the classes.
            yield classes

    def choose_k(self, seed: int) -> Choice:
        return self._sample.choose_k(seed)

    def _decider(self, mixture: Mixture, sigmas: float | None) -> Classifier:
        space, centers = mixture.as_centers(self._sample.origin)
        partition = Partition(self._sample.in_space(space), centers, len(centers))  # This repairs any empty class.
        centers, least = partition.centers, np.sqrt(len(mixture.covariance))
        radii = None if sigmas is None else sigmas * np.maximum(partition.tally.sigmas(centers), least)
        return Classifier(self._smoothing.features(space), centers, centers, radii, np.arange(len(centers)))

    def _numbered(self, decider: Classifier, run: Run) -> Classes:
        blocks, features = self.spectra.blocks, self.spectra.features
        tally = tally_classes(blocks, features, decider.apply(blocks).rejects)
        require_finite(tally.squares)
        means = np.nan_to_num(tally.means())
        run = replace(run, sum_of_squares=float(tally.squares_about(means).sum()))
        order = np.argsort(means.mean(axis=1), kind="stable")
        decider = decider.renumbered(order)
        blocks.apply(store_classes, CLASSES, decider.tie_order)
        rule = SpatialRule(self._smoothing, decider)
        classifier = Classifier(features, means[order], means[order], None, decider.tie_order, rule)
        return Classes(self.spectra, classifier, tally.take(order), run)


def _darkness(spectra: Spectra, physical: Linear | None) -> Array:
    """The features of a pixel whose physical values are 0."""
    features = spectra.features
    if not physical or features.means or features.angle:
        return np.zeros(features.size)
    return features.of_spectra(physical.inverse()(np.zeros((1, len(features.bands)))))[0]
