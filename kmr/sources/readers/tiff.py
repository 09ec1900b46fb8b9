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

_BATCH_BYTES = 1 << 18
"""Thin strips are unpacked this much at a time, so that NumPy is called once for many."""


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
        batch = min(len(down), max(1, _BATCH_BYTES // (height * width * depth * self._chunks.dtype.itemsize)))
        buffer = np.empty((batch * height, width, depth), self._chunks.dtype)
        picked = slice(None) if list(bands) == list(range(depth)) or depth == 1 else list(bands)
        for plane, row, col in itertools.product(range(len(places)), range(0, len(down), batch), range(len(across))):
            top, left = down[row] * height, across[col] * width
            self._unpack(file, places[plane, row : row + batch, col], top, buffer)
            first, last, start = max(top, rows[0]), min(top + len(buffer), rows[1]), max(left, cols[0])
            values = self._restored(buffer[first - top : last - top])[:, start - left : cols[1] - left, picked]
            target = out if depth > 1 else out[plane, None]
            place = np.s_[:, first - rows[0] : last - rows[0], start - cols[0] : left + width - cols[0]]
            target[place] = values.transpose(2, 0, 1)

    def _unpack(self, file: File, places: Array, top: int, buffer: Array) -> None:
        """Fill `buffer` with chunks that lie one below another, from the image's row `top`."""
        height, row_bytes = self._chunks.shape[0], buffer[0].nbytes
        targets = buffer.view(np.uint8).reshape(-1, height * row_bytes)
        if self._chunks.is_deflated:
            filled = _inflate(file, places, targets)
        else:
            filled = np.minimum(places[:, 1], height * row_bytes).tolist()
            for offset, size, target in zip(places[:, 0].tolist(), filled, targets, strict=False):
                file.read_into(target[:size], offset)
        for row, size in zip(itertools.count(top, height), filled):
            if size < min(height, self.grid.rows - row) * row_bytes:
                name = names.shown(file.name)
                raise IncompleteError(f"{name} is truncated or damaged: the pixels from row {row} do not decode")

    def _restored(self, stored: Array) -> Array:
        """Undo the predictor on whole rows."""
        if self._chunks.predictor == 2:
            stored = stored.astype(self._chunks.dtype.newbyteorder("="), copy=False)
            integers = stored.view(f"u{stored.itemsize}")
            np.cumsum(integers, axis=1, dtype=integers.dtype, out=integers)
        elif self._chunks.predictor == 3:
            # A row holds the highest byte of every value, then every next byte, all as differences.
            steps = stored.view(np.uint8).reshape(len(stored), -1, self._chunks.shape[2])
            planes = np.cumsum(steps, axis=1, dtype=np.uint8).reshape(len(stored), stored.itemsize, -1)
            for byte in range(stored.itemsize):
                stored.view(np.uint8).reshape(len(stored), -1, stored.itemsize)[..., byte] = planes[:, -1 - byte]
        return stored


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
