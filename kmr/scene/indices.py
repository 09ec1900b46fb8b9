"""Spectral indices, as further layers that are computed from a source's physical values."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.scene.picture import band_of
from kmr.scene.stack import assembled
from kmr.sources.band_names import bands_named
from kmr.sources.bands import Band, Role
from kmr.sources.missing import is_missing, looks_like_fill, some_values
from kmr.sources.readers.derived import ComputedReader
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Layer, Raster, Source

INDICES = {
    "ndvi": ("nir", "red"),
    "ndwi": ("green", "nir"),
    "ndmi": ("nir", "swir1"),
    "nbr": ("nir", "swir2"),
    "evi": ("nir", "red", "blue"),
}
"""The colours of each. One of two colours is their difference over their sum."""
_BRIGHTEST_REFLECTANCE = 2


def with_indices(source: Source, wanted: Iterable[object], restate: Callable[[Band], Band]) -> Source:
    """With a layer for each wanted index that the source has no band of. `restate` is as for `assembled`."""
    names = dict.fromkeys(name for each in wanted if (name := str(each).lower()) in INDICES)
    layers = [_layer(source, name, restate) for name in names if not bands_named(name, source.bands)]
    return replace(source, layers=(*source.layers, *layers)) if layers else source


def bands_for(index: str, bands: Sequence[Band]) -> list[int | None]:
    """For each colour of an index, the band to use."""
    good = [n for n, band in enumerate(bands) if band.good is not False and band.is_measurement]
    # How a file asks to be shown says nothing of what it measures.
    plain = [replace(band, shown_as=None) for band in bands]
    return [next(iter(bands_named(colour, bands)), band_of(colour, plain, good)) for colour in INDICES[index]]


@np.errstate(all="ignore")
def index_of(*colours: Array) -> Array:
    """From reflectances in the order of `INDICES`. Values below 0, as over dark water, could take it beyond ±1."""
    first, second, *blue = colours
    ratio = (
        2.5 * (first - second) / (first + 6 * second - 7.5 * blue[0] + 1)
        if blue
        else (first - second) / (first + second)
    )
    return ratio.clip(-1, 1)


def _layer(source: Source, name: str, restate: Callable[[Band], Band]) -> Layer:
    found = bands_for(name, source.bands)
    if None in found:
        lacks = INDICES[name][found.index(None)]
        raise InputError(f"{name} needs a {lacks} band, and {source.origin.name} shows none: see --band-names")
    used = [place for place in found if place is not None]
    whole = assembled(source, used, (), restate)
    inputs, bands = StackReader([(whole.reader, n) for n in used], whole.grid), [whole.bands[n] for n in used]
    if name == "evi":
        nir = some_values(StackReader(inputs.bands[:1], whole.grid), bands[0])
        if len(nir) and np.median(nir) * (bands[0].scale or 1) + (bands[0].offset or 0) > _BRIGHTEST_REFLECTANCE:
            raise InputError(f"evi needs reflectances from 0 to 1: give --scale and --offset for {whole.name}")
    units = bands[0].units and "physical"
    band = Band("float32", np.nan, name=name, scale=1.0, offset=0.0, role=Role.INDEX, units=units, is_computed=True)
    gaps = whole.gaps and StackReader([(whole.gaps, min(n, len(whole.gaps.dtypes) - 1)) for n in used], whole.grid)
    raster = Raster(
        whole.origin,
        (band,),
        ComputedReader(inputs, functools.partial(_computed, bands), "float32"),
        gaps and ComputedReader(gaps, _in_any_band),
        whole.masks,
    )
    return Layer(band, lambda: raster)


@np.errstate(all="ignore")
def _computed(bands: Sequence[Band], cube: Array) -> Array:
    pairs = list(zip(cube, bands, strict=True))
    values = index_of(*(plane.astype(np.float32) * (band.scale or 1) + (band.offset or 0) for plane, band in pairs))
    is_fill = looks_like_fill(cube) | ~cube.any(axis=0)
    values[functools.reduce(np.logical_or, (is_missing(plane, band) for plane, band in pairs), is_fill)] = np.nan
    return values


def _in_any_band(cube: Array) -> Array:
    return np.asarray(cube.any(axis=0))
