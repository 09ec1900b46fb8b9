"""Read the dates of a series as one scene, with the median of each period."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.engine.pixels import padded
from kmr.kernels.records import LANES
from kmr.scene.mosaic import Tile
from kmr.sources.bands import Band, Role
from kmr.sources.grid import Grid
from kmr.sources.missing import missing_range
from kmr.sources.readers.reader import Handles, Reader, Window, shifted, tiled

_FEWEST_PIXELS = 1 << 18
"""In a window, so that Python's time for each date stays small."""
_MOST_BYTES = 400 << 20
"""For a window's dates and periods. It holds a Sentinel-2 chunk of 10 bands for a year's months."""
_FEWEST_OPTICAL = 3
_SKEW = 2 * LANES
"""Planes that are a power of two apart would share cache sets."""


class Observation(NamedTuple):
    tile: Tile
    bands: tuple[int, ...]
    """Which of its own stand for each of the series' bands."""
    day: object
    """The same for the tiles of one pass of a satellite."""
    facts: Array
    """For `take_medians`: each band's range of nodata, and its gain and shift to the series' units."""

    @classmethod
    def of(cls, tile: Tile, bands: tuple[int, ...], day: object, like: Sequence[Band]) -> "Observation":
        rows = []
        for band, theirs in zip((tile.scene.bands[index] for index in bands), like, strict=True):
            gain = (band.scale or 1) / (theirs.scale or 1)
            shift = ((band.offset or 0) - (theirs.offset or 0)) / (theirs.scale or 1)
            rows.append([*missing_range(band.nodata, band.dtype), gain, shift])
        with np.errstate(over="ignore"):
            return cls(tile, bands, day, np.array(rows, np.float32))


class _Workspace:
    """Arrays that one thread uses for window after window, since clearing new pages takes as long as filling them."""

    def __init__(self, _name: str) -> None:
        self._held: dict[str, Array] = {}

    def array(self, name: str, shape: tuple[int, ...], dtype: np.dtype) -> Array:
        size = math.prod(shape)
        if name not in self._held or len(self._held[name]) < size:
            self._held.pop(name, None)
            self._held[name] = np.empty(size, dtype)
        return self._held[name][:size].reshape(shape)

    def close(self) -> None:
        self._held.clear()


class SeriesReader(Reader):
    """Has `bands` for each period in turn, and last the count of clear observations."""

    is_interleaved = True  # A gap in one period is filled from the others.

    def __init__(
        self,
        periods: Sequence[Sequence[Observation]],
        bands: Sequence[Band],
        grid: Grid,
        area: Sequence[Reader],
        screens: bool,
    ) -> None:
        """Nothing is decoded where one of `area` is 0. `screens` says whether to look for clouds that masks missed."""
        self._periods, self._bands, self._area, self.grid = periods, bands, area, grid
        every = [each for period in periods for each in period]
        stored = np.result_type(*{each.tile.scene.reader.dtypes[n] for each in every for n in each.bands})
        self._stored = stored if stored.kind in "iu" and stored.itemsize <= 2 else np.dtype(np.float32)
        is_alike = all((each.facts[:, 2:] == (1, 0)).all() for each in every)
        # Whole numbers of 16 bits are fine enough to round to, and take half the room.
        self._dtype = self._stored if is_alike and self._stored.itemsize == 2 else np.dtype(np.float32)
        self.nodata = {"i": -32768, "u": 65535}.get(self._dtype.kind, math.nan)
        self.dtypes = (self._dtype.name,) * (len(periods) * len(bands) + 1)
        self.is_sequential = any(each.tile.scene.reader.is_sequential for each in every)
        self._finds_fill = any(each.tile.scene.finds_fill for each in every)
        optical = [n for n, band in enumerate(bands) if band.role in (Role.REFLECTIVE, Role.UNKNOWN)]
        self._optical = np.array(optical if screens and len(optical) >= _FEWEST_OPTICAL else [], np.int64)
        self._zero = np.array([-(bands[n].offset or 0) / (bands[n].scale or 1) for n in self._optical], np.float32)
        self.chunk = self._date_chunk = (1, grid.cols)
        self._corner = (0, 0)

    def follow(self, chunk: tuple[int, int], corner: tuple[int, int]) -> None:
        """Cut windows along the chunks of the dates. `corner` is where this grid starts among those."""
        height, width = chunk[0], chunk[1] * max(1, _FEWEST_PIXELS // (chunk[0] * chunk[1]))
        across = min(width, self.grid.cols)
        height *= max(1, _FEWEST_PIXELS // (height * across))
        while height > 1 and min(height, self.grid.rows) * across * self._bytes_per_pixel() > _MOST_BYTES:
            height = -(-height // 2)
        self.chunk, self._date_chunk, self._corner = (height, width), chunk, corner

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        top, left = self._corner
        whole = Window(window.bands, shifted(window.rows, top), shifted(window.cols, left))
        for piece in tiled(whole, len(window.bands), *self.chunk):
            yield Window(window.bands, shifted(piece.rows, -top), shifted(piece.cols, -left))

    def memory(self) -> Need:
        pixels = min(self.chunk[0], self.grid.rows) * min(self.chunk[1], self.grid.cols)
        scenes = (each.tile.scene for period in self._periods for each in period)
        parts = (part for scene in scenes for part in (scene.reader, *(mask.reader for mask in scene.masks)))
        # Loading into scratch space holds a copy of the periods.
        own = pixels * (self._bytes_per_pixel() + len(self.dtypes) * self._dtype.itemsize)
        return Need(per_thread=own) + Need.largest(part.memory() for part in parts)

    def _bytes_per_pixel(self) -> int:
        dates = max(map(len, self._periods)) * (len(self._bands) * self._stored.itemsize + 1)
        return dates + len(self.dtypes) * self._dtype.itemsize + 2 * len(self._periods)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        with handles.lend(_Workspace, "") as workspace:
            self._read(window, out, handles, workspace)

    def _read(self, window: Window, out: Array, handles: Handles, workspace: _Workspace) -> None:
        shape, count = window.shape[1:], len(self._periods)
        pitch, is_whole = padded(math.prod(shape), LANES) + _SKEW, self._dtype.kind != "f"
        planes = workspace.array("periods", (len(self.dtypes), pitch), self._dtype)
        periods = planes[:-1].reshape(count, len(self._bands), pitch)
        values = workspace.array("dates", (max(map(len, self._periods)), len(self._bands), pitch), self._stored)
        counts, wanted = np.zeros((count, pitch), np.uint16), np.ones(shape, bool)
        for area in self._area:
            wanted &= area.fetch(window._replace(bands=(0,)), handles)[0] != 0
        for index in range(count if wanted.any() else 0):
            self._take_medians(index, window, wanted, handles, values, periods[index], counts[index])
        scratch, nodata = np.empty(4 * count * LANES, np.float32), np.array([self.nodata], np.float32)
        kernels.fill_gaps(periods, counts, count, self._optical, self._zero, nodata, is_whole, scratch)
        planes[-1] = counts.sum(axis=0, dtype=np.uint16)
        out[:] = _as_window(planes if window.bands == self.whole.bands else planes[list(window.bands)], shape)

    def _take_medians(
        self, period: int, window: Window, wanted: Array, handles: Handles, values: Array, out: Array, counts: Array
    ) -> None:
        """`values` is room for the period's dates. A date's chunk is not decoded if its masks leave all of it out."""
        clear, read = np.zeros((len(values), len(counts)), np.uint8), list[Observation]()
        for each in self._periods[period]:
            if not (overlap := each.tile.overlap(window)):
                continue
            own, place = overlap
            shown = each.tile.shown(own, handles) & wanted[place]
            if shown.any():
                _as_window(clear[len(read)], wanted.shape)[place] = shown
                target = _as_window(values[len(read)], wanted.shape)[:, *place]
                corner = self._corner[0] + each.tile.top, self._corner[1] + each.tile.left
                for part in _parts_to_decode(
                    own._replace(bands=tuple(sorted(each.bands))), shown, self._date_chunk, corner
                ):
                    each.tile.scene.reader.read(part, target[:, *part.within(own)], handles)
                read.append(each)
        if not read:
            return
        ranks = np.argsort(np.argsort([each.bands for each in read]))
        planes = (ranks + len(self._bands) * np.arange(len(read))[:, None]) * len(counts)
        repeats = np.array([n > 0 and each.day == read[n - 1].day for n, each in enumerate(read)], np.uint8)
        facts, scratch = np.array([each.facts for each in read]), np.empty(2 * len(read) * LANES, np.float32)
        is_whole = self._dtype.kind != "f"
        kernels.take_medians(values, planes, facts, clear, repeats, self._finds_fill, is_whole, scratch, out, counts)


def _parts_to_decode(window: Window, shown: Array, chunk: tuple[int, int], corner: tuple[int, int]) -> Iterator[Window]:
    """A few rectangles that cover the window's chunks in which some pixel is shown."""
    rows, cols = (
        [0, *range(step - (span.start + shift) % step, len(span), step), len(span)]
        for span, step, shift in zip(window[1:], chunk, corner, strict=True)
    )
    by_row = shown if chunk[0] == 1 else np.array([shown[a:b].any(axis=0) for a, b in itertools.pairwise(rows)])
    for pattern, top, bottom in _runs(np.logical_or.reduceat(by_row, cols[:-1], axis=1).tolist()):
        for is_shown, left, right in _runs(pattern):
            if is_shown:
                yield Window(window.bands, window.rows[rows[top] : rows[bottom]], window.cols[cols[left] : cols[right]])


def _runs(items: list) -> Iterator[tuple]:
    """Each stretch of equal items, as the item, its start and its stop."""
    start = 0
    for item, equal in itertools.groupby(items):
        yield item, start, (start := start + len(list(equal)))


def _as_window(planes: Array, shape: tuple[int, ...]) -> Array:
    """A view of padded planes, with rows and columns."""
    return planes[..., : math.prod(shape)].reshape(*planes.shape[:-1], *shape)
