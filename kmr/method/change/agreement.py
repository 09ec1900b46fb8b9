"""How two dates agree where the ground is the same: a gain and an offset for each band, and a shift of under a pixel.

Which ground is the same is not known. So each round fits the pixels that agreed best in the round before.
"""

from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.method.mnf import rounded
from kmr.method.tally import require_finite

_ROUNDS, _STRICT_ROUNDS, _FLAT_ROUNDS = 10, 5, 6
"""The first rounds trust only the better half of the pixels, and let no offset slope."""
_LEAST_CHANGE = 0.08
"""Added to the noise, as a share of the scene's variance. Between close dates the noise alone is tiny."""
_TRUSTED = 1.0
"""How far beyond the usual distance a pixel may lie and still count as unchanged in the fit."""
_BLUR = 0.25
"""The variance of the filter that moves each date halfway to the other, in square pixels."""
_MOST_MISFIT = np.array([1, 1, 2 * _BLUR, 2 * _BLUR])
_STEP = 0.01


@dataclass(frozen=True)
class Agreement:
    """Unchanged ground has before = gains * after + offsets + slopes @ (row, column)."""

    gains: Array
    offsets: Array
    slopes: Array
    """For haze that thickens across the scene."""
    misfit: Array
    """How far the later date lies down and right, in pixels, and how much sharper it is along those two axes."""
    whitening: Array
    """From the error in each band to axes on which the length of a difference says how unlikely it is."""
    usual: float
    """That length for noise."""


def filters(misfit: Array) -> Array:
    """For each date, the weights of 3 x 3 pixels that take it halfway to the other's position and sharpness."""

    def taps(shift: float, variance: float) -> Array:
        square = variance + shift**2
        return np.array([(square - shift) / 2, 1 - square, (square + shift) / 2])

    halves = (misfit / -2, misfit / 2)
    return np.array([np.outer(taps(h[0], _BLUR + h[2]), taps(h[1], _BLUR + h[3])).ravel() for h in halves])


@np.errstate(all="ignore")
def fit_agreement(before: Array, after: Array, places: Array | None = None) -> Agreement:
    """Each date is (bands, pixels). Given `places`, their rows and columns, a last axis has each one's 3 x 3."""
    bands, count = before.shape[:2]
    misfit, trusted = np.zeros(4), np.ones(count, bool)
    terms = np.ones((1, count)) if places is None else np.vstack([np.ones(count), places])
    for number in range(_ROUNDS):
        weights = filters(misfit)
        earlier, later = (before, after) if places is None else (before @ weights[0], after @ weights[1])
        used = terms[: 1 if number < _FLAT_ROUNDS else 3]
        gains, trend = _fit_lines(earlier[:, trusted], later[:, trusted], used[:, trusted])
        if number in (0, _STRICT_ROUNDS):
            spreads = _spreads(earlier), _spreads(later)
        errors = earlier - gains[:, None] * later - trend @ used
        whitening, usual = _whitening(errors[:, trusted], spreads[0], spreads[1] * gains)
        errors = whitening @ errors
        lengths = np.linalg.norm(errors, axis=0).round(9)  # On flat ground, rounding must not pick the pixels.
        trusted = lengths <= max(np.median(lengths), usual + _TRUSTED if number >= _STRICT_ROUNDS else 0)
        if places is not None:
            steps = np.array([filters(misfit + step) - weights for step in _STEP * np.eye(4)]).T / _STEP
            slopes = before @ steps[:, 0] - gains[:, None, None] * (after @ steps[:, 1])
            slopes = (whitening @ slopes[:, trusted].reshape(bands, -1)).reshape(-1, 4)
            normal = slopes.T @ slopes + 1e-9 * np.eye(4)  # Nor may it make a shift of them.
            correction = np.linalg.lstsq(normal, slopes.T @ errors[:, trusted].ravel(), rcond=1e-6)[0]
            misfit = (misfit - correction).clip(-_MOST_MISFIT, _MOST_MISFIT)
    gains, trend, whitening = map(rounded, (gains, trend, whitening))
    return Agreement(gains, trend[:, 0], trend[:, 1:], misfit.round(4), whitening, round(usual, 5))


def rank_correlation(before: Array, after: Array) -> float:
    """In the median band of (bands, pixels). No gain or offset affects it, and a few clouds do so little."""
    ranks = np.array([[_ranks(band) for band in date] for date in (before, after)])
    sizes = np.linalg.norm(ranks, axis=2).prod(axis=0)
    return float(np.median(ranks.prod(axis=0).sum(axis=1) / np.maximum(sizes, 1)))


def _ranks(values: Array) -> Array:
    """Centered. Equal values share one."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2 - len(values) / 2)[places]


def _fit_lines(earlier: Array, later: Array, terms: Array) -> tuple[Array, Array]:
    """By band: the gain, and the weight of each term. Both dates are noisy, so spreads are matched."""
    inverse = np.linalg.pinv(terms @ terms.T, 1e-12, hermitian=True) @ terms
    trends = earlier @ inverse.T, later @ inverse.T
    ours, theirs = earlier - trends[0] @ terms, later - trends[1] @ terms
    sizes = np.array([np.linalg.norm(ours, axis=1), np.linalg.norm(theirs, axis=1)])
    require_finite(sizes)
    varies = (sizes > 1e-9 * np.array([np.linalg.norm(earlier, axis=1), np.linalg.norm(later, axis=1)])).all(axis=0)
    gains = np.where(varies, sizes[0] / sizes[1], 1)
    return gains, trends[0] - gains[:, None] * trends[1]


def _spreads(values: Array) -> Array:
    """Each band's deviation, less the say of a few glints."""
    ordered, tail = np.sort(values, axis=1), values.shape[1] // 200
    return ordered.clip(ordered[:, tail, None], ordered[:, -1 - tail, None]).std(axis=1)


def _whitening(errors: Array, *spreads: Array) -> tuple[Array, float]:
    """The lesser of the two dates' spreads is the scene's, since change itself may widen the other."""
    units = np.where(np.minimum(*spreads) > 1e-9 * np.maximum(*spreads), np.minimum(*spreads), np.maximum(*spreads))
    units = np.where(units > 0, units, 1)
    noise = (errors @ errors.T) / errors.shape[1] / np.outer(units, units)
    whitening = np.linalg.inv(np.linalg.cholesky(noise + _LEAST_CHANGE * len(noise) * np.eye(len(noise))))
    return whitening / units, float(np.sqrt(np.sum(whitening @ noise * whitening)))
