"""Tell NetCDF, HDF5 and Zarr files by their first bytes, and hand them to `cubes`, which needs its extra."""

import os
import re
from typing import Any

from kmr.errors import InputError, has_extra, require_extra
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.standins import Location
from kmr.scene.scene import Scene
from kmr.sources.formats import envi
from kmr.sources.formats.integrity import check_archive
from kmr.sources.stems import dataset_stem

_STARTS = (b"\x89HDF\r\n", b"CDF\x01", b"CDF\x02", b"MATLAB 7.3")
_SUBDATASET = re.compile(r"(NETCDF|HDF5|ZARR):", re.IGNORECASE)
_DRIVERS = ("netCDF", "HDF5", "HDF5Image", "Zarr")


def describe_container(name: str, location: Location, axes: str | None, ortho: bool) -> Scene | None:
    """None for any other file, and for a variable that is no cube: GDAL reads those."""
    file = names.file_of(location.name)
    is_other_subdataset = file != location.name and not _SUBDATASET.match(location.name)
    if (
        is_other_subdataset
        or envi.is_header(file)
        or not _is_container(names.file_of(location.file), name)
        or not has_extra("cubes")
    ):
        return None
    from kmr.sources.cf.cube import describe_cube

    check_archive(names.file_of(location.file))
    path = location.name.rpartition(file)[2].strip('":/')
    return describe_cube(names.shown(name), dataset_stem(name), Location(file, location.is_copied), path, axes, ortho)


def require_no_cube(dataset: Any, name: str) -> None:
    """GDAL takes a cube's first axis for its bands, whatever that holds."""
    if dataset.driver in _DRIVERS and not has_extra("cubes"):
        shapes = " ".join(dataset.tags(ns="SUBDATASETS").values())
        if dataset.count > 1 or re.search(r"\[\d+x\d+x\d+", shapes):
            require_extra("cubes", f"{name}, a {dataset.driver.removesuffix('Image')} cube,")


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
