"""Compare spectra with a library's, by the angle between them."""

import numpy as np

from kmr.arrays import Array

_WIDEST_BAND = 0.05
"""As a share of its wavelength. A band is taken to reach its nearest neighbour, but to be no wider than this."""
_EDGE = 0.01
"""By this share of its wavelength, a band may lie beyond a library's last value or within one of its gaps."""
_POINTS_PER_BAND = 9
LEAST_BANDS, _LEAST_SHARE = 3, 0.8


def resample(spectra: Array, theirs: Array, ours: Array) -> Array:
    """From their wavelengths to the mean over each of our bands. NaN where they have no value near one."""
    theirs, first = np.unique(theirs, return_index=True)
    spectra, steps = spectra[:, first], np.diff(theirs)
    if not len(steps):
        return np.full((len(spectra), len(ours)), np.nan)
    # A gap, as where water absorbs, is a step much longer than those around it.
    around = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(steps, 2, "symmetric"), 5), axis=1)
    step = np.searchsorted(theirs, ours).clip(1, len(steps)) - 1
    is_spanned = (theirs[0] <= ours) & (ours <= theirs[-1]) & (steps[step] <= 3 * around[step])
    is_covered = is_spanned | (abs(ours[:, None] - theirs).min(axis=1) <= _EDGE * ours)
    spacing = np.where(ours[:, None] == ours, np.inf, abs(ours[:, None] - ours)).min(axis=1)
    widths = np.maximum(0, np.minimum(spacing, _WIDEST_BAND * ours) - around[step])
    resampled = np.zeros((len(spectra), len(ours)))
    for offset in np.linspace(-0.5, 0.5, _POINTS_PER_BAND):
        places = np.interp(ours + offset * widths, theirs, np.arange(len(theirs)))
        lower, upper = spectra[:, np.floor(places).astype(int)], spectra[:, np.ceil(places).astype(int)]
        resampled += (lower + (upper - lower) * (places % 1)) / _POINTS_PER_BAND
    return np.where(is_covered, resampled, np.nan)


@np.errstate(all="ignore")
def angles(spectra: Array, library: Array) -> Array:
    """Degrees, for each pair of rows, over the bands that the library's row has. NaN if it has too few."""
    is_known = ~np.isnan(library)
    known, counts = np.nan_to_num(library), is_known.sum(axis=1)
    cosines = spectra @ known.T / np.sqrt(np.square(spectra) @ is_known.T) / np.linalg.norm(known, axis=1)
    return np.where(
        counts >= max(LEAST_BANDS, _LEAST_SHARE * counts.max()), np.degrees(np.arccos(cosines.clip(-1, 1))), np.nan
    )
