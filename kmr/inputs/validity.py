"""Which pixels count. Each block keeps the answer as its first labels: 1 for valid and 0 for nodata."""

import functools
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels, tile_dtype
from kmr.kernels.records import Array

LABELS = "labels"
_FLOAT_TOLERANCE = 4 * float(np.finfo(np.float32).eps)


@functools.lru_cache(maxsize=256)
def missing_range(value: float | None, stored: str) -> tuple[float, float]:
    """The lowest and highest stored value that a nodata value stands for."""
    dtype = np.dtype(stored)
    if value is None or not np.isfinite(value) or (dtype.kind != "f" and value != int(value)):
        return np.inf, np.inf
    if dtype.kind == "f":
        # Headers print the type's extreme with few digits, which rounds it off the stored value.
        for extreme in (float(np.finfo(np.float32).max), float(np.finfo(np.float64).max)):
            if abs(abs(value) / extreme - 1) < 1e-3:
                return (0.999 * extreme, np.inf) if value > 0 else (-np.inf, -0.999 * extreme)
        with np.errstate(over="ignore"):
            value = float(dtype.type(value))
        # As for GDAL, which allows for a value that has been through float32.
        margin = _FLOAT_TOLERANCE * abs(value) if np.isfinite(value) else 0
        return value - margin, value + margin
    return value, value


@dataclass(frozen=True)
class Census:
    valid: int
    with_data: int
    missing: Array
    """Per band, how many of the pixels that have any data lack it."""


def mark_valid(block: Block, bands: tuple[int, ...], rules: tuple[Array, bool]) -> Census:
    """`rules` holds the bands' nodata ranges, and whether the fill rule applies."""
    nodata, fill = rules
    kept = block.source.kept(block.start, block.stop)
    valid = np.ones(block.size, np.uint8) if kept is None else kept.ravel().astype(np.uint8)
    gaps = block.source.gaps(block.start, block.stop, bands)
    cube, positions = block.cube(bands)
    missing = np.zeros(len(bands), np.int64)
    if gaps is None and _surely_complete(cube, positions, nodata, fill):
        with_data = int(np.count_nonzero(valid))
    else:
        with np.errstate(over="ignore"):
            nodata = nodata.astype(tile_dtype(cube.dtype))
        gaps = np.zeros(0, np.uint8) if gaps is None else np.ascontiguousarray(gaps).view(np.uint8)
        scratch = np.empty_like(missing)
        with_data = kernels.find_valid(as_pixels(cube, positions), nodata, gaps, fill, scratch, valid, missing)
    block.put(LABELS, valid)
    return Census(int(np.count_nonzero(valid)), with_data, missing)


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


def nth_valid(block: Block, ranks: Array) -> Array:
    """The raster indexes of the valid pixels with these ranks."""
    labels = block.get(LABELS)
    return ranks if np.count_nonzero(labels) == block.size else np.flatnonzero(labels > 0)[ranks]
