"""The spatial method, step by step. docs/internals/algorithms.md tells it in words."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels
from kmr.method.choose_k import Choice
from kmr.method.classifier import CLASSES, Classifier, SpatialRule, store_classes, tally_classes
from kmr.method.iterate import Run
from kmr.method.linear import Linear
from kmr.method.nearest.assign import nearest_labels
from kmr.method.nearest.screen import Centers
from kmr.method.paper import Classes
from kmr.method.partition import Partition
from kmr.method.projection import Projection
from kmr.method.spatial.candidates import Sample
from kmr.method.spatial.components import NOISE, fit_smoothing
from kmr.method.spatial.mixture import Mixture
from kmr.method.spatial.objects import fit_coordinates, store_coordinates
from kmr.method.spatial.voting import FEWEST_CLUSTERS, Voting, fit_voting
from kmr.method.spectra import Spectra
from kmr.method.tally import require_finite
from kmr.method.valid import valid_mask
from kmr.options import SPATIAL_COMPONENTS, Options

if TYPE_CHECKING:
    from kmr.method.spatial.learning import Samples, Validation


class SpatialMethod:
    """Smooths the scene once, for any number of classifications."""

    def __init__(
        self, spectra: Spectra, options: Options, physical: Linear | None, has_periods: bool, is_linear: Sequence[bool]
    ) -> None:
        self.spectra, stage = spectra, spectra.blocks.monitor.stage
        with stage("initialise"):
            # 1. Find a few components of the log spectra.
            count = options.mnf or SPATIAL_COMPONENTS
            self._smoothing = fit_smoothing(
                spectra,
                _darkness(spectra, physical),
                count,
                has_periods,
                np.array(is_linear)[spectra.features.bounds[:-1]],
            )
            if options.reference is not None:  # Objects take the place of smoothing.
                self._smoothing = replace(self._smoothing, limit=1.0)
        with stage("smooth"):
            # 2. Average each pixel with like pixels around it.
            self._smoothing.run(spectra.blocks, spectra.features)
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
                own = replace(options, convergence=percent)
                best = self._sample.best(k, own, given)
                decider = self._decider(best.mixture, options.sigma)  # 6. Find how far out a class's outliers begin.
            with stage("classify"):
                rejects = decider.apply(self.spectra.blocks).rejects  # 7. Classify every pixel.
            with stage("objects"):
                voting = self._vote(best.mixture, decider, own)  # 8. Let objects settle the classes.
                classes = self._numbered(
                    SpatialRule(self._smoothing, decider, voting), rejects, best.run
                )  # 9. Number them.
            yield classes

    def learn(self, samples: "Samples", seed: int) -> tuple[Classes, Array, "Validation"]:
        """Classify by labelled pixels, in place of steps 3 to 8. It also returns each class's label."""
        from kmr.method.spatial.learning import describe_samples, learn

        blocks, stage, count = self.spectra.blocks, self.spectra.blocks.monitor.stage, int(samples.labels.max()) + 1
        with stage("learn"):
            blocks.apply(_as_one_class)
            coordinates, described = self._coordinates, describe_samples(blocks, samples)
            forest, validation = learn(described, samples.labels, coordinates, seed)
        with stage("classify"):
            forest.vote(blocks)
            # These centers decide nothing, but a legend splits a class in their space.
            axes = np.eye(described.pixels.shape[1] + 1, described.pixels.shape[1]) / NOISE
            centers = np.array([described.pixels[samples.labels == n].mean(axis=0) for n in range(count)]) @ axes.T
            space = self._smoothing.features(Projection(np.zeros(axes.shape[1]), axes))
            rule = SpatialRule(self._smoothing, Classifier(space, centers, centers, None, np.arange(count)), forest)
            classes = self._numbered(rule, np.zeros(count, np.int64), None)
        return classes, np.argsort(classes.classifier.tie_order), validation

    def choose_k(self, seed: int) -> Choice:
        return self._sample.choose_k(seed)

    def _decider(self, mixture: Mixture, sigmas: float | None) -> Classifier:
        space, centers = mixture.as_centers(self._sample.origin)
        partition = Partition(self._sample.in_space(space), centers, len(centers))  # This repairs any empty class.
        centers, least = partition.centers, np.sqrt(len(mixture.covariance))
        radii = None if sigmas is None else sigmas * np.maximum(partition.tally.sigmas(centers), least)
        return Classifier(self._smoothing.features(space), centers, centers, radii, np.arange(len(centers)))

    @functools.cached_property
    def _coordinates(self) -> Projection:
        """The blocks get them too, once for all classifications."""
        projection = fit_coordinates(self.spectra)
        store_coordinates(self.spectra.blocks, self.spectra.features, projection)
        return projection

    def _vote(self, mixture: Mixture, decider: Classifier, options: Options) -> Voting | None:
        sample, blocks, classes = self._sample, self.spectra.blocks, len(decider.centers)
        # In a hyperspectral scene or a season, a pixel's own components say more than its objects, which see four axes.
        if classes == 1 or sample.pixels.shape[1] >= SPATIAL_COMPONENTS:
            return None
        clusters = self._decider(sample.clusters(mixture, max(FEWEST_CLUSTERS, 2 * classes), options), None)
        (own, points), (labels, _) = (self._on_sample(each) for each in (decider, clusters))
        members = np.eye(len(clusters.centers))[labels].T
        means = members @ points / np.maximum(members.sum(axis=1, keepdims=True), 1)
        distances = np.square(means[:, None] - decider.centers).sum(axis=2)
        # The classes' covariance was widened on purpose. The tighter they really are, the surer a pixel is of its own.
        looseness = np.square(points - decider.centers[own])[:, :-1].mean()
        distances = (distances - distances.min(axis=1, keepdims=True)) / max(looseness, 1e-2) ** 2
        return fit_voting(blocks, self._coordinates, clusters, distances, members @ np.eye(classes)[own])

    def _on_sample(self, decider: Classifier) -> tuple[Array, Array]:
        """The sample's classes from 0, and its pixels as the classifier sees them."""
        assert decider.features.projection
        cube = self._sample.projected(decider.features.projection)
        labels = nearest_labels(as_pixels(cube, tuple(range(len(cube)))), cube[0].size, Centers(decider.centers))
        return labels.astype(np.int64) - 1, cube[:, 0].T.astype(np.float64)

    def _numbered(self, rule: SpatialRule, rejects: Array, run: Run | None) -> Classes:
        """By the rising energy of the classes' mean spectra."""
        blocks, features = self.spectra.blocks, self.spectra.features
        tally = tally_classes(blocks, features, rejects)
        require_finite(tally.squares)
        means = np.nan_to_num(tally.means())
        run = run and replace(run, sum_of_squares=float(tally.squares_about(means).sum()))
        order = np.argsort(means.mean(axis=1), kind="stable")
        decider = rule.decider.renumbered(order)
        blocks.apply(store_classes, CLASSES, decider.tie_order)
        rule = SpatialRule(self._smoothing, decider, rule.objects and rule.objects.renumbered(order))
        classifier = Classifier(features, means[order], means[order], None, decider.tie_order, rule)
        return Classes(self.spectra, classifier, tally.take(order), run)


def _as_one_class(block: Block) -> None:
    block.put(CLASSES, valid_mask(block))


def _darkness(spectra: Spectra, physical: Linear | None) -> Array:
    """The features of a pixel whose physical values are 0."""
    features = spectra.features
    if not physical or features.means or features.angle:
        return np.zeros(features.size)
    return features.of_spectra(physical.inverse()(np.zeros((1, len(features.bands)))))[0]
