"""TIFF strips and tiles at first hand: to check a file's length, map it, or unpack it without GDAL's extra copies."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.io.gdal import inflate
from kmr.io.raw import Layout, read_into, require_size
from kmr.kernels.records import Array

_STRIP_OFFSETS, _STRIP_BYTES, _TILE_OFFSETS, _TILE_BYTES, _BITS = 273, 279, 324, 325, 258
_TIFF_INTEGERS = {3: "u2", 4: "u4", 16: "u8"}
_TIFF_WIDTHS = {2: 1, 3: 2, 4: 4, 12: 8, 16: 8}
_SMALLEST_UNPACKED = 1 << 16
"""Bytes. On smaller chunks, Python's time for each outweighs GDAL's copies."""


@dataclass(frozen=True)
class TiffChunks:
    """A TIFF's strips or tiles. GDAL tells of them only one slow call at a time."""

    offsets: Array
    sizes: Array
    bits: int
    byte_order: str
    is_tiled: bool

    @classmethod
    def of(cls, path: str) -> "TiffChunks | None":
        """Of the file's first image. Refuses a file that is too short for it."""
        with open(path, "rb") as file:
            order: Any = "<" if file.read(2) == b"II" else ">"
            is_big = b"+" in file.read(2)
            word, counter = ("u8", "u8") if is_big else ("u4", "u2")
            entry = np.dtype([("tag", "u2"), ("type", "u2"), ("count", word), ("value", word)]).newbyteorder(order)
            tags, size = {}, os.fstat(file.fileno()).st_size

            def read(offset: int, dtype: np.dtype, count: int = 1) -> Array:
                require_size(path, size, offset + count * dtype.itemsize)
                return np.frombuffer(os.pread(file.fileno(), count * dtype.itemsize, offset), dtype)

            directory = int(read(8 if is_big else 4, np.dtype(order + word))[0])
            counter_type = np.dtype(order + counter)
            entries = read(directory + counter_type.itemsize, entry, int(read(directory, counter_type)[0]))
            for index, (tag, kind, count, value) in enumerate(entries.tolist()):
                if kind in _TIFF_WIDTHS and count * _TIFF_WIDTHS[kind] > np.dtype(word).itemsize:
                    require_size(path, size, value + count * _TIFF_WIDTHS[kind])
                if tag in (_STRIP_OFFSETS, _STRIP_BYTES, _TILE_OFFSETS, _TILE_BYTES, _BITS) and kind in _TIFF_INTEGERS:
                    dtype, inline = np.dtype(order + _TIFF_INTEGERS[kind]), np.dtype(word).itemsize
                    if count * dtype.itemsize <= inline:
                        value = directory + counter_type.itemsize + (index + 1) * entry.itemsize - inline
                    tags[tag] = read(value, dtype, count).astype(np.int64)
        is_tiled = _TILE_OFFSETS in tags
        offsets, sizes = map(tags.get, (_TILE_OFFSETS, _TILE_BYTES) if is_tiled else (_STRIP_OFFSETS, _STRIP_BYTES))
        if offsets is None or sizes is None or len(offsets) != len(sizes) or not len(sizes) or _BITS not in tags:
            return None
        require_size(path, size, int((offsets + sizes).max()))
        return cls(offsets, sizes, int(tags[_BITS][0]), order, is_tiled)

    def are_disjoint(self) -> bool:
        """They overlap if a write was lost on a disk that was full for a moment."""
        order = np.argsort(self.offsets)
        return bool((np.diff(self.offsets[order]) >= self.sizes[order][:-1]).all())

    def layout(self, dataset: Any) -> Layout | None:
        """The cube's layout, if the strips are plain and follow one another."""
        structure, dtype = dataset.tags(ns="IMAGE_STRUCTURE"), np.dtype(dataset.dtypes[0])
        if self.is_tiled or structure.keys() - {"INTERLEAVE"} or self.bits != 8 * dtype.itemsize:
            return None
        interleave = "bip" if structure.get("INTERLEAVE") == "PIXEL" else "bsq"
        layout = Layout(
            int(self.offsets[0]), dtype.newbyteorder(self.byte_order), (dataset.count, *dataset.shape), interleave
        )
        is_gapless = (np.diff(self.offsets) == self.sizes[:-1]).all() and self.sizes.sum() == layout.nbytes
        return layout if is_gapless else None

    def unpacker(self, dataset: Any) -> "Unpacker | None":
        """For large chunks that are plain or deflated."""
        structure, dtype = dataset.tags(ns="IMAGE_STRUCTURE"), np.dtype(dataset.dtypes[0])
        compression, predictor = structure.pop("COMPRESSION", None), structure.pop("PREDICTOR", "1")
        depth = dataset.count if structure.pop("INTERLEAVE", None) == "PIXEL" else 1
        height, width = dataset.block_shapes[0]
        grid = dataset.count // depth, -(-dataset.height // height), -(-dataset.width // width)
        is_simple = compression in (None, "DEFLATE") and predictor in ("1", "2") and not structure.keys() - {"LAYOUT"}
        is_native = self.bits == 8 * dtype.itemsize and dtype.newbyteorder(self.byte_order).isnative
        is_whole = len(self.sizes) == np.prod(grid) and self.sizes.all()
        if not (is_simple and is_native and is_whole and height * width * depth * dtype.itemsize >= _SMALLEST_UNPACKED):
            return None
        places = np.stack([self.offsets, self.sizes], axis=-1).reshape(*grid, 2)
        return Unpacker(
            places, (height, width, depth), dtype, bool(compression), bool(compression) and predictor == "2"
        )


@dataclass(frozen=True, eq=False)
class Unpacker:
    places: Array
    """By plane, row and column of chunks: the offset and the size in the file."""
    shape: tuple[int, int, int]
    """A chunk's rows, columns and bands."""
    dtype: np.dtype
    is_deflated: bool
    is_differenced: bool

    def read(self, path: str, bands: Sequence[int], rows: tuple[int, int], cols: tuple[int, int], out: Array) -> None:
        """Fill `out`, as (bands, rows, cols). Bands count from 0, and `cols` starts at a chunk's edge."""
        height, width, depth = self.shape
        chunk = np.empty(self.shape, self.dtype)
        picked = slice(None) if list(bands) == list(range(depth)) or depth == 1 else list(bands)
        planes = [(0, out)] if depth > 1 else zip(bands, out[:, None], strict=True)
        tops, lefts = range(rows[0] - rows[0] % height, rows[1], height), range(*cols, width)
        with open(path, "rb") as file:
            for (plane, target), top, left in itertools.product(planes, tops, lefts):
                first, last = max(top, rows[0]), min(top + height, rows[1])
                offset, size = self.places[plane, top // height, left // width].tolist()
                if self._unpack(file.fileno(), offset, size, chunk) < chunk[: last - top].nbytes:
                    raise InputError(f"{path} is truncated or damaged: the pixels from row {top} do not decode")
                values = chunk[first - top : last - top, : cols[1] - left]
                if self.is_differenced:
                    integers = values.view(f"u{self.dtype.itemsize}")
                    np.cumsum(integers, axis=1, dtype=integers.dtype, out=integers)
                place = np.s_[:, first - rows[0] : last - rows[0], left - cols[0] : left - cols[0] + width]
                target[place] = values[:, :, picked].transpose(2, 0, 1)

    def _unpack(self, descriptor: int, offset: int, size: int, chunk: Array) -> int:
        """Returns how many bytes of `chunk` were filled."""
        stored = np.empty(size, np.uint8) if self.is_deflated else chunk.reshape(-1).view(np.uint8)[:size]
        read_into(descriptor, stored, offset)
        return inflate(stored, chunk) if self.is_deflated else len(stored)
