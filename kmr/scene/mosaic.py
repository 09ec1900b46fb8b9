"""`--mosaic`: make one scene of tiles, on the first one's lattice of pixels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError
from kmr.scene.area import regridded
from kmr.scene.matching import Converted
from kmr.scene.scene import Scene, candidate_bands
from kmr.scene.stack import coverage
from kmr.sources.bands import default_bands
from kmr.sources.clouds import CLEAR
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing, looks_like_fill
from kmr.sources.readers.reader import Handles, Reader, Window, shifted
from kmr.sources.source import Mask, Meaning, Origin, check_limits

_JPEG_NOISE = 16


class Tile(NamedTuple):
    scene: Scene
    """On the mosaic's lattice."""
    top: int
    left: int
    collar: float | None = None
    """The value that fills one of its corners in all bands, if one does."""

    def overlap(self, window: Window) -> tuple[Window, tuple[slice, slice]] | None:
        """If the tile meets a window of the whole: its own window there, and where that lies in the given one."""
        rows = range(max(window.rows.start, self.top), min(window.rows.stop, self.top + self.scene.grid.rows))
        cols = range(max(window.cols.start, self.left), min(window.cols.stop, self.left + self.scene.grid.cols))
        own = Window(window.bands, shifted(rows, -self.top), shifted(cols, -self.left))
        return (own, Window((), rows, cols).within(window)) if rows and cols else None

    def shown(self, window: Window, handles: Handles) -> Array:
        """Where the tile's own masks keep the pixels of one of its own windows."""
        shown = np.ones(window.shape[1:], bool)
        for mask in self.scene.masks:
            values = mask.reader.fetch(window._replace(bands=(0,)), handles)[0]
            shown &= values == CLEAR if mask.meaning == Meaning.SKY else values != 0
        if gaps := self.scene.gaps:
            shown &= ~gaps.fetch(window._replace(bands=gaps.whole.bands), handles).any(axis=0)
        return shown

    def rank(self, values: Array, window: Window, handles: Handles) -> Array:
        """0 where a pixel is hidden, 1 where it has no value, 2 where it lacks some or may be fill, and else 3."""
        bands = [self.scene.bands[band] for band in window.bands]
        missing = np.array([is_missing(plane, band) for plane, band in zip(values, bands, strict=True)])
        is_alpha = np.array([band.opaque is not None for band in bands])
        wanted = self.scene.chosen or default_bands(self.scene.bands)
        used = [place for place, band in enumerate(window.bands) if band in wanted and not is_alpha[place]] or [0]
        spectra = values if len(used) == len(values) else values[used]
        is_whole = ~missing[used].any(axis=0) & spectra.any(axis=0) & values[is_alpha].all(axis=0)
        if self.scene.finds_fill:
            is_whole &= ~looks_like_fill(spectra)
        if self.collar is not None:
            noise = _JPEG_NOISE if self.scene.origin.is_lossy else 0
            is_whole &= ((spectra < self.collar - noise) | (spectra > self.collar + noise)).any(axis=0)
        return self.shown(window, handles) * (np.uint8(1) + ~missing[used].all(axis=0) + is_whole)


def mosaic(scenes: Sequence[Scene]) -> Scene:
    """The scenes have their bands numbered alike. Each is brought to the first one's lattice, scale and nodata."""
    first = scenes[0]
    for scene in scenes:
        if scene.grid.georeference.transform is None:
            raise InputError(f"{scene.name} has no geotransform, so --mosaic cannot place it")
    windows = [first.grid.window_of(scene.grid) for scene in scenes]
    rows, cols = union(windows)
    origin, grid = (
        Origin.of_several([scene.origin for scene in scenes], "mosaic", "mosaicked"),
        first.grid.cropped(rows, cols),
    )
    check_limits(origin.name, (len(first.bands), grid.rows, grid.cols))
    is_uniform = (
        len({str([(band.nodata, band.scale, band.offset) for band in _used(scene, first)]) for scene in scenes}) == 1
    )
    tiles = []
    for scene, (own_rows, own_cols) in zip(scenes, windows, strict=True):
        own = first.grid.cropped(own_rows, own_cols)
        placed = replace(scene, masks=(*scene.masks, *coverage(scene, own)))
        placed = regridded(placed if is_uniform else Converted.scene(placed, first.bands), own)
        tiles.append(
            Tile(
                placed,
                own_rows.start - rows.start,
                own_cols.start - cols.start,
                _collar_of(scene) if is_uniform else None,
            )
        )
    reader = MosaicReader(tiles, grid)
    bands = tuple(
        replace(band, dtype=dtype, good=band.good and all(scene.bands[index].good for scene in scenes))
        for index, (band, dtype) in enumerate(zip(tiles[0].scene.bands, reader.dtypes, strict=True))
    )
    mask = Mask(CoverageReader(tiles, grid), Meaning.CLEAR if first.masks_clouds else Meaning.KEPT)
    return replace(first, origin=origin, bands=bands, reader=reader, gaps=None, masks=(mask,))


def union(windows: Sequence[tuple[range, range]]) -> tuple[range, range]:
    """The rows and the columns that span them all."""
    rows, cols = (
        range(min(each.start for each in own), max(each.stop for each in own)) for own in zip(*windows, strict=True)
    )
    return rows, cols


def _used(scene: Scene, first: Scene) -> list:
    return [scene.bands[index] for index in candidate_bands([first])]


def _collar_of(scene: Scene) -> float | None:
    """White or grey padding, which must not hide the data of a later tile."""
    bands, rows, cols = candidate_bands([scene]), scene.grid.rows, scene.grid.cols
    if not scene.finds_fill or len(bands) < 3 or min(rows, cols) < 8 or scene.reader.is_sequential:
        return None
    for down in (range(2), range(rows - 2, rows)):
        for across in (range(2), range(cols - 2, cols)):
            corner = scene.reader.read_once(Window(bands, down, across))
            if (corner == corner.flat[0]).all() and corner.flat[0]:
                return float(corner.flat[0])
    return None


class _Tiled(Reader):
    def __init__(self, tiles: Sequence[Tile], grid: Grid) -> None:
        self._tiles, self.grid = tiles, grid
        self.chunk = max(tile.scene.reader.chunk for tile in tiles)
        self.is_sequential = any(tile.scene.reader.is_sequential for tile in tiles)

    def memory(self) -> Need:
        parts = (
            part for tile in self._tiles for part in (tile.scene.reader, *(each.reader for each in tile.scene.masks))
        )
        return super().memory() + Need.largest(part.memory() for part in parts)

    def _overlaps(self, window: Window) -> Iterator[tuple[Tile, Window, tuple[slice, slice]]]:
        return ((tile, *found) for tile in self._tiles if (found := tile.overlap(window)))


class MosaicReader(_Tiled):
    """Where tiles overlap, a pixel comes from the first in which it is valid."""

    is_interleaved = True  # All of a pixel's bands must come from one tile.

    def __init__(self, tiles: Sequence[Tile], grid: Grid) -> None:
        super().__init__(tiles, grid)
        columns = zip(*(tile.scene.reader.dtypes for tile in tiles), strict=True)
        self.dtypes = tuple(np.result_type(*set(dtypes)).name for dtypes in columns)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
        best = np.zeros(window.shape[1:], np.uint8)
        for tile, own, place in self._overlaps(window):
            values = tile.scene.reader.fetch(own, handles)
            rank = tile.rank(values, own, handles)
            np.copyto(out[:, *place], values, where=rank > best[place])
            np.maximum(best[place], rank, out=best[place])


class CoverageReader(_Tiled):
    """A mosaic's mask: 1 where some tile shows a pixel."""

    dtypes = ("uint8",)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        out[:] = 0
        for tile, own, place in self._overlaps(window):
            out[0][place] |= tile.shown(own, handles)
