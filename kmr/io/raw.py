"""Uncompressed cubes, used where they lie: no decoding and, where the file can be mapped, no copy."""

import mmap
import os
import struct
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.kernels.records import Array

_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}
_STRIP_OFFSETS, _STRIP_BYTES, _TILE_OFFSETS, _TILE_BYTES, _BITS = 273, 279, 324, 325, 258
_TIFF_INTEGERS = {3: "u2", 4: "u4", 16: "u8"}


@dataclass(frozen=True)
class Layout:
    """Where a (bands, rows, cols) cube lies in a file."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, int, int]
    interleave: str

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2] * self.dtype.itemsize

    def arrange(self, flat: Array) -> Array:
        """View values that are in the file's order, for any number of rows, as (bands, rows, cols)."""
        axes, shape = _AXES[self.interleave], (self.shape[0], -1, self.shape[2])
        return flat.reshape([shape[axis] for axis in axes]).transpose([axes.index(axis) for axis in range(3)])

    def map(self, descriptor: int, start: int, stop: int, access: int = mmap.ACCESS_READ) -> Array:
        """Map those rows. They leave the process's memory when the array does."""
        is_planar = self.interleave == "bsq"
        row_bytes = self.nbytes // self.shape[1]
        first, size = (0, self.nbytes) if is_planar else (start * row_bytes, (stop - start) * row_bytes)
        slack = (self.offset + first) % mmap.ALLOCATIONGRANULARITY
        if os.fstat(descriptor).st_size < self.offset + self.nbytes:
            raise InputError("the file shrank while it was being read")
        mapped = mmap.mmap(descriptor, size + slack, access=access, offset=self.offset + first - slack)
        cube = self.arrange(np.frombuffer(mapped, self.dtype, offset=slack))
        return cube[:, start:stop] if is_planar else cube

    def read(self, descriptor: int, start: int, stop: int) -> Array:
        """Copy those rows, in the machine's byte order."""
        parts = self.shape[0] if self.interleave == "bsq" else 1
        row_bytes = self.nbytes // self.shape[1] // parts
        data = np.empty((parts, (stop - start) * row_bytes), np.uint8)
        for part, target in enumerate(data):
            read_into(descriptor, target, self.offset + (part * self.shape[1] + start) * row_bytes)
        values = data.reshape(-1).view(self.dtype)
        return self.arrange(values.astype(self.dtype.newbyteorder("="), copy=False))


def read_into(descriptor: int, target: Array, offset: int) -> None:
    """Fill a byte array."""
    while count := os.preadv(descriptor, [target], offset):
        if count == len(target):
            return
        target, offset = target[count:], offset + count
    if len(target):
        raise InputError("the file shrank while it was being read")


def require_size(name: str, actual: int, needed: int) -> None:
    if actual < needed:
        raise InputError(f"{name} is truncated: it holds {actual:,} bytes of the {needed:,} that its header describes")


@dataclass(frozen=True)
class TiffChunks:
    """A TIFF's strips or tiles. GDAL tells of them only one slow call at a time."""

    offsets: Array
    sizes: Array
    bits: int
    byte_order: str
    is_tiled: bool

    @classmethod
    def of(cls, path: str, dataset: Any) -> "TiffChunks | None":
        directory = int(dataset.get_tag_item("IFD_OFFSET", "TIFF", 1))
        with open(path, "rb") as file:
            order = "<" if file.read(2) == b"II" else ">"
            is_big = struct.unpack(f"{order}H", file.read(2))[0] == 43
            word, counter = ("u8", "u8") if is_big else ("u4", "u2")
            entry = np.dtype([("tag", "u2"), ("type", "u2"), ("count", word), ("value", word)]).newbyteorder(order)
            file.seek(directory)
            entries = np.fromfile(file, entry, int(np.fromfile(file, order + counter, 1)[0]))
            tags, size = {}, os.fstat(file.fileno()).st_size
            for index, (tag, kind, count, value) in enumerate(entries.tolist()):
                if tag in (_STRIP_OFFSETS, _STRIP_BYTES, _TILE_OFFSETS, _TILE_BYTES, _BITS) and kind in _TIFF_INTEGERS:
                    dtype, inline = np.dtype(order + _TIFF_INTEGERS[kind]), np.dtype(word).itemsize
                    if count * dtype.itemsize <= inline:
                        value = directory + np.dtype(counter).itemsize + (index + 1) * entry.itemsize - inline
                    require_size(path, size, value + count * dtype.itemsize)
                    file.seek(value)
                    tags[tag] = np.fromfile(file, dtype, count).astype(np.int64)
        is_tiled = _TILE_OFFSETS in tags
        offsets, sizes = map(tags.get, (_TILE_OFFSETS, _TILE_BYTES) if is_tiled else (_STRIP_OFFSETS, _STRIP_BYTES))
        if offsets is None or sizes is None or len(offsets) != len(sizes) or not len(sizes) or _BITS not in tags:
            return None
        require_size(path, size, int((offsets + sizes).max()))
        return cls(offsets, sizes, int(tags[_BITS][0]), order, is_tiled)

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
