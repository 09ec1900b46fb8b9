"""What a band's name says of it: its colour and its role, whatever the sensor."""

import functools
import re
from collections.abc import Sequence
from dataclasses import replace

from kmr.errors import InputError, listed
from kmr.sources.bands import SURFACE, TOP_OF_ATMOSPHERE, Band, Role

COLOURS = {"coastal": 443, "blue": 482, "green": 561, "yellow": 605, "red": 655, "rededge": 720, "rededge1": 705}
COLOURS |= {"rededge2": 740, "rededge3": 783, "nir": 865, "nir08": 865, "nir09": 945, "cirrus": 1373, "swir1": 1609}
COLOURS |= {"swir2": 2201, "pan": 590, "lwir": 11450, "lwir11": 10895, "lwir12": 12005}
"""The common names, each with a usual wavelength in nm."""
_SPELLINGS = {"swir16": "swir1", "swir22": "swir2", "nearinfrared": "nir", "panchromatic": "pan"}
_SPELLINGS |= {"coastalaerosol": "coastal", "coastalblue": "coastal"}
_LEAST_THERMAL = 3000
_NUMBERED = r"(?:S[RT]_)?B(?:and_?)?\d{1,3}A?(?:_VCID_[12])?"
_ROLES = {
    Role.QUALITY: r"SCL|CLD|SNW|QA[126]0|MSK_[A-Z]+(?:_[A-Z]+)?|C?Fmask4?|UDM2?|BQA|pixel_qa|radsat_qa|ST_QA"
    r"|QA_(?:PIXEL|RADSAT|AEROSOL)|SR_(?:QA_AEROSOL|CLOUD_QA)|quality(?:_flags?)?|(?:cloud|data)_?mask|QA|QC",
    Role.AUXILIARY: r"AOT|WVP|TCI(?:_[RGB])?|PVI|[SV][AZ]A|SR_ATMOS_OPACITY|ST_(?:[TUD]RAD|ATRAN|EMIS|EMSD|CDIST)"
    r"|(?:solar|sun|view|sensor)[_ -]?(?:zenith|azimuth)",
    Role.THERMAL: r"ST_B\d+|B6_VCID_[12]|TIRS?\d?|thermal(?:[_ ]?(?:ir|infrared|\d))?|LST",
    Role.INDEX: r"[GM]?ND[VWMBS]I|NDRE|EVI2?|NBR2?|[MO]?SAVI2?|LAI|FAPAR",
    Role.RADAR: r"radar|(?:(?:sigma|gamma|beta)0_)?[VH]{2}(?:_db)?",
    Role.ELEVATION: r"n?D[EST]M|CHM|SRTM\w{0,3}|elev(?:ation)?",
}
"""Words that show a role, as a band's name or within a file's."""
_VAGUER_ROLES = {
    Role.QUALITY: r".*(?:^|_)(?:qa|qc|qual|quality|flags?|mask|contiguity)(?:_.*)?|(?:Summary|Detailed)QA|cs(?:_cdf)?"
    r"|cloud(?:s|less|_?prob\w*|_?shadow|_?score)?|CL[MP]|clear|confidence|udm1|probability",
    Role.AUXILIARY: r".*(?:angles?|zenith|azimuth\w*|incidence|unc(?:ertainty)?|_err(?:or)?)|azimuthal\w*|lat(?:itude)?"
    r"|lon(?:gitude)?|auxiliary|doy|dayofyear|count|n_?obs|clear_?count",
    Role.THERMAL: r".*temp(?:erature)?|BT",
    Role.INDEX: "index",
    Role.ELEVATION: r"(?:canopy_)?height|altitude|slope",
    Role.REFLECTIVE: r"reflective|(?:SR_)?B\d{1,2}A?|sur_refl_b\d+",
}
"""These count only as a band's whole name."""
PERIOD = r"\d{4}(?:-\d\d){1,2}"
_TRIMMINGS = rf"^(?:nbart?|oa)_|_(?:median|mean|min|max|mode|first|last|p\d\d?\d?|{PERIOD})$"
"""What Digital Earth Australia, Earth Engine's reducers and a series' periods add to a name."""


@functools.lru_cache(maxsize=4096)
def bare_name(name: str | None) -> str:
    """B4 for B4_median."""
    return re.sub(_TRIMMINGS, "", (name or "").strip(), flags=re.IGNORECASE)


def name_key(name: str | None) -> str:
    """The same for two spellings of one name, such as B4, b04 and B4_median."""
    return re.sub(r"(?<![\d.])0+(?=\d)", "", bare_name(name).lower())


def common_name(name: str | None) -> str | None:
    key = re.sub(r"[\s_-]", "", bare_name(name).lower())
    key = _SPELLINGS.get(key, key)
    return key if key in COLOURS else None


def is_numbered(name: str | None) -> bool:
    """Whether it is a sensor's name for a band, such as B8A or SR_B4."""
    return bool(name and re.fullmatch(_NUMBERED, bare_name(name), re.IGNORECASE))


@functools.lru_cache(maxsize=4096)
def role_of(name: str | None) -> Role:
    """As far as a name alone shows it."""
    if common := common_name(name):
        return Role.THERMAL if COLOURS[common] >= _LEAST_THERMAL else Role.REFLECTIVE
    patterns = (*_ROLES.items(), *_VAGUER_ROLES.items()) if name else ()
    return next((role for role, words in patterns if re.fullmatch(words, bare_name(name), re.IGNORECASE)), Role.UNKNOWN)


def name_in_file(stem: str) -> str | None:
    """The band or layer that a file's name mentions. Of several, the last counts."""
    colours = "|".join([r"red[_ -]edge\d?", *sorted({*COLOURS, *_SPELLINGS}, key=len, reverse=True)])
    patterns = (rf"(?:^|[_.\- ])({words})(?=$|[_.\- ])" for words in (*_ROLES.values(), _NUMBERED, colours))
    found = [match for pattern in patterns for match in re.finditer(pattern, stem, re.IGNORECASE)]
    if found and role_of(found[0][1]) == Role.QUALITY and stem.upper().endswith("_B00"):  # As in MSK_CLASSI_B00.
        return found[0][1]
    return max(found, key=lambda match: match.end())[1] if found else None


def identified(band: Band) -> Band:
    """With the common name, role and level that its name and wavelength show, where metadata has not settled them."""
    common, role = band.common_name or common_name(band.name), band.role
    if role == Role.UNKNOWN:
        role = role_of(common or band.name)
        if band.wavelength and role not in (Role.QUALITY, Role.AUXILIARY, Role.INDEX):
            role = Role.THERMAL if band.wavelength >= _LEAST_THERMAL else Role.REFLECTIVE
    level = SURFACE if (band.name or "").upper().startswith("SR_B") else band.level
    is_same = (common, role, level) == (band.common_name, band.role, band.level)
    return band if is_same else replace(band, common_name=common, role=role, level=level)


def declared(bands: Sequence[Band], names: Sequence[str], scene: str) -> list[Band]:
    """The bands as `--band-names` describes them."""
    names = names[: len(bands)] if not any(names[len(bands) :]) else names
    if len(names) != len(bands):
        raise InputError(f"--band-names lists {len(names)}, but {scene} has {len(bands)} bands: name each in turn")
    found = []
    for band, name in zip(bands, names, strict=True):
        if stated := re.fullmatch(r"([\d.]+)nm", name):
            band = replace(band, wavelength=float(stated[1]), common_name=None, role=Role.UNKNOWN)
        elif name:
            band = replace(band, name=name, common_name=None, role=Role.UNKNOWN)
        found.append(band)
    return found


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
    if found := bands_named(name, bands):
        return found
    names = [f"{band.name} ({band.common_name})" if band.common_name else band.name for band in bands if band.name]
    has = f"it has {listed(names, 24)}" if names else "its bands have no names, which --band-names gives"
    raise InputError(f"{scene} has no band named {name}: {has}")


def bands_named(name: str, bands: Sequence[Band]) -> list[int]:
    """Those with that very name, or else with another spelling of it, or else with that common name."""
    key, common = name_key(name), common_name(name)
    tests = (
        lambda band: name.strip().lower() == (band.name or "").strip().lower(),
        lambda band: key == name_key(band.name),
        lambda band: key == name_key(band.name).removeprefix("sr_"),
        lambda band: common and band.common_name == common,
        lambda band: {common, band.common_name} == {"nir", "nir08"},
    )
    return next(filter(None, ([index for index, band in enumerate(bands) if test(band)] for test in tests)), [])
