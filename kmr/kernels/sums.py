"""Sums of spectra per label, in float64 and in raster order whatever the interleave."""

from typing import Any

from kmr.arrays import Array
from kmr.kernels.records import LANES, MOST_LANES, Pixels, Sums
from kmr.kernels.tiles import lanes_below, load_spectra, load_tile, position, spectrum_start
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import (
    WIDE,
    bits,
    count_bits,
    doubles4,
    doubles8,
    doubles16,
    ints_wide,
    load4,
    load8,
    load16,
    load_wide_clipped,
    lowest_bit,
    prefetch,
    store,
    sum4,
)


@inline
def add_spectrum(pixels: Pixels, i: int, totals: Sums, label: int, sign: int) -> None:
    """Add tile pixel `i`, whose spectrum is loaded, to a label, or take it away."""
    source, at = spectrum_start(pixels, i), label * totals.pitch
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
def _add_bands(pixels: Pixels, members: int, band: int, totals: Sums, row: int, load: Any, widen: Any) -> None:
    """Add as many bands as `load` takes, of the spectra that have a bit in `members`."""
    at = row + band
    origin, sums, squares = load(totals.origins, at), load(totals.sums, at), load(totals.squares, at)
    while members:
        offset = widen(load(pixels.spectra, pixels.spectrum_starts[lowest_bit(members)] + band)) - origin
        sums, squares = sums + offset, squares + offset * offset
        members &= members - 1
    store(totals.sums, at, sums)
    store(totals.squares, at, squares)


@inline
def add_lanes(pixels: Pixels, i: int, count: int, labels: Array, at: int, totals: Sums, upcoming: int) -> None:
    """Add `count` tile pixels from `i`, at most WIDE, to the rows that `labels` has for them from `at`, less 1.

    A label's first pixel becomes its origin. Memory would idle meanwhile, so it also prefetches from `upcoming` on.
    """
    for lane in range(0, count, 8):
        _load_and_prefetch(pixels, i, lane, upcoming)
    found = ints_wide(load_wide_clipped(labels, at))
    pending = bits(found > 0) & bits(found <= len(totals.counts)) & lanes_below(count)
    while pending:  # A label at a time, so that its sums stay in registers.
        lead = lowest_bit(pending)
        label = labels[at + lead] - 1
        members = pending & bits(found == label + 1)
        pending ^= members
        row = label * totals.pitch
        if totals.counts[label] == 0:
            for band in range(0, totals.pitch, 4):
                store(totals.origins, row + band, load4(pixels.spectra, spectrum_start(pixels, i + lead) + band))
        totals.counts[label] += count_bits(members)
        members <<= i & MOST_LANES - 1
        for band in range(0, totals.pitch & -16, 16):
            _add_bands(pixels, members, band, totals, row, load16, doubles16)
        if totals.pitch & 8:
            _add_bands(pixels, members, totals.pitch & -16, totals, row, load8, doubles8)
        if totals.pitch & 4:
            _add_bands(pixels, members, totals.pitch & -8, totals, row, load4, doubles4)


@inline
def _load_and_prefetch(pixels: Pixels, i: int, lane: int, upcoming: int) -> None:
    """Load eight spectra from `i + lane`, and prefetch half of what the LANES pixels from `upcoming + lane` need."""
    load_spectra(pixels, i + lane)
    for band in range(lane >> 3 & 1, len(pixels.ahead), 2):
        prefetch(pixels.values, upcoming + (lane & -LANES) * pixels.col_stride + pixels.ahead[band])


@inline
def squared_distance(pixels: Pixels, i: int, centers: Array, index: int) -> float:
    """From tile pixel `i`, whose spectrum is loaded, to a center. Rows of `centers` are padded to a multiple of 4."""
    source, pitch = spectrum_start(pixels, i), (len(pixels.offsets) + 3) & -4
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
        for i in range(0, count, WIDE):
            lanes = WIDE if count - i > WIDE else count - i
            add_lanes(pixels, i, lanes, labels, first + i, totals, upcoming + i * pixels.col_stride)
        first += count
    return 0


@inline
def distances_to_own(pixels: Pixels, labels: Array, centers: Array, classes: int, out: Array) -> int:
    """Each pixel's squared distance to center `label - 1`; 0 where the label is not from 1 to `classes`."""
    first = 0
    while first < len(labels):
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(count):
            if i & 7 == 0:
                _load_and_prefetch(pixels, 0, i, upcoming)
            label = labels[first + i]
            out[first + i] = squared_distance(pixels, i, centers, label - 1) if 0 < label <= classes else 0.0
        first += count
    return 0
