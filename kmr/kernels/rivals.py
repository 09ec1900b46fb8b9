"""How near a pixel is to its own class, and to the nearest other."""

import math

from kmr.arrays import Array
from kmr.kernels.records import LANES, Pixels
from kmr.kernels.tiles import load_tile
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import doubles16, ints16, load16, load16_clipped, store, where


@inline
def nearest_rivals(pixels: Pixels, labels: Array, centers: Array, owners: Array, own: Array, other: Array) -> int:
    """Squared distances to the nearest center whose owner is the pixel's label, and to the nearest of the rest.

    Both outputs need LANES spare values.
    """
    bands, first = len(pixels.offsets), 0
    while first < len(labels):
        count = load_tile(pixels, first)
        for i in range(0, count, LANES):
            label = ints16(load16_clipped(labels, first + i))
            ours = theirs = doubles16(math.inf)
            for center in range(len(owners)):
                total = doubles16(0.0)
                for band in range(bands):
                    gap = doubles16(load16(pixels.tile, band * pixels.pitch + i)) - centers[center * bands + band]
                    total = total + gap * gap
                is_own = label == owners[center]
                ours = where(is_own, where(total < ours, total, ours), ours)
                theirs = where(is_own, theirs, where(total < theirs, total, theirs))
            store(own, first + i, ours)
            store(other, first + i, theirs)
        first += count
    return 0
