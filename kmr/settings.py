"""The keyword arguments of the public functions, with the types that callers may pass.

Editors read these classes. For `help()`, `documented` spells them out with the defaults and help of `kmr.options`.
"""

import datetime
import inspect
import os
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict, TypeVar

import numpy as np
from rasterio.io import DatasetReader

from kmr.model.model import Model
from kmr.options import FIELDS

F = TypeVar("F", bound=Callable)
PathLike: TypeAlias = str | os.PathLike


class Labelled(Protocol):
    """An xarray DataArray or Dataset."""

    @property
    def coords(self) -> Any: ...


class Geographic(Protocol):
    """A GeoDataFrame, a GeoSeries or a shapely geometry."""

    @property
    def __geo_interface__(self) -> Any: ...


VectorLike: TypeAlias = PathLike | Geographic
RasterLike: TypeAlias = PathLike | DatasetReader | np.ndarray | Labelled
SceneLike: TypeAlias = RasterLike | Sequence[PathLike | DatasetReader | Labelled]


class _DateSettings(TypedDict, total=False):
    bands: str | Sequence[int | str] | None
    band_names: str | Sequence[str | float | None] | None
    nodata: float | Literal["none"] | None
    mask: RasterLike | Sequence[RasterLike] | None
    clouds: Literal["mask", "keep"]
    cloud_buffer: float | str | None
    aoi: VectorLike | None
    bounds: str | Sequence[float] | None
    res: float | None
    series: bool
    period: str | None
    ortho: bool
    axes: str | Sequence[str] | None
    scale: float | None
    offset: float | None
    threads: int | None
    memory: int | str | None


class InfoSettings(_DateSettings, total=False):
    mosaic: bool
    start: str | datetime.date | None
    end: str | datetime.date | None
    scheduler: str | None


class FitSettings(InfoSettings, total=False):
    k: int | Literal["auto"] | None
    method: Literal["paper", "spatial"]
    init: Literal["informed", "random", "kmeans++"]
    init_clip: float
    centers: PathLike | np.ndarray | Sequence[Sequence[float]] | None
    reference: RasterLike | VectorLike | None
    field: str | None
    unlabelled: float | None
    seed: int
    restarts: int
    convergence: float
    max_iter: int
    reject_sigma: float
    reject: bool
    weights: str | Mapping[str, float] | Sequence[float] | None
    blur_bands: int | None
    standardize: bool
    distance: Literal["euclidean", "angle"]
    mnf: int | None


class LegendSettings(InfoSettings, total=False):
    max_reject: float


class _MapSettings(TypedDict, total=False):
    connectivity: Literal[4, 8]
    min_size: int | str
    format: Literal["GTiff", "COG", "ENVI"]
    co: Mapping[str, str] | Sequence[str]
    table: bool
    band_stats: bool
    polygons: bool
    simplify: float | None
    preview: bool
    rgb: str | Sequence[int | str] | None


class ApplySettings(LegendSettings, _MapSettings, total=False):
    keep_rejects: bool
    merge: int | Literal["auto"] | None
    merge_scale: float
    levels: str | Sequence[float] | None
    parcels: VectorLike | None
    field: str | None
    composite: bool
    confidence: bool


class ChangeSettings(_DateSettings, _MapSettings, total=False):
    k: int | None
    seed: int
    model: Model | PathLike | None
    max_reject: float


class SegmentSettings(FitSettings, ApplySettings, total=False):
    model: Model | PathLike | None


def documented(function: F) -> F:
    """List a function's `**settings: Unpack[...]` one by one, in its signature and at the end of its docstring."""
    signature = inspect.signature(function)
    *own, settings = signature.parameters.values()
    types = typing.get_args(settings.annotation)[0].__annotations__
    names = [name for name in FIELDS if name in types]
    keyword = inspect.Parameter.KEYWORD_ONLY
    listed = [inspect.Parameter(name, keyword, default=FIELDS[name].default, annotation=types[name]) for name in names]
    function.__signature__ = signature.replace(parameters=[*own, *listed])  # type: ignore[attr-defined]
    lines = (f"    {name}: {FIELDS[name].metadata['help']}" for name in names)
    function.__doc__ = "\n".join([inspect.cleandoc(function.__doc__ or ""), *lines])
    return function
