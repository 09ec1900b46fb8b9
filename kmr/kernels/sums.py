"""Sums of spectra per label, in float64 and in raster order whatever the interleave."""

from kmr.kernels.records import LANES, Array, Pixels, Sums
from kmr.kernels.tiles import load_spectra, load_tile, position
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import doubles4, doubles8, load4, load8, prefetch, store, sum4


@inline
def add_spectrum(pixels: Pixels, i: int, totals: Sums, label: int, sign: int, anchoring: bool) -> None:
    """Add tile pixel `i`, whose spectrum is loaded, to a label, or take it away.

    When `anchoring`, a label's first pixel becomes its origin.
    """
    source, at = pixels.spectrum_starts[i & 7], label * totals.pitch
    if anchoring and totals.counts[label] == 0:
        for band in range(0, totals.pitch, 4):
            store(totals.origins, at + band, load4(pixels.spectra, source + band))
    totals.counts[label] += sign
    for band in range(0, totals.pitch - 4, 8):
        offsets = doubles8(load8(pixels.spectra, source + band)) - load8(totals.origins, at + band)
        store(totals.sums, at + band, load8(totals.sums, at + band) + offsets * sign)
        store(totals.squares, at + band, load8(totals.squares, at + band) + offsets * sign * offsets)
    if totals.pitch & 4:
        band = totals.pitch - 4
        offset = doubles4(load4(pixels.spectra, source + band)) - load4(totals.origins, at + band)
        store(totals.sums, at + band, load4(totals.sums, at + band) + offset * sign)
        store(totals.squares, at + band, load4(totals.squares, at + band) + offset * sign * offset)


@inline
def add_lanes(pixels: Pixels, i: int, count: int, labels: Array, at: int, totals: Sums, upcoming: int) -> None:
    """Add `count` tile pixels from `i`, at most LANES, to the rows that `labels` has for them from `at`, less 1.

    Memory would idle meanwhile, so it also prefetches as many pixels from `upcoming` on.
    """
    for lane in range(count):
        if lane & 7 == 0:
            load_spectra(pixels, i + lane)
        for band in range(lane, len(pixels.ahead), LANES):
            prefetch(pixels.values, upcoming + pixels.ahead[band])
        if 0 < labels[at + lane] <= len(totals.counts):
            add_spectrum(pixels, i + lane, totals, labels[at + lane] - 1, 1, True)


@inline
def squared_distance(pixels: Pixels, i: int, centers: Array, index: int) -> float:
    """From tile pixel `i`, whose spectrum is loaded, to a center. Rows of `centers` are padded to a multiple of 4."""
    source, pitch = pixels.spectrum_starts[i & 7], (len(pixels.offsets) + 3) & -4
    total = other = doubles4(0.0)
    for band in range(0, pitch, 4):
        offset = doubles4(load4(pixels.spectra, source + band)) - load4(centers, index * pitch + band)
        total, other = other, total + offset * offset
    return sum4(total + other)


@inline
def sum_by_label(pixels: Pixels, labels: Array, totals: Sums) -> int:
    """Add each pixel whose label is from 1 to the number of rows of `totals`, to row `label - 1`."""
    first = 0
    while first < len(labels):
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(0, count, LANES):
            lanes = LANES if count - i > LANES else count - i
            add_lanes(pixels, i, lanes, labels, first + i, totals, upcoming + i * pixels.col_stride)
        first += count
    return 0


@inline
def distances_to_own(pixels: Pixels, labels: Array, centers: Array, classes: int, out: Array) -> int:
    """Each pixel's squared distance to center `label - 1`; 0 where the label is not from 1 to `classes`."""
    first = 0
    while first < len(labels):
        count = load_tile(pixels, first)
        for i in range(count):
            if i & 7 == 0:
                load_spectra(pixels, i)
            label = labels[first + i]
            out[first + i] = squared_distance(pixels, i, centers, label - 1) if 0 < label <= classes else 0.0
        first += count
    return 0
