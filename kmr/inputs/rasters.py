"""Describe one raster file from its metadata, and refuse what kmr would misread."""

import os
import re
from dataclasses import dataclass, field, replace
from typing import Any

from rasterio.enums import ColorInterp, MaskFlags

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.remote import with_retries
from kmr.files.sidecars import files_behind, is_vrt, sidecars
from kmr.files.standins import Location
from kmr.inputs.bands import describe_bands
from kmr.inputs.formats import envi
from kmr.inputs.formats.integrity import HIDES_FAILED_READS, check_archive, check_dataset
from kmr.inputs.formats.raw import Layout
from kmr.inputs.formats.tiff import TiffImage
from kmr.inputs.grid import Georeference
from kmr.inputs.readers.tiff import Unpacker
from kmr.inputs.selection import Band
from kmr.options import MAX_BANDS

MAX_SIDE = 1_000_000
MAX_PIXELS = 1 << 36
_INTERLEAVES = {"bsq": "band", "bil": "line", "bip": "pixel"}
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_COPIED_STARTS = (b"CDF", b"PCIDSK", b"RUU CROSS", b"\x1f\x8b")
"""Classic NetCDF, PCIDSK and PCRaster, whose drivers hide failed reads; and gzip, which cannot be read in parts."""


class ContainerError(InputError):
    """The file holds several rasters."""

    def __init__(self, name: str, subdatasets: list[str]) -> None:
        self.name = name
        self.subdatasets = subdatasets = [names.shown(subdataset) for subdataset in subdatasets]
        listed = ", ".join(subdatasets[:20]) + ", ... (kmr info lists all)" * (len(subdatasets) > 20)
        super().__init__(f"{name} is a container: name one of its subdatasets, or --stack several: {listed}")


@dataclass(frozen=True)
class Raster:
    name: str
    """As the user gave it, less any credentials."""
    location: Location
    stem: str
    driver: str
    rows: int
    cols: int
    bands: tuple[Band, ...]
    georeference: Georeference
    files: tuple[str, ...]
    chunk: tuple[int, int]
    """The rows and columns that GDAL decodes at once."""
    interleave: str
    """`band`, `line` or `pixel`."""
    is_sequential: bool
    """Whether reading a row means decoding all before it."""
    masks: str | None
    """`shared` or `own`, if the bands have a mask that is neither nodata nor alpha."""
    has_palette: bool
    layout: Layout | None = None
    """Set if the pixels lie uncompressed in `pixel_file`."""
    unpacker: Unpacker | None = None
    is_gzipped: bool = False
    identity: str = ""
    """Of the name that it was given by."""
    open_settings: dict[str, str] = field(default_factory=dict)
    """What GDAL is to be set to while it reads this raster."""
    notes: tuple[str, ...] = ()
    dataset: Any = field(default=None, repr=False)
    """The caller's open dataset, where it cannot be opened again by name."""

    @property
    def pixel_file(self) -> str:
        """The file that `layout` or `unpacker` describes."""
        return "/vsigzip/" * self.is_gzipped + (self.location.opened if self.location.is_copied else self.location.name)

    @property
    def is_mappable(self) -> bool:
        return bool(self.layout and not self.layout.is_padded and not self.pixel_file.startswith("/vsi"))


def check_limits(name: str, shape: tuple[int, ...]) -> None:
    bands, rows, cols = shape
    if bands > MAX_BANDS or max(rows, cols) > MAX_SIDE or rows * cols > MAX_PIXELS:
        raise InputError(
            f"{name} claims {rows:,} rows, {cols:,} columns and {bands:,} bands, but kmr takes at most "
            f"{MAX_SIDE:,} a side, {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands"
        )


def describe_raster(source: Any) -> Raster:
    """`source` is a file, an ENVI header, anything else that GDAL opens by name, or an open dataset."""
    if not isinstance(source, str | os.PathLike):
        if not hasattr(source, "dataset_mask") or source.closed:
            raise InputError(f"expected a path, an open rasterio dataset or an array, not {source!r:.80}")
        is_plain_file = type(source).__name__ == "DatasetReader" and os.path.isfile(source.name) and not source.options
        if is_plain_file:
            return describe_raster(source.name)
        with gdal_session(f"cannot read {source.name}", source=source.name):
            raster = _describe(source, source.name, Location(source.name), None)
        return replace(raster, is_sequential=True, dataset=source)
    name = os.fspath(source)
    try:
        with gdal_session(f"cannot read {names.shown(name)}", source=name):
            return _describe_file(name)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or name}: {error.strerror}") from error


def _describe_file(name: str) -> Raster:
    if not names.is_virtual(name) and names.file_of(name) == name and not re.match(r"\w{2,}:", name):
        if os.path.isdir(name) and not name.rstrip("/").lower().endswith(".zarr"):
            raise InputError(f"{name} is a folder: use kmr batch for many scenes, or --stack for one file per band")
        if not os.path.getsize(name) and os.path.isfile(name):
            raise InputError(f"{name} is empty")
    whole = names.absolute(name)
    files = files_behind(whole)
    for file in files:
        if not names.is_remote(file) and not os.path.isdir(file):
            open_file(file).close()  # Refuses a pipe, on which GDAL would wait for ever.
    location = Location(whole, _needs_copy(whole, files))
    raster = _describe_location(name, location)
    if raster.driver in HIDES_FAILED_READS and not raster.layout and names.is_remote(location.opened):
        raster = _describe_location(name, Location(whole, is_copied=True))
    if raster.location.name != whole:  # It was named by its header.
        files = files_behind(raster.location.name)
    return replace(
        raster, identity=names.identity(name), files=tuple(dict.fromkeys([*files[:1], *raster.files, *files]))
    )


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


def _describe_location(name: str, location: Location) -> Raster:
    file = names.file_of(location.opened if location.is_copied else location.name)
    check_archive(file)
    if envi.is_header(file):
        header, data = envi.read_header(file), envi.data_beside(file)
        name = _renamed(name, location.original(file), location.original(data))
        location, file = location.beside(data), data
    else:
        header = envi.header_of(file) if file == location.name or location.is_copied else None
    if header and header.file_type != "tiff" and not envi.has_own_format(file):
        return _describe_envi(name, location, header, file)
    beside = envi.header_beside(file) if not header and exists(file) else None
    header = header or (envi.read_header(beside) if beside else None)
    header = header if header and header.file_type == "tiff" else None
    return with_retries(location.opened, lambda: _describe_by_gdal(name, location, header))


def _renamed(name: str, header: str, data: str) -> str:
    """The data file of a header, spelled as the user spelled the header."""
    old, new = (os.path.basename(names.shown(each)) for each in (header, data))
    return names.shown(name).removesuffix(old) + new


def _describe_envi(name: str, location: Location, header: envi.Header, data: str) -> Raster:
    layout = header.layout()
    check_limits(header.path, layout.shape)
    with envi.open_metadata(header, data) as dataset:
        raster = _describe(dataset, name, location, header)
    if header.is_gzipped and names.is_remote(data):
        location = Location(data, is_copied=True)
        data = location.opened
    masks = None
    if exists(mask := names.with_suffix(data, ".msk")):
        with open_dataset(Location(mask).opened) as dataset:
            masks = "shared" if dataset.count == 1 else "own"
    files = [names.outer_file(location.name), names.outer_file(location.original(header.path))]
    return replace(
        raster,
        location=location,
        files=tuple(files),
        is_sequential=raster.is_sequential or header.is_gzipped,
        interleave=_INTERLEAVES[layout.interleave] if layout.shape[0] > 1 else "band",
        masks=masks,
        layout=layout,
        is_gzipped=header.is_gzipped,
        notes=tuple(envi.check_data(header, data)),
    )


def _describe_by_gdal(name: str, location: Location, header: envi.Header | None) -> Raster:
    opened, image, settings = location.opened, None, {}
    file = names.file_of(opened)
    if file == opened and exists(file):
        with open_file(file) as stream:
            image = TiffImage.of(stream) if stream.read_at(0, 4) in _TIFF_STARTS else None
    if names.is_remote(file):
        for sidecar in (beside := sidecars(file)):
            with open_file(sidecar) as stream:
                stream.preload(0, min(stream.size, 1 << 20))
        if image or (envi.has_own_format(file) and not is_vrt(file)):
            settings = _only_these(file, beside)
    with gdal_settings(settings), open_dataset(opened) as dataset:
        if dataset.driver == "ENVI":  # Under a name that usually means another format.
            own = envi.read_header(next(filter(envi.is_header, dataset.files)))
            return _describe_envi(name, location, own, file) if own else _describe(dataset, name, location, None)
        raster = replace(_describe(dataset, name, location, header), open_settings=settings)
        check_dataset(dataset, file)
        if not image or dataset.driver != "GTiff":
            return raster
        shape, dtype = (dataset.count, *dataset.shape), raster.bands[0].dtype
    return replace(
        raster,
        interleave="pixel" if image.depth > 1 else "band",
        layout=image.layout(shape, dtype),
        unpacker=image.unpacker(shape, dtype, names.is_remote(file)),
    )


def _only_these(file: str, beside: list[str]) -> dict[str, str]:
    """Settings under which GDAL asks a server for no other files. It would take a failed request for a missing one."""
    if not beside:
        return {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR"}
    return {"CPL_VSIL_CURL_ALLOWED_EXTENSIONS": ",".join(os.path.basename(name) for name in (file, *beside))}


def _describe(dataset: Any, name: str, location: Location, header: envi.Header | None) -> Raster:
    shown = names.shown(name)
    if not dataset.count:
        if dataset.subdatasets:
            raise ContainerError(shown, [_as_named(each, name, location) for each in dataset.subdatasets])
        raise InputError(f"{shown} holds no raster bands")
    check_limits(shown, (dataset.count, *dataset.shape))
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{shown} holds complex numbers: segment their amplitude, DERIVED_SUBDATASET:AMPLITUDE:{shown}"
        )
    flags = [set(band) for band in dataset.mask_flag_enums]
    masked = [not band & {MaskFlags.all_valid, MaskFlags.alpha} and band != {MaskFlags.nodata} for band in flags]
    is_archived = bool(re.search(r"/vsi(gzip|zip|tar)", location.name))
    reported = [names.outer_file(names.absolute(location.original(file))) for file in dataset.files]
    # Of a VRT's remote tiles, `files_behind` knows the names that open.
    files = [file for file in reported if os.path.isfile(file) or (names.is_remote(file) and dataset.driver != "VRT")]
    return Raster(
        name=shown,
        location=location,
        stem=dataset_stem(name, header is not None and is_named_whole(location.name, location.original(header.path))),
        driver=dataset.driver,
        rows=dataset.height,
        cols=dataset.width,
        bands=describe_bands(dataset, header),
        georeference=Georeference.of(dataset).relocated(location),
        files=tuple(files),
        chunk=dataset.block_shapes[0],
        interleave=dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE", "band").lower()
        if dataset.count > 1
        else "band",
        is_sequential=is_archived or dataset.driver in ("PNG", "JPEG", "GIF", "WEBP"),
        masks=None if not any(masked) else "shared" if all(MaskFlags.per_dataset in band for band in flags) else "own",
        has_palette=ColorInterp.palette in dataset.colorinterp,
    )


def _as_named(subdataset: str, name: str, location: Location) -> str:
    """With the container's file spelled as the user spelled it."""
    typed = names.outer_file(name)
    return location.original(subdataset).replace(names.outer_file(location.name), typed, os.path.exists(typed))


def is_named_whole(data: str, header: str) -> bool:
    """Whether an ENVI data file has dots in its name but no extension, as its header's name shows."""
    data, header = names.shown(data), names.shown(header)
    suffix = os.path.splitext(data)[1].lower()
    return header[:-4] == data and suffix not in envi.DATA_SUFFIXES and not envi.has_own_format(data)


def dataset_stem(name: str, is_whole: bool = False) -> str:
    """The STEM of a dataset's outputs: its file's, followed by the name of any subdataset."""
    file = names.file_of(name)
    base = os.path.basename(names.shown(file).rstrip("/")).removesuffix(".gz")
    variable = re.sub(r"[^\w.-]+", "_", name.rpartition(file)[2]).strip("_") * (not name.startswith("vrt://"))
    return (base if is_whole else os.path.splitext(base)[0]) + f"_{variable}" * bool(variable)
