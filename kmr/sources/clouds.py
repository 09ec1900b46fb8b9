"""Cloud layers: how each maker codes them, and which coding a layer has."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.sources.band_names import bare_name, name_in_file
from kmr.sources.bands import Band
from kmr.sources.readers.derived import ComputedReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Raster

HIDDEN, CLOUD, CLEAR = range(3)
"""What every coding is turned into. Of several pixels, the least value holds."""
_LAYERS = ("SCL", "QA_PIXEL", "FMASK", "FMASK4", "CFMASK", "UDM2", "QA60", "MSK_CLASSI", "MSK_CLOUDS")
"""Of several in one file, the first is taken."""
_UDM2_BANDS = ["clear", "snow", "shadow"]
_SAMPLE_SIDE = 512


class Coding(NamedTuple):
    title: str
    decode: Callable[[Array], Array]
    """From the layer's bands to HIDDEN, CLOUD and CLEAR. Shadows count as cloud, and snow as clear."""
    widening: float = 0
    """The metres by which its maker has already widened the clouds."""


def _whole_numbers(cube: Array) -> tuple[Array, Array]:
    """An export may hold a layer as floats, with NaN outside. Returns its values, and where it has any."""
    values, is_known = cube[0], cube[0] == cube[0]
    return np.where(is_known, values, 0).astype(np.int64) if values.dtype.kind == "f" else values, is_known


def _by_class(hidden: tuple[int, ...], clouds: tuple[int, ...], cube: Array) -> Array:
    (values, is_known), table = _whole_numbers(cube), np.full(256, CLEAR, np.uint8)
    table[list(hidden)], table[list(clouds)] = HIDDEN, CLOUD
    return table.take(values, mode="clip") * is_known


def _by_bits(hidden: int, clouds: int, fill: int, cube: Array) -> Array:
    values, is_known = _whole_numbers(cube)
    is_shown = is_known & (values & np.uint16(hidden) == 0) & (values != fill)
    return (CLEAR - (values & np.uint16(clouds) != 0).view(np.uint8)) * is_shown


def _by_planes(clouds: slice, cube: Array) -> Array:
    return np.where(cube[clouds].any(axis=0), CLOUD, CLEAR)


def _udm2(cube: Array) -> Array:
    """Its bands are clear, snow, shadow, light haze, heavy haze and cloud. A pixel that is none of them is fill."""
    return np.where(cube[2:6].any(axis=0), CLOUD, np.where(cube[:2].any(axis=0), CLEAR, HIDDEN))


_CODINGS = {
    # No data and defective; cloud shadow, cloud of medium and of high probability, and thin cirrus.
    "SCL": Coding("Sentinel-2's scene classes", functools.partial(_by_class, (0, 1), (3, 8, 9, 10))),
    # Fill; dilated cloud, cirrus, cloud and cloud shadow.
    "QA_PIXEL": Coding("Landsat's bits", functools.partial(_by_bits, 0b1, 0b11110, -1), 90),
    # Opaque cloud and cirrus.
    "QA60": Coding("the bits of Sentinel-2's QA60", functools.partial(_by_bits, 0, 0b11 << 10, -1)),
    # Cloud, next to cloud, and cloud shadow.
    "HLS": Coding("the bits of HLS's Fmask", functools.partial(_by_bits, 0, 0b1110, 255), 150),
    "DEA": Coding(
        "Fmask classes with 2 for cloud and 3 for shadow", functools.partial(_by_class, (0, 255), (2, 3)), 90
    ),
    "ZHU": Coding("Fmask classes with 4 for cloud and 2 for shadow", functools.partial(_by_class, (255,), (2, 4)), 90),
    "UDM2": Coding("PlanetScope's UDM2", _udm2),
    # Opaque cloud and cirrus, and then snow.
    "MSK_CLASSI": Coding("Sentinel-2's planes of cloud and cirrus", functools.partial(_by_planes, slice(2))),
    "MSK_CLOUDS": Coding("Sentinel-2's outlines of cloud", functools.partial(_by_planes, slice(1))),
}


def is_cloud_layer(name: str | None) -> bool:
    return bare_name(name).upper() in _LAYERS


def cloud_layer(bands: Sequence[Band]) -> int | None:
    """The index of the band that is named as a layer of clouds."""
    keys = [bare_name(band.name).upper() for band in bands]
    return next((keys.index(name) for name in _LAYERS if name in keys), None)


def sky_of_product(raster: Raster, name: str) -> tuple[Reader, Coding]:
    """For a layer that its product names, whose values need not be doubted."""
    key = bare_name(name).upper()
    coding = _CODINGS[_kind_of_fmask(raster, raster.reader, raster.bands[0], name) if "FMASK" in key else key]
    return ComputedReader(raster.reader, coding.decode), coding


def sky_of_mask(raster: Raster) -> tuple[Reader, Coding] | None:
    """For a file that the user names, if its name and its values both show a layer of clouds, or a band of it does."""
    own, count = (name_in_file(raster.origin.stem) or "").upper(), len(raster.bands)
    is_udm2 = own == "UDM2" or [str(band.name).lower() for band in raster.bands[:3]] == _UDM2_BANDS
    if (is_udm2 and count >= 6) or (own == "MSK_CLASSI" and count == 3):
        coding = _CODINGS["UDM2" if is_udm2 else own]
        return ComputedReader(raster.reader, coding.decode), coding
    place = cloud_layer(raster.bands)
    if place is None and not (count == 1 and is_cloud_layer(own)):
        return None
    band, layer = raster.bands[place or 0], StackReader([(raster.reader, place or 0)], raster.grid)
    key = own if place is None else bare_name(band.name).upper()
    seen = _values_of(layer, band, enough=2) - {255}
    if key == "QA60" and np.dtype(band.dtype).itemsize > 1 and 1 not in seen:  # Under a clear sky it is all 0.
        seen.add(1 << 10)
    if seen <= {0, 1} or key in ("UDM2", "MSK_CLASSI", "MSK_CLOUDS") or (key == "SCL" and max(seen) > 11):
        return None
    coding = _CODINGS[_kind_of_fmask(raster, layer, band, key) if "FMASK" in key else key]
    return ComputedReader(layer, coding.decode), coding


def _kind_of_fmask(raster: Raster, layer: Reader, band: Band, name: str) -> str:
    """HLS packs flags into bits. The Fmask program writes classes from 0, and Digital Earth Australia's from 1."""
    if "HLS." in raster.origin.stem or max((seen := _values_of(layer, band, enough=6)) - {255}, default=0) > 5:
        return "HLS"
    if 5 in seen or band.nodata == 0:
        return "DEA"
    return "ZHU" if seen & {0, 255} or band.nodata == 255 or name.upper() in ("CFMASK", "FMASK4") else "DEA"


def _values_of(layer: Reader, band: Band, enough: int) -> set[float]:
    """The layer's distinct values, less its nodata. It is read only until one of them is `enough` or more."""
    seen: set[float] = set()
    for window in layer.samples(_SAMPLE_SIDE, most=layer.grid.size):
        values = np.unique(layer.read_once(window))
        seen |= set(values[values == values].tolist()) - {band.nodata}
        if max(seen - {255}, default=0) >= enough:
            break
    return seen
