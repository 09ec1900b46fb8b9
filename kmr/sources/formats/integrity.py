"""Refuse the files that GDAL would misread without a word: short ones as zeros, and some raw ones as noise."""

import os
import re
import struct
import zipfile
import zlib
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import File, exists, open_file
from kmr.files.gdal import open_dataset
from kmr.files.remote import with_retries
from kmr.files.sidecars import vrt_sources
from kmr.sources.bands import to_number
from kmr.sources.formats import envi
from kmr.sources.formats.tiff import TiffImage

HIDES_FAILED_READS = ("netCDF", "PCIDSK", "PCRaster", "ENVI")
"""GDAL's drivers that give zeros for bytes that did not arrive."""
_PCRASTER_HEADER_BYTES = 256
_START_OF_CODESTREAM, _START_OF_TILE, _END_OF_CODESTREAM = 0xFF4F, 0xFF90, 0xFFD9


def check_dataset(dataset: Any, file: str) -> None:
    """`file` is the one that GDAL has opened as `dataset`."""
    checks = {"netCDF": _check_netcdf, "PCIDSK": _check_pcidsk, "PCRaster": _check_pcraster, "EHdr": _check_esri}
    checks |= {"JP2OpenJPEG": _check_jpeg2000}
    if dataset.driver in checks and exists(file):
        with open_file(file) as opened:
            checks[dataset.driver](dataset, opened)
    elif dataset.driver == "VRT" and exists(file):
        for source in _vrt_rasters(file, {file}):
            with_retries(source, lambda source=source: _check_vrt_source(source))  # type: ignore[misc]


def check_archive(file: str) -> None:
    """Unpack a member of a local zip or gzip file for its checksum, which GDAL does not heed."""
    outer = names.outer_file(file)
    if not os.path.isfile(outer):
        return
    if file.startswith("/vsigzip/") or outer.lower().endswith((".tgz", ".tar.gz")):
        envi.gzipped_size(outer)
    elif outer != file and (member := re.fullmatch(rf"/vsizip/\{{?{re.escape(outer)}\}}?/?(.*)", file, re.DOTALL)):
        stem = os.path.splitext(member[1])[0]
        try:
            with zipfile.ZipFile(outer) as archive:
                for name in archive.namelist():
                    if name.startswith(f"{stem}.") or name in (stem, member[1]) or not stem:
                        with archive.open(name) as opened:
                            while opened.read(1 << 20):
                                pass
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise IncompleteError(f"{outer} is truncated or damaged: {error}") from error
        except RuntimeError as error:  # Encrypted, or packed in a way that Python does not know.
            raise InputError(f"cannot check {outer} ({error}): unpack it first") from error


def _vrt_rasters(file: str, seen: set[str]) -> list[str]:
    """The rasters behind a VRT. A remote TIFF or JPEG 2000 is left out: a failed read of those raises."""
    found = []
    for source, is_raster in vrt_sources(file):
        is_safe = names.is_remote(source) and re.search(r"\.(tiff?|jp2)$", names.shown(source), re.IGNORECASE)
        if is_raster and not is_safe and source not in seen:
            seen.add(source)
            found += _vrt_rasters(source, seen) if source.lower().endswith(".vrt") and exists(source) else [source]
    return found


def _check_vrt_source(source: str) -> None:
    file, advice = names.file_of(source), "name it as the scene, or convert it"
    check_archive(file)
    header = envi.header_of(file) if file == source else None
    with open_dataset(source) as dataset:
        if names.is_remote(source) and dataset.driver in HIDES_FAILED_READS:
            raise InputError(f"{names.shown(source)} cannot be read safely through a VRT while it is remote: {advice}")
        if header and header.file_type != "tiff":
            layout = header.layout()
            envi.check_data(header, file)
            is_unpadded = not any(layout.minor_padding + layout.major_padding * (layout.interleave == "bsq"))
            if dataset.driver != "ENVI" or (dataset.count, *dataset.shape) != layout.shape or not is_unpadded:
                raise InputError(f"GDAL would misread {file} through a VRT: {advice}")
        elif dataset.driver == "GTiff" and file == source:
            with open_file(file) as opened:
                TiffImage.of(opened)
        elif dataset.driver != "VRT":
            check_dataset(dataset, file)


def _pixel_bytes(dataset: Any) -> int:
    return dataset.height * dataset.width * sum(np.dtype(dtype).itemsize for dtype in dataset.dtypes)


def _check_netcdf(dataset: Any, file: File) -> None:
    """NetCDF-4 notices for itself."""
    if file.read_at(0, 3) == b"CDF":
        file.require_size(classic_netcdf_size(file))


def classic_netcdf_size(file: File) -> int:
    """Where the last variable ends, by the header of a classic NetCDF file."""
    version = file.read_at(3, 1)[0]
    file.seek(4)

    def number(is_long: bool = version == 5) -> int:
        file.require_size(file.tell() + (8 if is_long else 4))
        return struct.unpack(">q" if is_long else ">i", file.read(8 if is_long else 4))[0]

    def skip(size: int) -> None:
        file.seek(max(0, size + -size % 4), os.SEEK_CUR)

    def named_items() -> Any:
        for _ in range((number(False), number())[1]):
            skip(number())  # The name.
            yield

    def skip_attributes() -> None:
        for _ in named_items():
            skip(value_bytes[number(False)] * number())

    value_bytes = dict(enumerate([1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8], 1))
    records, lengths = number(), [number() for _ in named_items()]
    skip_attributes()
    ends: list[int] = [0]
    record_ends: list[int] = []
    record_bytes = 0
    for _ in named_items():
        shape = [lengths[number()] for _ in range(number())]
        skip_attributes()
        size = value_bytes[number(False)] * int(np.prod([length or 1 for length in shape], dtype=object))
        _, start = number(), number(version > 1)
        is_record = shape[:1] == [0]
        (record_ends if is_record else ends).append(start + size)
        record_bytes += size * is_record
    return max(ends + [end + (records - 1) * record_bytes for end in record_ends if records > 0])


def _check_pcidsk(dataset: Any, file: File) -> None:
    blocks = file.read_at(16, 16).strip()
    claimed = 512 * int(blocks) if blocks.isdigit() else 0
    # A tiled file reserves room that it need not write.
    is_tiled = file.read_at(360, 4) == b"FILE"
    if file.size < claimed and not (is_tiled and _padded_sums(file, claimed, 0) == _padded_sums(file, claimed, 0x55)):
        file.require_size(claimed)


def _padded_sums(file: File, size: int, padding: int) -> list[int]:
    """The bands' checksums, were the file filled to `size` with that byte."""
    from html import escape

    place = "<DestinationOffset>{}</DestinationOffset><RegionLength>{}</RegionLength>".format
    description = (
        f"<VSISparseFile><Length>{size}</Length>"
        f"<SubfileRegion><Filename>{escape(file.name)}</Filename>{place(0, file.size)}</SubfileRegion>"
        f"<ConstantRegion>{place(file.size, size - file.size)}<Value>{padding}</Value></ConstantRegion></VSISparseFile>"
    )
    with MemoryFile(description.encode()) as memory, open_dataset(f"/vsisparse/{memory.name}") as dataset:
        return [dataset.checksum(band) for band in dataset.indexes]


def _check_jpeg2000(dataset: Any, file: File) -> None:
    """A download that reserves its space and then stalls leaves zeros, which OpenJPEG decodes without a word."""

    def number(offset: int, size: int) -> int:
        return int.from_bytes(file.read_at(offset, size))

    start, end = 0, file.size
    while start < file.size and number(start, 2) != _START_OF_CODESTREAM:  # Step through the boxes to the image's.
        length, header = (number(start + 8, 8), 16) if number(start, 4) == 1 else (number(start, 4), 8)
        end = start + max(length, header) if length else file.size
        start = start + header if file.read_at(start + 4, 4) == b"jp2c" else end
    is_whole = start < end and number(end - 2, 2) == _END_OF_CODESTREAM
    # Each segment and tile states its length, so a gap breaks the chain. Following it needs quick seeks.
    place = start + 2 if os.path.isfile(file.name) else end
    while is_whole and place < end - 2:
        length = number(place + 6, 4) if number(place, 2) == _START_OF_TILE else 2 + number(place + 2, 2)
        is_whole, place = number(place, 1) == 0xFF, place + length if length else end
    if not is_whole:
        raise IncompleteError(
            f"{names.shown(file.name)} is truncated or damaged: a part of its JPEG 2000 image is missing"
        )


def _check_pcraster(dataset: Any, file: File) -> None:
    file.require_size(_PCRASTER_HEADER_BYTES + _pixel_bytes(dataset))


def _check_esri(dataset: Any, file: File) -> None:
    """GDAL passes over the keywords that it does not know, and some that ESRI defines."""
    path = next(filter(envi.is_header, dataset.files))
    with open_file(path) as opened:
        lines = opened.read_at(0, 1 << 20).decode(errors="replace").lower().splitlines()
    fields = {words[0]: words[1] for words in map(str.split, lines) if len(words) > 1}
    size = np.dtype(dataset.dtypes[0]).itemsize
    row = dataset.width * size
    expected = {"bandrowbytes": [row], "totalrowbytes": [row, row * dataset.count], "bandgapbytes": [0]}
    odd = [key for key, sizes in expected.items() if key in fields and to_number(fields[key]) not in sizes]
    odd = odd * (fields.get("nbits", "8") in ("8", "16", "32", "64"))
    odd += [key for key in ("datatype", "data_type") if key in fields and "pixeltype" not in fields and size > 1]
    if odd:
        raise InputError(
            f"{names.shown(path)}: GDAL ignores '{odd[0]} {fields[odd[0]][:20]}', and would misread the pixels: "
            "state the type with PIXELTYPE, or describe the file with an ENVI header"
        )
