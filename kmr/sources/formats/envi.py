"""ENVI headers as people and instruments write them, and the data files that go with them."""

import contextlib
import gzip
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.io import MemoryFile

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import open_dataset
from kmr.sources.bands import to_number
from kmr.sources.formats.raw import Layout

DATA_SUFFIXES = (".img", ".dat", ".raw", ".bin", ".bsq", ".bil", ".bip", ".cube", ".envi", ".rfl", ".sli", ".hyspex")
_OWN_FORMATS = (".tif", ".tiff", ".png", ".jpg", ".jpeg", ".jp2", ".vrt", ".nc", ".h5")
_DTYPES = {1: "u1", 2: "i2", 3: "i4", 4: "f4", 5: "f8", 6: "c8", 9: "c16", 12: "u2", 13: "u4", 14: "i8", 15: "u8"}
_MAX_HEADER_BYTES = 16 << 20
_KEYS_FOR_GDAL = re.compile(
    r"(map|projection|rpc) info|coordinate system string|geo points|band names|wavelength( units)?|fwhm"
    r"|data (gain|offset) values|class(es| lookup| names)"
)


@dataclass(frozen=True)
class Header:
    path: str
    fields: dict[str, str]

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
        dtype, paddings = np.dtype("<>"[order] + _DTYPES[code]), map(self._padding, ("major", "minor"))
        return Layout(self.integer("header offset", 0), dtype, shape, interleave[:3], *paddings)

    def text(self) -> str:
        """With long lists over several lines, since GDAL stops reading at a line of 10,000 characters."""
        lines = (re.sub(r"(.{200,}?,) ?", r"\1\n", f"{key} = {value}") for key, value in self.fields.items())
        return "ENVI\n" + "".join(line + "\n" for line in lines)

    def _padding(self, frame: str) -> tuple[int, int]:
        sizes = self.numbers(f"{frame} frame offsets") or [0.0, 0.0]
        if len(sizes) != 2 or not all(0 <= size < 1 << 32 and size.is_integer() for size in sizes):
            raise InputError(f"{self.path}: '{frame} frame offsets' must be two numbers of bytes, such as {{64, 0}}")
        return int(sizes[0]), int(sizes[1])


def is_header(name: str) -> bool:
    return names.split_query(name)[0].lower().endswith(".hdr")


def has_own_format(name: str) -> bool:
    """A GeoTIFF or a picture, which may share its stem with the ENVI header of another file."""
    return names.split_query(name)[0].lower().endswith(_OWN_FORMATS)


def read_header(path: str) -> Header | None:
    """None for a header of another format."""
    with open_file(path) as file:
        text = file.read_at(0, _MAX_HEADER_BYTES).decode("utf-8-sig", errors="replace")
    if text.lstrip()[:4].upper() != "ENVI":
        return None
    fields = {}
    text = re.sub(r"=[ \t]*[\r\n]\s*\{", "= {", text)
    lines = (line.strip() for line in re.split(r"[\r\n]+", text) if not line.lstrip().startswith(";"))
    for line in lines:
        key, equals, value = (part.strip() for part in line.partition("="))
        if not equals:
            continue
        parts = [value]
        while value.startswith("{") and "}" not in parts[-1]:
            if (more := next(lines, None)) is None:
                raise IncompleteError(f"{path} is cut short: the list '{key[:40]}' has no closing brace")
            parts.append(more)
        joined = " ".join(parts)
        name = " ".join(key.lower().replace("_", " ").split())
        fields[name] = joined[: joined.rindex("}") + 1] if value.startswith("{") else joined
    return Header(path, fields)


def header_beside(data: str) -> str | None:
    path, query = names.split_query(data)
    bases = dict.fromkeys([path, os.path.splitext(path)[0], os.path.splitext(path.removesuffix(".gz"))[0]])
    return next(filter(exists, (base + end + query for base in bases for end in (".hdr", ".HDR", ".Hdr"))), None)


def header_of(data: str) -> Header | None:
    """The ENVI header that describes a data file, if any does."""
    path = None if has_own_format(data) else header_beside(data)
    return read_header(path) if path else None


def describes_tiff(header: Header, tiff: str) -> bool:
    """ENVI keeps a TIFF's wavelengths and bad bands in a header. But one beside it may belong to a raw file."""
    if header.file_type == "tiff":
        return True
    with contextlib.suppress(InputError):
        return not tiff.startswith("/vsi") and data_beside(header.path) == tiff
    return False


def data_beside(header: str, namesakes: Callable[[str, str], Iterable[str]] | None = None) -> str:
    """The data file of a header. `namesakes(folder, stem)` saves listing the folder for the names with that stem."""
    path, query = names.split_query(header)
    base = path[:-4]
    if header.startswith("/vsi"):
        suffixes = ("", *DATA_SUFFIXES, *map(str.upper, DATA_SUFFIXES))
        first = next(filter(exists, (base + suffix + query for suffix in suffixes)), None)
        found = [first] if first else []
    elif os.path.isfile(base):
        found = [base]
    else:
        folder, stem = os.path.split(base)
        found = _likely_data(header, namesakes(folder, stem) if namesakes else os.listdir(folder or "."))
    if not found:
        raise InputError(f"{header}: found no data file beside this header")
    if len(found) > 1:
        raise InputError(f"{header} could describe {' or '.join(sorted(found))}: name the data file instead")
    return found[0]


def _likely_data(header: str, siblings: Iterable[str]) -> list[str]:
    base = header[:-4]
    stem = os.path.basename(base)
    suffixes = {
        base[: len(base) - len(stem)] + name: name[len(stem) :].lower()
        for name in siblings
        if name.lower().startswith(stem.lower()) and name[len(stem) : len(stem) + 1] in ("", ".")
    }
    suffixes = {path: suffix for path, suffix in suffixes.items() if os.path.isfile(path)}
    found = [path for path, suffix in suffixes.items() if suffix.removesuffix(".gz") in ("", *DATA_SUFFIXES)]
    found = [path for path in found if not _has_own_header(path, header)]
    found = [path for path in found if path.startswith(base)] or found
    if len(found) == 1 or not (parsed := read_header(header)):
        return found
    tiffs = [path for path, suffix in suffixes.items() if suffix in (".tif", ".tiff")]
    if parsed.file_type == "tiff":
        return tiffs
    others = found or [path for path, suffix in suffixes.items() if suffix != ".hdr"]
    return [path for path in others if os.path.getsize(path) == parsed.layout().end] or found or tiffs


def _has_own_header(data: str, other: str) -> bool:
    return os.path.isfile(data + ".hdr") and data + ".hdr" != other


def check_data(header: Header, data: str) -> list[str]:
    """Refuse a file that is too short for its header, or that fits other dimensions exactly. Returns notes."""
    layout, name = header.layout(), names.shown(data)
    with open_file(data) as file:
        file.size = gzipped_size(data, 2 * layout.end) if header.is_gzipped else file.size
        file.require_size(layout.end)
    extra = file.size - layout.end
    if extra < max(layout.nbytes // max(layout.shape), 512):
        return []
    longer = f"{name} is {extra:,} bytes longer than its header describes"
    # More of the slowest axis would leave the described pixels in place. More of another would shift them all.
    if any(extra % (layout.nbytes // length) == 0 for length in layout.stored_shape[1:] if length > 1):
        raise InputError(f"{longer}, as if 'samples', 'lines', 'bands' or 'data type' were wrong: correct the header")
    return [f"{longer}: the rest was not read"]


def gzipped_size(name: str, most: float = float("inf")) -> int:
    """Unpack a file for its size and its checksum, or until it is longer than `most`."""
    size = 0
    try:
        with open_file(name) as packed, gzip.open(io.BufferedReader(packed, 1 << 20)) as file:
            while size <= most and (chunk := file.read(1 << 20)):
                size += len(chunk)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise IncompleteError(f"{name} is truncated or damaged: {error}") from error
    return size


@contextlib.contextmanager
def open_metadata(header: Header, data: str) -> Iterator[Any]:
    """A dataset with the header's metadata and no pixels.

    GDAL knows ENVI's map projections. But it misreads many headers as they are typed, and its other drivers claim some
    data files by their first bytes, so it is shown only a tidied copy of the header.
    """
    layout = header.layout()
    fields = dict(zip(("bands", "lines", "samples"), map(str, layout.shape), strict=True))
    fields |= {"data type": str(header.integer("data type")), "interleave": layout.interleave}
    fields |= {key: value for key, value in header.fields.items() if _KEYS_FOR_GDAL.fullmatch(key)}
    if "data ignore value" in header.fields:
        fields["data ignore value"] = header.fields["data ignore value"].strip("{} ")
    contents = {"scene.hdr": Header(header.path, fields).text().encode(), "scene.img": b"\0\0"}
    if exists(sidecar := names.with_suffix(data, ".aux.xml")):
        with open_file(sidecar) as file:
            contents["scene.img.aux.xml"] = file.read_at(0, _MAX_HEADER_BYTES) or b" "
    folder = os.urandom(8).hex()
    with contextlib.ExitStack() as stack:
        for name, content in contents.items():
            stack.enter_context(MemoryFile(content, dirname=folder, filename=name))
        yield stack.enter_context(open_dataset(f"/vsimem/{folder}/scene.img", driver="ENVI"))
