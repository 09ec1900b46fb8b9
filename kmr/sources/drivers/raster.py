"""Whatever GDAL opens. kmr reads ENVI and plain TIFFs itself, and refuses what GDAL would misread."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags

from kmr.errors import InputError, has_extra, require_extra
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.remote import with_retries
from kmr.files.sidecars import files_behind, is_vrt, sidecars
from kmr.files.standins import Location
from kmr.sources.drivers.band_tags import date_of, describe_bands
from kmr.sources.drivers.driver import Driver, Hints, Place
from kmr.sources.drivers.pictures import all_pages, as_viewed
from kmr.sources.formats import envi
from kmr.sources.formats.integrity import HIDES_FAILED_READS, check_archive, check_dataset
from kmr.sources.formats.tiff import TiffImage
from kmr.sources.grid import Georeference, Grid
from kmr.sources.readers.derived import ComputedReader
from kmr.sources.readers.gdal import GdalGapReader, GdalReader, Opener
from kmr.sources.readers.raw import RawReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.readers.tiff import TiffReader
from kmr.sources.source import ContainerError, Origin, Raster, Source, check_limits
from kmr.sources.stems import dataset_stem, is_named_whole

_LOSSY = ("JPEG", "YCbCr JPEG", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_CUBE_DRIVERS = ("netCDF", "HDF5", "HDF5Image", "Zarr")


class RasterDriver(Driver):
    def open_place(self, place: Place, hints: Hints) -> Source:
        return Source.of(open_by_gdal(place, hints))

    def open_object(self, given: Any, hints: Hints) -> Source | None:
        """An open rasterio dataset. A plain file's is opened again by name, so that many threads can read it."""
        if not hasattr(given, "dataset_mask") or given.closed:
            return None
        with gdal_session(f"cannot read {given.name}", source=given.name):
            if type(given).__name__ == "DatasetReader" and os.path.isfile(given.name) and not given.options:
                return self.open_place(Place(given.name), hints)
            raster = _describe(given, given.name, Opener(Location(given.name), borrowed=given), None)
            return Source.of(_stamped(raster, None))


def open_by_gdal(place: Place, hints: Hints, is_of_product: bool = False) -> Raster:
    """A file, an ENVI header, or anything else that GDAL opens by name. Needs a GDAL session.

    A server is not asked for the sidecars of a product's file, since the product's metadata says what they would.
    """
    name, axes = place.name, hints.axes
    if is_of_product and place.is_remote:
        files = [names.outer_file(place.whole)]
        location = Location(place.whole, is_copied=names.is_packed(place.whole) and not hints.is_cropped)
        opener = Opener(location, {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}, tuple(files))
        check_archive(location.file)
        raster = with_retries(location.opened, lambda: _describe_by_gdal(name, opener, None, axes))
    else:
        files, location = place.files, place.location
        raster = _describe_location(name, location, files, axes)
    hides_failures = raster.origin.drivers[0] in HIDES_FAILED_READS and isinstance(raster.reader, GdalReader)
    if hides_failures and names.is_remote(location.opened):
        raster = _describe_location(name, Location(place.whole, is_copied=True), files, axes)
    return _stamped(raster, names.identity(name))


def _stamped(raster: Raster, identity: str | None) -> Raster:
    origin = raster.origin._replace(identity=identity, files=()).standing_on(*raster.files)
    return replace(raster, origin=origin)


def _require_no_cube(dataset: Any, name: str) -> None:
    """GDAL takes a cube's first axis for its bands, whatever that holds."""
    if dataset.driver in _CUBE_DRIVERS and not has_extra("cubes"):
        shapes = " ".join(dataset.tags(ns="SUBDATASETS").values())
        if dataset.count > 1 or re.search(r"\[\d+x\d+x\d+", shapes):
            require_extra("cubes", f"{name}, a {dataset.driver.removesuffix('Image')} cube,")


def _describe_location(name: str, location: Location, files: list[str], axes: str | None) -> Raster:
    """`files` are those that are known to lie behind it."""
    file = names.file_of(location.file)
    check_archive(file)
    if envi.is_header(file):
        header, data = envi.read_header(file), envi.data_beside(file)
        name = _renamed(name, location.original(file), location.original(data))
        location, file = Location(location.original(data), location.is_copied and names.is_packed(data)), data
        file = location.file
        files = files_behind(location.name)
    else:
        header = envi.header_of(file) if file == location.file else None
    if header and header.file_type != "tiff" and not envi.has_own_format(file):
        return _describe_envi(name, Opener(location, files=tuple(files)), header, file)
    beside = envi.header_beside(file) if not header and exists(file) else None
    header = header or (envi.read_header(beside) if beside else None)
    header = header if header and envi.describes_tiff(header, file) else None
    return with_retries(
        location.opened, lambda: _describe_by_gdal(name, Opener(location, files=tuple(files)), header, axes)
    )


def _renamed(name: str, header: str, data: str) -> str:
    """The data file of a header, spelled as the user spelled the header."""
    old, new = (os.path.basename(names.shown(each)) for each in (header, data))
    return names.shown(name).removesuffix(old) + new


def _describe_envi(name: str, opener: Opener, header: envi.Header, data: str) -> Raster:
    layout, location = header.layout(), opener.location
    check_limits(header.path, layout.shape)
    with envi.open_metadata(header, data) as dataset:
        raster = _describe(dataset, name, opener, header)
    if header.is_gzipped and names.is_remote(data):
        location = Location(data, is_copied=True)
    notes = envi.check_data(header, location.file)
    reader = RawReader(layout, raster.grid, location, header.is_gzipped)
    return replace(raster, reader=reader, gaps=_mask_beside(data, raster.grid), origin=raster.origin.noting(*notes))


def _mask_beside(data: str, grid: Grid) -> Reader | None:
    """The gaps that a .msk file gives, for a raster that GDAL itself does not open."""
    if not exists(file := names.with_suffix(data, ".msk")):
        return None
    opener = Opener(Location(file))
    with open_dataset(opener.location.opened) as dataset:
        shown = GdalReader(dataset, grid, opener)
    return StackReader.of(
        [ComputedReader(StackReader([(shown, band)], grid), _is_zero) for band in shown.whole.bands], grid
    )


def _is_zero(cube: np.ndarray) -> np.ndarray:
    return cube[0] == 0


def _describe_by_gdal(name: str, opener: Opener, header: envi.Header | None, axes: str | None) -> Raster:
    location, image = opener.location, None
    file = names.file_of(location.opened)
    if file == location.opened and exists(file):
        with open_file(file) as stream:
            image = TiffImage.of(stream) if stream.read_at(0, 4) in _TIFF_STARTS else None
    if names.is_remote(file) and not opener.settings:
        for sidecar in (beside := sidecars(file)):
            with open_file(sidecar) as stream:
                stream.preload(0, min(stream.size, 1 << 20))
        if image or (envi.has_own_format(file) and not is_vrt(file)):
            opener = replace(opener, settings=_only_these(file, beside))
    with gdal_settings(opener.settings), open_dataset(location.opened) as dataset:
        # ENVI data may go by a name that usually means another format.
        if dataset.driver == "ENVI" and (own := envi.read_header(next(filter(envi.is_header, dataset.files)))):
            return _describe_envi(name, opener, own, file)
        if dataset.driver == "netCDF" and dataset.transform.is_identity:  # With no coordinates, GDAL turns rows over.
            opener = replace(opener, settings=opener.settings | {"GDAL_NETCDF_BOTTOMUP": "NO"})
        is_described = header and [header.integer(key, 0) for key in ("bands", "lines")] == [
            dataset.count,
            dataset.height,
        ]
        raster = as_viewed(_describe(dataset, name, opener, header if is_described else None), dataset)
        check_dataset(dataset, file)
        _require_no_cube(dataset, raster.name)
        if image and image.has_more and (pages := all_pages(raster, dataset, opener, axes)):
            return pages
    if image and raster.origin.drivers == ("GTiff",):
        if layout := image.layout(raster.shape, raster.reader.dtypes[0]):
            return replace(raster, reader=RawReader(layout, raster.grid, location))
        if chunks := image.chunks(raster.shape, raster.reader.dtypes[0], names.is_remote(file)):
            return replace(raster, reader=TiffReader(chunks, raster.grid, location))
    return raster


def _only_these(file: str, beside: list[str]) -> dict[str, str]:
    """Settings under which GDAL asks a server for no other files. It would take a failed request for a missing one."""
    if not beside:
        return {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
    return {"CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ",".join(os.path.basename(name) for name in (file, *beside))}


def _describe(dataset: Any, name: str, opener: Opener, header: envi.Header | None) -> Raster:
    shown, location = names.shown(name), opener.location
    if not dataset.count:
        if dataset.subdatasets:
            _require_no_cube(dataset, shown)
            raise ContainerError(shown, [_as_named(each, name, location) for each in dataset.subdatasets])
        raise InputError(f"{shown} holds no raster bands")
    check_limits(shown, (dataset.count, *dataset.shape))
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{shown} holds complex numbers: segment their amplitude, DERIVED_SUBDATASET:AMPLITUDE:{shown}"
        )
    flags = [set(band) for band in dataset.mask_flag_enums]
    masked = [not band & {MaskFlags.all_valid, MaskFlags.alpha} and band != {MaskFlags.nodata} for band in flags]
    reported = [names.outer_file(names.absolute(location.original(file))) for file in dataset.files]
    if header:
        reported.insert(0, names.outer_file(location.original(header.path)))
    # Of a VRT's remote tiles, `files_behind` knows the names that open.
    files = [file for file in reported if os.path.isfile(file) or (names.is_remote(file) and dataset.driver != "VRT")]
    grid = Grid(dataset.height, dataset.width, Georeference.of(dataset).relocated(location))
    is_shared = all(MaskFlags.per_dataset in band for band in flags)
    origin = Origin(
        name=shown,
        stem=dataset_stem(name, header is not None and is_named_whole(location.name, location.original(header.path))),
        files=tuple(dict.fromkeys([*opener.files[:1], *files, *opener.files])),
        drivers=(dataset.driver,),
        date=date_of(dataset, header),
        is_lossy=dataset.driver in _LOSSY or dataset.get_tag_item("COMPRESSION", "IMAGE_STRUCTURE") in _LOSSY,
    )
    bands, reader = describe_bands(dataset, header, dataset_stem(name)), GdalReader(dataset, grid, opener)
    return Raster(origin, bands, reader, GdalGapReader(dataset, grid, opener, is_shared) if any(masked) else None)


def _as_named(subdataset: str, name: str, location: Location) -> str:
    """With the container's file spelled as the user spelled it."""
    typed = names.outer_file(name)
    return location.original(subdataset).replace(names.outer_file(location.name), typed, os.path.exists(typed))
