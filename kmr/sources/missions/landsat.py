"""Landsat 4 to 9, Collection 2, at Level 1 or 2."""

import json
import math
import re
from collections import defaultdict
from xml.etree import ElementTree

from kmr.errors import InputError
from kmr.files import names
from kmr.sources.band_names import LANDSAT_OLI, LANDSAT_TM, is_quality, name_in_file
from kmr.sources.bands import Band
from kmr.sources.missions.mission import Layer, Product, beside, read_metadata

METADATA_ENDS = ("_MTL.txt", "_MTL.xml", "_MTL.json")
_DEFAULTS = ("blue", "green", "red", "nir", "swir1", "swir2")
Groups = dict[str, dict[str, str]]


def landsat_band(name: str, satellite: int, scale: float | None, offset: float | None) -> Band:
    """`name` is such as SR_B4 or B6_VCID_1."""
    common, wavelength = (LANDSAT_OLI if satellite >= 8 else LANDSAT_TM)[_number(name)]
    return Band(
        "uint16",
        0,
        name=name,
        common_name=common,
        wavelength=wavelength,
        scale=scale,
        offset=offset,
        is_default=common in _DEFAULTS,
    )


def read_product(metadata: str) -> Product:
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
        spectral = sorted((name for name in files if name and not is_quality(name)), key=_number)
        bands = [landsat_band(name, satellite, *_scaling(name, level, groups)) for name in spectral]
        bands += [Band("uint16", name=name, is_quality=True) for name in files if is_quality(name)]
        layers = {band.name: Layer(band, beside(metadata, files[band.name])) for band in bands}
        date = f"{image['DATE_ACQUIRED']}T{image['SCENE_CENTER_TIME'][:8]}Z"
        about = {"kind": f"Landsat Collection 2 {level}", "platform": f"Landsat {satellite}", "date": date}
        return Product(contents["LANDSAT_PRODUCT_ID"], metadata, dict(about), list(layers.values()), layers["QA_PIXEL"])
    except KeyError as error:
        raise InputError(f"{shown} is truncated or damaged: it lacks {error}") from error
    except (ValueError, IndexError) as error:
        raise InputError(f"{shown} is damaged: {error}") from error


def _number(name: str) -> int:
    return int(re.findall(r"B(\d+)", name.upper())[0])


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
        raise InputError(f"{names.shown(metadata)} is truncated or damaged: {error}") from error
    groups: Groups = defaultdict(dict)
    group = ""
    for line in content.decode("utf-8-sig", errors="replace").splitlines():
        key, _, value = (part.strip().strip('"') for part in line.partition("="))
        group = value if key == "GROUP" else group
        groups[group][key] = value
    return dict(groups)
