"""A STAC item, of any version from 0.7 on. One of a known mission gets that mission's rules."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import LocalFile
from kmr.files.remote import forget
from kmr.sources.band_names import common_name, identified, is_numbered, name_in_file, name_key, role_of
from kmr.sources.bands import Band, Role, to_nanometres, to_number
from kmr.sources.clouds import cloud_layer
from kmr.sources.drivers.driver import Driver, Hints, Place
from kmr.sources.drivers.product import product_source, safe_stem
from kmr.sources.missions.known import missions
from kmr.sources.missions.mission import Asset, Item, Product, beside, read_metadata
from kmr.sources.source import Source

_RASTER = re.compile(r"tiff|jp2|\.(tif|vrt|img)$", re.IGNORECASE)
_PICTURE_ROLES = {"thumbnail", "overview", "visual"}
_QUALITY_ROLES = {"cloud", "cloud-shadow", "snow-ice", "saturation", "data-mask", "water-mask", "mask", "quality"}
_OWN_JSON = ("_model.json", "_summary.json")
_OPTICAL = Role.REFLECTIVE, Role.UNKNOWN


class StacDriver(Driver):
    def open_place(self, place: Place, hints: Hints) -> Source | None:
        if (items := self.open_dates(place, hints)) and len(items) > 1:
            raise InputError(f"{place.shown} lists {len(items)} STAC items: give one item, or pass --series")
        return items[0] if items else None

    def open_dates(self, given: Any, hints: Hints) -> list[Source] | None:
        if not isinstance(given, Place) or not (self.is_product(given) or given.base.lower().endswith(".geojson")):
            return None
        return _open_items(given, hints)

    def is_product(self, place: Place) -> bool:
        """A STAC API's items have no extension."""
        is_of_api = place.is_remote and re.search(r"/items/[^/]+$", place.shown) and "." not in place.base[-5:]
        return not place.is_subdataset and bool(is_of_api or place.base.lower().endswith(".json"))

    def product_stem(self, place: Place) -> str:
        with contextlib.suppress(InputError, KeyError):
            if os.path.exists(place.whole):
                return safe_stem(str(_read_items(place.whole)[0]["id"]))
        return place.base.removesuffix(".json")

    def loose_products(self, folder: str, listed: Sequence[str]) -> dict[str, set[str]]:
        """JSON that only starts as an item does counts too, so that it fails by name."""
        found: dict[str, set[str]] = {}
        for name in (name for name in listed if name.lower().endswith(".json") and not name.endswith(_OWN_JSON)):
            path = os.path.abspath(os.path.join(folder, name))
            try:
                (item,) = _read_items(path)
                files = (os.path.split(_asset_file(path, item, asset)) for asset in item["assets"].values())
                found[name] = {base for own, base in files if os.path.normpath(own) == os.path.dirname(path)}
            except (InputError, KeyError, TypeError, ValueError):
                if _starts_like_an_item(path):
                    found[name] = set()
        return found


def _open_items(place: Place, hints: Hints) -> list[Source]:
    """One item, or each of a collection of items."""
    if place.is_remote:
        forget(place.whole)  # What GDAL remembers may be from an earlier run in this process.
    items = _read_items(place.whole)
    try:
        sources = [product_source(_product(item, place.whole), place, hints) for item in items]
    except (KeyError, IndexError, TypeError, AttributeError, ValueError) as error:
        raise InputError(f"{place.shown} is not a sound STAC item ({type(error).__name__}: {error})") from error
    return [next(filter(None, (mission.checked(source) for mission in missions())), source) for source in sources]


def _read_items(file: str) -> list[dict[str, Any]]:
    try:
        document = json.loads(read_metadata(file))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{names.shown(file)} is not a STAC item: not valid JSON ({error})") from error
    items = document.get("features", [document]) if isinstance(document, dict) else None
    if not (isinstance(items, list) and items and all(isinstance(each, dict) and "assets" in each for each in items)):
        raise InputError(f"{names.shown(file)} is not a STAC item: give an item, not a catalogue")
    return items


def _starts_like_an_item(path: str) -> bool:
    with contextlib.suppress(InputError), LocalFile(path) as file:
        start = file.read_at(0, 1024)
        return b'"stac_version"' in start and b'"features"' not in start and bool(re.search(rb'"Feature"', start))
    return False


def _asset_file(item_file: str, item: dict[str, Any], asset: dict[str, Any]) -> str:
    """Where an asset is. A copy beside a local item stands in for it only if its name shows it to be this item's."""
    href = str(asset["href"])
    if not names.is_virtual(href) and not href.startswith("/") and not os.path.isabs(href):
        return beside(item_file, href.removeprefix("./"))
    if names.is_remote(item_file) and not names.is_remote(names.absolute(href)):
        raise InputError(f"{names.shown(item_file)} is remote, but names the local file {href}")
    copy = os.path.join(os.path.dirname(item_file), os.path.basename(names.shown(href)))
    is_copy = os.path.isfile(copy) and not os.path.isfile(href) and _is_named_for(copy, str(item["id"]))
    return names.absolute(copy if is_copy else href)


def _is_named_for(file: str, item_id: str) -> bool:
    """Whether a file lies in a folder named by the ID, or has the ID's date and another of its words in its name."""
    folder, name = os.path.split(file)
    shared = [word for word in re.findall(r"[^\W_]{4,}", item_id) if word in name]
    has_date = any(re.search(r"\d{7}", word) for word in shared)
    return os.path.basename(folder) == item_id or (has_date and len(shared) > 1)


def _product(item: dict[str, Any], file: str) -> Product:
    def file_ending(endings: tuple[str, ...]) -> str | None:
        found = (asset for asset in item["assets"].values() if names.shown(asset["href"]).endswith(endings))
        return next((_asset_file(file, item, asset) for asset in found), None)

    facts = {key.removeprefix("eo:"): value for key, value in item.get("properties", {}).items()}
    whole = Item(str(item["id"]), str(facts.get("platform") or facts.get("constellation") or ""), facts, file_ending)
    assets = list(_assets(item, file))
    if known := next(filter(None, (mission.listed(whole, assets) for mission in missions())), None):
        assets = sorted(known, key=lambda asset: asset.band.wavelength or 0)
    unique: dict[str, Asset] = {}
    for asset in assets:  # An item may offer a band in two formats.
        band = identified(asset.band)
        band = replace(band, units=band.units or ("reflectance" if band.role in _OPTICAL else "physical"))
        unique.setdefault(name_key(band.name) if is_numbered(band.name) else str(band.name), asset._replace(band=band))
    assets = sorted(unique.values(), key=lambda asset: not asset.band.is_measurement)
    if not any(asset.band.is_measurement for asset in assets):
        raise InputError(f"{names.shown(file)} has no asset with spectral bands")
    date = facts.get("datetime") or facts.get("start_datetime")
    clouds = cloud_layer([asset.band for asset in assets])
    about = {"kind": "STAC item", "platform": whole.platform or None, "date": date}
    return Product(whole.id, file, about, assets, None if clouds is None else assets[clouds])


def _assets(item: dict[str, Any], file: str) -> Iterator[Asset]:
    """The finest come first."""
    rasters = {
        key: asset
        for key, asset in item["assets"].items()
        if _RASTER.search(asset.get("type") or names.shown(asset["href"]))
        and not _PICTURE_ROLES & {key.lower(), *(asset.get("roles") or ())}
    }
    states_bands = any(_described_bands(asset, item) for asset in rasters.values())
    for key, asset in sorted(rasters.items(), key=lambda pair: pair[1].get("gsd") or 0):
        path, described = _asset_file(file, item, asset), _described_bands(asset, item)
        from_file = name_in_file(os.path.splitext(os.path.basename(names.shown(path)))[0]) or name_in_file(key)
        is_spectral = any(facts.keys() & {"common_name", "center_wavelength"} for facts in described)
        layers = [name for name in (from_file, key) if role_of(name) in (Role.QUALITY, Role.AUXILIARY)]
        if layers and not is_spectral:
            yield Asset(Band("uint16", name=layers[0]), path)
        elif not is_spectral and (key.startswith("oa_") or _QUALITY_ROLES & {*(asset.get("roles") or ())}):
            yield Asset(Band("uint16", name=key, role=Role.AUXILIARY), path)
        elif is_spectral or any("name" in facts for facts in described) or not states_bands or from_file:
            for place, facts in enumerate(described or [{}]):
                is_alone = len(described) <= 1
                name = from_file if is_alone and is_numbered(from_file) else facts.get("name")
                colour = common_name(facts.get("common_name")) or common_name(facts.get("name"))
                colour = colour or (common_name(key) if is_alone else None)
                yield Asset(_band(name or (key if is_alone else f"{key}_{place + 1}"), colour, facts), path, place)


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


def _band(name: str, colour: str | None, facts: dict[str, Any]) -> Band:
    scale, offset, nodata = (
        None if facts.get(key) is None else to_number(facts[key]) for key in ("scale", "offset", "nodata")
    )
    wavelength = to_nanometres(float(facts.get("center_wavelength") or 0), "")
    offset = 0.0 if offset is None and scale is not None else offset
    return Band("uint16", nodata, name=str(name), common_name=colour, wavelength=wavelength, scale=scale, offset=offset)
