"""Describe an xarray DataArray or Dataset, as rioxarray and odc-stac make them. xarray itself is never imported."""

import math
import numbers
import re
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from kmr.errors import InputError
from kmr.scene.scene import Scene, check_limits
from kmr.sources.axes import axis_order, role_of, settle_axes
from kmr.sources.band_names import named
from kmr.sources.bands import Band, to_nanometres
from kmr.sources.formats.envi import to_number
from kmr.sources.grid import Georeference, Grid, even_steps
from kmr.sources.readers.array import ArrayReader
from kmr.sources.readers.lazy import LazyReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader

_WAVELENGTHS = ("wavelength", "wavelengths", "center_wavelength")
_STATED_WAVELENGTH = re.compile(r"(\d+\.?\d*) (nanometers|micrometers)", re.IGNORECASE)
"""As GDAL puts it in a band's name."""


def describe_xarray(source: Any, axes: str | None) -> Scene:
    """A Dataset's rasters are the bands of one scene, in turn."""
    if not hasattr(source, "data_vars"):
        return _describe(source, axes, {}, is_band=False)
    rasters = [variable for variable in source.data_vars.values() if variable.ndim >= 2]
    if not rasters:
        raise InputError("the Dataset has no variable with rows and columns")
    parts = [_describe(each, axes, source.attrs, is_band=len(rasters) > 1) for each in rasters]
    for part in parts:
        parts[0].require_same_grid(part)
    reader = StackReader.of([part.reader for part in parts], parts[0].grid) if len(parts) > 1 else parts[0].reader
    check_limits("the Dataset", reader.shape)
    bands = tuple(band for part in parts for band in part.bands)
    return replace(parts[0], name="the Dataset", stem="array", bands=bands, reader=reader)


def _describe(array: Any, axes: str | None, shared: dict, is_band: bool) -> Scene:
    name = f"the DataArray {array.name}" if array.name else "the DataArray"
    roles = {dim: role_of(str(dim)) for dim, size in array.sizes.items() if size == 1}
    idle = [dim for dim, role in roles.items() if role == "band" or (not role and array.ndim > 3)]
    array = array.squeeze(idle[: max(0, array.ndim - 2)])
    if "time" in array.dims and (is_band or array.ndim > 3):
        raise InputError(
            f"{name} has {array.sizes['time']} times: choose one with .isel(time=0), or take .median('time')"
        )
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
        raise InputError(
            f"{name} must hold real numbers in bands, rows and columns, not {array.dtype} {dict(array.sizes)}"
        )
    order = _order(array, axes, name)
    where, notes = _georeference(array, order[-2:], shared | array.attrs)
    grid = Grid(array.sizes[order[-2]], array.sizes[order[-1]], where)
    check_limits(name, (array.size // grid.size, grid.rows, grid.cols))
    reader: Reader = LazyReader(array.variable, order, grid)
    if array.chunks is None and getattr(array.variable, "_in_memory", True):
        values = array.transpose(*order).values
        reader = ArrayReader(values if values.ndim == 3 else values[None], grid)
    return Scene(name, "array", _bands(array, order, reader.dtypes), reader, notes=notes)


def _order(array: Any, axes: str | None, name: str) -> tuple[Any, ...]:
    """The dimensions of the bands, if there is one, and of the rows and the columns."""
    dims = array.dims
    if array.ndim == 2:
        return dims[::-1] if (role_of(str(dims[0])), role_of(str(dims[1]))) == ("x", "y") else dims
    if axes or not any(role_of(str(dim)) for dim in dims):  # Unnamed axes are as a plain array's.
        return tuple(dims[axis] for axis in axis_order(axes or "band,y,x"))
    lengths = {array.coords[key].size for key in _WAVELENGTHS if key in array.coords}
    return tuple(dims[axis] for axis in settle_axes(name, array.shape, list(map(str, dims)), lengths))


def _georeference(array: Any, dims: tuple[Any, ...], facts: dict) -> tuple[Georeference, tuple[str, ...]]:
    """The coordinates count for more than a stored transform, which slicing leaves as it was."""
    keys = [array.encoding.get("grid_mapping"), facts.get("grid_mapping"), "spatial_ref", "crs"]
    mapping: dict = next((array.coords[key].attrs for key in keys if key in array.coords), {})
    text = mapping.get("crs_wkt") or mapping.get("spatial_ref") or facts.get("crs")
    is_degrees = str(dims[1]).lower() in ("lon", "longitude")
    try:
        crs = CRS.from_user_input(str(text)) if text else CRS.from_epsg(4326) if is_degrees else None
        stored = Affine.from_gdal(*map(float, mapping["GeoTransform"].split())) if "GeoTransform" in mapping else None
    except (ValueError, TypeError) as error:
        raise InputError(f"the georeferencing of the xarray object cannot be read: {error}") from error
    if not all(dim in array.coords and array[dim].dtype.kind in "iuf" for dim in dims):
        return Georeference(crs, stored), ()
    ys, xs = (array[dim].values for dim in dims)
    coordinates = (dims[0], ys), (dims[1], xs)
    down, across = _axis(ys, stored and (stored.f, stored.e)), _axis(xs, stored and (stored.c, stored.a))
    if not (down and across):
        return Georeference(coordinates=coordinates), ("its coordinates are uneven, so the maps have no geotransform",)
    is_counting = not crs and down == across and down in ((0, 1), (-0.5, 1))
    transform = None if is_counting else Affine(across[1], 0, across[0], 0, down[1], down[0])
    return Georeference(crs, transform, coordinates=coordinates), ()


def _axis(centers: Any, stored: tuple[float, float] | None) -> tuple[float, float] | None:
    """The first pixel's edge and the step. Where they agree with those `stored`, those are the more exact."""
    steps = even_steps(centers) if len(centers) > 1 else stored and (float(centers[0]), stored[1])
    if not steps:
        return None
    edge = steps[0] - steps[1] / 2
    is_same = (
        stored and math.isclose(stored[1], steps[1], rel_tol=1e-6) and abs(stored[0] - edge) < 1e-4 * abs(steps[1])
    )
    return stored if is_same else (edge, steps[1])


def _bands(array: Any, order: tuple[Any, ...], dtypes: tuple[str, ...]) -> tuple[Band, ...]:
    count, facts = len(dtypes), array.attrs

    def each(*keys: Any) -> list[Any]:
        """From a coordinate along the bands, or else an attribute that has a value for each."""
        found = [array.coords[key].values for key in keys if key in array.coords and array.coords[key].size == count]
        found += [listed for key in keys if key in facts and np.size(listed := _listed(facts[key])) == count]
        return np.ravel(found[0]).tolist() if found else [None] * count

    def number(*values: Any) -> float | None:
        return next((float(value) for value in values if isinstance(value, numbers.Real) and value == value), None)

    units = next((array.coords[key].attrs.get("units", "") for key in _WAVELENGTHS if key in array.coords), "")
    nodata, own = number(facts.get("nodata"), facts.get("_FillValue")), array.name if array.dtype.kind != "b" else None
    labels = zip(each(order[0]) if len(order) == 3 else [own or each("band")[0]], each("long_name"), strict=True)
    columns = labels, each(*_WAVELENGTHS), each("bbl", "good_wavelengths"), each("scales"), each("offsets")
    bands = []
    for dtype, names, wavelength, mark, scale, offset in zip(dtypes, *columns, strict=True):
        scale, offset = number(scale, facts.get("scale_factor")), number(offset, facts.get("add_offset"))
        scaling = (None, None) if scale is None and offset is None else (scale or 1.0, offset or 0.0)
        name = next((name for name in names if isinstance(name, str)), None)
        stated = _STATED_WAVELENGTH.search(name or "") if wavelength is None else None
        nanometres = (
            to_nanometres(float(stated[1]), stated[2]) if stated else to_nanometres(number(wavelength) or 0, str(units))
        )
        bands.append(named(Band(dtype, nodata, number(mark) != 0, None, None, nanometres, *scaling), name))
    return tuple(bands)


def _listed(value: Any) -> Any:
    """rioxarray keeps the lists of an ENVI header as text."""
    is_numbers = isinstance(value, str) and "," in value and re.fullmatch(r"[\d.,\s]+", value)
    return list(map(to_number, value.split(","))) if is_numbers else value
