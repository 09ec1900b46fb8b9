"""Which pixels count."""

import functools
from dataclasses import dataclass
from typing import cast

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, tile_dtype
from kmr.method.valid import store_valid
from kmr.sources.missing import FLAT_MARKER
from kmr.validity.fill import Fill
from kmr.validity.pixels import SceneSource


@dataclass(frozen=True)
class Rules:
    """For the used bands of one scene."""

    nodata: Array
    """For each band, the lowest and highest value that its nodata stands for."""
    fill: Fill
    alpha_masks: tuple[int, ...]
    """The bands, used or not, that hide a pixel where they are 0."""
    counts_clouds: bool
    trusts_clouds: bool
    """Whether a cloud counts even over bands that have no value, as where they were not decoded."""
    is_integer: bool

    @functools.cached_property
    def marks_no_value(self) -> bool:
        """Whether every value that the bands can hold is data."""
        limits = self.nodata, self.fill.floors, self.fill.ceilings
        return self.is_integer and all(np.isinf(each).all() for each in limits)


@dataclass(frozen=True)
class Census:
    """The counts of one block's pixels."""

    valid: int
    clouded: int
    """Those that only a cloud mask leaves out."""
    with_data: int
    missing: Array
    """Per band, how many of the pixels that have any data lack it."""
    extremes: tuple[float, ...]
    """The first band's, in which markers show that are too rare for a survey."""


def mark_valid(block: Block, bands: tuple[int, ...], rules: Rules) -> Census:
    source = cast(SceneSource, block.source)
    kept = source.kept(block.start, block.stop, rules.alpha_masks)
    valid = np.ones(block.size, np.uint8) if kept is None else kept.ravel().astype(np.uint8)
    gaps = source.gaps(block.start, block.stop, bands)
    # A streamed file may be read band by band, and the first band often settles it.
    first_only = rules.marks_no_value and gaps is None
    cube, positions = source.stored(block.start, block.stop, bands[:1] if first_only else bands)
    first = np.ascontiguousarray(cube[positions[0]]) if cube.itemsize > 1 else None  # 8 bits have no markers.
    extremes = () if first is None else (float(np.fmin.reduce(first, None)), float(np.fmax.reduce(first, None)))
    may_be_flat = False
    if first is not None and rules.fill.flat and (not min(extremes) > 0 or _has_marker(first, max(extremes))):
        cube, positions = source.stored(block.start, block.stop, bands) if first_only else (cube, positions)
        may_be_flat = _has_flat(first, cube, positions)
    is_complete = gaps is None and not may_be_flat and (first_only or _surely_complete(cube, rules))

    def keep_complete(mask: Array, missing: Array) -> int:
        """Clear the pixels that lack a band, and return how many have any data."""
        if is_complete:
            return int(np.count_nonzero(mask))
        with np.errstate(over="ignore"):
            limits = np.column_stack([rules.nodata, rules.fill.floors, rules.fill.ceilings])
            limits = limits.astype(tile_dtype(cube.dtype))
        hidden, scratch = np.zeros(0, np.uint8) if gaps is None else gaps, np.empty_like(missing)
        return kernels.find_valid(as_pixels(cube, positions), limits, hidden, rules.fill.flat, scratch, mask, missing)

    clouded, missing = np.zeros(0, np.uint8), np.zeros(len(bands), np.int64)
    if rules.counts_clouds:
        in_view = source.kept(block.start, block.stop, rules.alpha_masks, keeps_clouds=True)
        clouded = ((valid == 0) if in_view is None else (valid == 0) & in_view.ravel()).view(np.uint8)
        if not rules.trusts_clouds:
            keep_complete(clouded, missing.copy())
    with_data = keep_complete(valid, missing)
    return Census(store_valid(block, valid), int(np.count_nonzero(clouded)), with_data, missing, extremes)


def _has_marker(first: Array, highest: float) -> bool:
    return highest >= FLAT_MARKER and bool((first == FLAT_MARKER).any())


def _has_flat(first: Array, cube: Array, positions: tuple[int, ...]) -> bool:
    may_be = (first <= 0) | (first == FLAT_MARKER)
    return bool((may_be & (first == cube[positions[len(positions) // 2]]) & (first == cube[positions[-1]])).any())


def _surely_complete(cube: Array, rules: Rules) -> bool:
    """A test at memory speed that most blocks of most scenes pass."""
    nodata, floor, ceiling = rules.nodata, rules.fill.floors.max(), rules.fill.ceilings.min()
    is_float, bits = cube.dtype.kind == "f", f"u{cube.itemsize}"
    if is_float and ((nodata[:, 1] < 0) | np.isposinf(nodata[:, 0])).all():
        # As unsigned integers, negative and non-finite floats all sort above the rest, so one pass rules them out.
        with np.errstate(over="ignore"):
            if cube.view(bits).max() < np.array(ceiling, cube.dtype).view(bits):
                return True
    low = float(cube.min())
    if not is_float and (nodata[:, 1] < low).all() and floor < low and np.isinf(ceiling):
        return True
    if not low > floor or ((nodata[:, 0] <= low) & (low <= nodata[:, 1])).any():
        return False
    high = float(cube.max())
    return bool(high < ceiling and ((nodata[:, 1] < low) | (nodata[:, 0] > high)).all())
