"""Step 1: a few components of the log spectra, in units of their noise, and how far apart like pixels may be.

On a log scale, shade moves every material in one direction. So it can be told from a change of colour.
Bands that are no amounts of light, such as decibels, indices and embeddings, keep their own scale.
"""

import math

import numpy as np

from kmr.arrays import Array
from kmr.kernels.records import LOG_FLOOR
from kmr.method.linear import Linear
from kmr.method.mnf import Scatter, mnf_axes, rounded, sample_neighbours, settled
from kmr.method.projection import Projection
from kmr.method.spatial.smoothing import Smoothing
from kmr.method.spectra import Spectra
from kmr.method.tally import require_finite

NOISE = 16
"""The noise of a typical component. Components are whole numbers, so this is also their precision."""
_RIDGE = 0.002
"""Noise that every direction is taken to have, as a share of the mean. Without it, faint stripes and haze lead."""
_SEASON_RIDGE = 1000
"""So large that the components are plain principal ones. In a season, the smoothest patterns are the clouds' gaps."""
_LEAST_NOISE = 1e-4
"""As a share of the variance, so that components stay within their type."""
_SIZE_POWER = 0.25
"""A component's weight rises with this power of the change in the spectrum that one unit of it stands for."""
_LOG_SPREAD = 0.3
"""That of a typical band on a log scale. Bands with no logarithm are brought to it."""
_WIDEST_LIMIT = 35
"""In units of noise, for one component. With more, a pixel's own spectrum is better evidence and needs less context."""


def fit_smoothing(spectra: Spectra, darkness: Array, count: int, has_periods: bool, is_linear: Array) -> Smoothing:
    """`darkness` is the spectrum of no light at all. See `BandFacts` for the rest."""
    pairs = sample_neighbours(spectra)
    before_log, units = _to_log_range(pairs.spectra, darkness, is_linear)
    is_logged = np.array(before_log.gains) != 0
    own, beside = (
        np.where(is_logged, np.log(np.maximum(before_log(rows), LOG_FLOOR)), rows * units)
        for rows in (pairs.spectra, pairs.neighbours)
    )
    mean, covariance, noise = Scatter.of(pairs._replace(spectra=own, neighbours=beside))
    noise += _LEAST_NOISE * covariance
    ridge = _SEASON_RIDGE if has_periods else _RIDGE
    axes = mnf_axes(covariance, noise + ridge * noise.diagonal().mean() * np.eye(len(noise)), count)
    if not axes.any():
        return Smoothing(Projection(mean / units, axes, before_log), 1.0)
    axes = _weighted(axes, covariance)
    axes *= NOISE / math.sqrt(np.trace(axes @ noise @ axes.T) / len(axes))
    # Two typical materials lie further apart than the scene's spread. So the finer its patches, the less is smoothed.
    spread = math.sqrt(np.trace(axes @ covariance @ axes.T))
    limit = max(1, min(spread, NOISE * _WIDEST_LIMIT / math.sqrt(len(axes))))
    return Smoothing(
        Projection(mean / units, settled(axes, covariance) * units, before_log), float(rounded(np.array(limit)))
    )


@np.errstate(all="ignore")
def _to_log_range(sample: Array, darkness: Array, is_linear: Array) -> tuple[Linear, Array]:
    """A change that takes a band's darkness to LOG_FLOOR and its mean to 1 more; and a factor for linear bands."""
    few = sample[:: -(-len(sample) // 2048)].astype(np.float64)
    low, high = np.percentile(few, [1, 99], axis=0)
    mean, spreads = few.clip(low, high).mean(axis=0), few.clip(low, high).std(axis=0)
    # Noise and haze removal take real light a little below darkness, but not by this much.
    is_signed = darkness - low > 0.2 * (high - low)
    is_linear = (
        is_linear
        | (mean < darkness) & is_signed
        | (2 * np.count_nonzero(is_signed & ~is_linear) > np.count_nonzero(~is_linear))
    )
    # Some bands lie so far above darkness that float32 would lose their detail.
    zero = np.minimum(darkness, low)
    zero = np.where(high > low, np.maximum(zero, low - 100 * (high - low)), zero)
    scales = np.where(mean > zero, mean - zero, np.ptp(sample, axis=0))
    require_finite(scales)
    gains = np.where(is_linear, 0, 1 / np.where(scales > 0, scales, 1))
    typical = np.sqrt(np.mean(spreads[is_linear] ** 2)) if is_linear.any() else 0
    return Linear.of(gains, LOG_FLOOR - zero * gains), np.where(
        is_linear, rounded(_LOG_SPREAD / np.array(typical or 1)), 1
    )


def _weighted(axes: Array, covariance: Array) -> Array:
    """Between noise alone, which favours faint smooth patterns, and plain distance, which favours brightness."""
    patterns = np.linalg.solve(axes @ covariance @ axes.T, axes @ covariance)
    sizes, turns = np.linalg.eigh(patterns @ patterns.T)
    return ((turns * np.maximum(sizes, 0) ** (_SIZE_POWER / 2)).T @ axes)[::-1]
