"""Present a (bands, rows, cols) array to the kernels as it lies in memory."""

import functools

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kmr.kernels.records import LANES, Array, Pixels

_TILE_VALUES = 32_768
_CACHE_LINE = 64


def padded(count: int, multiple: int = 4) -> int:
    return -(-count // multiple) * multiple


def pad_bands(spectra: Array) -> Array:
    """Float64 spectra with zero bands appended, as the kernels' four-lane loops need."""
    out = np.zeros((len(spectra), padded(spectra.shape[1])))
    out[:, : spectra.shape[1]] = spectra
    return out


def aligned_zeros(count: int, dtype: type | np.dtype) -> Array:
    """Vector loads that straddle cache lines run at half speed."""
    size = np.dtype(dtype).itemsize
    spare = np.zeros(count + _CACHE_LINE // size, dtype)
    skip = -spare.ctypes.data % _CACHE_LINE // size
    return spare[skip : skip + count]


def tile_dtype(stored: np.dtype) -> np.dtype:
    """The narrowest float that holds the stored values."""
    return np.promote_types(stored, np.float32)


def as_pixels(cube: Array, bands: tuple[int, ...]) -> Pixels:
    """The given bands of `cube`, which is copied only if it is neither band- nor pixel-contiguous."""
    size = cube.itemsize
    if size not in (cube.strides[0], cube.strides[2]) or any(s < 0 or s % size for s in cube.strides):
        cube = cube.copy()
    band_stride, row_stride, col_stride = (stride // size for stride in cube.strides)
    count, rows, cols = cube.shape
    if row_stride == cols * col_stride:
        rows, cols = 1, rows * cols
    extent = 1 + (count - 1) * band_stride + (rows - 1) * row_stride + (cols - 1) * col_stride
    offsets, slots, ahead, width = _addressing(bands, band_stride, col_stride)
    # The extra cache line per row keeps a pixel's bands from falling into one cache set.
    pitch = width + LANES
    tile = aligned_zeros((padded(len(bands)) + 1) * pitch, tile_dtype(cube.dtype))
    values = as_strided(cube, (extent,), (size,), writeable=False)
    return Pixels(values, offsets, slots, ahead, cols, row_stride, col_stride, tile, width, pitch)


@functools.lru_cache(maxsize=64)
def _addressing(bands: tuple[int, ...], band_stride: int, col_stride: int) -> tuple[Array, Array, Array, int]:
    used = np.array(bands, np.int64)
    width = min(512, padded(_TILE_VALUES // len(bands), 2 * LANES))
    offsets = used * band_stride
    if col_stride == 1:
        return offsets, used[:0], offsets, width
    # Unused bands are transposed too, into a spare last row.
    slots = np.full(padded(used.max() + 1, 8), padded(len(used)), np.int64)
    slots[used] = np.arange(len(used))
    ahead = np.arange(len(used)) * (LANES * col_stride) // len(used)
    return offsets, slots * (width + LANES), ahead, width
