"""Small pictures of a scene and its maps, gathered block by block."""

from collections.abc import Callable
from typing import Any

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, paint
from kmr.method.valid import valid_mask
from kmr.outputs.legend import Legend

View = tuple[slice, slice]
"""Rows and columns, each with a start, a stop and a step."""
_TRUE_COLOUR = (640, 550, 470)
_NANOMETRES_OFF = 45


def whole_view(scene: Scene, longest: int) -> View:
    step = -(-max(scene.grid.rows, scene.grid.cols) // longest)
    return slice(0, scene.grid.rows, step), slice(0, scene.grid.cols, step)


def composite_bands(scene: Scene, bands: tuple[int, ...]) -> tuple[int, ...]:
    """Red, green and blue where the scene has them, and otherwise three bands from across it."""
    known = [(wavelength, band) for band in bands if (wavelength := scene.bands[band].wavelength)]
    nearest = [min((abs(wavelength - wanted), band) for wavelength, band in known) for wanted in _TRUE_COLOUR if known]
    if nearest and max(nearest)[0] <= _NANOMETRES_OFF:
        return tuple(band for _, band in nearest)
    named = {scene.bands[band].common_name: band for band in bands}
    if {"red", "green", "blue"} <= named.keys():
        return named["red"], named["green"], named["blue"]
    if len(bands) in (3, 4) and scene.bands[0].dtype == "uint8":
        return bands[:3]
    return tuple(bands[int(share * len(bands))] for share in (0.7, 0.4, 0.1))


def composite(blocks: Blocks, bands: tuple[int, ...], view: View) -> Array:
    """RGBA, with each band stretched between its 2nd and 98th percentiles."""
    values = _gather(blocks, _band_values, view, bands)
    valid = _gather(blocks, _valid, view, None)
    with np.errstate(all="ignore"):
        low, high = np.percentile(values[valid], [2, 98], axis=0) if valid.any() else (0, 1)
        colours = np.clip(np.nan_to_num((values - low) / (high - low), nan=0.5), 0, 1)
    return (np.dstack([colours, valid]) * 255).astype(np.uint8)


def class_picture(blocks: Blocks, legend: Legend, view: View) -> Array:
    colours = np.array([(*colour, 255 * bool(value)) for value, colour in enumerate(legend.colours)], np.uint8)
    return colours[_gather(blocks, _classes, view, None)]


def region_ids(blocks: Blocks, view: View) -> Array:
    return _gather(blocks, _ids, view, None)


def show(axes: Any, picture: Array, title: str, **details: Any) -> None:
    rows, cols = picture.shape[:2]
    axes.imshow(picture, aspect="equal" if max(rows, cols) < 12 * min(rows, cols) else "auto", **details)
    axes.set_title(title)
    axes.set_axis_off()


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
