"""Read rasters through GDAL, in windows that decode each strip or tile once."""

import contextlib
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioIOError

from kmr.files import names
from kmr.files.access import open_file
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.remote import with_retries
from kmr.inputs.rasters import Raster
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
    """Open datasets and files, each lent to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[tuple[tuple, Any]] = []
        self._lock, self._borrowed_lock = threading.Lock(), threading.Lock()

    def read(self, window: Window, out: Array) -> None:
        raster, bands = window.raster, [band - 1 for band in window.bands]
        if raster.layout:
            with self._lend(open_file, raster.pixel_file) as file:
                out[:] = raster.layout.read(file.read_into, *window.rows, bands)[:, :, slice(*window.cols)]
        elif raster.unpacker:
            with gdal_session(f"cannot read {raster.name}"), self._lend(open_file, raster.pixel_file) as file:
                raster.unpacker.read(file, bands, window.rows, window.cols, out)
        else:
            place = window.rows, window.cols
            self._ask_gdal(raster, lambda dataset: dataset.read(list(window.bands), out=out, window=place))

    def read_mask(self, raster: Raster, band: int, rows: tuple[int, int]) -> Array:
        """True where the mask of a band, from 1, shows those rows."""

        def read(dataset: Any) -> Array:
            if raster.driver == "ENVI":
                return dataset.read(min(band, dataset.count), window=(rows, (0, raster.cols)))
            if raster.masks == "shared" and MaskFlags.per_dataset not in dataset.mask_flag_enums[band - 1]:
                raise RasterioIOError("its mask could not be read")
            return dataset.read_masks(band, window=(rows, (0, raster.cols)))

        return self._ask_gdal(raster, read, ".msk" * (raster.driver == "ENVI")) != 0

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()

    def _ask_gdal(self, raster: Raster, call: Callable[[Any], Array], suffix: str = "") -> Array:
        name = names.with_suffix(raster.location.opened, suffix)

        def attempt() -> Array:
            with (
                gdal_settings(raster.open_settings),
                self._lend(open_dataset, name) as dataset,
            ):
                return call(dataset)

        # A local VRT may stand on remote files.
        remote = next(filter(names.is_remote, raster.files), "") if not raster.location.is_copied else ""
        with gdal_session(f"{raster.name} is truncated or damaged", source=remote or raster.location.name):
            if raster.dataset is not None:
                with self._borrowed_lock:
                    return call(raster.dataset)
            return with_retries(remote, attempt, raster.files)

    @contextlib.contextmanager
    def _lend(self, opener: Callable[[str], Any], name: str) -> Iterator[Any]:
        with self._lock:
            found = [index for index, (key, _) in enumerate(self._idle) if key == (opener, name)]
            handle = self._idle.pop(found[-1])[1] if found else None
        handle = opener(name) if handle is None else handle
        try:
            yield handle
        except BaseException:
            handle.close()  # It may remember the failure.
            raise
        with self._lock:
            self._idle.append(((opener, name), handle))
            if len(self._idle) > _IDLE_HANDLES:
                self._idle.pop(0)[1].close()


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
    if raster.layout and raster.interleave == "band" and not raster.is_mappable:
        # Band after band, which is how an archive unpacks and what takes a server the fewest requests.
        height, band_step = max(1, WINDOW_BYTES // (raster.cols * itemsize)), 1
    elif raster.layout:
        height = max(1, WINDOW_BYTES * raster.rows // raster.layout.end)
    elif chunk_row * len(bands) <= WINDOW_BYTES:
        height *= WINDOW_BYTES // (chunk_row * len(bands))
    elif is_mixed or raster.driver == "VRT" or chunk_row > WINDOW_BYTES:
        if not is_mixed:
            band_step = max(1, min(len(bands), WINDOW_BYTES // (height * width * itemsize)))
        col_step = width * max(1, WINDOW_BYTES // (height * width * itemsize * band_step))
    else:
        band_step = WINDOW_BYTES // chunk_row
    tops, lefts = range(rows.start - rows.start % height, rows.stop, height), range(0, raster.cols, col_step)
    for first, top, left in itertools.product(range(0, len(bands), band_step), tops, lefts):
        span = max(top, rows.start), min(top + height, rows.stop)
        yield Window(
            raster, bands[first : first + band_step], slot + first, span, (left, min(left + col_step, raster.cols))
        )
