"""Read through GDAL, which takes whatever no other reader does."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioIOError

from kmr.arrays import Array
from kmr.engine.memory import MEGABYTE, Need
from kmr.errors import IncompleteError
from kmr.files import names
from kmr.files.gdal import gdal_session, gdal_settings, open_dataset
from kmr.files.remote import with_retries
from kmr.files.standins import Location
from kmr.sources.bands import band_dtypes
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import WINDOW_BYTES, Handles, Reader, Window

_PICTURES = ("PNG", "JPEG", "GIF", "WEBP")
_VRT_CHUNK = 512, 512
"""A VRT's own blocks say nothing of its sources', which are seldom larger than this."""
_LEAST_CACHE = 8 * MEGABYTE
_borrowed_lock = threading.Lock()


@dataclass(frozen=True)
class Opener:
    """How to reach a dataset from any thread or process."""

    location: Location
    settings: dict[str, str] = field(default_factory=dict)
    """What GDAL is to be set to meanwhile."""
    files: tuple[str, ...] = ()
    """All that it stands on. A local VRT may stand on remote files."""
    borrowed: Any = None
    """The caller's open dataset, where it cannot be opened again by name."""

    def ask(self, call: Callable[[Any], Any], handles: Handles) -> None:
        def attempt() -> None:
            with gdal_settings(self.settings), handles.lend(open_dataset, self.location.opened) as dataset:
                call(dataset)

        name = self.location.name
        remote = "" if self.location.is_copied else next(filter(names.is_remote, (name, *self.files)), "")
        with gdal_session(f"{names.shown(name)} is truncated or damaged", IncompleteError, remote or name):
            if self.borrowed is None:
                with_retries(remote, attempt, self.files)
            else:
                with _borrowed_lock:
                    call(self.borrowed)


class GdalReader(Reader):
    def __init__(self, dataset: Any, grid: Grid, opener: Opener) -> None:
        self.grid, self.dtypes, self.opener = grid, band_dtypes(dataset), opener
        self.chunk = _VRT_CHUNK if dataset.driver == "VRT" else dataset.block_shapes[0]
        self.is_interleaved = dataset.count > 1 and dataset.tags(ns="IMAGE_STRUCTURE").get("INTERLEAVE") == "PIXEL"
        self._may_have_overviews = dataset.driver.startswith("JP2") or (
            dataset.driver == "GTiff" and names.is_remote(opener.location.name)
        )
        self._is_picture = dataset.driver in _PICTURES
        # JPEG 2000 decodes so slowly that it pays for each thread to unpack the member for itself.
        is_stream = names.is_stream(opener.location.name) and not dataset.driver.startswith("JP2")
        self.is_sequential = self._is_picture or opener.borrowed is not None or is_stream

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        self.opener.ask(lambda dataset: self._read(dataset, window, out), handles)

    def read_sparsely(self, window: Window, out: Array, handles: Handles) -> None:
        # GDAL scales to the shape of `out`. JPEG 2000 then decodes only its coarse levels.
        (self.read if self._may_have_overviews else super().read_sparsely)(window, out, handles)

    def memory(self) -> Need:
        return super().memory() + Need(cache=max(_LEAST_CACHE, 2 * self.chunk_bytes()))

    def chunk_bytes(self) -> int:
        if self._is_picture:  # Interlaced and progressive ones are decoded whole.
            return super().chunk_bytes() // np.prod(self.chunk).item() * min(self.grid.size, WINDOW_BYTES)
        return super().chunk_bytes()

    def _read(self, dataset: Any, window: Window, out: Array) -> None:
        numbers = [band + 1 for band in window.bands]
        if len({dataset.dtypes[band] for band in window.bands}) == 1:
            dataset.read(numbers, out=out, window=_place(window))
            return
        for number, plane in zip(numbers, out, strict=True):  # rasterio reads bands of one type at a time.
            dataset.read(number, out=plane, window=_place(window))


class GdalGapReader(GdalReader):
    """1 where a dataset's masks hide a band. If the bands share one mask, this has one band."""

    def __init__(self, dataset: Any, grid: Grid, opener: Opener, is_shared: bool) -> None:
        super().__init__(dataset, grid, opener)
        self.dtypes, self._is_shared = ("uint8",) * (1 if is_shared else dataset.count), is_shared

    def _read(self, dataset: Any, window: Window, out: Array) -> None:
        if self._is_shared and MaskFlags.per_dataset not in dataset.mask_flag_enums[0]:
            raise RasterioIOError("its mask could not be read")
        for band, plane in zip(window.bands, out, strict=True):
            plane[:] = dataset.read_masks(band + 1, window=_place(window)) == 0


def _place(window: Window) -> tuple:
    return (window.rows.start, window.rows.stop), (window.cols.start, window.cols.stop)
