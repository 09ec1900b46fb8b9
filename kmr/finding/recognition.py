"""Which files are scenes, and which are sidecars, kmr's own outputs or something else."""

import contextlib
import functools
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from kmr.errors import InputError
from kmr.files.access import LocalFile
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.publish import staging_folder
from kmr.files.sidecars import sidecars
from kmr.files.standins import Location
from kmr.finding.searching import is_folder_scene
from kmr.outputs.map_formats import is_own_map
from kmr.outputs.summary import model_name, stored_summary, summary_name
from kmr.sources.formats import envi
from kmr.sources.opening import DRIVERS, product_driver

_RASTER_SUFFIXES = {".tif", ".tiff", ".vrt", ".jp2", ".png", ".jpg", ".jpeg", ".img", ".bsq", ".bil", ".bip", ".pix"}
_RASTER_SUFFIXES |= {".ntf", ".nitf", ".nc", ".h5", ".he5", ".hdf", ".gtiff", ".lan", ".ers", ".j2k", ".nc4", ".hdf5"}
"""These are scenes even when they do not open, so that a damaged one fails by name."""
_OTHER_SUFFIXES = re.compile(
    r"\.(xml|ovr|msk|aux|rrd|prj|(?!raw)[a-z0-9]{2}w|wld|rpb|imd|sta|enp|sli|qml|json|geojson|csv|tsv|txt|md|log|html"
    r"|pdf|shp|shx|dbf|cpg|md5|sha256|sh|py|part|partial|filepart|tmp|crdownload|old\d*(-wal|-shm|-journal)?|bak)$",
    re.IGNORECASE,
)
_OUTPUT_NAME = re.compile(
    r"(.*)_(?:(?:classes|change|regions)\.(?:tif|img|hdr)|(?:levels|confidence|composite|clear)\.tif|preview\.png|regions\.gpkg)",
    re.DOTALL,
)


class Recogniser:
    """Lists each folder and reads each summary at most once, so that a search takes linear time."""

    def __init__(self, takes_band_files: bool) -> None:
        """With `takes_band_files`, as under `--stack`, a product's loose files are rasters like any other."""
        self._products = functools.cache(
            (lambda folder: _Products(set(), set())) if takes_band_files else _loose_products
        )
        self._by_stem = functools.cache(_names_by_stem)
        self._summary = functools.lru_cache(maxsize=8)(stored_summary)

    def scene_of(self, path: str, is_named: bool) -> str | None:
        """The scene that a file stands for. One that was named is given the benefit of the doubt."""
        folder, name = os.path.split(path)
        suffix = os.path.splitext(name)[1].lower()
        if not os.path.exists(path):
            return path if is_named or suffix in _RASTER_SUFFIXES else None
        if not os.path.isfile(path):
            return path if is_named or is_folder_scene(path) else None
        if self._is_output(Path(folder), name):
            return None
        products = self._products(folder)
        if name in products.metadata:
            return path
        if name in products.files and (not is_named or suffix in (".xml", ".json")):
            return None
        if suffix != ".json" and (is_named or not _OTHER_SUFFIXES.search(name)) and product_driver(path):
            return path
        if envi.is_header(name):
            return self._data_of(path)
        if suffix in _RASTER_SUFFIXES or (
            suffix in envi.DATA_SUFFIXES and suffix != ".sli" and envi.header_beside(path)
        ):
            return path
        if _OTHER_SUFFIXES.search(name):
            return None
        return path if (is_named and suffix != ".gpkg") or _opens_by_itself(path) else None

    def _data_of(self, header_path: str) -> str | None:
        try:
            header = envi.read_header(header_path)
            if header and "spectral library" in header.file_type:
                return None
            return envi.data_beside(header_path, lambda folder, stem: self._by_stem(folder)[stem.lower()])
        except (InputError, OSError):
            # It will fail by name, unless its data files are scenes in their own right.
            siblings = (header_path[:-4] + suffix for suffix in envi.DATA_SUFFIXES)
            return None if any(map(os.path.isfile, siblings)) else header_path

    def _is_output(self, folder: Path, name: str) -> bool:
        """A user's own `farm_classes.tif` is a scene, whatever else kmr has written for `farm`."""
        if not (match := _OUTPUT_NAME.fullmatch(name)):
            return False
        stem = match[1]
        is_under_way = staging_folder(folder, stem).exists()
        if summary := self._summary(folder, stem):
            return name in summary.outputs or (is_under_way and is_own_map(folder / name))
        if (folder / summary_name(stem)).exists():
            return True
        return (is_under_way or (folder / model_name(stem)).exists()) and (
            name.endswith((".png", ".gpkg")) or is_own_map(folder / name)
        )


class _Products(NamedTuple):
    """Those whose files lie loose in one folder."""

    metadata: set[str]
    """One file's name for each."""
    files: set[str]
    """The names of all their others."""


def _loose_products(folder: str) -> _Products:
    listed, found = os.listdir(folder or "."), _Products(set(), set())
    for driver in DRIVERS:
        for metadata, files in driver.loose_products(
            folder, [name for name in listed if name not in found.files]
        ).items():
            found.metadata.add(metadata)
            found.files.update(files)
    return found


def _names_by_stem(folder: str) -> dict[str, list[str]]:
    """A folder's names, under each of their beginnings that ends at a dot."""
    found = defaultdict(list)
    for name in sorted(os.listdir(folder or ".")):
        for end in re.finditer(r"\.|$", name):
            found[name[: end.start()].lower()].append(name)
    return found


def _opens_by_itself(path: str) -> bool:
    """Whether GDAL takes a file with an unusual name for a raster. One with a header is found by that header."""
    with contextlib.suppress(InputError):
        if envi.header_beside(path) or not all(map(os.path.isfile, sidecars(path))):
            return False
        with LocalFile(path) as file:
            # GDAL reads some tables as rasters, and some XML files as orders to call a server.
            if not path.lower().endswith(".xyz") and re.match(rb"\s*([<{\d#\"+-]|$)[\t-~]*$", file.read_at(0, 64)):
                return False
        location = Location(os.path.abspath(path))
        settings = {"GDAL_DISABLE_READDIR_ON_OPEN": "YES"}
        with gdal_session("no raster"), gdal_settings(settings), open_dataset(location.opened) as dataset:
            return bool(dataset.count or dataset.subdatasets)
    return False
