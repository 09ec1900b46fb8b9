"""Where a cube lies: by its coordinates, by a transform that it states, or by a lookup table as EMIT has."""

import contextlib
import math
import re
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from kmr.errors import InputError, require_extra
from kmr.sources.cf.cube import Axes, Cube
from kmr.sources.formats.containers import Variable
from kmr.sources.grid import Georeference, Grid, even_steps
from kmr.sources.readers.array import ArrayReader
from kmr.sources.readers.lookup import LookupReader
from kmr.sources.source import Mask, Raster

_WGS84 = CRS.from_epsg(4326)
_COUNTING = ((-0.5, 1), (0, 1), (0.5, 1))
"""The edges and steps of coordinates that merely count the pixels."""
Axis = tuple[float, float]
"""The first pixel's edge, and the step."""


def georeference_of(cube: Cube, variable: Variable, axes: Axes) -> tuple[Georeference, bool, list[str]]:
    """Also whether the rows are to be read in reverse, and any notes.

    Coordinates count for more than a stated transform, which slicing leaves as it was.
    """
    shape = variable.array.shape[axes.y], variable.array.shape[axes.x]
    mapping = cube.nearest(variable, variable.attributes.get("grid_mapping")) or cube.named("spatial_ref|crs")
    facts = cube.attributes.get("", {}) | variable.attributes | (mapping.attributes if mapping else {})
    ys, xs = (cube.nearest(variable, variable.dimensions[axis]) for axis in (axes.y, axes.x))
    try:
        crs, stated = _crs(cube, facts, xs), facts.get("GeoTransform")
        stated = stated and Affine.from_gdal(*map(float, stated.split() if isinstance(stated, str) else stated))
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"the georeferencing of {variable.name or 'the array'} cannot be read: {error}") from error
    if not (
        ys
        and xs
        and (*ys.array.shape, *xs.array.shape) == shape
        and {ys.array.dtype.kind, xs.array.dtype.kind} <= set("iuf")
    ):
        return Georeference(crs if stated else None, stated, geolocation=cube.geolocation(shape)), False, []
    coordinates = () if cube.is_file else ((ys.name, np.ravel(ys.values())), (xs.name, np.ravel(xs.values())))
    unit = _metres_per_unit(xs, crs, facts)
    down, across = _axis(ys, unit, stated and (stated.f, stated.e)), _axis(xs, unit, stated and (stated.c, stated.a))
    if not (down and across):
        where = Georeference(geolocation=cube.geolocation(shape), coordinates=coordinates)
        return where, False, ["its coordinates are uneven, so the maps have no geotransform"]
    if not crs and down == across and down in _COUNTING:
        return Georeference(coordinates=coordinates), False, []
    if not stated and (pixel := _pixel_of_corners(cube, facts, xs, across, down)):
        across, down = (across[0] + pixel[0] / 2, across[1]), (down[0] + pixel[1] / 2, down[1])
    if is_flipped := cube.is_file and down[1] > 0:
        down = down[0] + down[1] * shape[0], -down[1]
    return (
        Georeference(crs, Affine(across[1], 0, across[0], 0, down[1], down[0]), coordinates=coordinates),
        is_flipped,
        [],
    )


def on_the_ground(raster: Raster, cube: Cube, is_wanted: bool) -> Raster:
    """With `is_wanted`, a swath goes through its lookup table."""
    facts, tables = cube.attributes.get("", {}), [cube.named(f"glt_{axis}") for axis in "yx"]
    if not (tables[0] and tables[1] and "geotransform" in facts) or raster.grid.georeference.transform is not None:
        return raster
    if not is_wanted:
        note = "the maps are in the sensor's geometry: --ortho puts them on the ground"
        return replace(raster, origin=raster.origin.noting(note))
    table = np.nan_to_num([each.values() for each in tables if each]).astype(np.int32).clip(0)
    if table[0].max() > raster.grid.rows or table[1].max() > raster.grid.cols:
        raise InputError(f"{raster.name}: its lookup table points beyond the cube, as if that had been cropped")
    crs = CRS.from_user_input(facts.get("spatial_ref") or _WGS84)
    grid = Grid(table.shape[1], table.shape[2], Georeference(crs, Affine.from_gdal(*facts["geotransform"])))
    is_seen = ArrayReader((table[:1] > 0) & (table[1:] > 0), grid)
    return replace(raster, reader=LookupReader(raster.reader, table, grid), masks=(Mask(is_seen),))


def _crs(cube: Cube, facts: dict[str, Any], xs: Variable | None) -> Any:
    for text in (facts[key] for key in ("crs_wkt", "spatial_ref", "_CRS", "crs") if facts.get(key)):
        with contextlib.suppress(ValueError):
            return CRS.from_user_input(text.get("wkt") or text.get("url") if isinstance(text, dict) else str(text))
    if "grid_mapping_name" in facts and facts["grid_mapping_name"] != "latitude_longitude":
        require_extra("cubes", "a CRS in CF's parameters")
        import pyproj

        return CRS.from_wkt(pyproj.CRS.from_cf(facts).to_wkt())
    if (code := cube.named("epsg")) and not code.array.shape:  # As stackstac states it.
        return CRS.from_epsg(int(code.values()))
    return _WGS84 if xs and re.match("lon|degrees?_?e", str(xs.attributes.get("units") or xs.name).lower()) else None


def _metres_per_unit(xs: Variable, crs: Any, facts: dict[str, Any]) -> float:
    """For coordinates in kilometres, or in the scan angles of a geostationary satellite."""
    units = str(xs.attributes.get("units")).lower()
    if not crs or crs.linear_units != "metre":
        return 1
    return (
        1000
        if units.startswith(("km", "kilomet"))
        else facts.get("perspective_point_height", 1)
        if units.startswith("rad")
        else 1
    )


def _axis(coordinates: Variable, unit: float, stated: Axis | None) -> Axis | None:
    """Where the coordinates agree with what is `stated`, that is the more exact."""
    facts = coordinates.attributes
    centers = np.ravel(coordinates.values()).astype(np.float64) * facts.get("scale_factor", 1) + facts.get(
        "add_offset", 0
    )
    centers *= unit
    steps = even_steps(centers, coordinates.array.dtype) if len(centers) > 1 else stated and (centers[0], stated[1])
    if not steps:
        return None
    edge, step = float(steps[0] - steps[1] / 2), steps[1]
    is_same = stated and math.isclose(stated[1], step, rel_tol=1e-6) and abs(stated[0] - edge) < 1e-4 * abs(step)
    return stated if is_same else (edge, step)


def _pixel_of_corners(cube: Cube, facts: dict[str, Any], xs: Variable, across: Axis, down: Axis) -> Axis | None:
    """stackstac's coordinates are the pixels' top left corners by default. If these are such: a pixel's two steps."""
    stated, first = facts.get("transform"), float(np.ravel(xs.values())[0])
    if isinstance(stated, Affine):
        edge, pixel = stated.c, (stated.a, stated.e)
    elif cube.named("epsg") and not cube.is_file:  # Its attributes are gone, but it snaps its edges to whole pixels.
        edge, pixel = 0, (across[1], down[1])
    else:
        return None
    return pixel if abs(math.remainder((first - edge) / pixel[0], 1)) < 1e-3 else None
