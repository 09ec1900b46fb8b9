"""Present a (bands, rows, cols) array to the kernels as it lies in memory."""

import ctypes
import functools
import threading

import numpy as np
from numpy.lib.stride_tricks import as_strided

from kmr import kernels
from kmr.arrays import Array
from kmr.kernels.records import LANES, MOST_LANES, MOST_TILE_PIXELS, Pixels

_INTERLEAVED_TILE, _PLANAR_TILE = 7_000, 115_000
"""Values in a tile. The first stays in the nearest cache. The second reads enough of each plane to stream it."""
_CACHE_LINE = 64
_per_thread = threading.local()


def padded(count: int, multiple: int = 4) -> int:
    return -(-count // multiple) * multiple


def pad_bands(spectra: Array) -> Array:
    """Float64 spectra with zero bands appended, as the kernels' four-lane loops need."""
    count, bands = spectra.shape
    out = aligned_zeros(count * padded(bands), np.float64).reshape(count, padded(bands))
    out[:, :bands] = spectra
    return out


def aligned_zeros(count: int, dtype: type | np.dtype) -> Array:
    """Vector loads that straddle cache lines run at half speed."""
    spare = np.zeros(count + _CACHE_LINE, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % _CACHE_LINE // spare.itemsize
    return spare[skip : skip + count]


def tile_dtype(stored: np.dtype) -> np.dtype:
    """The narrowest float that holds the stored values."""
    return np.promote_types(stored, np.float32)


def as_pixels(cube: Array, bands: tuple[int, ...]) -> Pixels:
    """The given bands of `cube`, which is copied only if it is neither band- nor pixel-contiguous."""
    if not (addressing := _addressing(cube.shape, cube.strides, cube.itemsize, bands)):
        return as_pixels(cube.copy(), bands)
    extent, width, offsets, slots, ahead, cols, row_stride, col_stride = addressing
    # The extra cache line per row keeps a pixel's bands from falling into one cache set.
    tile, spectra, starts = _buffers(len(bands), width + LANES, cube.dtype)
    is_dense = extent == cube.size and 0 not in cube.strides
    values = cube.ravel("K") if is_dense else as_strided(cube, (extent,), (cube.itemsize,), writeable=False)
    return Pixels(
        values, offsets, slots, ahead, cols, row_stride, col_stride, tile, width, width + LANES, spectra, starts
    )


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
    if (bands, pitch, stored) not in known:
        if len(known) > 8:
            known.clear()
        rows, dtype = padded(bands, 8), tile_dtype(stored)
        known[bands, pitch, stored] = (
            aligned_zeros((rows + 1) * pitch, dtype),
            aligned_zeros(MOST_LANES * rows, dtype),
            np.arange(MOST_LANES) * rows,
        )
    return known[bands, pitch, stored]


def _addressing(shape: tuple[int, ...], strides: tuple[int, ...], size: int, bands: tuple[int, ...]) -> tuple | None:
    """How many values the cube spans, the tile's width, and the fields of `Pixels` that say where values are."""
    (count, rows, cols), (first, second, third) = shape, strides
    if size not in (first, third) or min(strides) < 0 or (first | second | third) % size:
        return None
    band_stride, row_stride, col_stride = first // size, second // size, third // size
    if rows == 1 or row_stride == cols * col_stride:
        rows, cols = 1, rows * cols
    extent = 1 + (count - 1) * band_stride + (rows - 1) * row_stride + (cols - 1) * col_stride
    offsets, slots, ahead, width = _band_places(bands, band_stride, col_stride)
    return extent, width, offsets, slots, ahead, cols, row_stride, col_stride


@functools.lru_cache(maxsize=64)
def _indexes(bands: tuple[int, ...]) -> Array:
    return np.array(bands, np.int64)


@functools.lru_cache(maxsize=64)
def _band_places(bands: tuple[int, ...], band_stride: int, col_stride: int) -> tuple[Array, Array, Array, int]:
    used = _indexes(bands)
    values = _PLANAR_TILE if col_stride == 1 else _INTERLEAVED_TILE
    width = min(MOST_TILE_PIXELS, padded(values // len(bands) + 1, MOST_LANES))
    offsets = used * band_stride
    if col_stride == 1:
        # Planes that are a power of two apart share cache sets, so prefetched lines would only evict one another.
        return offsets, used[:0], offsets * (band_stride % 4096 != 0 or len(used) <= 8), width
    # Unused bands are transposed too, into a spare last row.
    slots = np.full(padded(used.max() + 1, 8), padded(len(used), 8), np.int64)
    slots[used] = np.arange(len(used))
    ahead = np.arange(len(used)) * (LANES * col_stride) // len(used)
    return offsets, slots * (width + LANES), ahead, width
