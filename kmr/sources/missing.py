"""Which stored values stand for no data: for scenes, masks, edge maps and labels alike."""

import functools

import numpy as np

from kmr.arrays import Array
from kmr.sources.bands import Band
from kmr.sources.readers.reader import Reader

_FLOAT_TOLERANCE = 4 * float(np.finfo(np.float32).eps)
FLOAT_EXTREMES = [float(np.finfo(kind).max) for kind in (np.float32, np.float64)]
_HUGE = [1e20, 1e30, 9.96921e36, 1e38, *FLOAT_EXTREMES]
"""Customary in climate models, NetCDF and GIS."""
_LOW = [-999, -9999, -32767, -32768, -99999, -999999, -(2**31) + 1, -(2**31), -(2.0**63)]
_HIGH = [9999, 32767, 65535, 2**31 - 1, 2**32 - 1, 2.0**63, 2.0**64]
MARKERS = np.array([*_LOW, *_HIGH, *_HUGE, *(-value for value in _HUGE)])
ROUNDING = np.where(np.abs(MARKERS) >= 1e20, 1e-3, 0) * np.abs(MARKERS)
"""Huge markers are often typed with few digits."""
FEWEST_BANDS_FOR_FLAT = 3
FLAT_MARKER = 9999
"""Too near real reflectances to tell in one band, but fill where all bands hold it."""
_SAMPLE_SIDE = 256


def is_missing(values: Array, band: Band) -> Array:
    """True where a band's values are its nodata, NaN or infinite. The kernel `find_valid` tests the same ranges."""
    low, high = missing_range(band.nodata, band.dtype)
    if values.dtype.kind != "f":
        return values == int(low) if np.isfinite(low) else np.zeros(values.shape, bool)
    return ~np.isfinite(values) | ((values >= np.float64(low)) & (values <= np.float64(high)))


@functools.lru_cache(maxsize=256)
def missing_range(value: float | None, stored: str) -> tuple[float, float]:
    """The lowest and highest stored value that a nodata value stands for."""
    dtype = np.dtype(stored)
    if value is None or not np.isfinite(value) or (dtype.kind != "f" and value != int(value)):
        return np.inf, np.inf
    if dtype.kind == "f":
        # Headers print the type's extreme with few digits, which rounds it off the stored value.
        for extreme in (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)):
            if abs(abs(value) / extreme - 1) < 1e-3:
                return (0.999 * extreme, np.inf) if value > 0 else (-np.inf, -0.999 * extreme)
        with np.errstate(over="ignore"):
            value = float(dtype.type(value))
        # As for GDAL, which allows for a value that has been through float32.
        margin = _FLOAT_TOLERANCE * abs(value) if np.isfinite(value) else 0
        return value - margin, value + margin
    return value, value


def some_values(layer: Reader, band: Band) -> Array:
    """A few thousand of a one-band reader's values, less its nodata and zeros. It reads as little as it can."""
    for window in layer.samples(_SAMPLE_SIDE, most=6):
        values = layer.read_once(window).ravel()
        if len(values := values[~is_missing(values, band) & (values != 0)]) > _SAMPLE_SIDE:
            break
    return values


def is_marker(values: Array) -> Array:
    return np.asarray(marker_table(values).any(axis=-1))


def looks_like_fill(cube: Array) -> Array:
    """Pixels with one value in all bands that is surely fill, judged without a survey."""
    is_flat: Array = np.asarray((cube == cube[0]).all(axis=0) & (cube.itemsize > 1))
    is_flat[is_flat] = is_marker(cube[0][is_flat]) | ((cube[0][is_flat] == 0) & (len(cube) >= FEWEST_BANDS_FOR_FLAT))
    return is_flat


@np.errstate(all="ignore")
def marker_table(values: Array) -> Array:
    """For each value and each marker, whether they are the same."""
    return np.abs(values[..., None] - MARKERS) <= ROUNDING
