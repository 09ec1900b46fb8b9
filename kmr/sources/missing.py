"""Which stored values stand for no data: for scenes, masks, edge maps and labels alike."""

import functools

import numpy as np

from kmr.arrays import Array
from kmr.sources.bands import Band

_FLOAT_TOLERANCE = 4 * float(np.finfo(np.float32).eps)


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
