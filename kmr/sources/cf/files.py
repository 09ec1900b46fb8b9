"""A NetCDF, HDF5 or Zarr file: which of its variables are the scene, and how their pixels are read."""

import math
import os
import re
from collections import defaultdict

import numpy as np
from rasterio.crs import CRS

from kmr.files import names
from kmr.files.standins import Location
from kmr.sources.axes import role_of
from kmr.sources.bands import Role
from kmr.sources.cf.cube import Axes, Cube, long_axes, stored_dtype, too_deep
from kmr.sources.cf.spectral import role_of_variable
from kmr.sources.cf.times import at_one_time
from kmr.sources.formats.containers import ContainerFile, Variable
from kmr.sources.formats.raw import Layout
from kmr.sources.grid import Grid
from kmr.sources.missions.known import missions
from kmr.sources.readers.raw import RawReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.variable import VariableReader
from kmr.sources.source import ContainerError

_SPECTRA = re.compile(r"refl|rfl|rad|rdn|rho|rrs|cube", re.IGNORECASE)
_ABOUT_SPECTRA = re.compile(r"unc|err|qual|flag|mask|noise|sigma(?!0)|std", re.IGNORECASE)
_INTERLEAVES = {(0, 1, 2): "bsq", (1, 0, 2): "bil", (2, 0, 1): "bip"}


class FileCube(ContainerFile, Cube):
    is_file = True

    def __init__(self, location: Location, time: int | None = None) -> None:
        """With `time`, it is the file at that index of its axis of time."""
        super().__init__(location.file)
        self._time = time or 0
        if time is not None:
            self.variables = {path: at_one_time(each) for path, each in self.variables.items()}
        has_dimensions = any(each.dimensions[0] for each in self.variables.values() if each.dimensions)
        self.driver = "Zarr" if os.path.isdir(self.file) else "netCDF" if has_dimensions else "HDF5"
        """GDAL's name for the format."""
        self._location, self.default_fill = location, self.driver == "netCDF"
        with self.reading():
            self.mission = next(filter(None, (mission.as_cf(self) for mission in missions())), None)

    def subdataset(self, file: str, path: str) -> str:
        kind = self.driver.upper()
        return f'{kind}:"{file}":' + (f"//{path.replace(' ', '_')}" if kind == "HDF5" else f"/{path}")

    def measurements(self, name: str, path: str) -> list[Variable]:
        """The variable at `path`. With none: the one evident cube, one for each spectrometer, or a plane for each band.

        It is empty if GDAL is to read the file.
        """
        rasters = [each for each in self.variables.values() if self._is_raster(each)]
        if path:  # GDAL writes spaces as underscores, and may leave out the groups.
            keys, wanted = {each.path.replace(" ", "_"): each for each in rasters}, path.replace(" ", "_")
            found = [keys[wanted]] if wanted in keys else [keys[key] for key in keys if key.endswith(f"/{wanted}")]
            return found if len(found) == 1 else []
        cubes, planes = ([each for each in rasters if (len(long_axes(each)) > 2) == kind] for kind in (True, False))
        measured = [each for each in cubes if not _describes_others(each)] or cubes
        likely = [each for each in measured if _SPECTRA.search(each.name)] or measured
        flat = [each for each in self.variables.values() if len(long_axes(each)) == 2]
        if max(map(_size, likely), default=0) <= max(map(_size, flat), default=0):
            return _on_one_grid(planes)
        if _are_spectrometers(likely):
            return likely
        largest = [each for each in likely if 4 * _size(each) > max(map(_size, likely))]
        if len(largest) > 1:
            raise ContainerError(name, [self.subdataset(name, each.path) for each in cubes])
        if len(long_axes(largest[0])) > 3:
            raise too_deep(name, largest[0])
        return largest

    def reader(self, variable: Variable, axes: Axes, grid: Grid, is_flipped: bool) -> Reader:
        dtype, places = stored_dtype(variable), [-1 if axis is None else axis for axis in axes]
        interleave = _INTERLEAVES.get(tuple(np.argsort(np.argsort(places)).tolist()))
        if variable.offset is None or not interleave or is_flipped or dtype.name == "float16":
            return VariableReader(self._location, variable, dtype, axes, grid, is_flipped, self._time)
        shape = 1 if axes.band is None else variable.array.shape[axes.band], grid.rows, grid.cols
        return RawReader(Layout(variable.offset, dtype, shape, interleave), grid, self._location)

    def geolocation(self, shape: tuple[int, int]) -> dict[str, str]:
        """With it, gdalwarp -geoloc places a swath's maps."""
        arrays = [self.named(pattern) for pattern in ("lon(gitude)?", "lat(itude)?")]
        if self.driver == "Zarr" or not all(each and each.array.shape == shape for each in arrays):
            return {}
        tags = {"SRS": CRS.from_epsg(4326).to_wkt(), "GEOREFERENCING_CONVENTION": "PIXEL_CENTER"}
        file = names.shown(self._location.name).encode(errors="backslashreplace").decode()
        for axis, unit, array in zip("XY", ("PIXEL", "LINE"), filter(None, arrays), strict=True):
            # Through the HDF5 driver, since the NetCDF one would turn the arrays over.
            tags[f"{axis}_DATASET"] = f'HDF5:"{file}"://{array.path.replace(" ", "_")}'
            tags |= {f"{axis}_BAND": "1", f"{unit}_OFFSET": "0", f"{unit}_STEP": "1"}
        return tags

    def _is_raster(self, variable: Variable) -> bool:
        """A plane is one only if coordinates place it. GDAL knows other ways to place one, such as HDF-EOS's."""
        long = long_axes(variable)
        if variable.array.dtype.kind not in "iuf" or len(long) < 2:
            return False
        if len(long) > 2:
            return sum(variable.array.shape[axis] > 1 for axis in long) > 1
        return all(self.nearest(variable, variable.dimensions[axis]) for axis in long) and {
            role_of(variable.dimensions[axis]) for axis in long
        } == {"x", "y"}


def _size(variable: Variable) -> int:
    return math.prod(variable.array.shape)


def _describes_others(variable: Variable) -> bool:
    return bool(_ABOUT_SPECTRA.search(variable.name)) or role_of_variable(variable) in (Role.QUALITY, Role.AUXILIARY)


def _on_one_grid(planes: list[Variable]) -> list[Variable]:
    """All of them, if they share their group and their axes. Otherwise the user must choose."""
    grids = defaultdict(list)
    for each in planes:
        grids[each.path.rpartition("/")[0], *sorted(str(each.dimensions[n]) for n in long_axes(each))].append(each)
    return planes if len(grids) == 1 else []


def _are_spectrometers(cubes: list[Variable]) -> bool:
    """Whether several cubes have the same rows and columns, and each has an axis of bands of its own."""
    spatial = {tuple(name for name in each.dimensions if role_of(name) != "band") for each in cubes}
    spectral = {name for each in cubes for name in each.dimensions if role_of(name) == "band"}
    return len(spectral) == len(cubes) > 1 and len(spatial) == 1 and all(len(long_axes(each)) == 3 for each in cubes)
