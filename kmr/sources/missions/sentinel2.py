"""Sentinel-2 L1C and L2A: in ESA's SAFE format, as STAC items, and as exports that keep its bands' names."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import exists
from kmr.sources.band_names import is_numbered, name_key
from kmr.sources.bands import Band, Invalid, to_number
from kmr.sources.grid import Grid
from kmr.sources.missing import some_values
from kmr.sources.missions.mission import Asset, Item, Mission, Product, beside, read_metadata
from kmr.sources.readers.polygons import Outlines, PolygonReader
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Layer, Source

COLOURS = {"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red"}
COLOURS |= {"B05": "rededge1", "B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08"}
COLOURS |= {"B09": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2"}
"""Common names by band, in the order of ESA's band IDs."""
LEFT_OUT = ("B01", "B09", "B10")
"""The 60 m bands, which are for the atmosphere."""
_BY_KEY = {key: name for name, colour in COLOURS.items() for key in (name.lower().replace("b0", "b"), colour)}
_TEN_METRES = {"b2", "b3", "b4", "b8"}
_AUXILIARY = ("AOT", "WVP", "SCL")
_SATURATED = Invalid(markers=(65535,))


class Sentinel2(Mission):
    product_id = r"S2[A-D]_MSIL(?:1C|2A)_(?:[^.]*|.*\.SAFE)"
    metadata_name = r"MTD_MSIL(?:1C|2A)\.xml"

    def metadata_names(self, product_id: str) -> Sequence[str]:
        return "MTD_MSIL2A.xml", "MTD_MSIL1C.xml"

    def read_product(self, metadata: str) -> Product:
        return _read_product(metadata)

    def named(self, bands: Sequence[Band], stem: str) -> list[Band] | None:
        keys = {name_key(band.name) for band in bands}
        numbers = {name_key(band.name) for band in bands if is_numbered(band.name)}
        # A plain count from B1 to B12 could be any sensor's, but Sentinel-2's exports leave B10 out.
        is_telling = keys & {"b8a", "scl", "qa60"} or ("b12" in keys and "b10" not in keys) or numbers == _TEN_METRES
        if not (re.search(r"(^|_)T\d\d[A-Z]{3}_|^S2[A-D]_", stem) or (is_telling and numbers <= _BY_KEY.keys())):
            return None
        colours = (COLOURS.get(_BY_KEY.get(name_key(band.name), "")) for band in bands)
        return [replace(band, common_name=band.common_name or own) for band, own in zip(bands, colours, strict=True)]

    def listed(self, item: Item, assets: list[Asset]) -> list[Asset] | None:
        is_ours = re.match(r"sentinel[-_ ]?2", item.platform, re.IGNORECASE) or re.match(r"S2[A-D]_", item.id)
        is_reprocessed = any(name_key(asset.band.name) == "fmask" for asset in assets)  # Then it has its own scales.
        if not is_ours or is_reprocessed:
            return None
        return [asset._replace(band=_listed_band(asset.band, item)) for asset in assets]

    def checked(self, source: Source) -> Source | None:
        """Some catalogues state the offset of baseline 04.00 for pixels from which they have taken it out."""
        shifted = [band.invalid is _SATURATED and (band.offset or 0) < 0 for band in source.bands]
        dark = (layer for layer, is_shifted in zip(source.layers, shifted, strict=True) if is_shifted)
        if not any(_is_far_below_zero(layer) for layer in dark if layer.band.name in ("B02", "B04")):
            return None
        bands = [replace(band, offset=0.0) if own else band for band, own in zip(source.bands, shifted, strict=True)]
        note = "the item's offset would give reflectances far below 0, so it is taken as 0 unless --offset is given"
        return replace(source.with_bands(bands), origin=source.origin.noting(note))


def _is_far_below_zero(layer: Layer) -> bool:
    """Atmospheric correction takes dark water a little below 0, but not much of a scene this far."""
    try:
        raster = layer.open()
    except InputError:  # The band may not be wanted.
        return False
    values = some_values(StackReader([(raster.reader, layer.place)], raster.grid), layer.band)
    return bool(len(values) and np.percentile(values, 10) * (layer.band.scale or 1) + (layer.band.offset or 0) < -0.03)


def _band(name: str, wavelength: float | None, scale: float, offset: float) -> Band:
    band = Band("uint16", 0, True, None, name, wavelength, scale, offset, COLOURS[name])
    return replace(band, units="reflectance", invalid=_SATURATED, is_default=name not in LEFT_OUT)


def _listed_band(band: Band, item: Item) -> Band:
    if not (name := _BY_KEY.get(name_key(band.name)) or _BY_KEY.get(band.common_name or "")):
        return replace(band, is_default=False)
    baseline = to_number(item.facts.get("s2:processing_baseline") or item.facts.get("processing:version") or "0")
    offset = band.offset if band.offset is not None else -0.1 if baseline >= 4 else 0.0
    # Earth Search still states the offset after it has taken it out of the pixels.
    offset = 0.0 if item.facts.get("earthsearch:boa_offset_applied") else offset
    return _band(name, band.wavelength, band.scale or 1e-4, offset)


def _read_product(metadata: str) -> Product:
    root = _parse(metadata)
    level = "L2A" if "2A" in root.tag else "L1C"
    files = _finest_files(root, metadata)
    try:
        stem = str(_text(root, "PRODUCT_URI", "PRODUCT_URI_2A")).removesuffix(".SAFE")
        # From baseline 04.00 on, reflectance is (value + offset) / quantification. Before it, there is no offset.
        quantification = float(
            _text(root, "BOA_QUANTIFICATION_VALUE", "L2A_BOA_QUANTIFICATION_VALUE", "QUANTIFICATION_VALUE") or ""
        )
        offsets = {
            int(each.attrib["band_id"]): float(each.text or "")
            for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
            for each in root.iter(tag)
        }
        wavelengths = {
            int(each.attrib["bandId"]): float(each.findtext(".//CENTRAL", ""))
            for each in root.iter("Spectral_Information")
        }
        assets = [
            Asset(_band(name, wavelengths.get(n), 1 / quantification, offsets.get(n, 0) / quantification), files[name])
            for n, name in enumerate(COLOURS)
            if name in files or name not in LEFT_OUT
        ]
    except (KeyError, ValueError, ZeroDivisionError) as error:
        lack = f"lists no file for {error}" if isinstance(error, KeyError) else "states no sound quantification value"
        raise InputError(f"{names.shown(metadata)} {lack}") from error
    assets += [Asset(Band("uint16", name=name), files[name]) for name in _AUXILIARY if name in files]
    about = {
        "kind": f"Sentinel-2 {level}",
        "platform": _text(root, "SPACECRAFT_NAME"),
        "date": _text(root, "PRODUCT_START_TIME"),
    }
    clouds = assets[-1] if "SCL" in files else _level_1_clouds(files["B02"], bool(_text(root, "PROCESSING_BASELINE")))
    return Product(stem, metadata, about, assets, clouds)


def _level_1_clouds(blue: str, is_due: bool) -> Asset | None:
    """A raster from baseline 04.00 on, and outlines before it. One that `is_due` may yet arrive."""
    raster, outlines = (
        re.sub(r"IMG_DATA/[^?]*", f"QI_DATA/{name}", blue) for name in ("MSK_CLASSI_B00.jp2", "MSK_CLOUDS_B00.gml")
    )
    if not exists(raster) and exists(outlines):
        return Asset(Band("uint8", name="MSK_CLOUDS"), outlines, draw=functools.partial(_outlined, outlines))
    return Asset(Band("uint8", name="MSK_CLASSI"), raster) if is_due or exists(raster) else None


def _parse(file: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_metadata(file))
    except ElementTree.ParseError as error:
        raise IncompleteError(f"{names.shown(file)} is truncated or damaged: {error}") from error


def _text(root: ElementTree.Element, *tags: str) -> str | None:
    return next((element.text.strip() for tag in tags for element in root.iter(tag) if element.text), None)


def _finest_files(root: ElementTree.Element, metadata: str) -> dict[str, str]:
    """L2A holds most layers at several pixel sizes."""
    granules = [each for each in root.iter() if each.tag in ("Granule", "Granules")]
    suffix = ".tif" if granules and granules[0].get("imageFormat") == "GeoTIFF" else ".jp2"
    listed = [each.text.strip() for each in root.iter() if each.tag in ("IMAGE_FILE", "IMAGE_FILE_2A") and each.text]
    found = [
        (int(match[2] or 0), match[1], path)
        for path in listed
        if (match := re.search(r"_([A-Z0-9]{3})(?:_(\d\d)m)?$", path))
    ]
    return {name: beside(metadata, path + suffix) for _, name, path in sorted(found, reverse=True)}


def _outlined(file: str, grid: Grid) -> PolygonReader:
    """1 within the file's opaque clouds and cirrus, which are in the tile's CRS."""
    polygons = [
        [
            np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))[:, :2]
            for ring in polygon.iterfind(".//{*}posList")
        ]
        for polygon in _parse(file).iterfind(".//{*}Polygon")
    ]
    return PolygonReader(Outlines.of(polygons), grid)
