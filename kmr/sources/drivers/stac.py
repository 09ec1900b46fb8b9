"""A STAC item, of any version from 0.7 on. Those of Sentinel-2 and Landsat get those missions' rules."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from kmr.errors import InputError
from kmr.files import names
from kmr.sources.band_names import SENTINEL2, common_name, is_numbered, is_quality, name_in_file, name_key
from kmr.sources.bands import Band, to_nanometres
from kmr.sources.clouds import CLOUD_LAYERS
from kmr.sources.formats.envi import to_number
from kmr.sources.missions import landsat
from kmr.sources.missions.mission import Layer, Product, beside, read_metadata
from kmr.sources.missions.sentinel2 import sentinel2_band

_RASTER = re.compile(r"tiff|jp2|\.(tif|vrt|img)$", re.IGNORECASE)
_PICTURE_ROLES = {"thumbnail", "overview", "visual"}
_LANDSAT_L2_SCALING: dict[str, tuple[float | None, float | None]] = {"SR": (2.75e-5, -0.2), "ST": (0.00341802, 149.0)}


def read_item(file: str) -> dict[str, Any]:
    try:
        item = json.loads(read_metadata(file))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{names.shown(file)} is not a STAC item: not valid JSON ({error})") from error
    if not isinstance(item, dict) or item.get("type") != "Feature" or not isinstance(item.get("assets"), dict):
        raise InputError(f"{names.shown(file)} is not a STAC item: give one item, not a catalogue or a search's result")
    return item


def read_product(file: str) -> Product:
    item = read_item(file)
    try:
        return _product(item, file)
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{names.shown(file)} is not a sound STAC item ({type(error).__name__}: {error})") from error


def asset_file(item_file: str, item: dict[str, Any], asset: dict[str, Any]) -> str:
    """Where an asset is. A copy beside a local item stands in for it only if its name shows it to be this item's."""
    href = str(asset["href"])
    if not names.is_virtual(href) and not href.startswith("/"):
        return beside(item_file, href.removeprefix("./"))
    if names.is_remote(item_file) and not names.is_remote(names.absolute(href)):
        raise InputError(f"{names.shown(item_file)} is remote, but names the local file {href}")
    copy = os.path.join(os.path.dirname(item_file), os.path.basename(names.shown(href)))
    is_copy = os.path.isfile(copy) and not os.path.isfile(href) and _is_named_for(copy, str(item["id"]))
    return copy if is_copy else names.absolute(href)


def _is_named_for(file: str, item_id: str) -> bool:
    """Whether a file lies in a folder named by the ID, or has the ID's date and another of its words in its name."""
    folder, name = os.path.split(file)
    shared = [word for word in re.findall(r"[^\W_]{4,}", item_id) if word in name]
    has_date = any(re.search(r"\d{7}", word) for word in shared)
    return os.path.basename(folder) == item_id or (has_date and len(shared) > 1)


def _product(item: dict[str, Any], file: str) -> Product:
    facts = {key.removeprefix("eo:"): value for key, value in item.get("properties", {}).items()}
    platform = str(facts.get("platform") or facts.get("constellation") or "")
    layers = list(_layers(item, file))
    is_sentinel2 = bool(re.match(r"sentinel[-_ ]?2", platform, re.I) or re.match(r"S2[A-D]_", str(item["id"])))
    satellite = re.match(r"landsat[-_ ]?([4-9])|L[COTE]0([4-9])_", f"{platform or item['id']}", re.IGNORECASE)
    if any((layer.band.name or "").upper() == "FMASK" for layer in layers):  # Harmonised, with scales of its own.
        is_sentinel2, satellite = False, None
    if is_sentinel2:
        layers = [_as_sentinel2(layer, facts) for layer in layers]
    elif satellite:
        layers = [_as_landsat(layer, int(satellite[1] or satellite[2]), item, file) for layer in layers]
    unique: dict[str, Layer] = {}
    for layer in layers:  # An item may offer a band in two formats.
        unique.setdefault(name_key(layer.band.name), layer)
    layers = sorted(
        unique.values(),
        key=lambda layer: (layer.band.is_quality, (layer.band.wavelength or 0) * bool(is_sentinel2 or satellite)),
    )
    if all(layer.band.is_quality for layer in layers):
        raise InputError(f"{names.shown(file)} has no asset with spectral bands")
    clouds = next((layer for layer in layers if (layer.band.name or "").upper() in CLOUD_LAYERS), None)
    about = {
        "kind": "STAC item",
        "platform": platform or None,
        "date": facts.get("datetime") or facts.get("start_datetime"),
    }
    return Product(str(item["id"]), file, about, layers, clouds)


def _layers(item: dict[str, Any], file: str) -> Iterator[Layer]:
    """The finest assets come first."""
    rasters = {
        key: asset
        for key, asset in item["assets"].items()
        if _RASTER.search(asset.get("type") or names.shown(asset["href"]))
        and not _PICTURE_ROLES & {key.lower(), *(asset.get("roles") or ())}
    }
    states_bands = any(_described_bands(asset, item) for asset in rasters.values())
    for key, asset in sorted(rasters.items(), key=lambda pair: pair[1].get("gsd") or 0):
        path = asset_file(file, item, asset)
        from_file = name_in_file(os.path.splitext(os.path.basename(names.shown(path)))[0]) or name_in_file(key)
        described = _described_bands(asset, item)
        if is_quality(from_file) or is_quality(key):
            yield Layer(Band("uint16", name=(from_file if is_quality(from_file) else key), is_quality=True), path)
        elif (
            any(facts.keys() & {"common_name", "center_wavelength", "name"} for facts in described)
            or not states_bands
            or from_file
        ):
            for index, facts in enumerate(described or [{}]):
                name = from_file if len(described) <= 1 and is_numbered(from_file) else facts.get("name")
                yield Layer(_band(name or key + f"_{index + 1}" * (len(described) > 1), facts), path, index)


def _described_bands(asset: dict[str, Any], item: dict[str, Any]) -> list[dict[str, Any]]:
    """Each band's facts from all extensions, without their prefixes. Old items list bands once and refer to them."""
    lists = [asset.get(key) or [] for key in ("eo:bands", "raster:bands", "bands")]
    lists[0] = [item["properties"]["eo:bands"][band] if isinstance(band, int) else band for band in lists[0]]
    shared = {key: asset[key] for key in ("nodata", "raster:scale", "raster:offset") if key in asset}
    return [
        {
            key.rpartition(":")[2]: value
            for facts in (shared, *(each[index] for each in lists if index < len(each)))
            for key, value in facts.items()
        }
        for index in range(max(map(len, lists)))
    ]


def _band(name: str, facts: dict[str, Any]) -> Band:
    scale, offset, nodata = (
        None if facts.get(key) is None else to_number(facts[key]) for key in ("scale", "offset", "nodata")
    )
    common = common_name(facts.get("common_name")) or common_name(name)
    wavelength = to_nanometres(float(facts.get("center_wavelength") or 0), "")
    offset = 0.0 if offset is None and scale is not None else offset
    return Band("uint16", nodata, name=str(name), common_name=common, wavelength=wavelength, scale=scale, offset=offset)


def _as_sentinel2(layer: Layer, facts: dict[str, Any]) -> Layer:
    band = layer.band
    by_key = {key: name for name, common in SENTINEL2.items() for key in (name_key(name), common)}
    name = by_key.get(name_key(band.name)) or by_key.get(band.common_name or "")
    if band.is_quality or not name:
        return replace(layer, band=replace(band, is_default=False))
    baseline = to_number(facts.get("s2:processing_baseline") or facts.get("processing:version") or "0")
    offset = band.offset if band.offset is not None else -0.1 if baseline >= 4 else 0.0
    # Earth Search still states the offset after it has taken it out of the pixels.
    offset = 0.0 if facts.get("earthsearch:boa_offset_applied") else offset
    return replace(layer, band=sentinel2_band(name, band.wavelength, band.scale or 1e-4, offset))


def _as_landsat(layer: Layer, satellite: int, item: dict[str, Any], file: str) -> Layer:
    band, name = layer.band, (layer.band.name or "").upper()
    if band.is_quality:
        return layer
    if not is_numbered(name):
        table = landsat.LANDSAT_OLI if satellite >= 8 else landsat.LANDSAT_TM
        number = {common: number for number, (common, _) in table.items()}.get(
            (band.common_name or "").removesuffix("08")
        )
        if not number:
            return replace(layer, band=replace(band, is_default=False))
        name = "SR_" * ("_L2" in str(item["id"])) + f"B{number}"
    scaling = _LANDSAT_L2_SCALING.get(name[:2], (None, None)) if band.scale is None else (band.scale, band.offset)
    mtl = next(
        (asset for asset in item["assets"].values() if names.shown(asset["href"]).endswith(landsat.METADATA_ENDS)), None
    )
    if name.startswith("B") and mtl:  # Only the MTL file has all that Level 1 needs.
        own = {each.band.name: each.band for each in landsat.read_product(asset_file(file, item, mtl)).layers}[name]
        scaling = own.scale, own.offset
    return replace(layer, band=landsat.landsat_band(name, satellite, *scaling))
