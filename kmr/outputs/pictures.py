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


class Composite:
    """Pictures of a scene in three bands, all with the stretch that suits `overview`."""

    def __init__(self, scene: Scene, blocks: Blocks, used: tuple[int, ...], overview: View) -> None:
        self._blocks, self._used = blocks, used
        self._reader, self.bands = scene.reader, scene.shown or true_colour(scene.bands, used) or false_colour(used)
        self.is_true = self.bands == true_colour(scene.bands, self.bands)
        self._gamma = _GAMMA if self.is_true and scene.bands[self.bands[0]].dtype != "uint8" else 1
        values, valid = self._read(overview)
        self._low, self._high = _limits(values[valid & np.isfinite(values).all(axis=2)], self.is_true)
        self.overview = self._coloured(values, valid)

    def of(self, view: View) -> Array:
        """RGBA."""
        return self._coloured(*self._read(view))

    @np.errstate(all="ignore")
    def _coloured(self, values: Array, valid: Array) -> Array:
        colours = np.nan_to_num((values - self._low) / (self._high - self._low), nan=0.5).clip(0, 1) ** self._gamma
        return (np.dstack([colours, valid]) * 255).astype(np.uint8)

    def _read(self, view: View) -> tuple[Array, Array]:
        valid = _gather(self._blocks, _valid, view, None)
        if set(self.bands) <= set(self._used):
            return _gather(self._blocks, _band_values, view, self.bands), valid
        wanted = tuple(sorted(set(self.bands)))
        return _subsampled(self._reader, wanted, view)[..., list(map(wanted.index, self.bands))], valid


@np.errstate(all="ignore")
def _limits(values: Array, is_true: bool) -> tuple[Array, Array]:
    """For true colour the bands share one range, since a range for each would tint the picture."""
    low, high = np.percentile(values if len(values) else np.eye(3), [1, 98], axis=0)
    if not is_true:
        return low, high
    low = low.min() + _HAZE * (low - low.min()) - 0.05 * (high - low).max()
    return low, low + 1.1 * (high - low).max()


def _subsampled(reader: Reader, bands: tuple[int, ...], view: View) -> Array:
    """For bands that the blocks do not have, as (rows, cols, bands)."""
    rows, cols = (np.arange(side.start, side.stop, side.step) for side in view)
    values, whole = (
        np.zeros((len(rows), len(cols), len(bands))),
        Window(bands, *(range(side.start, side.stop) for side in view)),
    )
    with contextlib.closing(Handles()) as handles:
        for piece in reader.split(whole, 8):
            down, across = (
                np.flatnonzero((span.start <= at) & (at < span.stop))
                for span, at in ((piece.rows, rows), (piece.cols, cols))
            )
            picked = reader.fetch(piece, handles)[
                :, rows[down, None] - piece.rows.start, cols[across] - piece.cols.start
            ]
            values[np.ix_(down, across, np.searchsorted(bands, piece.bands))] = picked.transpose(1, 2, 0)
    return values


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
