"""Plain names that a class's mean spectrum suggests. They are a guess from a few ratios, and no classification."""

import numpy as np

from kmr.arrays import Array
from kmr.model.fit import Fit
from kmr.scene.indices import bands_for, index_of
from kmr.sources.band_names import bands_named

_BY_NDVI = (0.62, "dense vegetation"), (0.42, "vegetation"), (0.3, "sparse vegetation"), (-np.inf, "bare or built")
_SEASONAL_RANGE = 0.3
_LOST_IN_BYTES = 0.35
"""About how far NDVI falls in uncalibrated 8-bit counts, whose visible bands have haze and more gain."""


def suggest_names(fit: Fit) -> list[str | None]:
    """For each class. All are None unless the model has NDVI, or bands known to be red and near infrared."""
    spectra = fit.class_spectra
    if spectra is None or (ndvi := ndvi_of(fit, spectra)) is None:
        return [None] * fit.k
    is_bytes = _band(fit, spectra, "ndvi") is None and 2 < spectra.max() <= 255
    is_water, is_snow = (found.mean(axis=1) > 0.6 for found in _water_and_snow(fit, spectra, ndvi, is_bytes))
    ndvi = np.where(spectra.max(axis=1, keepdims=True) > 0, ndvi + _LOST_IN_BYTES * is_bytes, np.nan)
    return [
        "water" if water else "snow or cloud" if snow else _by_ndvi(course)
        for course, water, snow in zip(ndvi, is_water, is_snow, strict=True)
    ]


def by_period(fit: Fit, spectra: Array) -> Array:
    """Rows of the model's used bands as (rows, periods, all bands of one date), with NaN for the unused."""
    whole = np.full((len(spectra), len(fit.band_set.names)), np.nan)
    whole[:, list(fit.classifier.features.bands)] = spectra
    return whole.reshape(len(spectra), fit.season.count if fit.season else 1, -1)


def ndvi_of(fit: Fit, spectra: Array) -> Array | None:
    """From rows of physical values, a column for each period."""
    if (own := _band(fit, spectra, "ndvi")) is not None:
        return own if np.nanmax(abs(own)) <= 1 else None
    nir, red = (_band(fit, spectra, "ndvi", place) for place in (0, 1))
    return None if nir is None or red is None else index_of(nir, red)


def _band(fit: Fit, spectra: Array, index: str, place: int | None = None) -> Array | None:
    """The values of an index itself, or of the colour at that place in its formula, if the model uses such a band."""
    values = by_period(fit, spectra)
    used = np.flatnonzero(np.isfinite(values).any(axis=(0, 1)))
    bands = list(map(fit.all_bands.__getitem__, used))
    found = next(iter(bands_named(index, bands)), None) if place is None else bands_for(index, bands)[place]
    return None if found is None else values[:, :, used[found]]


@np.errstate(all="ignore")
def _water_and_snow(fit: Fit, spectra: Array, ndvi: Array, is_bytes: bool) -> tuple[Array, Array]:
    """For each class and period. Both darken towards the short-wave infrared, but snow is bright in the near one."""
    green, nir, swir = (_band(fit, spectra, *where) for where in (("ndwi", 0), ("ndwi", 1), ("ndmi", 1)))
    if green is None or nir is None:
        return ndvi < -0.1, np.zeros(ndvi.shape, bool)
    brightest = nir.max()
    is_reflectance = brightest <= 2
    is_dark = nir < (0.1 if is_reflectance else (0.2 if is_bytes and swir is None else 0.35) * brightest)
    if swir is None:
        return green > np.where(is_dark, 1, 3) * nir, np.zeros(ndvi.shape, bool)
    is_white = (nir > 0.35) & (green > 0.35) & is_reflectance
    is_water = np.where(is_dark, (green > swir) & (green > 0.75 * nir), (green > 2 * swir) & (green > 1.5 * nir))
    return is_water & ~is_white, is_white & (green > swir)


def _by_ndvi(course: Array) -> str | None:
    if not np.isfinite(course).all():
        return None
    if np.ptp(course) > _SEASONAL_RANGE:
        return "seasonal vegetation"
    return next(name for least, name in _BY_NDVI if course.mean() >= least)
