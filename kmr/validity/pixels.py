"""A scene's pixels and masks as its blocks see them, on this machine or on a Dask worker."""

import functools
import os
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.engine.monitor import Monitor
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.files.names import is_remote
from kmr.method.nearest.sketch import FEWEST_BANDS, sketch_allowance
from kmr.scene.scene import Scene
from kmr.sources.clouds import CLEAR
from kmr.sources.readers.reader import Window
from kmr.sources.source import Meaning
from kmr.validity.loading import Loaded, Loading, decoding_need
from kmr.validity.skipping import Hidden

_LABEL_BYTES_PER_PIXEL = 5
"""Room that the pixels leave for labels and runs, and before those for masks."""


@dataclass
class SceneSource:
    """Bands count from 0, and rows are the scene's."""

    pixels: Loaded
    conversions: dict[int, tuple[float, float]]
    masks: list[tuple[Loaded, Meaning]]
    shared_gaps: Loaded | None
    band_gaps: Loaded | None

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        """In the units that are clustered: see `Scene.conversions`."""
        cube, positions = self.stored(start, stop, bands)
        if not self.conversions:
            return cube, positions
        changes = [self.conversions[band] for band in bands]
        is_small = cube.itemsize <= 2 and all(
            gain == 1 and shift % 1 == 0 and abs(shift) < 1e6 for gain, shift in changes
        )
        converted = np.empty((len(bands), *cube.shape[1:]), np.float32 if is_small else np.float64)
        with np.errstate(all="ignore"):  # Nodata may overflow.
            for plane, position, (gain, shift) in zip(converted, positions, changes, strict=True):
                np.multiply(cube[position], gain, out=plane, dtype=plane.dtype)
                plane += shift
        return converted, tuple(range(len(bands)))

    def stored(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        return self.pixels.cube(start, stop, bands)

    def kept(self, start: int, stop: int, alpha_bands: tuple[int, ...], keeps_clouds: bool = False) -> Array | None:
        """False where a mask hides all bands. None if there is no mask."""
        shown = [
            _keeps(plane, meaning, keeps_clouds)
            for mask, meaning in self.masks
            for plane in _planes(mask, start, stop, (0,))
        ]
        shown += [plane == 0 for plane in _planes(self.shared_gaps, start, stop, (0,))]
        shown += [plane != 0 for plane in _planes(self.pixels, start, stop, alpha_bands)]
        return np.logical_and.reduce(shown) if shown else None

    def gaps(self, start: int, stop: int, bands: tuple[int, ...]) -> Array | None:
        """Non-zero where a mask hides one band, as (bands, rows, cols) of uint8."""
        return np.array(_planes(self.band_gaps, start, stop, bands), np.uint8) if self.band_gaps else None

    def release_masks(self, store: SpillingStore) -> None:
        """Once the valid pixels are known, their room is free for labels."""
        held = *(mask for mask, _ in self.masks), self.shared_gaps, self.band_gaps
        store.release(sum(each.claimed for each in held if each))
        self.masks, self.shared_gaps, self.band_gaps = [], None, None


def _planes(loaded: Loaded | None, start: int, stop: int, bands: tuple[int, ...]) -> list[Array]:
    if not loaded or not bands:
        return []
    cube, positions = loaded.cube(start, stop, bands)
    return [cube[position] for position in positions]


@dataclass(frozen=True)
class SceneLoader:
    """The engine's `Loader` for a scene."""

    scene: Scene
    bands: tuple[int, ...]
    """From 0: all that will be asked for."""
    may_map: bool
    is_on_worker: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.scene.shape

    def load(self, rows: range, store: SpillingStore, threads: Threads, monitor: Monitor) -> SceneSource:
        scene, loading = self.scene, Loading(rows, store, threads, monitor)
        if self.is_on_worker:
            require_visible(scene.files)
            scene.origin.require_unchanged()
        pixels = len(rows) * scene.grid.cols
        labels, sketches = _LABEL_BYTES_PER_PIXEL * pixels, sketch_allowance(pixels) * (len(self.bands) >= FEWEST_BANDS)
        planes = scene.reader.whole.bands if scene.season else self.bands + scene.alpha_bands
        masks, hidden = [], None
        if scene.skips_hidden:
            masks = self._load_masks(loading)
            hidden = Hidden(functools.partial(_shown, masks), [band.nodata for band in scene.bands])
        loaded = loading.load(scene.reader, planes, (labels, labels + sketches), self.may_map, hidden)
        is_shared = scene.gaps is not None and len(scene.gaps.dtypes) == 1
        gaps = scene.gaps and loading.load(scene.gaps, (0,) if is_shared else self.bands)
        masks = masks or self._load_masks(loading)
        return SceneSource(loaded, scene.conversions, masks, *((gaps, None) if is_shared else (None, gaps)))

    def _load_masks(self, loading: Loading) -> list[tuple[Loaded, Meaning]]:
        return [(loading.load(mask.reader, (0,)), mask.meaning) for mask in self.scene.masks]


def _shown(masks: list[tuple[Loaded, Meaning]], window: Window) -> Array:
    planes = ((mask.rows(window.rows)[:, window.area[1]], meaning) for mask, meaning in masks)
    return functools.reduce(np.logical_and, (_keeps(plane, meaning) for plane, meaning in planes))


def _keeps(plane: Array, meaning: Meaning, keeps_clouds: bool = False) -> Array:
    return plane == CLEAR if meaning == Meaning.SKY and not keeps_clouds else plane != 0


def loading_need(scene: Scene) -> Need:
    readers = scene.reader, scene.gaps, *(mask.reader for mask in scene.masks)
    return Need.largest(decoding_need(reader) for reader in readers if reader)


def require_visible(files: Iterable[str]) -> None:
    """On a Dask worker, for files that the client has seen."""
    import socket

    for file in files:
        if not is_remote(file) and not os.path.exists(file):
            raise InputError(f"the Dask worker on {socket.gethostname()} cannot see {file}: put it on a shared disk")
