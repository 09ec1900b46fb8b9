"""Bands that only their pixels show to be no spectra: alpha masks, and bands with one value everywhere."""

import functools
from collections.abc import Sequence
from typing import cast

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.scene.scene import Scene
from kmr.sources.missing import is_missing
from kmr.validity.pixels import SceneSource
from kmr.validity.survey import Survey


def alpha_masks(blocks: Blocks, owners: Sequence[Scene]) -> set[int]:
    """The bands tagged alpha whose visible pixels are mostly opaque. `owners` has each block's scene."""
    tagged = {band for scene in owners for band in scene.alpha_bands}
    if not tagged:
        return set()
    counts = blocks.map(_count_translucent, each=[scene.bands for scene in owners])
    translucent, visible = functools.reduce(np.add, counts).T
    return {band for band in tagged if 2 * translucent[band] <= visible[band]}


def constant_bands(
    blocks: Blocks, owners: Sequence[Scene], bands: tuple[int, ...], surveys: Sequence[Survey]
) -> set[int]:
    """Those that hold one value wherever they hold any, in all scenes. None, if that is true of all."""
    pixels = np.concatenate([survey.pixels for survey in surveys])
    lows, highs = np.fmin.reduce(pixels), np.fmax.reduce(pixels)
    likely = {
        band: value for band, value, high in zip(bands, lows.tolist(), highs.tolist(), strict=True) if value == high
    }
    if not likely:
        return set()
    found = set(likely).intersection(*blocks.map(_holding_only, likely, each=[scene.bands for scene in owners]))
    return found if len(found) < len(bands) else set()


def _count_translucent(block: Block, bands: tuple) -> Array:
    """Per band: its visible pixels that are not opaque, and all its visible pixels."""
    counts, tagged = (
        np.zeros((len(bands), 2), np.int64),
        tuple(n for n, band in enumerate(bands) if band.opaque is not None),
    )
    values, positions = cast(SceneSource, block.source).stored(block.start, block.stop, tagged)
    for band, position in zip(tagged, positions, strict=True):
        alpha = np.ascontiguousarray(values[position])
        # GDAL's tools write 255 for opaque into wider types too.
        opaque = np.count_nonzero((alpha == bands[band].opaque) | (alpha == 255))
        counts[band] = np.count_nonzero(alpha) - opaque, np.count_nonzero(alpha)
    return counts


def _holding_only(block: Block, values: dict[int, float], bands: tuple) -> set[int]:
    cube, positions = cast(SceneSource, block.source).stored(block.start, block.stop, tuple(values))
    is_even = np.zeros(len(cube), bool)
    if (
        cube.strides[0] == cube.itemsize and len(values) > 4
    ):  # One pass over interleaved pixels beats one for each band.
        is_even = (cube == cube[:, :1, :1]).all(axis=(1, 2))
    found = set()
    for (band, value), position in zip(values.items(), positions, strict=True):
        plane = cube[position, :1, :1] if is_even[position] else cube[position]
        differs = plane != plane.dtype.type(value)
        if not differs.any() or is_missing(plane[differs], bands[band]).all():
            found.add(band)
    return found
