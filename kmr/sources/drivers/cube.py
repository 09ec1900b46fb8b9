"""NetCDF, HDF5 and Zarr files, and xarray objects. All go to the one interpreter in `cf`, which loads only then."""

import contextlib
import os
import re
from dataclasses import replace
from typing import Any

from kmr.errors import InputError, has_extra
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.standins import Location
from kmr.sources.drivers.driver import Driver, Hints, Place
from kmr.sources.formats import envi
from kmr.sources.formats.integrity import check_archive
from kmr.sources.source import Origin, Source
from kmr.sources.stems import dataset_stem

_STARTS = (b"\x89HDF\r\n", b"CDF\x01", b"CDF\x02", b"MATLAB 7.3")


class CubeDriver(Driver):
    def open_place(self, place: Place, hints: Hints) -> Source | None:
        """Without the `cubes` extra, and for a plane that nothing places, GDAL reads these files too."""
        if not _is_cube_file(place):
            return None
        from kmr.sources.cf.files import FileCube
        from kmr.sources.cf.interpreting import interpret

        check_archive(names.file_of(place.location.file))
        origin = Origin(place.shown, dataset_stem(place.name), identity=names.identity(place.name))
        path = place.whole.rpartition(place.file)[2].strip('":/')
        location = Location(place.file, place.location.is_copied)
        with contextlib.closing(FileCube(location, hints.time)) as cube, cube.reading():
            if not (variables := cube.measurements(origin.name, path)):
                return None
            listed = tuple(cube.subdataset(origin.name, each.path) for each in variables if len(variables) > 1)
            origin = origin._replace(drivers=(cube.driver,), subdatasets=listed)
            raster = interpret(cube, variables, origin, hints.axes, hints.ortho)
        return Source.of(replace(raster, origin=raster.origin.standing_on(*place.files)))

    def open_object(self, given: Any, hints: Hints) -> Source | None:
        if not _is_labelled(given):
            return None
        from kmr.sources.cf.interpreting import interpret
        from kmr.sources.cf.labelled import LabelledCube

        cube = LabelledCube(given)
        return Source.of(interpret(cube, cube.measurements(), Origin(cube.name, "array"), hints.axes, hints.ortho))

    def open_dates(self, given: Any, hints: Hints) -> list[Source] | None:
        if not (_is_cube_file(given) if isinstance(given, Place) else _is_labelled(given)):
            return None
        from kmr.sources.cf.files import FileCube
        from kmr.sources.cf.labelled import LabelledCube
        from kmr.sources.cf.times import times_of

        if isinstance(given, Place):
            location = Location(given.file, given.location.is_copied)
            with contextlib.closing(FileCube(location)) as cube, cube.reading():
                _, dates = times_of(cube, given.shown)
            sources = [self.open_place(given, hints._replace(time=index)) for index in range(len(dates))]
        else:
            axis, dates = times_of(labelled := LabelledCube(given), labelled.name)
            sources = [self.open_object(given.isel({axis: n}) if axis else given, hints) for n in range(len(dates))]
        return [
            replace(source, origin=source.origin._replace(date=date))
            for source, date in zip(sources, dates, strict=True)
            if source
        ]


def _is_labelled(given: Any) -> bool:
    """Whether it is an xarray object. xarray itself is never imported."""
    return any(kind.__module__.startswith("xarray.") for kind in type(given).__mro__)


def _is_cube_file(place: Place) -> bool:
    is_other_subdataset = place.is_subdataset and not re.match(r"(NETCDF|HDF5|ZARR):", place.whole, re.IGNORECASE)
    if is_other_subdataset or envi.is_header(place.file):
        return False
    return _is_container(names.file_of(place.location.file), place.shown) and has_extra("cubes")


def _is_container(file: str, name: str) -> bool:
    if os.path.isdir(file) or not exists(file):
        return os.path.isdir(file)
    with open_file(file) as opened:
        start = opened.read_at(0, 16)
    if start.startswith(b"MATLAB 5.0"):
        raise InputError(
            f"{name} is in MATLAB's old format, which cannot be read in parts: save it again with -v7.3, or give "
            "kmr.segment the array from scipy.io.loadmat with axes='y,x,band'"
        )
    return start.startswith(_STARTS) and not envi.header_of(file)
