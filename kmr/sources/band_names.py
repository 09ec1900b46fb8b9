"""What bands are called: their own names, the common names of their colours, and which are no spectra at all."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kmr.errors import InputError
from kmr.sources.bands import SURFACE, TOP_OF_ATMOSPHERE, Band

SENTINEL2 = {"B01": "coastal", "B02": "blue", "B03": "green", "B04": "red"}
SENTINEL2 |= {"B05": "rededge1", "B06": "rededge2", "B07": "rededge3", "B08": "nir", "B8A": "nir08"}
SENTINEL2 |= {"B09": "nir09", "B10": "cirrus", "B11": "swir1", "B12": "swir2"}
"""Common names by band, in the order of ESA's band IDs."""
LANDSAT_OLI = {1: ("coastal", 443), 2: ("blue", 482), 3: ("green", 561), 4: ("red", 655), 5: ("nir", 865)}
LANDSAT_OLI |= {6: ("swir1", 1609), 7: ("swir2", 2201), 8: ("pan", 590), 9: ("cirrus", 1373)}
LANDSAT_OLI |= {10: ("lwir11", 10895), 11: ("lwir12", 12005)}
LANDSAT_TM = {1: ("blue", 485), 2: ("green", 560), 3: ("red", 660), 4: ("nir", 835), 5: ("swir1", 1650)}
LANDSAT_TM |= {6: ("lwir", 11450), 7: ("swir2", 2220), 8: ("pan", 710)}
"""By band number: the common name, and the middle of the band in nm. Landsat's metadata gives neither."""

_COMMON = {*SENTINEL2.values(), *(name for name, _ in LANDSAT_OLI.values()), "lwir", "yellow", "rededge"}
_SPELLINGS = {"swir16": "swir1", "swir22": "swir2", "nearinfrared": "nir", "panchromatic": "pan"}
_QUALITY = (
    r"SCL|AOT|WVP|TCI(?:_[RGB])?|PVI|CLD|SNW|QA[126]0|MSK_[A-Z]+(?:_[A-Z]+)?|Fmask|[SV][AZ]A|UDM2?|BQA|pixel_qa|radsat_qa"
    r"|QA_(?:PIXEL|RADSAT|AEROSOL)|SR_(?:QA_AEROSOL|CLOUD_QA|ATMOS_OPACITY)|ST_(?:QA|[TUD]RAD|ATRAN|EMIS|EMSD|CDIST)"
    r"|QA|QC|quality(?:_flags?)?|(?:cloud|data)_?mask"
)
_NUMBERED = r"(?:S[RT]_)?B(?:and_?)?\d{1,3}A?(?:_VCID_[12])?"
_TOKENS = [
    re.compile(rf"(?:^|[_.\- ])({words})(?=$|[_.\- ])", re.IGNORECASE)
    for words in (_QUALITY, _NUMBERED, "|".join(sorted({*_COMMON, *_SPELLINGS, "red_edge"}, key=len, reverse=True)))
]
_LANDSAT_ID = re.compile(r"L[COTE]0([4-9])_L[12]")
_SENTINEL2_ID = re.compile(r"(^|_)T\d\d[A-Z]{3}_|^S2[A-D]_")


def name_key(name: str | None) -> str:
    """The same for two spellings of one name, such as B4 and b04."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", (name or "").strip().lower())


def common_name(name: str | None) -> str | None:
    key = re.sub(r"[\s_-]", "", (name or "").lower())
    key = _SPELLINGS.get(key, key)
    return key if key in _COMMON else None


def is_quality(name: str | None) -> bool:
    return bool(name and re.fullmatch(_QUALITY, name.strip(), re.IGNORECASE))


def is_numbered(name: str | None) -> bool:
    """Whether it is a sensor's name for a band, such as B8A or SR_B4."""
    return bool(name and re.fullmatch(_NUMBERED, name.strip(), re.IGNORECASE))


def name_in_file(stem: str) -> str | None:
    """The band or quality layer that a file's name mentions. Of several, the last counts."""
    found = [match for pattern in _TOKENS for match in pattern.finditer(stem)]
    if found and _TOKENS[0].search(stem) and stem.upper().endswith("_B00"):  # As in MSK_CLASSI_B00.
        return found[0][1]
    return max(found, key=lambda match: match.end())[1] if found else None


def named(band: Band, name: str | None, stem: str = "") -> Band:
    """With that name and all that follows from it. `stem` is that of its file, which may tell the sensor."""
    common, number = common_name(name), re.search(r"\d+", name or "")
    if is_numbered(name) and number and (landsat := _LANDSAT_ID.search(stem)):
        common = (LANDSAT_OLI if landsat[1] in "89" else LANDSAT_TM).get(int(number[0]), (None,))[0]
    elif _SENTINEL2_ID.search(stem):
        common = {name_key(own): colour for own, colour in SENTINEL2.items()}.get(name_key(name), common)
    level = SURFACE if (name or "").upper().startswith("SR_B") else level_in(stem)
    return replace(band, name=name, common_name=band.common_name or common, is_quality=is_quality(name), level=level)


def level_in(text: str) -> str | None:
    """The processing level that the ID of a Sentinel-2 or Landsat product states."""
    found = re.search(r"(?:^|_|MSI)L(1C|2A|1TP|1GT|1GS|2SP|2SR)(?:$|_)", text)
    return found and (SURFACE if found[1][0] == "2" else TOP_OF_ATMOSPHERE)


def find_bands(wanted: Sequence[int | str], bands: Sequence[Band], scene: str) -> tuple[int, ...]:
    """The indexes, from 0, that `--bands` means: numbers from 1, names, common names and ranges of wavelength."""
    found: list[int] = []
    for item in wanted:
        if isinstance(item, int):
            if item > len(bands):
                raise InputError(f"{scene}: band {item} is asked for, but there are {len(bands)}")
            found.append(item - 1)
        elif span := re.fullmatch(r"([\d.]+)nm\.\.([\d.]+)nm", item):
            found += _within(float(span[1]), float(span[2]), bands, scene)
        else:
            found += _by_name(item, bands, scene)
    return tuple(dict.fromkeys(found))


def _within(low: float, high: float, bands: Sequence[Band], scene: str) -> list[int]:
    """A range is no reason to take a band that is flagged bad."""
    known = [band.wavelength for band in bands if band.wavelength]
    inside = [n for n, band in enumerate(bands) if band.wavelength and low <= band.wavelength <= high]
    if not (good := [index for index in inside if bands[index].good is not False]):
        has = f"its bands span {min(known):g} to {max(known):g} nm" if known else "it states no wavelengths"
        raise InputError(f"{scene} has no good band from {low:g} to {high:g} nm: {has}")
    return good


def _by_name(name: str, bands: Sequence[Band], scene: str) -> list[int]:
    key, common = name_key(name), common_name(name)
    found = [n for n, band in enumerate(bands) if key == name_key(band.name)]
    found = found or [n for n, band in enumerate(bands) if key == name_key(band.name).removeprefix("sr_")]
    for colour in [common, "nir"] if common == "nir08" else [common] if common else []:
        found = found or [n for n, band in enumerate(bands) if band.common_name == colour]
    if not found:
        names = [band.name + f" ({band.common_name})" * bool(band.common_name) for band in bands if band.name]
        has = f"it has {', '.join(names[:24])}" + ", ..." * (len(names) > 24) if names else "its bands have no names"
        raise InputError(f"{scene} has no band named {name}: {has}")
    return found
