"""The minimum noise fraction: the axes along which a scene varies most, for the noise that it has along them.

Noise is what differs between neighbouring pixels (Green, Berman, Switzer and Craig, 1988).
"""

from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError
from kmr.method.neighbours import Pairs, sample_pairs
from kmr.method.projection import Projection
from kmr.method.spectra import Spectra
from kmr.method.tally import require_finite

MOST_BANDS = 2000
_LEAST_NOISE = 1e-6
"""As a share of a band's variance, so that noise can be divided by where there is none."""
_LEAST_VARIANCE = 1e-6
"""In units of noise. A component with less comes from bands that repeat others."""


class Scatter(NamedTuple):
    mean: Array
    covariance: Array
    noise: Array

    @classmethod
    @np.errstate(all="ignore")
    def of(cls, pairs: Pairs) -> "Scatter":
        spectra = pairs.spectra.astype(np.float64)
        steps = pairs.neighbours - spectra[pairs.owners]
        mean = spectra[0] + (spectra - spectra[0]).mean(axis=0)
        spectra -= mean
        scatter = cls(mean, spectra.T @ spectra / len(spectra), steps.T @ steps / max(1, 2 * len(steps)))
        require_finite(scatter.covariance + scatter.noise)
        return scatter


def sample_size(bands: int) -> int:
    return min(32_768, max(4096, (1 << 21) // bands))


def sample_neighbours(spectra: Spectra) -> Pairs:
    if (bands := spectra.features.size) > MOST_BANDS:
        raise InputError(f"--mnf and --method spatial take up to {MOST_BANDS:,} bands, not {bands:,}: use --blur-bands")
    return sample_pairs(spectra, sample_size(bands), 1)


def fit_mnf(spectra: Spectra, count: int) -> Projection:
    """On the first `count` components, each with a noise of 1."""
    mean, covariance, noise = Scatter.of(sample_neighbours(spectra))
    axes = mnf_axes(covariance, noise + np.diag(_LEAST_NOISE * covariance.diagonal()), count)
    return Projection(mean, settled(axes, covariance))


def mnf_axes(covariance: Array, noise: Array, count: int) -> Array:
    """Up to `count` rows, the least noisy first. If nothing varies, one row of zeros."""
    scales = np.sqrt(noise.diagonal())
    scales = np.where(scales > 0, scales, 1)
    energies, directions = np.linalg.eigh(noise / scales / scales[:, None])
    whitening = (directions / np.sqrt(np.maximum(energies, 1e-9))).T / scales
    variances, turns = np.linalg.eigh(whitening @ covariance @ whitening.T)
    axes = (turns.T @ whitening)[variances > _LEAST_VARIANCE][::-1][:count]
    return axes if len(axes) else np.zeros((1, len(noise)))


def settled(axes: Array, covariance: Array) -> Array:
    """The same whatever LAPACK chose: each axis points towards brighter pixels, and has lost its last digits."""
    return rounded(axes * np.where(axes @ covariance.sum(axis=1) < 0, -1, 1)[:, None])


def rounded(values: Array) -> Array:
    """To 20 bits, which hides how BLAS's rounding varies with the number of cores."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.rint(fractions * 2**20), exponents - 20)


def mnf_need(bands: int, pixels: int) -> Need:
    """The sample, with two neighbours each and working copies; and a dozen square matrices."""
    bands = min(bands, MOST_BANDS)
    return Need(shared=8 * bands * (10 * min(pixels, sample_size(bands)) + 12 * bands))
