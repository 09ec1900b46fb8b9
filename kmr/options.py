"""Every option's default, help and check, once. The command line and the API's documentation are made from these."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal

from kmr.errors import UsageError
from kmr.parsing import (
    as_float,
    choice,
    each,
    flag,
    parse_axes,
    parse_band_names,
    parse_bands,
    parse_bounds,
    parse_creation_options,
    parse_date,
    parse_distance,
    parse_levels,
    parse_masks,
    parse_memory,
    parse_min_size,
    parse_nodata,
    parse_period,
    parse_ranges,
    parse_rgb,
    parse_weights,
    path_or_same,
    real_number,
    whole_number,
)

MAX_CLASSES = 10_000
MAX_SPATIAL_CLASSES = 250
MAX_BANDS = 10_000
MAX_SWEEP_ROWS = 100_000
DEFAULT_CLASSES = 5
SPATIAL_COMPONENTS = 12
MERGE_CLASSES = 11
"""K under `--merge auto`, whose coordinates are the principal axes of the centers."""
DEFAULT_TOLERANCE = 2.0
MAX_TOLERANCE = 1000
DEFAULT_SAMPLE, MAX_SAMPLE = 300, 1_000_000
INITS = ("informed", "random", "kmeans++")

Check = Callable[[str, Any], Any]
"""Takes an option's name and value, and returns the value in its one proper form, or refuses it."""


def _option(default: Any, text: str, metavar: str | None = None, check: Check | None = None, **more: Any) -> Any:
    return field(default=default, metadata={"help": text, "metavar": metavar, "check": check, **more})


def _whole(default: Any, text: str, low: int, high: float = math.inf, *words: str, metavar: str = "N") -> Any:
    return _option(
        default, text, "|".join([metavar, *words]), lambda name, value: whole_number(name, value, low, high, words)
    )


def _real(default: float | None, text: str, low: float, high: float, metavar: str) -> Any:
    return _option(default, text, metavar, lambda name, value: real_number(name, value, low, high), type=float)


def _one_of(text: str, *choices: str) -> Any:
    """The first is the default."""
    return _option(choices[0], text, None, lambda name, value: choice(name, value, choices), choices=choices)


def _parsed(text: str, metavar: str, parse: Callable[[Any], Any], default: Any = None, **more: Any) -> Any:
    return _option(default, text, metavar, lambda name, value: parse(value), **more)


def _file(text: str) -> Any:
    return _parsed(text, "FILE", path_or_same)


def _output(text: str) -> Any:
    return _option(False, text, is_output=True)


class _Checked:
    def __post_init__(self) -> None:
        for entry in fields(self):  # type: ignore[arg-type]
            value, check = getattr(self, entry.name), entry.metadata["check"]
            if check and (value is not None or entry.default is not None):
                object.__setattr__(self, entry.name, check(entry.name, value))


@dataclass(frozen=True, kw_only=True)
class Options(_Checked):
    """All that shapes a scene's outputs."""

    k: int | Literal["auto"] | None = _whole(
        None, f"Number of classes.  [default: {DEFAULT_CLASSES}]", 1, MAX_CLASSES, "auto"
    )
    method: str = _one_of(
        "With spatial, classes follow materials and land cover more than brightness.", "paper", "spatial"
    )
    init: str = _one_of("How to choose the first centers.", *INITS)
    init_clip: float = _real(
        0.5, "Share of the darkest and brightest pixels that informed levels ignore.", 0, 49.9, "PERCENT"
    )
    centers: Any = _file("Start from these spectra, one per row.")
    reference: Any = _file("Let these labelled points, polygons or pixels guide the map. Its classes are their labels.")
    unlabelled: float | None = _real(None, "The label that marks what has no label.", -1e30, 1e30, "VALUE")
    seed: int = _whole(0, "For random choices.", 0)
    restarts: int = _whole(1, "Keep the best of this many runs.", 1, 1000)
    convergence: float = _real(2.0, "Stop when at most this share of pixels changes class.", 0, 100, "PERCENT")
    max_iter: int = _whole(50, "Stop after this many iterations.", 1)
    reject_sigma: float = _real(3.0, "Reject pixels further than this many sigmas from their center.", 0.001, 1e6, "N")
    reject: bool = _option(True, "Move outliers to the reject class.", negated="Reject no pixel.")
    connectivity: int = _parsed(
        "Whether pixels that touch by a corner are connected.",
        "4|8",
        lambda value: int(choice("connectivity", value, ("4", "8"))),
        4,
    )
    bands: tuple[int | str, ...] | None = _parsed(
        "Use these bands, such as 1..100,120 or red,B8A or 2000nm..2400nm. Indices too: ndvi, evi, ndwi, ndmi, nbr.",
        "LIST",
        lambda value: parse_bands(value, MAX_BANDS),
    )
    band_names: tuple[str, ...] | None = _parsed(
        "Say what each band is, by name or wavelength, such as blue,green,red,nir.", "LIST", parse_band_names
    )
    weights: tuple[str, ...] | None = _parsed(
        "The say of each role among the bands, such as elevation=0.5. Each has 1 by default.", "LIST", parse_weights
    )
    blur_bands: int | None = _whole(None, "Average neighbouring bands down to this many.", 1)
    standardize: bool = _option(False, "Scale each band to zero mean and unit variance.")
    distance: str = _one_of("With angle, brightness is ignored.", "euclidean", "angle")
    mnf: int | None = _whole(None, "Cluster on this many minimum-noise-fraction components.", 1, MAX_BANDS)
    nodata: float | str | None = _parsed(
        "Replace the declared nodata value and the fill rule.", "VALUE|none", parse_nodata
    )
    mask: tuple = _parsed(
        "Keep this raster's listed values, or else its clear or non-zero pixels. {dir} and {stem} are the scene's.",
        "FILE[:4,5]",
        parse_masks,
        (),
        repeats=True,
    )
    clouds: str = _one_of("Whether a product's clouds and their shadows are left out.", "mask", "keep")
    cloud_buffer: str | None = _parsed(
        "Widen clouds, and what any --mask leaves out, by metres or pixels (6px).  [default: 60, for clouds alone]",
        "DISTANCE",
        parse_distance,
    )
    aoi: Any = _file("Crop to these polygons, in any CRS.")
    bounds: tuple[float, ...] | None = _parsed("Crop to this box, in the scene's CRS.", '"W S E N"', parse_bounds)
    res: float | None = _real(None, "The pixel size, in the units of the scene's CRS.", 1e-12, 1e12, "SIZE")
    mosaic: bool = _option(False, "The files are tiles of one scene.")
    series: bool = _option(False, "The scenes are dates of one place, which are composited into one scene.")
    start: str | None = _option(None, "The first day of the season.", "DATE", parse_date)
    end: str | None = _option(None, "The last day of the season.", "DATE", parse_date)
    period: str | None = _parsed(
        "Each has the median of its clear dates.  [default: month]", "month|all|16d", parse_period
    )
    ortho: bool = _option(False, "Put an EMIT swath on the ground, through its own lookup table.")
    axes: str | None = _parsed("The order of a cube's axes, where the file does not say.", "y,x,band", parse_axes)
    scale: float | None = _real(
        None, "Physical values are stored values times this, plus the offset.", 1e-30, 1e30, "N"
    )
    offset: float | None = _real(None, "See --scale.", -1e30, 1e30, "N")
    max_reject: float = _real(50.0, "Fail a scene if the model rejects more than this share of it.", 0, 100, "PERCENT")
    model: Any = _file("Classify with this model, and fit nothing.")
    min_size: int | str = _parsed(
        "Merge smaller regions into their spectrally nearest neighbour: pixels, or an area in m2, ha or km2.",
        "PIXELS|AREA",
        parse_min_size,
        1,
        type=str,
    )
    keep_rejects: bool = _option(False, "Spare reject regions from merging.")
    merge: int | Literal["auto"] | None = _whole(None, "Merge regions down to N, or to object level.", 1, 2**40, "auto")
    merge_scale: float = _real(1.0, "Make --merge auto merge more (above 1) or less.", 1e-9, 1e9, "FACTOR")
    levels: tuple[float, ...] | None = _parsed(
        "Write nested region maps at these merge scales, such as 0.3,1,3. It implies --merge auto.",
        "LIST",
        parse_levels,
    )
    parcels: Any = _file("Take these polygons as the regions, and give each a class and statistics.")
    field: str | None = _option(
        None, "The column that holds the labels of --reference, or else identifies a parcel.", "NAME"
    )
    format: str = _one_of("Of both maps.", "GTiff", "COG", "ENVI")
    co: Mapping[str, str] = _parsed("A GDAL creation option.", "NAME=VALUE", parse_creation_options, (), repeats=True)
    composite: bool = _output("Write a series' composite, and each pixel's count of clear dates.")
    confidence: bool = _output("Write how clearly each pixel belongs to its class, from 0 to 100.")
    table: bool = _output("Write a CSV row per region, and one per class with its area.")
    band_stats: bool = _output("Write the table with each band's mean and standard deviation.")
    polygons: bool = _output("Write a GeoPackage feature per region.")
    simplify: float | None = _real(
        None,
        "Write polygons, simplified by about this distance. Neighbours still meet.",
        1e-12,
        1e12,
        "DISTANCE",
    )
    preview: bool = _output("Write a picture of the result.")
    rgb: tuple[int | str, ...] | None = _parsed(
        "Write the preview with these three bands as red, green and blue.",
        "LIST",
        lambda value: parse_rgb(value, MAX_BANDS),
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.band_stats:
            object.__setattr__(self, "table", True)
        if self.rgb:
            object.__setattr__(self, "preview", True)
        if self.simplify:
            object.__setattr__(self, "polygons", True)
        if self.parcels is not None:
            if self.merges or self.levels or self.simplify:
                raise UsageError(
                    "--parcels are the regions as they are: drop --min-size, --merge, --levels and --simplify"
                )
            if not (self.table or self.polygons):
                object.__setattr__(self, "table", True)
                object.__setattr__(self, "polygons", True)
        if self.reference is not None:
            self._require_defaults((*_CLUSTERING_OPTIONS, "model"), "--reference")
            object.__setattr__(self, "method", "spatial")
        elif self.unlabelled is not None:
            raise UsageError("--unlabelled has no effect without --reference")
        elif self.field is not None and self.parcels is None:
            raise UsageError("--field has no effect without --reference or --parcels")
        if self.levels and isinstance(self.merge, int):
            raise UsageError("--levels are scales of --merge auto: drop --merge N")
        if self.levels:
            object.__setattr__(self, "merge", "auto")
        if self.centers is not None and (self.k == "auto" or self.init != Options.init):
            raise UsageError("--centers sets the classes and their start: drop -k auto and --init")
        for name in ("start", "end", "period", "composite"):
            if getattr(self, name) and not self.series:
                raise UsageError(f"{flag(name)} has no effect without --series")
        if self.series and self.mosaic:
            raise UsageError("--series joins the tiles of each date by itself: drop --mosaic")
        if self.start and self.end and self.start > self.end:
            raise UsageError(f"--start {self.start} is after --end {self.end}")
        if self.weights and (self.mnf or self.method == "spatial"):
            raise UsageError("--weights has no effect with --mnf or --method spatial, which weigh bands by their noise")
        if self.keep_rejects and not self.merges:
            raise UsageError("--keep-rejects has no effect without --min-size or --merge")
        if self.merge_scale != Options.merge_scale and self.merge != "auto":
            raise UsageError("--merge-scale has no effect without --merge auto")
        if self.max_reject != Options.max_reject and self.model is None:
            raise UsageError("--max-reject has no effect without --model")
        if self.model is not None:
            self._require_defaults(FIT_OPTIONS, "--model")

    def _require_defaults(self, names: tuple[str, ...], settler: str) -> None:
        for name in names:
            default, value = getattr(Options, name), getattr(self, name)
            if value is not None if default is None else value != default:
                raise UsageError(f"{settler} has already settled {flag(name)}: drop one of them")

    @property
    def classes(self) -> int:
        """K, unless centers, a model or `auto` set it."""
        if isinstance(self.k, int):
            return self.k
        return MERGE_CLASSES if self.merge == "auto" else DEFAULT_CLASSES

    @property
    def parcel_field(self) -> str | None:
        return self.field if self.reference is None else None

    @property
    def merges(self) -> bool:
        return self.min_size != 1 or self.merge is not None

    @property
    def sigma(self) -> float | None:
        return self.reject_sigma if self.reject else None


FURTHER_OUTPUTS = tuple(entry.name for entry in fields(Options) if entry.metadata.get("is_output"))
_CLUSTERING_OPTIONS = "k", "init", "init_clip", "centers", "restarts", "convergence", "max_iter", "reject_sigma"
FIT_OPTIONS = (
    *(*_CLUSTERING_OPTIONS, "seed", "reject", "reference", "unlabelled"),
    *("method", "bands", "weights", "blur_bands", "standardize", "distance", "mnf"),
)
"""The options that a model has already settled."""
PIXEL_OPTIONS = (
    "bands",
    "band_names",
    "nodata",
    "mask",
    "clouds",
    "cloud_buffer",
    "aoi",
    "bounds",
    "res",
    "mosaic",
    "series",
    "start",
    "end",
    "period",
    "ortho",
    "axes",
    "scale",
    "offset",
)
"""Those that decide what is read, and which of it counts."""


@dataclass(frozen=True, kw_only=True)
class SweepAxes(_Checked):
    """The settings that a sweep crosses. Lists may be typed, as in `2..6,8`."""

    k: Any = _parsed(
        "Numbers of classes.", "LIST", lambda value: tuple(sorted(parse_ranges("k", value, MAX_CLASSES))), "2..10"
    )
    init: Any = _parsed(
        "Initialisations.",
        "LIST",
        lambda value: each(value, lambda item: choice("init", item, INITS)),
        "informed,random",
    )
    seeds: int = _whole(3, "Runs of each random initialisation.", 1, 100)
    convergence: Any = _parsed(
        "Convergence percentages.",
        "LIST",
        lambda value: each(value, lambda item: real_number("convergence", as_float(item), 0, 100)),
        "0.5,1,2,3,5",
    )
    blur_bands: Any = _parsed(
        "Numbers of bands to blur down to.",
        "LIST",
        lambda value: each(value, lambda item: whole_number("blur_bands", item, 1, words=("all",))),
        "all,16,4",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.k) * len(self.init) * self.seeds * len(self.convergence) * len(self.blur_bands) > MAX_SWEEP_ROWS:
            raise UsageError(f"a sweep takes at most {MAX_SWEEP_ROWS:,} combinations of settings")


@dataclass(frozen=True, kw_only=True)
class Resources(_Checked):
    """What a run may use. None of it changes the maps."""

    threads: int | None = _whole(None, "Default: the cores that the job was granted.", 1, 4096)
    memory: int | None = _parsed("Peak memory, such as 2GB. Default: what the job was granted.", "SIZE", parse_memory)
    scheduler: str | None = _option(None, "Run on this Dask cluster.", "ADDRESS")


FIELDS = {entry.name: entry for entry in (*fields(Options), *fields(Resources))}


def split_settings(settings: Mapping[str, Any]) -> tuple[Options, Resources]:
    """Sort keyword arguments into the two records."""
    resource_names = {entry.name for entry in fields(Resources)}
    if unknown := settings.keys() - FIELDS.keys():
        raise UsageError(f"no such option: {', '.join(sorted(unknown))}")
    options = Options(**{name: value for name, value in settings.items() if name not in resource_names})
    return options, Resources(**{name: value for name, value in settings.items() if name in resource_names})
