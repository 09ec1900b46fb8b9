"""Landsat 4 to 9, Collection 2, at Level 1 or 2: as USGS delivers it, as STAC items, and as exports."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from xml.etree import ElementTree

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.sources.band_names import is_numbered, name_in_file, name_key, role_of
from kmr.sources.bands import Band, Role
from kmr.sources.missions.mission import Asset, Item, Mission, Product, beside, read_metadata

OLI = {1: ("coastal", 443), 2: ("blue", 482), 3: ("green", 561), 4: ("red", 655), 5: ("nir", 865)}
OLI |= {6: ("swir1", 1609), 7: ("swir2", 2201), 8: ("pan", 590), 9: ("cirrus", 1373)}
OLI |= {10: ("lwir11", 10895), 11: ("lwir12", 12005)}
_TM = {1: ("blue", 485), 2: ("green", 560), 3: ("red", 660), 4: ("nir", 835), 5: ("swir1", 1650)}
_TM |= {6: ("lwir", 11450), 7: ("swir2", 2220), 8: ("pan", 710)}
"""By band number: the common name, and the middle of the band in nm. Landsat's metadata gives neither."""
DEFAULTS = ("blue", "green", "red", "nir", "swir1", "swir2")
_LEVEL_2_SCALING: dict[str, tuple[float | None, float | None]] = {"SR": (2.75e-5, -0.2), "ST": (0.00341802, 149.0)}
Groups = dict[str, dict[str, str]]


class Landsat(Mission):
    product_id = r"L[COTEM]0\d_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_\d\d_[A-Z0-9]{2}"
    metadata_name = r"(?i)(.*)_MTL\.(?:txt|xml|json)"

    def metadata_names(self, product_id: str) -> Sequence[str]:
        return f"{product_id}_MTL.txt", f"{product_id}_MTL.xml"

    def read_product(self, metadata: str) -> Product:
        return _read_product(metadata)

    def named(self, bands: Sequence[Band], stem: str) -> list[Band] | None:
        keys, stated = {name_key(band.name) for band in bands}, re.search(r"L[COTE]0([4-9])_L[12]", stem)
        if stated:
            table = OLI if stated[1] in "89" else _TM
        elif keys & {"sr_b6", "st_b10"} or keys >= {"b10", "qa_pixel"}:
            table = OLI
        elif keys & {"st_b6", "b6_vcid_1"} or keys >= {"sr_b1", "sr_b5", "sr_b7"}:
            table = _TM
        else:
            return None
        colours = (table.get(_number(str(band.name)), (None,))[0] if is_numbered(band.name) else None for band in bands)
        return [replace(band, common_name=band.common_name or own) for band, own in zip(bands, colours, strict=True)]

    def listed(self, item: Item, assets: list[Asset]) -> list[Asset] | None:
        stated = re.match(r"landsat[-_ ]?([4-9])|L[COTE]0([4-9])_", item.platform or item.id, re.IGNORECASE)
        if not stated:
            return None
        if any(name_key(asset.band.name) == "fmask" for asset in assets):  # Others processed it, to their own scales.
            return [
                each._replace(band=replace(each.band, is_default=each.band.common_name in DEFAULTS)) for each in assets
            ]
        return [asset._replace(band=_listed_band(asset.band, int(stated[1] or stated[2]), item)) for asset in assets]


def _band(name: str, satellite: int, scale: float | None, offset: float | None) -> Band:
    """`name` is such as SR_B4 or B6_VCID_1."""
    colour, wavelength = (OLI if satellite >= 8 else _TM)[_number(name)]
    units = "physical" if role_of(colour) == Role.THERMAL else "reflectance"
    return Band(
        "uint16", 0, True, None, name, wavelength, scale, offset, colour, units=units, is_default=colour in DEFAULTS
    )


def _listed_band(band: Band, satellite: int, item: Item) -> Band:
    name = (band.name or "").upper()
    if not is_numbered(name):
        numbers = {colour: number for number, (colour, _) in (OLI if satellite >= 8 else _TM).items()}
        if not (number := numbers.get((band.common_name or "").removesuffix("08"))):
            return replace(band, is_default=False)
        level_2 = "ST_" if role_of(band.common_name) == Role.THERMAL else "SR_"
        name = f"{level_2 if '_L2' in item.id else ''}B{number}"
    scaling = _LEVEL_2_SCALING.get(name[:2], (None, None)) if band.scale is None else (band.scale, band.offset)
    if name.startswith("B") and (mtl := item.file_ending(("_MTL.txt", "_MTL.xml", "_MTL.json"))):
        own = {each.band.name: each.band for each in _read_product(mtl).assets}[name]  # Only it has all Level 1 needs.
        scaling = own.scale, own.offset
    return _band(name, satellite, *scaling)


def _read_product(metadata: str) -> Product:
    shown, groups = names.shown(metadata), _parse(metadata)
    if "PRODUCT_CONTENTS" not in groups:
        raise InputError(f"{shown} is no MTL file of Landsat Collection 2: name an older product's bands with --stack")
    try:
        contents, image = groups["PRODUCT_CONTENTS"], groups["IMAGE_ATTRIBUTES"]
        if image["SENSOR_ID"] == "MSS":
            raise InputError(f"{shown} is of the MSS sensor, which kmr does not know: name its bands with --stack")
        satellite, level = int(image["SPACECRAFT_ID"][-1]), contents["PROCESSING_LEVEL"][:2]
        # A Level 2 file also lists the Level 1 files and factors that it was made from, in groups of their own.
        files = {name_in_file(file[:-4]): file for file in contents.values() if file.upper().endswith(".TIF")}
        spectral = sorted((name for name in files if name and is_numbered(name)), key=_number)
        bands = [_band(name, satellite, *_scaling(name, level, groups)) for name in spectral]
        bands += [Band("uint16", name=name) for name in files if name and name not in spectral]
        assets = {band.name: Asset(band, beside(metadata, files[band.name])) for band in bands}
        date = f"{image['DATE_ACQUIRED']}T{image['SCENE_CENTER_TIME'][:8]}Z"
        about = {"kind": f"Landsat Collection 2 {level}", "platform": f"Landsat {satellite}", "date": date}
        return Product(contents["LANDSAT_PRODUCT_ID"], metadata, dict(about), list(assets.values()), assets["QA_PIXEL"])
    except KeyError as error:
        raise IncompleteError(f"{shown} is truncated or damaged: it lacks {error}") from error
    except (ValueError, IndexError) as error:
        raise InputError(f"{shown} is damaged: {error}") from error


def _number(name: str) -> int:
    return int(re.findall(r"\d+", name)[0])


def _scaling(name: str, level: str, groups: Groups) -> tuple[float, float]:
    """To reflectance; for a thermal band, to kelvins at Level 2 and to radiance at Level 1."""
    band, divisor = name.removeprefix("SR_").removeprefix("B"), 1.0
    if name.startswith("ST_"):
        factors, kind = groups["LEVEL2_SURFACE_TEMPERATURE_PARAMETERS"], "TEMPERATURE"
    elif level == "L2":
        factors, kind = groups["LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"], "REFLECTANCE"
    else:
        factors = groups["LEVEL1_RADIOMETRIC_RESCALING"]
        kind = "REFLECTANCE" if f"REFLECTANCE_MULT_BAND_{band}" in factors else "RADIANCE"
        # Level 1 factors leave out the sun's height, without which a model would not carry between seasons.
        sine = math.sin(math.radians(float(groups["IMAGE_ATTRIBUTES"]["SUN_ELEVATION"])))
        divisor = sine if kind == "REFLECTANCE" and sine > 0 else 1.0
    return float(factors[f"{kind}_MULT_BAND_{band}"]) / divisor, float(factors[f"{kind}_ADD_BAND_{band}"]) / divisor


def _parse(metadata: str) -> Groups:
    """An MTL file's values by group, from any of its three forms."""
    content, suffix = read_metadata(metadata), names.shown(metadata).lower().rpartition(".")[2]
    try:
        if suffix == "json":
            listed = json.loads(content)["LANDSAT_METADATA_FILE"].items()
            return {group: {key: str(value) for key, value in items.items()} for group, items in listed}
        if suffix == "xml":
            return {
                group.tag: {item.tag: item.text or "" for item in group} for group in ElementTree.fromstring(content)
            }
    except (KeyError, TypeError, AttributeError):
        return {}  # It is JSON, but of something else.
    except (ValueError, RecursionError, ElementTree.ParseError) as error:
        raise IncompleteError(f"{names.shown(metadata)} is truncated or damaged: {error}") from error
    groups: Groups = defaultdict(dict)
    group = ""
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        key, _, value = (part.strip().strip('"') for part in line.partition("="))
        group = value if key == "GROUP" else group
        groups[group][key] = value
    return dict(groups)
