"""Describe one raster file from its metadata, and refuse what kmr would misread."""

import contextlib
import math
import os
import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from kmr.core.selection import Band
from kmr.errors import InputError
from kmr.io import envi
from kmr.io.gdal import gdal_session, is_virtual, open_dataset, without_secrets
from kmr.io.georeference import Georeference
from kmr.io.raw import Layout, require_size
from kmr.io.tiff import TiffChunks, Unpacker
from kmr.options import MAX_BANDS

MAX_SIDE = 1_000_000
MAX_PIXELS = 1 << 36
SIDECARS = (".aux.xml", ".msk")
"""Files beside a raster that change how it reads."""
_NANOMETRES = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1e3, "µm": 1e3, "micron": 1e3, "micrometer": 1e3}
_NANOMETRES |= {"micrometre": 1e3, "mm": 1e6, "millimeter": 1e6, "angstrom": 0.1}


class ContainerError(InputError):
    """The file holds several rasters."""

    def __init__(self, name: str, subdatasets: list[str]) -> None:
        self.subdatasets = subdatasets
        listed = ", ".join(subdatasets[:20]) + ", ... (kmr info lists all)" * (len(subdatasets) > 20)
        super().__init__(f"{name} is a container: name one of its subdatasets, or --stack several: {listed}")


@dataclass(frozen=True)
class Raster:
    name: str
    """As the user gave it, less any credentials."""
    location: str
    """What GDAL opens, from any working folder."""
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
    """Set if the pixels can be used straight from the file."""
    unpacker: Unpacker | None = None
    notes: tuple[str, ...] = ()
    dataset: Any = field(default=None, repr=False)
    """The caller's open dataset, where it cannot be opened again by name."""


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
        with gdal_session(f"cannot read {source.name}"):
            return _describe(source, source.name, None, borrowed=True)
    name = os.fspath(source)
    try:
        with gdal_session(f"cannot read {name}"):
            return _describe_file(name)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or name}: {error.strerror}") from error


def _describe_file(name: str) -> Raster:
    if not is_virtual(name) and not (re.match(r"\w{2,}:", name) and not os.path.lexists(name)):
        if os.path.exists(name) and not (os.path.isfile(name) or os.path.isdir(name)):
            raise InputError(f"{name} is a pipe or a device, but kmr needs a file that it can read twice")
        if os.path.isdir(name) and not name.rstrip("/").lower().endswith(".zarr"):
            raise InputError(f"{name} is a folder: use kmr batch for many scenes, or --stack for one file per band")
        if not os.path.getsize(name):
            raise InputError(f"{name} is empty")
    header_path = name if envi.is_header(name) else envi.header_beside(name)
    if header_path == name:
        name = envi.data_beside(name)
    header = envi.read_header(header_path) if header_path else None
    if header and header.file_type != "tiff" and not _has_own_format(name):
        check_limits(header.path, header.layout().shape)
        if header.is_plain:
            with contextlib.suppress(OSError), open_dataset(name, driver="ENVI") as dataset:
                if os.path.abspath(header.path) in dataset.files or is_virtual(name):
                    return _describe(dataset, name, header)
        with envi.open_tidied(header) as dataset:
            return _describe(dataset, name, header)
    with open_dataset(name) as dataset:
        if dataset.driver == "ENVI":
            header = envi.read_header(next(filter(envi.is_header, dataset.files)))
            name = dataset.files[0]
        elif header and header.file_type != "tiff":
            header = None
        return _describe(dataset, name, header)


def _has_own_format(name: str) -> bool:
    """A GeoTIFF or a picture that merely shares its stem with an ENVI header."""
    return name.lower().endswith((".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".nc", ".h5"))


def _describe(dataset: Any, name: str, header: envi.Header | None, borrowed: bool = False) -> Raster:
    shown = without_secrets(name)
    if not dataset.count:
        if dataset.subdatasets:
            raise ContainerError(shown, dataset.subdatasets)
        raise InputError(f"{shown} holds no raster bands")
    check_limits(shown, (dataset.count, *dataset.shape))
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{shown} holds complex numbers: segment their amplitude, DERIVED_SUBDATASET:AMPLITUDE:{shown}"
        )
    files, notes, layout, unpacker = list(dataset.files), [], None, None
    files += [name + suffix for suffix in SIDECARS]
    if header:
        files = [name, header.path, *(file for file in files if not file.startswith("/vsimem/"))]
    if header and dataset.driver == "ENVI":
        notes = envi.check_data(header, name)
        if not (header.is_gzipped or is_virtual(name) or "major frame offsets" in header.fields):
            layout = header.layout()
    elif dataset.driver == "GTiff" and os.path.isfile(name) and not borrowed:
        chunks = TiffChunks.of(name)
        layout, unpacker = (chunks.layout(dataset), chunks.unpacker(dataset)) if chunks else (None, None)
    elif not borrowed:
        _check_parts(dataset, name)

    structure = dataset.tags(ns="IMAGE_STRUCTURE")
    flags = [set(band) for band in dataset.mask_flag_enums]
    masked = [not band & {MaskFlags.all_valid, MaskFlags.alpha} and band != {MaskFlags.nodata} for band in flags]
    is_archived = bool(header and header.is_gzipped) or bool(re.search(r"/vsi(gzip|zip|tar)", "".join(files[:1])))
    return Raster(
        name=shown,
        location=_location(name, dataset.files),
        stem=_stem(shown, dataset.files, header),
        driver=dataset.driver,
        rows=dataset.height,
        cols=dataset.width,
        bands=_bands(dataset, header),
        georeference=Georeference.of(dataset),
        files=tuple(dict.fromkeys(os.path.abspath(file) for file in files if os.path.isfile(file))),
        chunk=dataset.block_shapes[0],
        interleave=structure.get("INTERLEAVE", "band").lower() if dataset.count > 1 else "band",
        is_sequential=borrowed or is_archived or dataset.driver in ("PNG", "JPEG", "GIF", "WEBP"),
        masks=None if not any(masked) else "shared" if all(MaskFlags.per_dataset in band for band in flags) else "own",
        has_palette=ColorInterp.palette in dataset.colorinterp,
        layout=layout,
        unpacker=unpacker,
        notes=tuple(notes),
        dataset=dataset if borrowed else None,
    )


def _check_parts(dataset: Any, name: str) -> None:
    """Two more ways in which GDAL reads a short file as zeros: ENVI behind a VRT, and classic NetCDF."""
    for file in filter(os.path.isfile, dataset.files):
        if dataset.driver == "netCDF":
            with open(file, "rb") as opened:
                if opened.read(3) == b"CDF":
                    stored = dataset.height * dataset.width * sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)
                    require_size(file, os.path.getsize(file), stored)
        elif file != os.path.abspath(name) and not envi.is_header(file) and not _has_own_format(file):
            header_path = envi.header_beside(file) if dataset.driver == "VRT" else None
            if header_path and (header := envi.read_header(header_path)):
                envi.check_data(header, file)


def _location(name: str, files: list[str]) -> str:
    if os.path.lexists(name):
        return os.path.abspath(name)
    is_subdataset = files and os.path.isfile(files[0])
    return name.replace(files[0], os.path.abspath(files[0]), 1) if is_subdataset else name


def _stem(name: str, files: list[str], header: envi.Header | None) -> str:
    if not os.path.lexists(name) and files and re.match(r"\w{2,}:(?!//)", name):
        file = os.path.basename(files[0])
        variable = re.sub(r"[^\w.-]+", "_", name.rpartition(file)[2]).strip("_")
        return os.path.splitext(file)[0] + f"_{variable}" * bool(variable)
    return file_stem(name, header.path if header else None)


def file_stem(name: str, header: str | None = None) -> str:
    """The STEM of a file's outputs. ENVI data files often have dots but no extension."""
    base = os.path.basename(name.rstrip("/")).removesuffix(".gz")
    stem, suffix = os.path.splitext(base)
    is_whole = header and header[:-4] == name and suffix.lower() not in envi.DATA_SUFFIXES and not _has_own_format(name)
    return base if is_whole else stem


def _bands(dataset: Any, header: envi.Header | None) -> tuple[Band, ...]:
    count = dataset.count
    tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in dataset.indexes]
    listed = {key: header.numbers(key) if header else None for key in ("bbl", "wavelength", "reflectance scale factor")}
    marks = listed["bbl"] or [envi.to_number(band.get("bbl", "1")) for band in tags]
    is_sound = len(marks) == count and not any(map(math.isnan, marks))
    wavelengths = listed["wavelength"] if len(listed["wavelength"] or ()) == count else None
    units = header.fields.get("wavelength units", "") if header else dataset.tags().get("wavelength_units", "")
    factor = (listed["reflectance scale factor"] or [1.0])[0]
    bands = []
    columns = dataset.dtypes, dataset.nodatavals, dataset.colorinterp, dataset.descriptions, dataset.scales
    for index, (dtype, nodata, role, name, scale, offset) in enumerate(zip(*columns, dataset.offsets, strict=True)):
        wavelength = wavelengths[index] if wavelengths else envi.to_number(tags[index].get("wavelength", ""))
        nanometres = _nanometres(wavelength, tags[index].get("wavelength_units", units))
        if nanometres is None and (text := dataset.get_tag_item("CENTRAL_WAVELENGTH_UM", "IMAGERY", index + 1)):
            nanometres = _nanometres(envi.to_number(text), "um")
        opaque = _opaque(dataset, index + 1) if role == ColorInterp.alpha else None
        good = marks[index] != 0 if is_sound else None
        bands.append(
            Band(dtype, nodata, good, opaque, name, nanometres, scale / factor if factor > 0 else scale, offset)
        )
    return tuple(bands)


def _opaque(dataset: Any, band: int) -> float:
    dtype, bits = np.dtype(dataset.dtypes[band - 1]), dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", band)
    return 1.0 if dtype.kind == "f" else 2 ** int(bits) - 1 if bits else int(np.iinfo(dtype).max)


def _nanometres(value: float, units: str) -> float | None:
    units = units.strip().lower().removesuffix("s")
    # No optical band is below 100 nm or above 100 micrometres, so the number alone tells the two apart.
    factor = _NANOMETRES.get(units) if units not in ("", "unknown") else 1e3 if value < 100 else 1
    return round(value * factor, 6) if factor and 0 < value < math.inf else None
