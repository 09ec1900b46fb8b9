"""Unpack plain and deflated TIFF chunks without GDAL's extra copies, and with the checksums that libtiff skips."""

import ctypes
import itertools
from collections.abc import Sequence

import numpy as np

from kmr.arrays import Array
from kmr.errors import IncompleteError
from kmr.files import names
from kmr.files.access import File, open_file
from kmr.files.gdal import gdal_session
from kmr.files.standins import Location
from kmr.platform.libgdal import libgdal
from kmr.sources.formats.tiff import Chunks
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window

_BATCH_BYTES = 1 << 19
"""Small chunks are unpacked this much at a time. At each call to NumPy or the system, threads queue for the GIL."""


class TiffReader(Reader):
    def __init__(self, chunks: Chunks, grid: Grid, location: Location) -> None:
        self._chunks, self.grid, self._location = chunks, grid, location
        planes, (*_, depth) = len(chunks.places), chunks.shape
        self.dtypes, self.chunk = (chunks.dtype.name,) * (planes * depth), chunks.shape[:2]
        self.is_interleaved = self.prefers_interleaved = depth > 1
        self.is_sequential = names.is_stream(location.name)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        with gdal_session("cannot inflate"), handles.lend(open_file, self._location.file) as file:
            self._read(
                file, window.bands, (window.rows.start, window.rows.stop), (window.cols.start, window.cols.stop), out
            )

    def _read(self, file: File, bands: Sequence[int], rows: tuple[int, int], cols: tuple[int, int], out: Array) -> None:
        height, width, depth = self._chunks.shape
        down, across = range(rows[0] // height, -(-rows[1] // height)), range(cols[0] // width, -(-cols[1] // width))
        places = self._chunks.places[
            [0] if depth > 1 else list(bands), down.start : down.stop, across.start : across.stop
        ]
        file = file.prefetched(places[..., 0], places[..., 1])
        at_once = max(1, _BATCH_BYTES // (height * width * depth * self._chunks.dtype.itemsize))
        tall, wide = (min(len(down), at_once), 1) if len(across) == 1 else (1, min(len(across), at_once))
        buffer = np.empty((wide, tall * height, width, depth), self._chunks.dtype)
        picked = slice(None) if list(bands) == list(range(depth)) or depth == 1 else list(bands)
        batches = range(len(places)), range(0, len(down), tall), range(0, len(across), wide)
        for plane, row, col in itertools.product(*batches):
            top, left, own = down[row] * height, across[col] * width, places[plane, row : row + tall, col : col + wide]
            self._unpack(file, own, top, buffer)
            first, last = max(top, rows[0]), min(top + tall * height, rows[1])
            values = self._restored(buffer[: own.shape[1], first - top : last - top])[..., picked]
            target = (out if depth > 1 else out[plane, None])[:, first - rows[0] : last - rows[0]]
            _side_by_side(values.transpose(3, 1, 0, 2), left - cols[0], target)

    def _unpack(self, file: File, places: Array, top: int, buffer: Array) -> None:
        """Fill `buffer` with a row or a column of chunks, from the image's row `top`."""
        height, row_bytes = self._chunks.shape[0], buffer[0, 0].nbytes
        targets, flat = buffer.view(np.uint8).reshape(-1, height * row_bytes), places.reshape(-1, 2)
        filled = (_inflate if self._chunks.is_deflated else _copy)(file, flat, targets)
        for index, size in enumerate(filled):
            row = top + index // places.shape[1] * height
            if size < min(height, self.grid.rows - row) * row_bytes:
                name = names.shown(file.name)
                raise IncompleteError(f"{name} is truncated or damaged: the pixels from row {row} do not decode")

    def _restored(self, stored: Array) -> Array:
        """Undo the predictor on whole rows of chunks, given as (chunks, rows, cols, bands)."""
        if self._chunks.predictor == 2:
            stored = stored.astype(self._chunks.dtype.newbyteorder("="), copy=False)
            integers = stored.view(f"u{stored.itemsize}")
            np.cumsum(integers, axis=2, dtype=integers.dtype, out=integers)
        elif self._chunks.predictor == 3:
            # A row holds the highest byte of every value, then every next byte, all as differences.
            as_bytes, rows = stored.view(np.uint8), stored.shape[:2]
            steps = as_bytes.reshape(*rows, -1, self._chunks.shape[2])
            planes = np.cumsum(steps, axis=2, dtype=np.uint8).reshape(*rows, stored.itemsize, -1)
            for byte in range(stored.itemsize):
                as_bytes.reshape(*rows, -1, stored.itemsize)[..., byte] = planes[:, :, -1 - byte]
        return stored


def _side_by_side(chunks: Array, left: int, out: Array) -> None:
    """Copy what fits of (bands, rows, chunks, cols) into (bands, rows, cols), from a column that may be negative."""
    width = chunks.shape[3]
    if left < 0:
        out[..., : width + left] = chunks[:, :, 0, -left : out.shape[2] - left]
        chunks, left = chunks[:, :, 1:], left + width
    out = out[..., left:]
    whole = min(chunks.shape[2], out.shape[2] // width)
    out[..., : whole * width].reshape(*out.shape[:2], whole, width)[:] = chunks[:, :, :whole]
    if whole < chunks.shape[2]:
        out[..., whole * width :] = chunks[:, :, whole, : out.shape[2] - whole * width]


def _copy(file: File, places: Array, targets: Array) -> list[int]:
    """The bytes that each chunk gave."""
    room, offsets = targets.shape[1], places[:, 0].tolist()
    filled = [min(size, room) for size in places[:, 1].tolist()]
    if min(filled) == room and offsets == list(range(offsets[0], offsets[0] + len(offsets) * room, room)):
        file.read_into(targets[: len(offsets)].reshape(-1), offsets[0])
    else:
        for offset, size, target in zip(offsets, filled, targets, strict=False):
            file.read_into(target[:size], offset)
    return filled


def _inflate(file: File, places: Array, targets: Array) -> list[int]:
    """The bytes that each chunk gave, or 0 if it is damaged. GDAL's libdeflate is twice as fast as Python's zlib."""
    offsets, sizes = places.T.tolist()
    starts = list(itertools.accumulate(sizes, initial=0))
    packed = np.empty(starts[-1], np.uint8)
    if all(offset - offsets[0] == start for offset, start in zip(offsets, starts, strict=False)):
        file.read_into(packed, offsets[0])
    else:
        for offset, start, stop in zip(offsets, starts, starts[1:], strict=False):
            file.read_into(packed[start:stop], offset)
    inflate, written, room = libgdal().CPLZLibInflate, ctypes.c_size_t(), targets.shape[1]
    source, target, pointer = packed.ctypes.data, targets.ctypes.data, ctypes.addressof(written)
    return [
        written.value if inflate(source + start, size, target + index * room, room, pointer) else 0
        for index, (start, size) in enumerate(zip(starts, sizes, strict=False))
    ]
