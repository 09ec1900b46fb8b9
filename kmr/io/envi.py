"""ENVI headers as people and instruments write them, and the data files that go with them."""

import contextlib
import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from kmr.errors import InputError
from kmr.io.gdal import is_virtual, open_dataset, virtual_file
from kmr.io.raw import Layout, require_size

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".cube", ".envi", ".rfl", ".sli", ".hyspex")
_DTYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_MAX_HEADER_BYTES = 16 << 20


@dataclass(frozen=True)
class Header:
    path: str
    fields: dict[str, str]
    is_plain: bool
    """Whether GDAL reads it as we do."""

    def integer(self, key: str, default: int | None = None, low: int = 0) -> int:
        if key not in self.fields and default is not None:
            return default
        match = re.fullmatch(r"\+?(\d{1,18})(\.0*)?\s*(;.*)?", self.fields.get(key, ""))
        if not match or int(match[1]) < low:
            found = repr(self.fields[key][:40]) if key in self.fields else "missing"
            raise InputError(f"{self.path}: '{key}' must be a whole number of {low} or more, but is {found}")
        return int(match[1])

    def numbers(self, key: str) -> list[float] | None:
        """A list's values, with NaN for any that is no number."""
        if key not in self.fields:
            return None
        return [to_number(word) for word in self.fields[key].strip("{} ").replace(",", " ").split()]

    @property
    def file_type(self) -> str:
        return self.fields.get("file type", "").lower()

    @property
    def is_gzipped(self) -> bool:
        return self.integer("file compression", 0) != 0

    def layout(self) -> Layout:
        if "spectral library" in self.file_type:
            raise InputError(f"{self.path} describes a spectral library, not an image")
        shape = self.integer("bands", low=1), self.integer("lines", low=1), self.integer("samples", low=1)
        code, order = self.integer("data type"), self.integer("byte order", 0)
        interleave = self.fields.get("interleave", "bsq" if shape[0] == 1 else "missing").lower()[:20]
        if code not in _DTYPES or order > 1:
            raise InputError(f"{self.path}: 'data type = {code}' with 'byte order = {order}' is no ENVI number format")
        if interleave[:3] not in ("bsq", "bil", "bip"):
            raise InputError(f"{self.path}: 'interleave' must be bsq, bil or bip, but is {interleave}")
        return Layout(self.integer("header offset", 0), np.dtype("<>"[order] + _DTYPES[code]), shape, interleave[:3])

    def text(self) -> str:
        return "ENVI\n" + "".join(f"{key} = {value}\n" for key, value in self.fields.items())


def to_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return float("nan")


def is_header(name: str) -> bool:
    return name.lower().endswith(".hdr")


def read_header(path: str) -> Header | None:
    """None for a header of another format."""
    if is_virtual(path):
        content = (virtual_file(path, _MAX_HEADER_BYTES) or (0, b""))[1]
    else:
        with open(path, "rb") as file:
            content = file.read(min(_MAX_HEADER_BYTES, os.fstat(file.fileno()).st_size))
    text = content.decode("utf-8-sig", errors="replace")
    if text.lstrip()[:4].upper() != "ENVI":
        return None
    fields, is_plain = {}, content.startswith(b"ENVI")
    lines = (line.strip() for line in re.split(r"[\r\n]+", text) if not line.lstrip().startswith(";"))
    for line in lines:
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            continue
        parts = [value]
        while value.startswith("{") and "}" not in parts[-1]:
            if (more := next(lines, None)) is None:
                raise InputError(f"{path} is cut short: the list '{key[:40]}' has no closing brace")
            parts.append(more)
        name = " ".join(key.lower().replace("_", " ").split())
        is_plain &= name == key.lower().replace("_", " ")
        fields[name] = " ".join(parts)
    return Header(path, fields, is_plain)


def header_beside(data: str) -> str | None:
    for base in (data, os.path.splitext(data)[0], os.path.splitext(data.removesuffix(".gz"))[0]):
        for suffix in (".hdr", ".HDR", ".Hdr"):
            if os.path.isfile(base + suffix):
                return base + suffix
    return None


def data_beside(header: str, siblings: Iterable[str] | None = None) -> str:
    """The data file of a header. `siblings` saves listing its folder."""
    base = header[:-4]
    if is_virtual(header):
        found = [name for name in (base + suffix for suffix in ("", *DATA_SUFFIXES)) if virtual_file(name)][:1]
    elif os.path.isfile(base):
        found = [base]
    else:
        folder, stem = os.path.split(base)
        suffixes = {
            os.path.join(folder, name): name[len(stem) :].lower()
            for name in (os.listdir(folder or ".") if siblings is None else siblings)
            if name.lower().startswith(stem.lower()) and name[len(stem) : len(stem) + 1] in ("", ".")
        }
        found = [path for path, suffix in suffixes.items() if suffix.removesuffix(".gz") in ("", *DATA_SUFFIXES)]
        found = [path for path in found if os.path.isfile(path) and not _has_own_header(path, header)]
        found = [path for path in found if path.startswith(base)] or found
        if len(found) != 1 and (parsed := read_header(header)):
            if parsed.file_type == "tiff":
                found = [path for path, suffix in suffixes.items() if suffix in (".tif", ".tiff")]
            else:
                size = parsed.layout().offset + parsed.layout().nbytes
                others = found or [path for path, suffix in suffixes.items() if suffix != ".hdr"]
                found = [path for path in others if os.path.getsize(path) == size] or found
    if not found:
        raise InputError(f"{header}: found no data file beside this header")
    if len(found) > 1:
        raise InputError(f"{header} could describe {' or '.join(sorted(found))}: name the data file instead")
    return found[0]


def _has_own_header(data: str, other: str) -> bool:
    return os.path.isfile(data + ".hdr") and data + ".hdr" != other


def check_data(header: Header, data: str) -> list[str]:
    """Refuse a short file, which GDAL would read as zeros. Returns notes."""
    layout = header.layout()
    needed = layout.offset + layout.nbytes
    if is_virtual(data):
        size = (virtual_file("/vsigzip/" * header.is_gzipped + data) or (0, b""))[0]
    else:
        size = _gzipped_size(data, needed) if header.is_gzipped else os.path.getsize(data)
    require_size(data, size, needed)
    if size - needed >= max(layout.nbytes // max(layout.shape), 512) and "major frame offsets" not in header.fields:
        return [f"{data} is {size - needed:,} bytes longer than its header describes: check the header"]
    return []


def _gzipped_size(path: str, needed: int) -> int:
    size = 0
    try:
        with gzip.open(path) as file:
            while size <= 2 * needed and (chunk := file.read(1 << 20)):
                size += len(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    return size


@contextlib.contextmanager
def open_tidied(header: Header) -> Iterator[Any]:
    """A dataset with the header's metadata and no pixels, for a header that GDAL would refuse or misread."""
    folder = os.urandom(8).hex()
    with (
        MemoryFile(header.text().encode(), dirname=folder, filename="scene.hdr"),
        MemoryFile(b"\0\0", dirname=folder, filename="scene.img") as data,
        open_dataset(data.name, driver="ENVI") as dataset,
    ):
        yield dataset
