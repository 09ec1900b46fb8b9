"""Present a (bands, rows, cols) array to the kernels as it lies in memory."""

import functools
import threading

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kmr import kernels
from kmr.kernels.records import LANES, Array, Pixels

_TILE_VALUES = 56_000
_CACHE_LINE = 64
_per_thread = threading.local()


def padded(count: int, multiple: int = 4) -> int:
    return -(-count // multiple) * multiple


def pad_bands(spectra: Array) -> Array:
    """Float64 spectra with zero bands appended, as the kernels' four-lane loops need."""
    out = aligned_zeros(len(spectra) * padded(spectra.shape[1]), np.float64).reshape(
        len(spectra), padded(spectra.shape[1])
    )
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
    if rows == 1 or row_stride == cols * col_stride:
        rows, cols = 1, rows * cols
    extent = 1 + (count - 1) * band_stride + (rows - 1) * row_stride + (cols - 1) * col_stride
    offsets, slots, ahead, width = _addressing(bands, band_stride, col_stride)
    # The extra cache line per row keeps a pixel's bands from falling into one cache set.
    pitch = width + LANES
    tile, spectra, starts = _buffers(len(bands), pitch, cube.dtype)
    values = as_strided(cube, (extent,), (size,), writeable=False)
    return Pixels(values, offsets, slots, ahead, cols, row_stride, col_stride, tile, width, pitch, spectra, starts)


def gather(cube: Array, bands: tuple[int, ...], indexes: Array) -> tuple[Array, tuple[int, ...]]:
    """The pixels with these raster indexes as a cube of one row, and where `bands` are in it."""
    pixels = as_pixels(cube, bands)
    is_interleaved = len(pixels.slots) > 0
    out = np.empty((len(indexes), max(bands) + 1) if is_interleaved else (len(bands), len(indexes)), cube.dtype)
    if len(indexes):
        kernels.gather(pixels, indexes.astype(np.int64), out)
    return (out.T[:, None], bands) if is_interleaved else (out[:, None], tuple(range(len(bands))))


def _buffers(bands: int, pitch: int, stored: np.dtype) -> tuple[Array, Array, Array]:
    """This thread's tile, spectra and their starts. Kernels never write the padding, and keep nothing in them."""
    known: dict = _per_thread.__dict__
    if (bands, stored) not in known:
        if len(known) > 8:
            known.clear()
        rows, dtype = padded(bands, 8), tile_dtype(stored)
        known[bands, stored] = (
            aligned_zeros((rows + 1) * pitch, dtype),
            aligned_zeros(8 * rows, dtype),
            np.arange(8) * rows,
        )
    return known[bands, stored]


@functools.lru_cache(maxsize=64)
def _addressing(bands: tuple[int, ...], band_stride: int, col_stride: int) -> tuple[Array, Array, Array, int]:
    used = np.array(bands, np.int64)
    width = min(512, padded(_TILE_VALUES // len(bands), 2 * LANES))
    offsets = used * band_stride
    if col_stride == 1:
        # Planes that are a power of two apart share cache sets, so prefetched lines would only evict one another.
        return offsets, used[:0], offsets * (band_stride % 4096 != 0 or len(used) <= 8), width
    # Unused bands are transposed too, into a spare last row.
    slots = np.full(padded(used.max() + 1, 8), padded(len(used), 8), np.int64)
    slots[used] = np.arange(len(used))
    ahead = np.arange(len(used)) * (LANES * col_stride) // len(used)
    return offsets, slots * (width + LANES), ahead, width
