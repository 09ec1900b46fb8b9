"""A TIFF's own tags, which alone say how it is stored: a sidecar can override what GDAL reports of that."""

import itertools
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.errors import IncompleteError
from kmr.files import names
from kmr.files.access import File
from kmr.sources.formats.raw import Layout

_TAGS = {
    256: "cols",
    257: "rows",
    258: "bits",
    259: "compression",
    262: "photometric",
    266: "fill order",
    273: "strip offsets",
    277: "bands",
    278: "strip rows",
    279: "strip bytes",
    284: "planar",
    317: "predictor",
    322: "tile cols",
    323: "tile rows",
    324: "tile offsets",
    325: "tile bytes",
    339: "sample format",
}
_INTEGER_TYPES = {1: "u1", 3: "u2", 4: "u4", 16: "u8"}
_TYPE_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 12: 8, 16: 8}
_GEO_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 42112, 42113, 50844}
"""Georeferencing, GDAL's metadata and nodata, and RPCs. GDAL goes on without any that it fails to fetch."""
_SAMPLE_KINDS = {1: "u", 2: "i", 3: "f"}
_PLAIN_PHOTOMETRICS = (0, 1, 2, 3)
"""Grey, RGB and palette. GDAL converts the others, such as CMYK and YCbCr."""
_UNCOMPRESSED, _JPEG, _DEFLATE = 1, 7, (8, 32946)
_MOST_DIRECTORIES = 20_000
_SMALLEST_UNPACKED = 1 << 16
"""Bytes. On smaller uncompressed chunks, Python's time for each outweighs GDAL's copies."""


@dataclass(frozen=True, eq=False)
class Chunks:
    """Strips or tiles that kmr can unpack itself."""

    places: Array
    """By plane, row and column of chunks: the offset and the size in the file."""
    shape: tuple[int, int, int]
    """A chunk's rows, columns and bands."""
    dtype: np.dtype
    is_deflated: bool
    predictor: int
    """As TIFF numbers them: 1 is none, 2 takes differences of values, and 3 of floats' bytes."""


@dataclass(frozen=True)
class TiffImage:
    """The first image of a TIFF. Its strips or tiles are its chunks."""

    tags: dict[str, Array]
    places: dict[str, tuple[int, np.dtype]]
    """Where each tag's values are in the file, and their type there."""
    byte_order: str
    offsets: Array
    sizes: Array
    has_more: bool
    """Whether other images follow: pages, masks or overviews."""

    @classmethod
    def of(cls, file: File) -> "TiffImage | None":
        """Refuses a file that is too short for the image, or for the masks and overviews that follow it."""
        head = file.read_at(0, 4)
        order, is_big = "<" if head[:2] == b"II" else ">", b"+" in head[2:]
        offset = int(_read(file, 8 if is_big else 4, np.dtype(order + ("u8" if is_big else "u4")))[0])
        directories: dict[int, dict[str, tuple[int, Array]]] = {}
        while offset and offset not in directories and len(directories) < _MOST_DIRECTORIES:
            directories[offset], offset = _directory(file, offset, order, is_big, with_values=not directories)
        found = next(iter(directories.values()), {})
        tags = {name: values.astype(np.int64) for name, (_, values) in found.items()}
        places = {name: (place, values.dtype) for name, (place, values) in found.items()}
        kind = "tile" if "tile offsets" in tags else "strip"
        offsets, sizes = tags.get(f"{kind} offsets"), tags.get(f"{kind} bytes")
        if offsets is None or sizes is None or len(offsets) != len(sizes) or not len(sizes):
            return None
        file.require_size(last := int((offsets + sizes).max()))
        if tags.get("compression", [0])[0] == _JPEG and last and file.read_at(last - 16, 16) == bytes(16):
            raise IncompleteError(f"{names.shown(file.name)} is truncated or damaged: its JPEG image ends in zeros")
        return cls(tags, places, order, offsets, sizes, len(directories) > 1)

    def are_disjoint(self) -> bool:
        """Chunks overlap if a write was lost on a disk that was full for a moment."""
        order = np.argsort(self.offsets)
        return bool((np.diff(self.offsets[order]) >= self.sizes[order][:-1]).all())

    def layout(self, shape: tuple[int, int, int], dtype: str) -> Layout | None:
        """The cube's layout, if the strips are plain and follow one another. `shape` and `dtype` are GDAL's."""
        stored = self._stored_dtype(shape, dtype)
        if stored is None or "tile offsets" in self.tags or self._tag("compression") != _UNCOMPRESSED:
            return None
        layout = Layout(int(self.offsets[0]), stored, shape, "bip" if self.depth > 1 else "bsq")
        height = min(shape[1], self._tag("strip rows", shape[1]))
        heights = np.tile(np.diff(np.arange(0, shape[1], height), append=shape[1]), shape[0] // self.depth)
        are_exact = np.array_equal(self.sizes, heights * shape[2] * self.depth * stored.itemsize)
        return layout if are_exact and (np.diff(self.offsets) == self.sizes[:-1]).all() else None

    def chunks(self, shape: tuple[int, int, int], dtype: str, is_remote: bool) -> Chunks | None:
        """For chunks that are deflated, or plain and either large or remote, where GDAL would fetch some twice."""
        stored, (bands, rows, cols), depth = self._stored_dtype(shape, dtype), shape, self.depth
        is_deflated = self._tag("compression") in _DEFLATE
        if stored is None or not (is_deflated or self._tag("compression") == _UNCOMPRESSED):
            return None
        height = self._tag("tile rows", min(rows, self._tag("strip rows", rows)))
        width, predictor = self._tag("tile cols", cols), self._tag("predictor") if is_deflated else 1
        grid = bands // depth, -(-rows // height), -(-cols // width)
        is_worthwhile = is_deflated or is_remote or height * width * depth * stored.itemsize >= _SMALLEST_UNPACKED
        is_known = predictor in (1, 2) or (predictor == 3 and stored.kind == "f" and self.byte_order == "<")
        if not (is_worthwhile and is_known and len(self.sizes) == np.prod(grid) and self.sizes.all()):
            return None
        places = np.stack([self.offsets, self.sizes], axis=-1).reshape(*grid, 2)
        return Chunks(places, (height, width, depth), stored, is_deflated, predictor)

    @property
    def depth(self) -> int:
        """Bands in a chunk."""
        return self._tag("bands") if self._tag("planar") == 1 else 1

    def _tag(self, name: str, default: int = 1) -> int:
        return int(self.tags[name][0]) if len(self.tags.get(name, ())) else default

    def _stored_dtype(self, shape: tuple[int, int, int], dtype: str) -> np.dtype | None:
        """The type of the bytes, if they are the very values that GDAL would give."""
        wanted = np.dtype(dtype)
        is_plain = self._tag("photometric") in _PLAIN_PHOTOMETRICS and self._tag("fill order") == 1
        is_typed = _SAMPLE_KINDS.get(self._tag("sample format")) == wanted.kind
        is_typed &= bool((self.tags.get("bits", np.ones(1)) == 8 * wanted.itemsize).all())
        is_shaped = (self._tag("bands"), self._tag("rows"), self._tag("cols")) == shape
        return wanted.newbyteorder(self.byte_order) if is_plain and is_typed and is_shaped else None  # type: ignore[arg-type]


def _directory(
    file: File, offset: int, order: str, is_big: bool, with_values: bool
) -> tuple[dict[str, tuple[int, Array]], int]:
    """The place and the values of each tag that kmr knows, and where the next directory is."""
    word, counter = (np.dtype(order + kind) for kind in (("u8", "u8") if is_big else ("u4", "u2")))
    entry = np.dtype([("tag", order + "u2"), ("type", order + "u2"), ("count", word), ("value", word)])
    entries = _read(file, offset + counter.itemsize, entry, int(_read(file, offset, counter)[0]))
    ends = itertools.count(offset + counter.itemsize + entry.itemsize, entry.itemsize)
    tags = {}
    for (tag, kind, count, value), end in zip(entries.tolist(), ends, strict=False):
        size = count * _TYPE_BYTES.get(kind, 0)
        is_inline = size <= word.itemsize
        if not is_inline:
            file.require_size(value + size)
        if with_values and tag in _TAGS and kind in _INTEGER_TYPES:
            source = entries.tobytes()[end - offset - counter.itemsize - word.itemsize :] if is_inline else None
            dtype = np.dtype(order + _INTEGER_TYPES[kind])
            values = _read(file, value, dtype, count) if source is None else np.frombuffer(source[:size], dtype)
            tags[_TAGS[tag]] = end - word.itemsize if is_inline else value, values
        elif tag in _GEO_TAGS and not is_inline:
            file.preload(value, size)
    return tags, int(_read(file, offset + counter.itemsize + entries.nbytes, word)[0])


def _read(file: File, offset: int, dtype: np.dtype, count: int = 1) -> Array:
    file.require_size(offset + count * dtype.itemsize)
    return np.frombuffer(file.read_at(offset, count * dtype.itemsize), dtype)
