"""What is known of a band."""

import enum
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kmr.engine.blocks import kernel_dtype

SURFACE, TOP_OF_ATMOSPHERE = "surface (Level 2)", "top of the atmosphere (Level 1)"
_NANOMETRES = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1e3, "µm": 1e3, "micron": 1e3, "micrometer": 1e3}
_NANOMETRES |= {"micrometre": 1e3, "mm": 1e6, "millimeter": 1e6, "angstrom": 0.1}
_NANOMETRES["\N{REPLACEMENT CHARACTER}m"] = 1e3  # A micro sign that was not saved as UTF-8.


class Role(enum.StrEnum):
    """What a band measures. It decides whether the band is clustered by default, and with how much say."""

    REFLECTIVE = enum.auto()
    THERMAL = enum.auto()
    INDEX = enum.auto()
    RADAR = enum.auto()
    ELEVATION = enum.auto()
    QUALITY = enum.auto()
    """Flags or classes that say how far the other bands can be trusted."""
    AUXILIARY = enum.auto()
    """Angles, aerosols, quicklooks and the like."""
    UNKNOWN = enum.auto()


class Invalid(NamedTuple):
    """Stored values that mean no data, besides a band's own nodata: the `markers`, and all outside a range."""

    markers: tuple[float, ...] = ()
    low: float = -math.inf
    high: float = math.inf


@dataclass(frozen=True)
class Band:
    dtype: str
    nodata: float | None = None
    good: bool | None = True
    """False if a bad-band list marks it, and None if that list cannot be read."""
    opaque: float | None = None
    """For a band tagged alpha, the value that means opaque."""
    name: str | None = None
    wavelength: float | None = None
    """Nanometres."""
    scale: float | None = None
    offset: float | None = None
    """Physical values are stored ones times the scale, plus the offset. Both are None if an array does not say."""
    common_name: str | None = None
    """Its colour, such as `red` or `swir1`."""
    shown_as: str | None = None
    """How the file asks viewers to show it, which may be a mere default."""
    role: Role = Role.UNKNOWN
    level: str | None = None
    """How far it was processed, if that is known: SURFACE or TOP_OF_ATMOSPHERE."""
    units: str | None = None
    """For a product's band, what its physical values are, such as `reflectance`. Results are then given in those."""
    invalid: Invalid | None = None
    is_default: bool = True
    """False for a product's bands that are used only on request."""
    is_computed: bool = False
    """True for an index that kmr makes of other bands."""

    @property
    def is_measurement(self) -> bool:
        """False for the layers that only describe other bands."""
        return self.role not in (Role.QUALITY, Role.AUXILIARY)


def default_bands(bands: Sequence[Band]) -> tuple[int, ...]:
    """The indexes of those to cluster when none are named. Each rule is passed over if it would leave none."""
    has_optical = any(band.role in (Role.REFLECTIVE, Role.UNKNOWN) for band in bands)
    rules = (
        lambda band: band.is_measurement,
        lambda band: band.is_default,
        lambda band: band.role != Role.THERMAL or not has_optical,
    )
    kept = list(range(len(bands)))
    for rule in rules:
        kept = [index for index in kept if rule(bands[index])] or kept
    return tuple(kept)


def band_dtypes(dataset: Any) -> tuple[str, ...]:
    """The types that the kernels will see."""
    return tuple(kernel_dtype(np.dtype(dtype)).name for dtype in dataset.dtypes)


def to_nanometres(value: float, units: str) -> float | None:
    """None if it is no wavelength."""
    units = units.strip().lower().removesuffix("s")
    # No optical band is below 100 nm or above 100 micrometres, so the number alone tells the two apart.
    factor = _NANOMETRES.get(units) if units not in ("", "unknown") else 1e3 if value < 100 else 1
    return round(value * factor, 6) if factor and 0 < value < math.inf else None


def to_number(text: Any) -> float:
    """NaN for what is no number."""
    try:
        return float(text)
    except (TypeError, ValueError):
        return math.nan
