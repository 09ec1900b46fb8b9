"""Small pictures of a scene and its maps, gathered block by block."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, paint
from kmr.method.valid import valid_mask
from kmr.model.legend import Legend
from kmr.scene.picture import false_colour, true_colour
from kmr.scene.scene import Scene
from kmr.sources.readers.reader import Handles, Reader, Window

View = tuple[slice, slice]
"""Rows and columns, each with a start, a stop and a step."""
_GAMMA = 0.7
_HAZE = 0.6
"""The part of what lifts a band's darkest pixels above the others' that is taken to be haze."""


def valid_view(blocks: Blocks, longest: int) -> View:
    """The box around the valid pixels, in steps that leave at most so many a side."""
    boxes = np.array([box for box in blocks.map(_valid_box) if box])
    (top, left), (bottom, right) = boxes[:, :2].min(axis=0).tolist(), boxes[:, 2:].max(axis=0).tolist()
    step = -(-max(bottom - top, right - left) // longest)
    return slice(top, bottom, step), slice(left, right, step)


def _valid_box(block: Block) -> tuple[int, ...]:
    valid = valid_mask(block).view(bool).reshape(block.shape)
    rows, cols = np.flatnonzero(valid.any(axis=1)) + block.start, np.flatnonzero(valid.any(axis=0))
    return (rows[0], cols[0], rows[-1] + 1, cols[-1] + 1) if len(rows) else ()


class Stretch:
    """From the values of three bands to colours."""

    @np.errstate(all="ignore")
    def __init__(self, scene: Scene, bands: tuple[int, ...], pixels: Array) -> None:
        """`pixels` has a row for each of a sample of valid pixels."""
        self.is_true = bands == true_colour(scene.bands, bands)
        self._gamma = _GAMMA if self.is_true and scene.bands[bands[0]].dtype != "uint8" else 1
        pixels = pixels[np.isfinite(pixels).all(axis=1)]
        low, high = np.percentile(pixels.astype(np.float64) if len(pixels) else np.eye(3), [1, 98], axis=0)
        self._low, self._span = low, high - low
        if self.is_true:  # The bands share one range, since a range for each would tint the picture.
            self._low = low.min() + _HAZE * (low - low.min()) - 0.05 * self._span.max()
            self._span = np.full(3, 1.1 * (high - self._low).max())

    @np.errstate(all="ignore")
    def __call__(self, values: Array) -> Array:
        """The bands are the last axis."""
        shares = np.nan_to_num((values - self._low) / self._span, copy=False, nan=0.5).clip(0, 1)
        return (shares.astype(np.float32) ** self._gamma * 255).astype(np.uint8)


def picture_bands(scene: Scene, used: tuple[int, ...]) -> tuple[int, ...]:
    return scene.shown or true_colour(scene.bands, used) or false_colour(used)


def read_picture(reader: Reader, window: Window, step: int, handles: Handles) -> Array:
    """About every `step`th pixel, as (rows, cols, bands). The window's bands may be in any order, and may repeat."""
    wanted = tuple(sorted(set(window.bands)))
    shape = len(wanted), -(-len(window.rows) // step), -(-len(window.cols) // step)
    values = np.empty(shape, np.result_type(*(reader.dtypes[band] for band in wanted)))
    reader.read_sparsely(window._replace(bands=wanted), values, handles)
    return np.dstack([values[wanted.index(band)] for band in window.bands])


class Composite:
    """Pictures of a scene in three bands, all with the stretch that suits `overview`."""

    def __init__(self, scene: Scene, blocks: Blocks, used: tuple[int, ...], overview: View) -> None:
        self._blocks, self._used = blocks, used
        self._reader, self.bands = scene.reader, picture_bands(scene, used)
        values, valid = self._read(overview)
        self.stretch = Stretch(scene, self.bands, values[valid])
        self.overview = self._coloured(values, valid)

    def of(self, view: View) -> Array:
        """RGBA."""
        return self._coloured(*self._read(view))

    def _coloured(self, values: Array, valid: Array) -> Array:
        return np.dstack([self.stretch(values), valid * np.uint8(255)])

    def _read(self, view: View) -> tuple[Array, Array]:
        valid = _gather(self._blocks, _valid, view, None)
        if set(self.bands) <= set(self._used):
            return _gather(self._blocks, _band_values, view, self.bands), valid
        window = Window(self.bands, *(range(side.start, side.stop) for side in view))
        with contextlib.closing(Handles()) as handles:
            return read_picture(self._reader, window, view[0].step, handles), valid


def class_picture(blocks: Blocks, legend: Legend, view: View) -> Array:
    return legend.rgba[_gather(blocks, _classes, view, None)]


def region_ids(blocks: Blocks, view: View) -> Array:
    return _gather(blocks, _ids, view, None)


def _gather(blocks: Blocks, read: Callable[..., Array], view: View, argument: Any) -> Array:
    return np.concatenate([part for part in blocks.map(_cut_out, read, view, argument) if part is not None])


def _cut_out(block: Block, read: Callable[..., Array], view: View, argument: Any) -> Array | None:
    rows = np.arange(view[0].start, view[0].stop, view[0].step)
    rows = rows[(block.start <= rows) & (rows < block.stop)] - block.start
    return read(block, (slice(rows[0], rows[-1] + 1, view[0].step), view[1]), argument).copy() if len(rows) else None


def _band_values(block: Block, view: View, bands: tuple[int, ...]) -> Array:
    cube, positions = block.cube(bands)
    return np.dstack([cube[position][view] for position in positions]).astype(np.float64)


def _valid(block: Block, view: View, _: None) -> Array:
    return valid_mask(block).view(bool).reshape(block.shape)[view]


def _classes(block: Block, view: View, _: None) -> Array:
    return block.get(CLASSES).reshape(block.shape)[view]


def _ids(block: Block, view: View, _: None) -> Array:
    return paint(block, block.get(IDS))[view]
