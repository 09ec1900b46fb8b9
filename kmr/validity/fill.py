"""Undeclared fill: values that no sensor measured, in a file that does not say so.

docs/reference/inputs.md has the rules.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.method.median import median
from kmr.sources.missing import FEWEST_BANDS_FOR_FLAT, FLAT_MARKER, FLOAT_EXTREMES, MARKERS, ROUNDING, marker_table
from kmr.validity.survey import Survey

_FAR_BELOW, _FAR_ABOVE = 0.5, 2.0
"""How far a marker must lie from a band's other values, in spans of those. Above takes more: sensors saturate."""
_LEAST_EDGE_SHARE = 0.2
_FEWEST_OTHERS = 16
_NEAR = 1 / 3
_JPEG_NOISE = 16
NO_FLAT, FLAT_UP_TO_ZERO, FLAT_ZERO = range(3)


class Collar(NamedTuple):
    """A constant spectrum around the scene, as the lowest and the highest value in each band."""

    lows: Array
    highs: Array
    is_fill_anywhere: bool
    """Otherwise it is fill only where it connects to the scene's edge: elsewhere it is a roof or a lake."""
    near: float = 0.0
    """A spectrum within this distance, summed over bands, is much more like it than the scene's typical one."""


@dataclass(frozen=True)
class Fill:
    floors: Array
    ceilings: Array
    """For each band: a value at or beyond these is a marker."""
    flat: int
    """Which pixels that have one value in all bands are fill."""
    collar: Collar | None = None

    @classmethod
    def none(cls, bands: int) -> "Fill":
        return cls(np.full(bands, -np.inf), np.full(bands, np.inf), NO_FLAT)


@dataclass(frozen=True)
class Evidence:
    """What fill is judged by, for the used bands of one scene."""

    survey: Survey
    """With NaN for declared nodata."""
    dtype: np.dtype
    constant_bands: int
    """How many more there are that have one value everywhere."""
    is_georeferenced: bool
    is_lossy: bool

    @np.errstate(all="ignore")
    def judge(self, also_seen: set[float]) -> Fill:
        """`also_seen` are values from outside the survey that may be markers."""
        pixels, flat = self.survey.pixels, self._flat_rule()
        floors, ceilings = Fill.none(pixels.shape[1]).floors, Fill.none(pixels.shape[1]).ceilings
        if self.dtype.itemsize > 1:
            seen = [*np.fmin.reduce(pixels), *np.fmax.reduce(pixels), *also_seen, *self.survey.corners.ravel()]
            if self.dtype.kind == "f":
                seen += [sign * value for value in FLOAT_EXTREMES for sign in (-1, 1)]
            if len(suspects := np.flatnonzero(marker_table(np.array([*set(seen)])).any(axis=0))):
                floors, ceilings = _bounds(np.where(_is_flat(pixels, flat)[:, None], np.nan, pixels), suspects)

        def measured(values: Array) -> Array:
            return ((values > floors) & (values < ceilings)).all(axis=1) & ~_is_flat(values, flat)

        return Fill(
            floors, ceilings, flat, self._collar(self.survey.corners, measured(self.survey.corners), measured(pixels))
        )

    def _flat_rule(self) -> int:
        pixels = self.survey.pixels
        if self.dtype.itemsize == 1 or pixels.shape[1] < 2:
            return NO_FLAT
        if pixels.shape[1] + self.constant_bands < FEWEST_BANDS_FOR_FLAT:
            # Two bands may both be 0 by chance, but then each is more often 0 alone.
            _, alone, both = np.bincount((pixels == 0).sum(axis=1), minlength=3)
            return FLAT_ZERO if 5 * alone <= both else NO_FLAT
        # Where the bands are copies of one another, every pixel is flat, and negative ones may be decibels.
        flat = pixels[(pixels == pixels[:, :1]).all(axis=1), 0]
        is_grey = len(set(flat)) > 2 and len(flat) > 0.9 * np.isfinite(pixels).all(axis=1).sum()
        return FLAT_UP_TO_ZERO if not is_grey else NO_FLAT if len(set(flat[flat < 0])) > 1 else FLAT_ZERO

    def _collar(self, corners: Array, is_candidate: Array, is_measured: Array) -> Collar | None:
        is_noisy_collar = self.is_lossy and self.dtype == np.uint8
        for corner in corners if is_noisy_collar else corners[is_candidate]:
            lows = highs = corner
            if is_noisy_collar:  # Its declared nodata is NaN here, and counts as part of it.
                is_dark = not (corner > _JPEG_NOISE).any()
                lows, highs = (
                    np.full(len(corner), end) for end in ((0, _JPEG_NOISE) if is_dark else (255 - _JPEG_NOISE, 255))
                )
            on_edges, inside = (
                (((values >= lows) & (values <= highs)) | (np.isnan(values) & is_noisy_collar)).all(axis=1)
                for values in (self.survey.edges, self.survey.pixels)
            )
            if on_edges.mean() >= _LEAST_EDGE_SHARE and (collar := self._if_fill(lows, highs, is_measured & ~inside)):
                return collar
        return None

    def _if_fill(self, lows: Array, highs: Array, is_other: Array) -> Collar | None:
        others, pairs = self.survey.pixels[is_other], self.survey.pixels.reshape(-1, 2, len(lows))[is_other[::2]]
        # In a drawing or a map of classes, flat areas are what there is to see.
        if (
            len({*map(tuple, others.tolist())}) < _FEWEST_OTHERS
            or (pairs[:, 0] == pairs[:, 1]).all(axis=1).mean() > 0.5
        ):
            return None
        low, high = others.min(axis=0), others.max(axis=0)
        is_far = ((highs < 0) & (low - highs > _FAR_BELOW * (high - low)))[high > low]
        # Among many bands of fine steps, no spectrum repeats by chance. Otherwise only an extreme one is suspect.
        is_telling = self.dtype.itemsize > 1 and len(lows) >= FEWEST_BANDS_FOR_FLAT
        is_plausible = is_telling or ((lows <= low) | (highs >= high)).all()
        if len(is_far) and is_far.all():
            return Collar(lows, highs, is_fill_anywhere=True)
        near = _NEAR * float(median(np.abs(others - (lows + highs) / 2).sum(axis=1)))
        is_distinct = near > (highs - lows).sum() * 2 / 3  # In a dark JPEG, the ground is within the collar's noise.
        return Collar(lows, highs, False, near) if self.is_georeferenced and is_plausible and is_distinct else None


def _is_flat(values: Array, rule: int) -> Array:
    first = values[:, 0]
    is_suspect = (first == FLAT_MARKER) | (first <= 0 if rule == FLAT_UP_TO_ZERO else first == 0)
    return (values == values[:, :1]).all(axis=1) & is_suspect & (rule != NO_FLAT)


def _bounds(pixels: Array, suspects: Array) -> tuple[Array, Array]:
    """For each band, the nearest suspected markers that lie far below and far above its other values."""
    others = pixels.copy()
    for index in suspects:
        others[np.abs(pixels - MARKERS[index]) <= ROUNDING[index]] = np.nan
    low, high = np.fmin.reduce(others), np.fmax.reduce(others)
    markers, rounding, is_empty = MARKERS[suspects, None], ROUNDING[suspects, None], np.isnan(low)
    is_below = (markers < 0) & (is_empty | (low - markers > _FAR_BELOW * (high - low)))
    is_above = (markers > 0) & (is_empty | (markers - high > _FAR_ABOVE * (high - low)))
    return np.where(is_below, markers + rounding, -np.inf).max(axis=0), np.where(
        is_above, markers - rounding, np.inf
    ).min(axis=0)
