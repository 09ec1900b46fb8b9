"""Describe one raster file from its metadata, and refuse what kmr would misread."""

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.remote import with_retries
from kmr.files.sidecars import files_behind, is_vrt, sidecars
from kmr.files.stamps import stamp_file
from kmr.files.standins import Location
from kmr.scene.scene import ContainerError, Scene, check_limits
from kmr.sources.drivers.band_tags import describe_bands
from kmr.sources.drivers.cube import describe_container, require_no_cube
from kmr.sources.drivers.pictures import all_pages, as_viewed
from kmr.sources.formats import envi
from kmr.sources.formats.integrity import HIDES_FAILED_READS, check_archive, check_dataset
from kmr.sources.formats.tiff import TiffImage
from kmr.sources.grid import Georeference, Grid
from kmr.sources.readers.derived import FlagReader
from kmr.sources.readers.gdal import GdalGapReader, GdalReader, Opener
from kmr.sources.readers.raw import RawReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.readers.tiff import TiffReader
from kmr.sources.stems import dataset_stem, is_named_whole

_LOSSY = ("JPEG", "YCbCr JPEG", "WEBP")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COPIED_STARTS = (b"CDF", b"PCIDSK", b"RUU CROSS", b"\x1f\x8b")
"""Classic NetCDF, PCIDSK and PCRaster, whose drivers hide failed reads; and gzip, which cannot be read in parts."""


def describe_raster(
    source: Any, *, axes: str | None = None, ortho: bool = False, is_lean: bool = False, is_cropped: bool = False
) -> Scene:
    """`source` is a file, an ENVI header, anything else that GDAL opens by name, or an open dataset.

    `axes` and `ortho` are the options'. `is_lean` is for a product's files, whose sidecars no server is asked for, and
    `is_cropped` reads a member of a remote archive where it is.
    """
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "dataset_mask") or source.closed:
            raise InputError(f"expected a path, an open rasterio dataset or an array, not {source!r:.80}")
        is_plain_file = type(source).__name__ == "DatasetReader" and os.path.isfile(source.name) and not source.options
        if is_plain_file:
            return describe_raster(source.name, axes=axes, ortho=ortho)
        with gdal_session(f"cannot read {source.name}", source=source.name):
            return _stamped(_describe(source, source.name, Opener(Location(source.name), borrowed=source), None))
    name = os.fspath(source)
    try:
        with gdal_session(f"cannot read {names.shown(name)}", source=name):
            return _describe_file(name, axes, ortho, is_lean, is_cropped)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or name}: {error.strerror}") from error


def _describe_file(name: str, axes: str | None, ortho: bool, is_lean: bool, is_cropped: bool) -> Scene:
    if not names.is_virtual(name) and names.file_of(name) == name and not re.match(r"\w{2,}:", name):
        if os.path.isdir(name) and not name.rstrip("/").lower().endswith(".zarr"):
            raise InputError(f"{name} is a folder: use kmr batch for many scenes, or --stack for one file per band")
        if not os.path.getsize(name) and os.path.isfile(name):
            raise InputError(f"{name} is empty")
    whole = names.absolute(name)
    is_lean &= names.is_remote(whole)
    files = [names.outer_file(whole)] if is_lean else files_behind(whole)
    for file in files:
        if not names.is_remote(file) and not os.path.isdir(file):
            open_file(file).close()  # Refuses a pipe, on which GDAL would wait for ever.
    location = Location(whole, names.is_packed(whole) and not is_cropped if is_lean else _needs_copy(whole, files))
    if is_lean:
        opener = Opener(location, {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}, tuple(files))
        check_archive(location.file)
        scene = with_retries(location.opened, lambda: _describe_by_gdal(name, opener, None, axes))
    elif cube := describe_container(name, location, axes, ortho):
        scene = replace(cube, files=tuple(files))
    else:
        scene = _describe_location(name, location, files, axes)
    if (
        scene.drivers[0] in HIDES_FAILED_READS
        and isinstance(scene.reader, GdalReader)
        and names.is_remote(location.opened)
    ):
        scene = _describe_location(name, Location(whole, is_copied=True), files, axes)
    return _stamped(replace(scene, identity=names.identity(name)))


def _stamped(scene: Scene) -> Scene:
    return replace(scene, stamps=[stamp_file(file) for file in scene.files])


def _needs_copy(whole: str, files: list[str]) -> bool:
    """Whether a remote file is to be fetched whole, since GDAL could not be trusted to read it in parts."""
    outer = names.outer_file(whole)
    if not names.is_remote(outer):
        return False
    with open_file(outer) as file:
        if outer != names.file_of(whole) or names.shown(outer).lower().endswith((".nc", ".nc4")):
            return True
        if envi.is_header(outer) or envi.header_of(outer):
            return False
        # GDAL looks for no sidecars behind a signed URL.
        return file.read_at(0, 16).startswith(_COPIED_STARTS) or (
            "?" in outer and outer in files[:1] and len(files) > 1
        )


def _describe_location(name: str, location: Location, files: list[str], axes: str | None) -> Scene:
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


def _describe_envi(name: str, opener: Opener, header: envi.Header, data: str) -> Scene:
    layout, location = header.layout(), opener.location
    check_limits(header.path, layout.shape)
    with envi.open_metadata(header, data) as dataset:
        scene = _describe(dataset, name, opener, header)
    if header.is_gzipped and names.is_remote(data):
        location = Location(data, is_copied=True)
    notes = envi.check_data(header, location.file)
    reader = RawReader(layout, scene.grid, location, header.is_gzipped)
    return replace(scene, reader=reader, gaps=_mask_beside(data, scene.grid), notes=tuple(notes))


def _mask_beside(data: str, grid: Grid) -> Reader | None:
    """The gaps that a .msk file gives, for a raster that GDAL itself does not open."""
    if not exists(file := names.with_suffix(data, ".msk")):
        return None
    opener = Opener(Location(file))
    with open_dataset(opener.location.opened) as dataset:
        shown = GdalReader(dataset, grid, opener)
    return StackReader.of(
        [FlagReader(StackReader([(shown, band)], grid), _is_zero) for band in shown.whole.bands], grid
    )


def _is_zero(cube: np.ndarray) -> np.ndarray:
    return cube[0] == 0


def _describe_by_gdal(name: str, opener: Opener, header: envi.Header | None, axes: str | None) -> Scene:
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
        scene = as_viewed(_describe(dataset, name, opener, header if is_described else None), dataset)
        check_dataset(dataset, file)
        require_no_cube(dataset, scene.name)
        if image and image.has_more and (pages := all_pages(scene, dataset, opener, axes)):
            return pages
    if image and scene.drivers == ("GTiff",):
        if layout := image.layout(scene.shape, scene.reader.dtypes[0]):
            return replace(scene, reader=RawReader(layout, scene.grid, location))
        if chunks := image.chunks(scene.shape, scene.reader.dtypes[0], names.is_remote(file)):
            return replace(scene, reader=TiffReader(chunks, scene.grid, location))
    return scene


def _only_these(file: str, beside: list[str]) -> dict[str, str]:
    """Settings under which GDAL asks a server for no other files. It would take a failed request for a missing one."""
    if not beside:
        return {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
    return {"CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ",".join(os.path.basename(name) for name in (file, *beside))}


def _describe(dataset: Any, name: str, opener: Opener, header: envi.Header | None) -> Scene:
    shown, location = names.shown(name), opener.location
    if not dataset.count:
        if dataset.subdatasets:
            require_no_cube(dataset, shown)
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
    return Scene(
        name=shown,
        stem=dataset_stem(name, header is not None and is_named_whole(location.name, location.original(header.path))),
        bands=describe_bands(dataset, header, dataset_stem(name)),
        reader=GdalReader(dataset, grid, opener),
        gaps=GdalGapReader(dataset, grid, opener, is_shared) if any(masked) else None,
        files=tuple(dict.fromkeys([*opener.files[:1], *files, *opener.files])),
        drivers=(dataset.driver,),
        is_lossy=dataset.driver in _LOSSY or dataset.get_tag_item("COMPRESSION", "IMAGE_STRUCTURE") in _LOSSY,
        has_palette=ColorInterp.palette in dataset.colorinterp,
    )


def _as_named(subdataset: str, name: str, location: Location) -> str:
    """With the container's file spelled as the user spelled it."""
    typed = names.outer_file(name)
    return location.original(subdataset).replace(names.outer_file(location.name), typed, os.path.exists(typed))
