"""What is known of a band."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.engine.blocks import kernel_dtype

SURFACE, TOP_OF_ATMOSPHERE = "surface (Level 2)", "top of the atmosphere (Level 1)"
_NANOMETRES = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1e3, "µm": 1e3, "micron": 1e3, "micrometer": 1e3}
_NANOMETRES |= {"micrometre": 1e3, "mm": 1e6, "millimeter": 1e6, "angstrom": 0.1}
_NANOMETRES["\N{REPLACEMENT CHARACTER}m"] = 1e3  # A micro sign that was not saved as UTF-8.


@dataclass(frozen=True)
class Band:
    dtype: str
    nodata: float | None = None
    good: bool | None = True
    """None where the bad-band list cannot be read."""
    opaque: float | None = None
    """For a band tagged alpha, the value that means opaque."""
    name: str | None = None
    wavelength: float | None = None
    """Nanometres."""
    scale: float | None = None
    offset: float | None = None
    """None for an array, which cannot say."""
    common_name: str | None = None
    """Its colour, such as `red` or `swir1`."""
    shown_as: str | None = None
    """How the file asks viewers to show it, which may be a mere default."""
    is_quality: bool = False
    """Whether it describes the other bands, as a layer of clouds does."""
    level: str | None = None
    """How far a reflective band was processed, if that is known: SURFACE or TOP_OF_ATMOSPHERE."""
    is_default: bool = True
    """False for a product's bands that are used only on request."""


def band_dtypes(dataset: Any) -> tuple[str, ...]:
    """The types that the kernels will see."""
    return tuple(kernel_dtype(np.dtype(dtype)).name for dtype in dataset.dtypes)


def to_nanometres(value: float, units: str) -> float | None:
    """None if it is no wavelength."""
    units = units.strip().lower().removesuffix("s")
    # No optical band is below 100 nm or above 100 micrometres, so the number alone tells the two apart.
    factor = _NANOMETRES.get(units) if units not in ("", "unknown") else 1e3 if value < 100 else 1
    return round(value * factor, 6) if factor and 0 < value < math.inf else None
