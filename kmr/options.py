"""Every option's default and check, once. The names are those of the command line."""

import math
import numbers
import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from kmr.errors import UsageError

MAX_CLASSES = 10_000
MAX_BANDS = 10_000
MAX_SWEEP_ROWS = 100_000
DEFAULT_CLASSES = 5
MERGE_CLASSES = 11
"""K under `--merge auto`, which wants finer classes than it keeps."""
DEFAULT_TOLERANCE = 2.0
MAX_TOLERANCE = 1000
INITS = ("informed", "random", "kmeans++")
DISTANCES = ("euclidean", "angle")
FORMATS = ("GTiff", "COG", "ENVI")
FURTHER_OUTPUTS = ("table", "band_stats", "polygons", "preview")
FIT_OPTIONS = (
    *("k", "init", "init_clip", "centers", "seed", "restarts", "convergence", "max_iter", "reject_sigma", "reject"),
    *("bands", "blur_bands", "standardize", "distance"),
)
"""The options that a model has already settled."""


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


def _choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    for choice in choices:
        if str(value).lower() == choice.lower():
            return choice
    raise UsageError(f"{flag(name)} takes one of {', '.join(choices)}, not {value!r}")


def _words(text: str) -> list[str]:
    return re.split(r"[,;\s]+", text.strip(" ,;"))


def parse_ranges(name: str, value: Any, high: int) -> tuple[int, ...]:
    """`1..100,120` or `1-100`, or a list of numbers, as distinct numbers in the order given."""
    if not isinstance(value, str):
        return _each(value, lambda item: whole_number(name, item, 1, high))
    found: dict[int, None] = {}
    for part in _words(re.sub(r" ?(\.\.|-) ?", "-", " ".join(value.split()))):
        ends = [whole_number(name, end, 1, high) for end in part.split("-")]
        if len(ends) > 2 or ends[0] > ends[-1]:
            raise UsageError(f"{flag(name)} takes rising ranges such as 1..100,120, not {part!r}")
        found |= dict.fromkeys(range(ends[0], ends[-1] + 1))
    return tuple(found)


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


def _parse_creation_options(value: Mapping[str, Any] | Iterable[str]) -> dict[str, str]:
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


@dataclass(frozen=True, kw_only=True)
class Options:
    """All that shapes a scene's outputs."""

    k: int | Literal["auto"] | None = None
    init: str = "informed"
    init_clip: float = 0.5
    centers: Any = None
    """A CSV file, or an array with a spectrum per row."""
    seed: int = 0
    restarts: int = 1
    convergence: float = 2.0
    max_iter: int = 50
    reject_sigma: float = 3.0
    reject: bool = True
    connectivity: int = 4
    bands: tuple[int, ...] | None = None
    blur_bands: int | None = None
    standardize: bool = False
    distance: str = "euclidean"
    nodata: float | str | None = None
    mask: Any = None
    """A raster file, or an array, whose non-zero pixels are kept."""
    model: Any = None
    """A model file, or a `Model`."""
    min_size: int = 1
    keep_rejects: bool = False
    merge: int | Literal["auto"] | None = None
    merge_scale: float = 1.0
    format: str = "GTiff"
    co: Mapping[str, str] = field(default_factory=dict)
    table: bool = False
    band_stats: bool = False
    polygons: bool = False
    preview: bool = False

    def __post_init__(self) -> None:
        _normalise(
            self,
            k=lambda value: whole_number("k", value, 1, MAX_CLASSES, ("auto",)),
            init=lambda value: _choice("init", value, INITS),
            init_clip=lambda value: real_number("init_clip", value, 0, 49.9),
            seed=lambda value: whole_number("seed", value, 0),
            restarts=lambda value: whole_number("restarts", value, 1, 1000),
            convergence=lambda value: real_number("convergence", value, 0, 100),
            max_iter=lambda value: whole_number("max_iter", value, 1),
            reject_sigma=lambda value: real_number("reject_sigma", value, 0.001, 1e6),
            connectivity=lambda value: int(_choice("connectivity", value, ("4", "8"))),
            bands=lambda value: parse_ranges("bands", value, MAX_BANDS),
            blur_bands=lambda value: whole_number("blur_bands", value, 1),
            distance=lambda value: _choice("distance", value, DISTANCES),
            nodata=parse_nodata,
            min_size=lambda value: whole_number("min_size", value, 1, 2**40),
            merge=lambda value: whole_number("merge", value, 1, 2**40, ("auto",)),
            merge_scale=lambda value: real_number("merge_scale", value, 1e-9, 1e9),
            format=lambda value: _choice("format", value, FORMATS),
            co=_parse_creation_options,
            centers=_path_or_same,
            mask=_path_or_same,
            model=_path_or_same,
        )
        if self.band_stats:
            object.__setattr__(self, "table", True)
        if self.centers is not None and (self.k == "auto" or self.init != Options.init):
            raise UsageError("--centers sets the classes and their start: drop -k auto and --init")
        if self.keep_rejects and not self.merges:
            raise UsageError("--keep-rejects has no effect without --min-size or --merge")
        if self.merge_scale != Options.merge_scale and self.merge != "auto":
            raise UsageError("--merge-scale has no effect without --merge auto")
        if self.model is not None:
            for name in FIT_OPTIONS:
                default, value = getattr(Options, name), getattr(self, name)
                if value is not None if default is None else value != default:
                    raise UsageError(f"--model has already settled {flag(name)}: drop one of them")

    @property
    def classes(self) -> int:
        """K, unless centers, a model or `auto` set it."""
        if isinstance(self.k, int):
            return self.k
        return MERGE_CLASSES if self.merge == "auto" else DEFAULT_CLASSES

    @property
    def merges(self) -> bool:
        return self.min_size > 1 or self.merge is not None

    @property
    def sigma(self) -> float | None:
        return self.reject_sigma if self.reject else None


@dataclass(frozen=True, kw_only=True)
class SweepAxes:
    """The settings that a sweep crosses. Lists may be typed, as in `2..6,8`."""

    k: Any = "2..10"
    init: Any = "informed,random"
    seeds: int = 3
    """Runs of each initialisation that draws at random."""
    convergence: Any = "0.5,1,2,3,5"
    blur_bands: Any = "all,16,4"

    def __post_init__(self) -> None:
        _normalise(
            self,
            k=lambda value: tuple(sorted(parse_ranges("k", value, MAX_CLASSES))),
            init=lambda value: _each(value, lambda item: _choice("init", item, INITS)),
            seeds=lambda value: whole_number("seeds", value, 1, 100),
            convergence=lambda value: _each(value, lambda item: real_number("convergence", _as_float(item), 0, 100)),
            blur_bands=lambda value: _each(value, lambda item: whole_number("blur_bands", item, 1, words=("all",))),
        )
        if len(self.k) * len(self.init) * self.seeds * len(self.convergence) * len(self.blur_bands) > MAX_SWEEP_ROWS:
            raise UsageError(f"a sweep takes at most {MAX_SWEEP_ROWS:,} combinations of settings")


def _each(value: Any, check: Callable[[Any], Any]) -> tuple:
    items = _words(value) if isinstance(value, str) else value if isinstance(value, Iterable) else [value]
    return tuple(dict.fromkeys(map(check, items))) or (check(""),)


def _as_float(value: Any) -> Any:
    return float(value) if isinstance(value, str) and re.fullmatch(r"\d+\.?\d*|\.\d+", value) else value


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a run may use. None of it changes the maps, and None means what the job was granted."""

    threads: int | None = None
    memory: int | None = None
    scheduler: str | None = None

    def __post_init__(self) -> None:
        _normalise(self, threads=lambda value: whole_number("threads", value, 1, 4096), memory=parse_memory)


def _path_or_same(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _normalise(record: Any, **checks: Any) -> None:
    for name, check in checks.items():
        value = getattr(record, name)
        if value is not None or getattr(type(record), name, ...) is not None:
            object.__setattr__(record, name, check(value))


def split_settings(settings: Mapping[str, Any]) -> tuple[Options, Resources]:
    """Sort keyword arguments into the two records."""
    resource_names = {entry.name for entry in fields(Resources)}
    if unknown := settings.keys() - resource_names - {entry.name for entry in fields(Options)}:
        raise UsageError(f"no such option: {', '.join(sorted(unknown))}")
    options = Options(**{name: value for name, value in settings.items() if name not in resource_names})
    return options, Resources(**{name: value for name, value in settings.items() if name in resource_names})
