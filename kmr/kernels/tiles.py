"""Widen a few pixels at a time into a tile that stays in cache. The one place that knows about interleave."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, MOST_LANES, Pixels
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import load16_clipped, prefetch, store, transpose8, transpose16


@inline
def position(pixels: Pixels, pixel: int) -> int:
    """Where the pixel with this raster index starts in `pixels.values`."""
    return pixel // pixels.cols * pixels.row_stride + pixel % pixels.cols * pixels.col_stride


@inline
def load_tile(pixels: Pixels, first: int) -> int:
    """Fill the tile from the pixel with raster index `first` on, and return how many pixels it holds."""
    values, tile, stride = pixels.values, pixels.tile, pixels.col_stride
    left = pixels.cols - first % pixels.cols
    count = left if left < pixels.width else pixels.width
    start = position(pixels, first)
    if len(pixels.slots):
        i = 0
        while i < count and start + (i + 15) * stride + len(pixels.slots) <= len(values):
            for band in range(0, len(pixels.slots), 8):
                transpose16(values, start + i * stride + band, stride, tile, pixels.slots, band, i)
            i += 16
        while i < count:  # Vectors would read past the end, which may be the end of a mapped file.
            for band in range(len(pixels.offsets)):
                tile[band * pixels.pitch + i] = values[start + i * stride + pixels.offsets[band]]
            i += 1
    else:
        for band in range(len(pixels.offsets)):
            source, target = start + pixels.offsets[band], band * pixels.pitch
            for i in range(0, count, LANES):
                store(tile, target + i, load16_clipped(values, source + i))
    return count


@inline
def load_spectra(pixels: Pixels, i: int) -> None:
    """Lay out eight of the tile's pixels spectrum by spectrum, from `i`, a multiple of 8."""
    bands, pitch, place = len(pixels.offsets), pixels.pitch, i & MOST_LANES - 1
    for band in range(0, bands, 16):
        if bands - band > 8:
            transpose16(pixels.tile, band * pitch + i, pitch, pixels.spectra, pixels.spectrum_starts, place, band)
        else:
            transpose8(pixels.tile, band * pitch + i, pitch, pixels.spectra, pixels.spectrum_starts, place, band)


@inline
def spectrum_start(pixels: Pixels, i: int) -> int:
    """Where `load_spectra` puts the tile's pixel `i`."""
    return pixels.spectrum_starts[i & MOST_LANES - 1]


@inline
def lanes_below(count: int) -> int:
    """The bit mask of the first `count` lanes."""
    return -1 if count >= MOST_LANES else (1 << count) - 1


@inline
def gather(pixels: Pixels, indexes: Array, out: Array) -> int:
    """Copy some pixels out: whole where they are interleaved, and otherwise the used bands, as planes.

    `indexes` is overwritten with the pixels' positions.
    """
    values, count = pixels.values, len(indexes)
    for i in range(count):
        indexes[i] = position(pixels, indexes[i])
    if len(pixels.slots):
        size = len(out) // count
        for i in range(count):
            start, later = indexes[i], indexes[i + 4 if i + 4 < count else i]
            for band in range(0, size, LANES):
                prefetch(values, later + band)
            for band in range(size):
                out[i * size + band] = values[start + band]
    else:
        for band in range(len(pixels.offsets)):
            offset, later = pixels.offsets[band], pixels.offsets[band + 1 if band + 1 < len(pixels.offsets) else band]
            for i in range(count):
                prefetch(values, later + indexes[i])
                out[band * count + i] = values[offset + indexes[i]]
    return 0
