"""What a variable's attributes and coordinates say of its bands."""

import base64
import math
import re
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.sources.band_names import common_name, role_of
from kmr.sources.bands import Band, Invalid, Role, to_nanometres, to_number
from kmr.sources.cf.cube import Axes, Cube, stored_dtype
from kmr.sources.formats.containers import Variable, plain

_WAVELENGTHS = r"(?!good|bad)(\w*_)?(wave_?lengths?|wvl|wl|lambda)(_\w*)?"
_GOOD_BANDS = r"good_(wavelengths?|bands?)|bbl|bad_band_list"
_DEFAULT_FILL = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_DEFAULT_FILL_OF_FLOATS = 9.969209968386869e36


def wavelength_variables(cube: Cube) -> list[Variable]:
    return [
        each
        for each in cube.variables.values()
        if len(each.array.shape) <= 1
        and each.array.dtype.kind in "iufO"
        and (_is_named(each, _WAVELENGTHS) or str(each.attributes.get("units")) in ("nm", "nanometers", "um"))
        and not re.search("fwhm|width|bandpass", each.name, re.IGNORECASE)
    ]


def role_of_variable(variable: Variable) -> Role:
    is_flags = variable.attributes.keys() & {"flag_values", "flag_masks", "flag_meanings"}
    return Role.QUALITY if is_flags else role_of(variable.name)


def bands_of(cube: Cube, variable: Variable, axes: Axes) -> list[Band]:
    count = 1 if axes.band is None else variable.array.shape[axes.band]
    facts = {key.lower().replace(" ", "_"): value for key, value in variable.attributes.items()}
    own = "band" if axes.band is None else variable.dimensions[axes.band]
    # Lists along the variable's own axis of bands come first. Without named axes, only lengths can tell.
    lists = [each for each in cube.variables.values() if len(each.array.shape) <= 1 and each.array.size == count]
    lists.sort(key=lambda each: (each.name != own, own not in each.dimensions))

    def first(pattern: str) -> Any:
        return next((each.values() for each in lists if _is_named(each, pattern)), None)

    spectral = {each.path for each in wavelength_variables(cube)}
    listed = next((each for each in lists if each.path in spectral), None)
    units = listed.attributes.get("units", listed.attributes.get("Units")) if listed else facts.get("wavelength_units")
    wavelengths = _numbers(listed.values() if listed else facts.get("wavelength", facts.get("wavelengths")), count)
    marks = _numbers(facts.get("bbl") if first(_GOOD_BANDS) is None else first(_GOOD_BANDS), count)
    scales, offsets = (
        _numbers(facts.get(each, facts.get(one)), count)
        for each, one in (("scales", "scale_factor"), ("offsets", "add_offset"))
    )
    is_scaled = cube.is_file or not np.isnan([scales, offsets]).all()
    dtype, colours = stored_dtype(variable), _texts(first("common_name"), count)
    nodata, invalid = _missing(facts, dtype, cube.default_fill)
    role = role_of_variable(variable)
    role = role if role in (Role.QUALITY, Role.AUXILIARY) else Role.UNKNOWN  # A band's own name says the rest.
    bands = []
    for n, name in enumerate(_names(variable, _texts(first(re.escape(own or "")), count), axes)):
        stated = re.search(r"(\d+\.?\d*) (nanometers|micrometers)", name or "", re.IGNORECASE)  # As GDAL names a band.
        wavelength = to_nanometres(wavelengths[n], str(units or ""))
        wavelength = wavelength or (to_nanometres(float(stated[1]), stated[2]) if stated else None)
        band = Band(
            kernel_dtype(dtype).name,
            nodata,
            good=bool(marks[n] != 0),
            name=name,
            wavelength=wavelength,
            scale=np.nan_to_num(scales[n]).item() or 1.0 if is_scaled else None,
            offset=np.nan_to_num(offsets[n]).item() if is_scaled else None,
            common_name=common_name(colours[n]),
            role=role,
            invalid=invalid,
        )
        bands.append(band)
    return bands


def _is_named(variable: Variable, pattern: str) -> bool:
    return bool(re.fullmatch(pattern, variable.name, re.IGNORECASE))


def _names(variable: Variable, labels: list[str | None], axes: Axes) -> list[str | None]:
    """From the coordinate of the bands, or else a plane's own name, or else rioxarray's `long_name` for each band."""
    if variable.array.dtype.kind == "b":  # The result of a comparison keeps the name of what was compared.
        return [None] * len(labels)
    own = variable.name if axes.band is None and variable.name != "band_data" else None
    described = _texts(variable.attributes.get("long_name"), len(labels))
    return [label or own or long for label, long in zip(labels, described, strict=True)]


def _texts(value: Any, count: int) -> list[str | None]:
    texts = list(map(plain, np.ravel(np.array(value, object)).tolist()))
    return [text if isinstance(text, str) else None for text in texts] if len(texts) == count else [None] * count


def _numbers(value: Any, count: int) -> Array:
    """From one for all bands, or one each, with NaN for none. A float32 gives the decimal that it was written from."""
    listed = value.split(",") if isinstance(value, str) else np.ravel(value).tolist()  # rioxarray keeps ENVI's as text.
    numbers = np.array(list(map(to_number, listed)) if len(listed) in (1, count) else [np.nan])
    with np.errstate(over="ignore"):
        is_single = np.array_equal(numbers.astype(np.float32), numbers, equal_nan=True)
    return np.broadcast_to((numbers.astype(np.float32).astype(str) if is_single else numbers).astype(np.float64), count)


def _missing(facts: dict[str, Any], dtype: np.dtype, has_default: bool) -> tuple[float | None, Invalid | None]:
    """The nodata value, and what else netCDF4-python would mask."""

    def stored(*keys: str) -> list[float]:
        values = [number for key in keys if key in facts for number in _stored_values(facts[key])]
        return [
            each + 2 ** (8 * dtype.itemsize) if dtype.kind == "u" and -math.inf < each < 0 else each for each in values
        ]

    markers = stored("_fillvalue", "missing_value", "data_ignore_value", "nodata")
    default = _DEFAULT_FILL_OF_FLOATS if dtype.kind == "f" else _DEFAULT_FILL.get(dtype.str[1:])
    if has_default and default and "_fillvalue" not in facts and "_unsigned" not in facts and markers:
        markers.append(default)
    limits = stored("valid_range") or [*(stored("valid_min") or [-math.inf]), *(stored("valid_max") or [math.inf])]
    low, high = (min(limits), max(limits)) if len(limits) == 2 else (-math.inf, math.inf)
    is_physical = any(np.asarray(facts[key]).dtype.kind == "f" for key in facts if key.startswith("valid_"))
    if is_physical and dtype.kind in "iu" and np.size(scale := facts.get("scale_factor", 1)) == 1 and scale:
        low, high = sorted((limit - facts.get("add_offset", 0)) / scale for limit in (low, high))
        low, high = low - 0.5, high + 0.5
    outside: list[float]
    if dtype.kind in "iu":
        outside = [end for end in (np.iinfo(dtype).min, np.iinfo(dtype).max) if not low <= end <= high]
    else:
        outside = [math.nan] if math.isfinite(low) or math.isfinite(high) else []
    markers = list(dict.fromkeys(markers))
    if not (markers or outside):
        return default if has_default and "_unsigned" not in facts else None, None
    others = tuple(marker for marker in markers[1:] if not math.isnan(marker))
    return float([*markers, *outside][0]), Invalid(others, low, high) if others or outside else None


def _stored_values(value: Any) -> list[float]:
    if isinstance(value, str) and value.endswith("="):  # Zarr 3, as xarray writes it: a float64 in base 64.
        value = np.frombuffer(base64.b64decode(value), "<f8")
    return [] if value is None else [to_number(each) for each in np.ravel(value).tolist()]
