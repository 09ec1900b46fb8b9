"""Check the values of options, as typed on a command line or passed from Python."""

import calendar
import contextlib
import datetime
import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from kmr.errors import UsageError

_WAVELENGTHS = re.compile(r"(\d+\.?\d*) ?(nm|[uµ]m)? ?(?:\.\.|-) ?(\d+\.?\d*) ?(nm|[uµ]m)", re.IGNORECASE)

_MOST_LEVELS = 32


def flag(name: str) -> str:
    return {"k": "-k", "reject": "--no-reject"}.get(name, "--" + name.replace("_", "-"))


def whole_number(name: str, value: Any, low: int, high: float = math.inf, words: tuple[str, ...] = ()) -> Any:
    """Check an integer that may be typed as text, or one of `words`."""
    if isinstance(value, str):
        value = value.strip().lower()
        if value in words:
            return value
        value = int(value) if re.fullmatch(r"[0-9]{1,30}", value) else value
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        raise UsageError(f"{flag(name)} takes {' or '.join([f'a whole number {span}', *words])}, not {value!r}")
    return int(value)


def real_number(name: str, value: Any, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low <= float(value) <= high:
        raise UsageError(f"{flag(name)} takes a number from {low:g} to {high:g}, not {value!r}")
    return float(value)


def choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if str(value).lower() == choice.lower():
            return choice
    raise UsageError(f"{flag(name)} takes one of {', '.join(choices)}, not {value!r}")


def _words(text: str) -> list[str]:
    return re.split(r"[,;\s]+", text.strip(" ,;"))


def parse_ranges(name: str, value: Any, high: int) -> tuple[int, ...]:
    """`1..100,120` or `1-100`, or a list of numbers, as distinct numbers in the order given."""
    if not isinstance(value, str):
        return each(value, lambda item: whole_number(name, item, 1, high))
    found: dict[int, None] = {}
    for part in _words(re.sub(r" ?(\.\.|-) ?", "-", " ".join(value.split()))):
        ends = [whole_number(name, end, 1, high) for end in part.split("-")]
        if len(ends) > 2 or ends[0] > ends[-1]:
            raise UsageError(f"{flag(name)} takes rising ranges such as 1..100,120, not {part!r}")
        found |= dict.fromkeys(range(ends[0], ends[-1] + 1))
    return tuple(found)


def parse_bands(value: Any, high: int) -> tuple[int | str, ...]:
    """Numbers from 1, names as they were typed, and ranges of wavelength in the form `2000nm..2400nm`."""
    found: list[int | str] = []
    for item in [value] if isinstance(value, str) or not isinstance(value, Iterable) else value:
        if not isinstance(item, str):
            found.append(whole_number("bands", item, 1, high))
            continue
        for part in re.split(r"[,;]", item.strip(" ,;")):
            if span := _WAVELENGTHS.fullmatch(part.strip()):
                low, high_end = (
                    float(span[n]) * (1 if (span[n + 1] or span[4]).lower() == "nm" else 1000) for n in (1, 3)
                )
                if low > high_end:
                    raise UsageError(f"--bands takes rising ranges such as 2000nm..2400nm, not {part!r}")
                found.append(f"{low:g}nm..{high_end:g}nm")
            elif not re.search(r"[^\W\d]", part):
                found += parse_ranges("bands", part, high)
            else:
                found += [part.strip()]
    return tuple(dict.fromkeys(found)) or parse_ranges("bands", "", high)


def parse_rgb(value: Any, high: int) -> tuple[int | str, ...]:
    """Three bands as `parse_bands` takes them, or as wavelengths such as `650nm`. One may be repeated."""
    items = (
        re.split(r"[,;]" if re.search("[,;]", value) else r"\s+", value.strip()) if isinstance(value, str) else value
    )
    bands = [band for item in items for band in parse_bands(item, high)] if isinstance(items, Iterable) else []
    if len(bands) != 3:
        raise UsageError(f"--rgb takes three bands, such as 4,3,2 or nir,red,green or 860nm,650nm,550nm, not {value!r}")
    return tuple(bands)


def parse_band_names(value: Any) -> tuple[str, ...]:
    """Names as they were typed, and wavelengths in the form `490nm`. An empty name leaves its band as it is."""
    if isinstance(value, str):
        value = re.split(r"[,;]" if re.search("[,;]", value) else r"\s+", value.strip("[]() \r\n"))
    if not isinstance(value, Iterable):
        raise UsageError(f"--band-names takes a name or a wavelength for each band, not {value!r}")
    found = []
    for name in ("" if item is None else str(item).strip("'\" \r\n\t") for item in value):
        if stated := re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(nm|[uµ]m)?", name, re.IGNORECASE):
            is_micrometres = stated[2].lower() != "nm" if stated[2] else float(stated[1]) < 100
            name = f"{float(stated[1]) * (1000 if is_micrometres else 1):.10g}nm"
        found.append(name)
    return tuple(found)


def parse_weights(value: Any) -> tuple[str, ...]:
    """Each as `ROLE=NUMBER`, or each as a bare number."""
    if isinstance(value, Mapping):
        value = [f"{role}={weight}" for role, weight in value.items()]
    items = _words(re.sub(r"\s*[=:]\s*", "=", value)) if isinstance(value, str) else value
    found = []
    for item in items if isinstance(items, Iterable) else [items]:
        role, equals, weight = str(item).lower().rpartition("=")
        found.append(f"{role}{equals}{real_number('weights', as_float(weight), 0, 1e6):g}")
    if len({"=" in each for each in found}) != 1:
        raise UsageError(f"--weights takes ROLE=NUMBER pairs, or a number for each role in turn, not {value!r}")
    return tuple(found)


def parse_distance(value: Any) -> str:
    """`--cloud-buffer`, as text that ends in `m` or `px`."""
    found = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+) *(k?m|px|pixels?)?", str(value).strip().lower())
    if not found:
        raise UsageError(f"--cloud-buffer takes metres or pixels, such as 60, 60m or 6px, not {value!r}")
    unit = found[2] or "m"
    return f"{float(found[1]) * (1000 if unit == 'km' else 1):.10g}{'px' if unit[0] == 'p' else 'm'}"


def parse_date(name: str, value: Any) -> str:
    """As YYYY-MM-DD. A month or a year stands for its first day or, for `--end`, its last."""
    text = str(value).strip()
    found = re.fullmatch(r"(\d{4})(?:[-/.]?(\d\d?)(?:[-/.]?(\d\d?)(?:[T ]\d.*)?)?)?", text)
    with contextlib.suppress(ValueError):
        if found:
            year, month = int(found[1]), int(found[2] or (12 if name == "end" else 1))
            day = int(found[3] or (calendar.monthrange(year, month)[1] if name == "end" else 1))
            return datetime.date(year, month, day).isoformat()
    raise UsageError(f"{flag(name)} takes a date such as 2023-04-01 or 2023-04, not {text!r}")


def parse_period(value: Any) -> str:
    """`month`, `all`, or a number of days in the form `16d`."""
    found = re.fullmatch(r"(month|all)(?:ly)?|0*([1-9]\d{0,3}) ?(?:d|days?)?", str(value).strip().lower())
    if not found:
        raise UsageError(f"--period takes month, all or a number of days such as 16d, not {value!r}")
    return found[1] or f"{found[2]}d"


def parse_bounds(value: Any) -> tuple[float, ...]:
    try:
        west, south, east, north = map(float, _words(value.strip("[]() ")) if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise UsageError(f'--bounds takes four numbers, "WEST SOUTH EAST NORTH", not {value!r}') from None
    if not (-math.inf < west < east < math.inf and -math.inf < south < north < math.inf):
        raise UsageError(f"--bounds needs west before east and south before north, not {value!r}")
    return west, south, east, north


def parse_axes(value: Any) -> str:
    spellings = {"bands": "band", "row": "y", "rows": "y", "col": "x", "cols": "x"}
    words = [
        spellings.get(word.lower(), word.lower())
        for word in (_words(value) if isinstance(value, str) else map(str, value))
    ]
    if sorted(words) != ["band", "x", "y"]:
        raise UsageError(f"--axes takes band, y and x in the file's order, such as y,x,band, not {value!r}")
    return ",".join(words)


def parse_masks(value: Any) -> tuple:
    return tuple(map(path_or_same, value if isinstance(value, list | tuple) else [] if value is None else [value]))


def format_bands(bands: Iterable[int]) -> str:
    """The inverse of `parse_ranges`."""
    ranges: list[list[int]] = []
    for band in bands:
        if ranges and band == ranges[-1][1] + 1:
            ranges[-1][1] = band
        else:
            ranges.append([band, band])
    return ",".join(str(low) if low == high else f"{low}-{high}" for low, high in ranges)


def parse_nodata(value: Any) -> float | str:
    """A finite number, or `none`. NaN and infinities are always nodata, so naming them leaves nothing to replace."""
    if isinstance(value, str) and value.strip().lower() == "none":
        return "none"
    try:
        number = float(value)
    except (TypeError, ValueError):
        raise UsageError(f"--nodata takes a number or none, not {value!r}") from None
    return number if math.isfinite(number) else "none"


def parse_creation_options(value: Mapping[str, Any] | Iterable[str]) -> dict[str, str]:
    if isinstance(value, Mapping):
        value = [f"{name}={setting}" for name, setting in value.items()]
    parsed = {}
    for item in [value] if isinstance(value, str) else value:
        name, equals, setting = item.partition("=")
        if not equals or not re.fullmatch(r"\w+", name.strip()):
            raise UsageError(f"--co takes NAME=VALUE, not {item!r}")
        parsed[name.strip().upper()] = setting.strip()
    return parsed


def parse_memory(value: int | str) -> int:
    """Bytes. As with schedulers, `2GB`, `2G` and `2GiB` all mean 2 x 1024^3."""
    if not isinstance(value, str):
        return whole_number("memory", value, 1)
    match = re.fullmatch(r"\s*(\d{1,15}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])i?)?b?\s*", value, re.IGNORECASE)
    if not match:
        raise UsageError(f"--memory takes a size such as 768MB or 2GB, not {value!r}")
    return int(float(match[1]) * 1024 ** " kmgt".index((match[2] or " ").lower()))


def each(value: Any, check: Callable[[Any], Any]) -> tuple:
    items = _words(value) if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(map(check, items))) or (check(""),)


def as_float(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+\.?\d*|\.\d+", value) else value


def path_or_same(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def parse_min_size(value: Any) -> int | str:
    """Pixels, or an area as text that ends in `m2`."""
    text = re.sub(r"\^2|²", "2", str(value).strip().lower())
    area = re.fullmatch(r"((?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?) *(m2|km2|ha)", text)
    if area and 0 < float(area[1]) < 1e30:
        return f"{float(area[1]) * {'m2': 1, 'ha': 1e4, 'km2': 1e6}[area[2]]:.15g}m2"
    try:
        return whole_number("min_size", value, 1, 2**40)
    except UsageError:
        raise UsageError(f"--min-size takes a whole number of pixels or an area such as 0.5ha, not {value!r}") from None


def parse_levels(value: Any) -> tuple[float, ...]:
    levels = sorted(each(value, lambda item: real_number("levels", as_float(item), 1e-9, 1e9)))
    if len(levels) > _MOST_LEVELS:
        raise UsageError(f"--levels takes at most {_MOST_LEVELS} scales")
    return tuple(levels)
