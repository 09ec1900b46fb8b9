"""Sentinel-2 L1C and L2A in ESA's SAFE format."""

import functools
import re
from xml.etree import ElementTree

import numpy as np

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists
from kmr.sources.band_names import SENTINEL2
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.missions.mission import Layer, Product, beside, read_metadata
from kmr.sources.readers.polygons import Outlines, PolygonReader

_LEFT_OUT = ("B01", "B09", "B10")
"""The 60 m bands, which are for the atmosphere."""
_AUXILIARY = ("AOT", "WVP", "SCL")
_LAYER_AND_SIZE = re.compile(r"_([A-Z0-9]{3})(?:_(\d\d)m)?$")


def sentinel2_band(name: str, wavelength: float | None, scale: float, offset: float) -> Band:
    return Band(
        "uint16",
        0,
        name=name,
        common_name=SENTINEL2[name],
        wavelength=wavelength,
        scale=scale,
        offset=offset,
        is_default=name not in _LEFT_OUT,
    )


def read_product(metadata: str) -> Product:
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
        layers = [
            Layer(
                sentinel2_band(
                    name, wavelengths.get(index), 1 / quantification, offsets.get(index, 0) / quantification
                ),
                files[name],
            )
            for index, name in enumerate(SENTINEL2)
            if name in files or (name not in _LEFT_OUT and files[name])
        ]
    except (KeyError, ValueError, ZeroDivisionError) as error:
        lack = f"lists no file for {error}" if isinstance(error, KeyError) else "states no sound quantification value"
        raise InputError(f"{names.shown(metadata)} {lack}") from error
    layers += [Layer(Band("uint16", name=name, is_quality=True), files[name]) for name in _AUXILIARY if name in files]
    about = {
        "kind": f"Sentinel-2 {level}",
        "platform": _text(root, "SPACECRAFT_NAME"),
        "date": _text(root, "PRODUCT_START_TIME"),
    }
    if "SCL" in files:
        return Product(stem, metadata, about, layers, clouds=layers[-1])
    # L1C has a raster of clouds from baseline 04.00 on, and their outlines before it.
    raster, outlines = (
        re.sub(r"IMG_DATA/[^?]*", f"QI_DATA/{name}", files["B02"])
        for name in ("MSK_CLASSI_B00.jp2", "MSK_CLOUDS_B00.gml")
    )
    # Metadata that states its baseline is ESA's own, so the mask is due, and may yet arrive.
    if exists(raster) or (_text(root, "PROCESSING_BASELINE") and not exists(outlines)):
        return Product(stem, metadata, about, layers, clouds=Layer(Band("uint8", name="MSK_CLASSI"), raster))
    drawn = (outlines, functools.partial(_clear_of_outlines, outlines)) if exists(outlines) else None
    return Product(stem, metadata, about, layers, cloud_outlines=drawn)


def _parse(file: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(read_metadata(file))
    except ElementTree.ParseError as error:
        raise InputError(f"{names.shown(file)} is truncated or damaged: {error}") from error


def _text(root: ElementTree.Element, *tags: str) -> str | None:
    return next((element.text.strip() for tag in tags for element in root.iter(tag) if element.text), None)


def _finest_files(root: ElementTree.Element, metadata: str) -> dict[str, str]:
    """L2A holds most layers at several pixel sizes."""
    granules = [each for each in root.iter() if each.tag in ("Granule", "Granules")]
    suffix = ".tif" if granules and granules[0].get("imageFormat") == "GeoTIFF" else ".jp2"
    listed = [each.text.strip() for each in root.iter() if each.tag in ("IMAGE_FILE", "IMAGE_FILE_2A") and each.text]
    found = [(int(match[2] or 0), match[1], path) for path in listed if (match := _LAYER_AND_SIZE.search(path))]
    return {name: beside(metadata, path + suffix) for _, name, path in sorted(found, reverse=True)}


def _clear_of_outlines(file: str, grid: Grid) -> PolygonReader:
    """The file holds opaque clouds and cirrus, in the tile's CRS."""
    polygons = [
        [
            np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))[:, :2]
            for ring in polygon.iterfind(".//{*}posList")
        ]
        for polygon in _parse(file).iterfind(".//{*}Polygon")
    ]
    return PolygonReader(Outlines.of(polygons), grid, 0, background=1)
