"""Widen a few pixels at a time into a tile that stays in cache. The one place that knows about interleave."""

from kmr.kernels.compiler import inline
from kmr.kernels.records import LANES, Pixels
from kmr.kernels.simd import load16_clipped, store, transpose8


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
        for i in range(0, count, 8):
            for band in range(0, len(pixels.slots), 8):
                transpose8(values, start + i * stride + band, stride, tile, pixels.slots, band, i)
    else:
        for band in range(len(pixels.offsets)):
            source, target = start + pixels.offsets[band], band * pixels.pitch
            for i in range(0, count, LANES):
                store(tile, target + i, load16_clipped(values, source + i))
    return count


@inline
def lanes_below(count: int) -> int:
    """The bit mask of the first `count` lanes."""
    return (1 << LANES) - 1 if count >= LANES else (1 << count) - 1
