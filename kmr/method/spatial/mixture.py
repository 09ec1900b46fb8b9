"""Step 4: refine k-means clusters as a Gaussian mixture whose classes differ in size and share one covariance."""

from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.method.information import entropy
from kmr.method.mnf import rounded
from kmr.method.projection import Projection
from kmr.method.spatial.components import NOISE

_FEW_CLASSES = 8
_ROUNDS = 25
_SHADING = 0.05
"""How much a class is taken to vary in brightness alone, on a log scale."""
_NOISE_SHARE, _SCENE_SHARE = 0.2, 0.025
"""Of the noise and of the scene's variance: added to a class's own, so that no class forms around a smoothed patch."""


@dataclass(frozen=True)
class Mixture:
    means: Array
    covariance: Array
    shares: Array

    @classmethod
    def fit(cls, points: Array, labels: Array, brightening: Array, even: float = 0) -> "Mixture":
        """By expectation-maximisation. `points` has a column for each label, and is centered.

        `brightening` is how the components move when all log bands rise by 1. For `even`, see `evenness`.
        """
        total = points @ points.T / len(labels)
        floor = _SCENE_SHARE * total + least_covariance(brightening, _NOISE_SHARE)
        weights = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float64)
        for _ in range(_ROUNDS):
            counts = weights.sum(axis=1) + 1e-9
            means, shares = weights @ points.T / counts[:, None], counts / counts.sum()
            prior = shares ** (1 - even)
            mixture = cls(means, total - (means.T * shares) @ means + (1 - even) * floor, prior / prior.sum())
            scores = mixture.scores(points)
            scores -= scores.max(axis=0)
            weights = np.exp(scores.clip(min=-50, out=scores), out=scores)
            weights /= weights.sum(axis=0)
        return mixture

    @property
    def likelihood(self) -> float:
        """The mean log probability of a point together with its class, but for a constant."""
        return float(-np.linalg.slogdet(self.covariance)[1] / 2 - entropy(self.shares))

    def scores(self, points: Array) -> Array:
        """For each class and point, its log probability but for a term that all classes share."""
        slopes = np.linalg.solve(self.covariance, self.means.T).T
        scores = slopes @ points
        scores += (np.log(self.shares) - (slopes * self.means).sum(axis=1) / 2)[:, None]
        return scores

    def as_centers(self, origin: Array) -> tuple[Projection, Array]:
        """A space in which the likeliest class is that of the nearest center, and the centers in it.

        It whitens the covariance, and has one more axis. Pixels are 0 on that, and a rare class's center lies far out.
        """
        axes = whitening(self.covariance)
        centers = np.column_stack([self.means @ axes.T, np.sqrt(np.abs(2 * np.log(self.shares)))])
        return Projection(origin, np.vstack([axes, np.zeros(len(axes))])), rounded(centers)


def evenness(classes: int) -> float:
    """From 0 for a few classes towards 1 for many: how far to give up the leaning towards large ones.

    Among a few, it keeps one material in one class. Among many, it would give one class half of the scene.
    """
    return max(0.0, 1 - _FEW_CLASSES / classes)


def least_covariance(brightening: Array, noise_share: float) -> Array:
    return noise_share * NOISE**2 * np.eye(len(brightening)) + _SHADING**2 * np.outer(brightening, brightening)


def whitening(covariance: Array) -> Array:
    return rounded(np.tril(np.linalg.inv(np.linalg.cholesky(covariance))))
