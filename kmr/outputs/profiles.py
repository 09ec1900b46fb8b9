"""What a chart of the classes shows: their mean spectra, or their courses through a season."""

from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.model.cover import by_period, ndvi_of
from kmr.model.model import Model
from kmr.outputs.summary import Summary
from kmr.sources.band_names import bare_name

_UNITS = {"stored": "Stored value", "physical": "Physical value"}
MOST_SPARSE_BANDS = 20


@dataclass(frozen=True)
class Profiles:
    title: str
    x_label: str
    y_label: str
    x: Array
    lines: Array
    """As (classes, dates, x): a change has two dates. NaN breaks a line."""
    ticks: list[str] | None = None
    """A label for each x, if those are not measures."""


def profiles_of(summary: Summary, model: Model | None) -> Profiles:
    means = np.array([each["mean"] or [np.nan] * len(summary.bands_used) for each in summary.classes], np.float64)
    unit = _UNITS.get(summary.units, summary.units.title())
    if summary.change:
        lines = means.reshape(len(means), 2, -1)
        ticks = [str(name).removeprefix("before_") for name in summary.band_names[: lines.shape[2]]]
        return Profiles("Mean spectra", "Band. The dashed line is before.", unit, np.arange(len(ticks)), lines, ticks)
    if model and model.season and summary.series and model.season.count > 1:
        means = model.physical(means) if model.physical and summary.units == "stored" else means
        label, courses, periods = "NDVI", ndvi_of(model, means), summary.series["periods"]
        if courses is None:
            first = model.classifier.features.bands[0] % len(model.season.bands)
            label, courses = bare_name(model.band_set.names[first]), by_period(model, means)[:, :, first]
        return Profiles("Through the season", "", label, np.arange(len(periods)), courses[:, None], periods)
    bands, has_wavelengths = summary.bands_used, all(summary.wavelengths)
    x, is_dense = (
        np.array(summary.wavelengths if has_wavelengths else bands, np.float64),
        len(bands) > MOST_SPARSE_BANDS,
    )
    order = np.argsort(bands if is_dense else x)
    # A dense spectrum's line breaks at gaps, and where two spectrometers overlap.
    steps = np.diff(x[order])
    breaks = np.flatnonzero((steps < 0) | (steps > 3.5 * np.median(steps)) if is_dense else []) + 1
    x, lines = (np.insert(each[..., order], breaks, np.nan, axis=-1) for each in (x, means))
    return Profiles("Mean spectra", "Wavelength (nm)" if has_wavelengths else "Band", unit, x, lines[:, None])
