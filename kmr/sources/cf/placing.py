"""Where a cube lies: by CF's coordinates, by NEON's or PRISMA's metadata, or by EMIT's lookup table."""

import contextlib
import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.files import names
from kmr.files.gdal import GDAL_ERRORS, open_dataset
from kmr.files.standins import Location
from kmr.scene.scene import Scene
from kmr.sources.formats.containers import Container, Variable
from kmr.sources.grid import Georeference, Grid, even_steps
from kmr.sources.readers.array import ArrayReader
from kmr.sources.readers.lookup import LookupReader

_WGS84 = CRS.from_epsg(4326)


def driver(container: Container) -> str:
    """GDAL's name for the format."""
    if os.path.isdir(container.file):
        return "Zarr"
    is_netcdf = any(each.dimensions[0] for each in container.variables.values() if each.dimensions)
    return "netCDF" if is_netcdf else "HDF5"


def subdataset(container: Container, file: str, path: str) -> str:
    kind = driver(container).upper()
    return f'{kind}:"{file}":' + (f"//{path.replace(' ', '_')}" if kind == "HDF5" else f"/{path}")


def georeference_of(
    container: Container, cube: Variable, axes: tuple[int, ...], location: Location
) -> tuple[Georeference, bool]:
    """Also whether the rows run northwards, and so are to be read in reverse."""
    shape = cube.array.shape[axes[1]], cube.array.shape[axes[2]]
    if placed := _neon(container) or _prisma(container.attributes.get("", {}), shape):
        return placed, False
    ys, xs = (_nearest(container, cube, cube.dimensions[axis]) for axis in axes[1:])
    down, across = (_even_steps(each, length) for each, length in zip((ys, xs), shape, strict=True))
    if not (down and across and xs):
        return Georeference(geolocation=_geolocation(container, shape, location)), False
    crs = _crs(container, cube, location) or (
        _WGS84 if re.match("lon|degrees?_?e", f"{xs.attributes.get('units') or xs.name}".lower()) else None
    )
    if not crs and (down[0], across) in ((0, (0, 1)), (1, (1, 1))):  # They merely count the pixels.
        return Georeference(), False
    metres = 1000 if str(xs.attributes.get("units")) == "km" and crs and crs.linear_units == "metre" else 1
    top = max(down[0], down[0] + down[1] * (shape[0] - 1)) + abs(down[1]) / 2
    transform = Affine(*(metres * value for value in (across[1], 0, across[0] - across[1] / 2, 0, -abs(down[1]), top)))
    return Georeference(crs, transform), down[1] > 0


def on_the_ground(scene: Scene, container: Container, is_wanted: bool) -> Scene:
    """With `is_wanted`, a swath goes through its lookup table."""
    facts, tables = container.attributes.get("", {}), [_named(container, f"glt_{axis}") for axis in "yx"]
    if not (tables[0] and tables[1] and "geotransform" in facts) or scene.grid.georeference.transform is not None:
        return scene
    if not is_wanted:
        return replace(scene, notes=("the maps are in the sensor's geometry: --ortho puts them on the ground",))
    table = np.nan_to_num([each.values() for each in tables if each]).astype(np.int32).clip(0)
    if table[0].max() > scene.grid.rows or table[1].max() > scene.grid.cols:
        raise InputError(f"{scene.name}: its lookup table points beyond the cube, as if that had been cropped")
    where = Georeference(
        CRS.from_user_input(facts.get("spatial_ref") or _WGS84), Affine.from_gdal(*facts["geotransform"])
    )
    grid = Grid(table.shape[1], table.shape[2], where)
    return replace(
        scene,
        reader=LookupReader(scene.reader, table, grid),
        masks=(ArrayReader((table[:1] > 0) & (table[1:] > 0), grid),),
    )


def _named(container: Container, pattern: str) -> Variable | None:
    return next(
        (each for each in container.variables.values() if re.fullmatch(pattern, each.name, re.IGNORECASE)), None
    )


def _nearest(container: Container, cube: Variable, name: str | None) -> Variable | None:
    """The variable of that name in the cube's group, or in one that holds it."""
    groups = cube.path.split("/")[:-1]
    paths = ("/".join([*groups[:depth], (name or "").lstrip("/")]) for depth in range(len(groups), -1, -1))
    return next(filter(None, map(container.variables.get, paths)), None) if name else None


def _even_steps(coordinates: Variable | None, length: int) -> tuple[float, float] | None:
    """The first pixel's center and the step."""
    if (
        not coordinates
        or coordinates.array.shape != (length,)
        or length < 2
        or coordinates.array.dtype.kind not in "iuf"
    ):
        return None
    values: Array = coordinates.values().astype(np.float64) * coordinates.attributes.get("scale_factor", 1)
    values += coordinates.attributes.get("add_offset", 0)
    return even_steps(values, coordinates.array.dtype)


def _crs(container: Container, cube: Variable, location: Location) -> Any:
    mapping = _nearest(container, cube, cube.attributes.get("grid_mapping")) or _named(container, "spatial_ref|crs")
    stated = [mapping.attributes if mapping else {}, cube.attributes, container.attributes.get("", {})]
    for text in (facts[key] for facts in stated for key in ("crs_wkt", "spatial_ref", "_CRS", "crs") if facts.get(key)):
        with contextlib.suppress(ValueError):
            return CRS.from_user_input(text.get("wkt") or text.get("url") if isinstance(text, dict) else text)
    if mapping and not names.is_remote(location.opened):  # GDAL knows CF's parameters for each projection.
        with (
            contextlib.suppress(*GDAL_ERRORS),
            open_dataset(subdataset(container, location.opened, cube.path)) as dataset,
        ):
            return dataset.crs
    return None


def _geolocation(container: Container, shape: tuple[int, int], location: Location) -> dict[str, str]:
    """GDAL's metadata for arrays of longitude and latitude, with which gdalwarp -geoloc places a swath's maps."""
    arrays = [_named(container, pattern) for pattern in ("lon(gitude)?", "lat(itude)?")]
    if os.path.isdir(container.file) or not all(each and each.array.shape == shape for each in arrays):
        return {}
    tags = {"SRS": _WGS84.to_wkt(), "GEOREFERENCING_CONVENTION": "PIXEL_CENTER"}
    file = names.shown(location.name).encode(errors="backslashreplace").decode()
    for axis, unit, array in zip("XY", ("PIXEL", "LINE"), filter(None, arrays), strict=True):
        # Through the HDF5 driver, since the NetCDF one would turn the arrays over.
        tags[f"{axis}_DATASET"] = f'HDF5:"{file}"://{array.path.replace(" ", "_")}'
        tags |= {f"{axis}_BAND": "1", f"{unit}_OFFSET": "0", f"{unit}_STEP": "1"}
    return tags


def _neon(container: Container) -> Georeference | None:
    """Its Map_Info is ENVI's: the projection, a pixel from 1, that pixel's corner, and the pixel size."""
    info, code = _named(container, "Map_Info"), _named(container, "EPSG.Code")
    if not (info and code):
        return None
    col, row, east, north, width, height = map(float, str(info.values()).split(",")[1:7])
    transform = Affine(width, 0, east - (col - 1) * width, 0, -height, north + (row - 1) * height)
    return Georeference(CRS.from_epsg(int(code.values())), transform)


def _prisma(facts: dict[str, Any], shape: tuple[int, int]) -> Georeference | None:
    """Level 2D gives the centers of its corner pixels."""
    if "Epsg_Code" not in facts or "Product_ULcorner_easting" not in facts:
        return None
    west, north, east, south = (
        float(facts[f"Product_{corner}corner_{axis}"]) for corner in ("UL", "LR") for axis in ("easting", "northing")
    )
    width, height = (east - west) / (shape[1] - 1), (north - south) / (shape[0] - 1)
    return Georeference(
        CRS.from_epsg(int(facts["Epsg_Code"])), Affine(width, 0, west - width / 2, 0, -height, north + height / 2)
    )
