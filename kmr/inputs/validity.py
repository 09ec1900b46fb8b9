"""Which pixels count."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, tile_dtype
from kmr.inputs.source import SceneSource
from kmr.kernels.records import Array
from kmr.method.valid import store_valid


@dataclass(frozen=True)
class Census:
    """The counts of one block's pixels."""

    valid: int
    with_data: int
    missing: Array
    """Per band, how many of the pixels that have any data lack it."""


def mark_valid(block: Block, bands: tuple[int, ...], rules: tuple[Array, bool]) -> Census:
    """`rules` holds the bands' nodata ranges, and whether the fill rule applies."""
    nodata, fill = rules
    source = cast(SceneSource, block.source)
    kept = source.kept(block.start, block.stop)
    valid = np.ones(block.size, np.uint8) if kept is None else kept.ravel().astype(np.uint8)
    gaps = source.gaps(block.start, block.stop, bands)
    cube, positions = block.cube(bands)
    missing = np.zeros(len(bands), np.int64)
    if gaps is None and _surely_complete(cube, positions, nodata, fill):
        with_data = int(np.count_nonzero(valid))
    else:
        with np.errstate(over="ignore"):
            nodata = nodata.astype(tile_dtype(cube.dtype))
        gaps = np.zeros(0, np.uint8) if gaps is None else gaps
        scratch = np.empty_like(missing)
        with_data = kernels.find_valid(as_pixels(cube, positions), nodata, gaps, fill, scratch, valid, missing)
    return Census(store_valid(block, valid), with_data, missing)


def _surely_complete(cube: Array, positions: tuple[int, ...], nodata: Array, fill: bool) -> bool:
    """A test at memory speed that most blocks of most scenes pass."""
    if fill:
        leading = cube[positions[0]]
        if not leading.min() > 0:
            flat = (leading <= 0) & (leading == cube[positions[len(positions) // 2]])
            if (flat & (leading == cube[positions[-1]])).any():
                return False
    is_float, bits = cube.dtype.kind == "f", f"u{cube.itemsize}"
    if not is_float and np.isinf(nodata).all():
        return True
    # As unsigned integers, negative and non-finite floats all sort above the rest, so one pass rules them out.
    is_plain = is_float and cube.view(bits).max() < np.array(np.inf, cube.dtype).view(bits)
    if is_plain and ((nodata[:, 1] < 0) | np.isposinf(nodata[:, 0])).all():
        return True
    low = float(cube.min())
    if not is_float and (nodata[:, 1] < low).all():
        return True
    if np.isnan(low) or ((nodata[:, 0] <= low) & (low <= nodata[:, 1])).any():
        return False
    high = float(cube.max())
    return bool(np.isfinite([low, high]).all() and ((nodata[:, 1] < low) | (nodata[:, 0] > high)).all())
