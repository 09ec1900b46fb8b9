"""Step 1: a few components of the log spectra, in units of their noise, and how far apart like pixels may be.

On a log scale, shade moves every material in one direction. So it can be told from a change of colour.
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
_WIDEST_LIMIT = 35
"""In units of noise, for one component. With more, a pixel's own spectrum is better evidence and needs less context."""


def fit_smoothing(spectra: Spectra, darkness: Array, count: int, has_periods: bool) -> Smoothing:
    """`darkness` is the spectrum of no light at all. `has_periods` says that the bands are those of a season."""
    pairs = sample_neighbours(spectra)
    before_log = _to_log_range(pairs.spectra, darkness)
    own, beside = (np.log(np.maximum(before_log(rows), LOG_FLOOR)) for rows in (pairs.spectra, pairs.neighbours))
    mean, covariance, noise = Scatter.of(pairs._replace(spectra=own, neighbours=beside))
    noise += _LEAST_NOISE * covariance
    ridge = _SEASON_RIDGE if has_periods else _RIDGE
    axes = mnf_axes(covariance, noise + ridge * noise.diagonal().mean() * np.eye(len(noise)), count)
    if not axes.any():
        return Smoothing(Projection(mean, axes, before_log), 1.0)
    axes = _weighted(axes, covariance)
    axes *= NOISE / math.sqrt(np.trace(axes @ noise @ axes.T) / len(axes))
    # Two typical materials lie further apart than the scene's spread. So the finer its patches, the less is smoothed.
    spread = math.sqrt(np.trace(axes @ covariance @ axes.T))
    limit = max(1, min(spread, NOISE * _WIDEST_LIMIT / math.sqrt(len(axes))))
    return Smoothing(Projection(mean, settled(axes, covariance), before_log), float(rounded(np.array(limit))))


@np.errstate(all="ignore")
def _to_log_range(sample: Array, darkness: Array) -> Linear:
    """Takes each band's darkness to LOG_FLOOR, and its mean to 1 more."""
    few = sample[:: -(-len(sample) // 2048)].astype(np.float64)
    low, high = np.percentile(few, [1, 99], axis=0)
    mean = few.clip(low, high).mean(axis=0)
    # Bands in decibels reach below darkness. Others lie so far above it that float32 would lose their detail.
    zero = np.minimum(darkness, low)
    zero = np.where(high > low, np.maximum(zero, low - 100 * (high - low)), zero)
    scales = np.where(mean > zero, mean - zero, np.ptp(sample, axis=0))
    require_finite(scales)
    gains = 1 / np.where(scales > 0, scales, 1)
    return Linear.of(gains, LOG_FLOOR - zero * gains)


def _weighted(axes: Array, covariance: Array) -> Array:
    """Between noise alone, which favours faint smooth patterns, and plain distance, which favours brightness."""
    patterns = np.linalg.solve(axes @ covariance @ axes.T, axes @ covariance)
    sizes, turns = np.linalg.eigh(patterns @ patterns.T)
    return ((turns * np.maximum(sizes, 0) ** (_SIZE_POWER / 2)).T @ axes)[::-1]
