"""Read rasters through GDAL, in windows that decode each strip or tile once."""

import contextlib
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from kmr.io.gdal import gdal_session, open_dataset
from kmr.io.rasters import Raster
from kmr.kernels.records import Array

WINDOW_BYTES = 16 << 20
_IDLE_HANDLES = 64


class Window(NamedTuple):
    raster: Raster
    bands: Sequence[int]
    """In the raster, from 1."""
    slot: int
    """Where the first of them goes among the scene's stored bands."""
    rows: tuple[int, int]
    cols: tuple[int, int]


class Handles:
    """Open datasets, each lent to one thread at a time."""

    def __init__(self, threads: int = 1) -> None:
        self._threads = threads
        self._idle: list[tuple[str, Any]] = []
        self._lock, self._borrowed_lock = threading.Lock(), threading.Lock()

    @contextlib.contextmanager
    def lend(self, raster: Raster) -> Iterator[Any]:
        failure = f"{raster.name} is truncated or damaged"
        with gdal_session(failure, GDAL_NUM_THREADS=self._threads):
            if raster.dataset is not None:
                with self._borrowed_lock:
                    yield raster.dataset
                return
            with self._lock:
                found = [index for index, (name, _) in enumerate(self._idle) if name == raster.location]
                dataset = self._idle.pop(found[-1])[1] if found else None
            dataset = dataset or open_dataset(raster.location)
            try:
                yield dataset
            finally:
                with self._lock:
                    self._idle.append((raster.location, dataset))
                    if len(self._idle) > _IDLE_HANDLES:
                        self._idle.pop(0)[1].close()

    def read(self, window: Window, out: Array) -> None:
        raster, bands = window.raster, [band - 1 for band in window.bands]
        if raster.layout:
            with open(raster.location, "rb") as file:
                cube = raster.layout.read(file.fileno(), *window.rows)[:, :, slice(*window.cols)]
            out[:] = cube if len(bands) == len(cube) else cube[bands]
        elif raster.unpacker:
            with gdal_session(f"cannot read {raster.name}"):
                raster.unpacker.read(raster.location, bands, window.rows, window.cols, out)
        else:
            with self.lend(raster) as dataset:
                dataset.read(list(window.bands), out=out, window=(window.rows, window.cols))

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()


def chunk_bytes(raster: Raster) -> int:
    """The least that GDAL must hold to decode any of this raster."""
    size = np.dtype(raster.bands[0].dtype).itemsize * (len(raster.bands) if raster.interleave == "pixel" else 1)
    if raster.driver in ("PNG", "JPEG", "WEBP", "GIF"):
        # Interlaced and progressive pictures are decoded whole.
        return size * min(raster.rows * raster.cols, WINDOW_BYTES)
    return size * raster.chunk[0] * raster.chunk[1]


def plan_windows(raster: Raster, bands: Sequence[int], slot: int, rows: range, itemsize: int) -> Iterator[Window]:
    """Cover `rows` with whole chunks, in windows of about WINDOW_BYTES."""
    # A VRT's own blocks say nothing of its sources', which are seldom larger than this.
    height, width = (512, 512) if raster.driver == "VRT" else raster.chunk
    band_step, col_step, is_mixed = len(bands), raster.cols, raster.interleave == "pixel"
    chunk_row = min(height, len(rows)) * raster.cols * itemsize
    if raster.layout:
        height = max(1, WINDOW_BYTES * raster.rows // raster.layout.nbytes)
    elif chunk_row * len(bands) <= WINDOW_BYTES:
        height *= WINDOW_BYTES // (chunk_row * len(bands))
    elif is_mixed or raster.driver == "VRT" or chunk_row > WINDOW_BYTES:
        if not is_mixed:
            band_step = max(1, min(len(bands), WINDOW_BYTES // (height * width * itemsize)))
        col_step = width * max(1, WINDOW_BYTES // (height * width * itemsize * band_step))
    else:
        band_step = WINDOW_BYTES // chunk_row
    if raster.is_sequential and raster.driver == "ENVI" and raster.interleave == "band":
        band_step = 1
    tops, lefts = range(rows.start - rows.start % height, rows.stop, height), range(0, raster.cols, col_step)
    for first, top, left in itertools.product(range(0, len(bands), band_step), tops, lefts):
        span = max(top, rows.start), min(top + height, rows.stop)
        yield Window(
            raster, bands[first : first + band_step], slot + first, span, (left, min(left + col_step, raster.cols))
        )
