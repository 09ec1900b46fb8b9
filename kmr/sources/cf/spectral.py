"""What a container says of a cube's bands: by CF's conventions, and by those of EMIT, PACE, NEON and PRISMA."""

import math
import re
from typing import Any

import numpy as np

from kmr.engine.blocks import kernel_dtype
from kmr.sources.band_names import named
from kmr.sources.bands import Band, to_nanometres
from kmr.sources.formats.containers import Container, Variable

_WAVELENGTHS = re.compile(r"(?!good|bad)(\w*_)?(wave_?lengths?|wvl|wl|lambda)(_\w*)?", re.IGNORECASE)
_GOOD_BANDS = re.compile(r"good_(wavelengths?|bands?)|bbl|bad_band_list", re.IGNORECASE)
_MISSIONS = re.compile(r"EMIT|PACE|\bOCI\b|AVIRIS[- ]?\w*")


def wavelength_variables(container: Container) -> list[Variable]:
    return [
        each
        for each in container.variables.values()
        if len(each.array.shape) == 1
        and each.array.dtype.kind in "iuf"
        and (_WAVELENGTHS.fullmatch(each.name) or str(each.attributes.get("units")) in ("nm", "nanometers", "um"))
        and not re.search("fwhm|width|bandpass", each.name, re.IGNORECASE)
    ]


def bands_of(container: Container, cube: Variable, axis: int) -> list[Band]:
    count, facts = (
        cube.array.shape[axis],
        {key.lower().replace(" ", "_"): value for key, value in cube.attributes.items()},
    )
    vectors = [each for each in container.variables.values() if each.array.shape == (count,)]
    vectors.sort(key=lambda each: each.name != cube.dimensions[axis])
    known = [each for each in vectors if each.path in {other.path for other in wavelength_variables(container)}]
    units = str(
        known[0].attributes.get("units", known[0].attributes.get("Units", ""))
        if known
        else facts.get("wavelength_units", "")
    )
    wavelengths = _per_band(known[0].values() if known else facts.get("wavelength", facts.get("wavelengths")), count, 0)
    marks = next((each.values() for each in vectors if _GOOD_BANDS.fullmatch(each.name)), facts.get("bbl"))
    good, scales, offsets = (
        _per_band(marks, count, 1) != 0,
        _per_band(facts.get("scale_factor"), count, 1),
        _per_band(facts.get("add_offset"), count, 0),
    )
    if "Scale_Factor" in cube.attributes:  # NEON's divides, and it gives the water bands as two windows.
        scales = 1 / scales
        for key, window in container.attributes.get(cube.path.rpartition("/")[0], {}).items():
            if key.startswith("Band_Window"):
                good &= (wavelengths < window[0]) | (wavelengths > window[1])
    elif detector := re.search("_HCO/.*/(VNIR|SWIR)_Cube$", cube.path):
        wavelengths, good, scales, offsets = _prisma(container.attributes[""], detector[1].title(), count)
    nodata = next(
        (facts[key] for key in ("_fillvalue", "missing_value", "data_ignore_value", "nodata") if key in facts), None
    )
    labels = [each for each in vectors if each.name == cube.dimensions[axis] and each.array.dtype.kind not in "iuf"]
    names = (
        [
            name.decode(errors="replace") if isinstance(name, bytes) else str(name)
            for name in labels[0].array[...].tolist()
        ]
        if labels
        else [None] * count
    )
    dtype, fill = kernel_dtype(cube.array.dtype).name, _fill_value(nodata, cube.array.dtype)
    return [
        named(
            Band(dtype, fill, bool(is_good), wavelength=to_nanometres(wavelength, units), scale=scale, offset=offset),
            name,
        )
        for name, is_good, wavelength, scale, offset in zip(
            names, good, wavelengths.tolist(), scales.tolist(), offsets.tolist(), strict=True
        )
    ]


def mission_of(container: Container, cube: Variable) -> dict[str, str | None] | None:
    """As `Scene.product`, for the missions that kmr knows."""
    facts = container.attributes.get("", {})
    stated = _MISSIONS.search(
        " ".join(str(facts.get(key, "")) for key in ("instrument", "sensor", "platform", "title"))
    )
    kind = "PRISMA" if "_HCO/" in cube.path else "NEON" if "Scale_Factor" in cube.attributes else stated and stated[0]
    date = facts.get("time_coverage_start") or facts.get("Product_StartTime")
    return (
        {"kind": kind, "platform": str(facts.get("platform") or "") or None, "date": date and str(date)}
        if kind
        else None
    )


def _prisma(facts: dict[str, Any], detector: str, count: int) -> tuple[Any, ...]:
    wavelengths = _per_band(facts.get(f"List_Cw_{detector}"), count, 0)
    good = (_per_band(facts.get(f"List_Cw_{detector}_Flags"), count, 1) != 0) & (wavelengths > 0)
    if f"L2Scale{detector}Max" in facts:
        low, high = (float(facts[f"L2Scale{detector}{end}"]) for end in ("Min", "Max"))
        scale, offset = (high - low) / 65535, low
    else:
        scale, offset = 1 / float(facts.get(f"ScaleFactor_{detector}", 1)), -float(facts.get(f"Offset_{detector}", 0))
    return wavelengths, good, np.full(count, scale), np.full(count, offset)


def _per_band(value: Any, count: int, default: float) -> Any:
    """One number for all bands, or one each. A float32 gives the decimal that it was written from."""
    numbers = np.ravel(default if value is None else value)
    if numbers.dtype.kind not in "biuf" or len(numbers) not in (1, count):
        numbers = np.array([default])
    is_single = numbers.dtype.kind == "f" and (numbers.astype(np.float32) == numbers).all()
    return np.broadcast_to((numbers.astype(np.float32).astype(str) if is_single else numbers).astype(np.float64), count)


def _fill_value(value: Any, dtype: np.dtype) -> float | None:
    if isinstance(value, str) and value.endswith("="):  # Zarr 3, as xarray writes it: a float64 in base 64.
        import base64

        value = np.frombuffer(base64.b64decode(value), "<f8")[0]
    number = None if value is None else float(np.ravel(value)[0])
    is_wrapped = number is not None and dtype.kind == "u" and number < 0 and math.isfinite(number)
    return number + 2 ** (8 * dtype.itemsize) if number is not None and is_wrapped else number
