"""Blur, standardise and normalise spectra in float64."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes, Pixels
from kmr.kernels.tiles import load_tile
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import doubles16, load16, square_root, store, where


@inline
def _band_values(pixels: Pixels, scaling: Array, band: int, i: int) -> Lanes:
    values = doubles16(load16(pixels.tile, band * pixels.pitch + i))
    return values * scaling[2 * band] + scaling[2 * band + 1] if len(scaling) else values


@inline
def make_features(
    pixels: Pixels,
    total: int,
    scaling: Array,
    bounds: Array,
    means: Array,
    gains: Array,
    lengths: Array,
    out: Array,
    pitch: int,
) -> int:
    """Row f of `out` is (the mean of bands `bounds[f]:bounds[f + 1]` - `means[f]`) * `gains[f]`.

    Bands first get their scale and offset, if `scaling` holds a pair for each. If `lengths` is given, as scratch for
    one tile, spectra are at last scaled to unit length. Each row needs LANES spare values.
    """
    first = 0
    while first < total:
        count = load_tile(pixels, first)
        for i in range(len(lengths)):
            lengths[i] = 0.0
        for feature in range(len(means)):
            low, high = bounds[feature], bounds[feature + 1]
            for i in range(0, count, LANES):
                value = _band_values(pixels, scaling, low, i)
                if high - low > 1:
                    for band in range(low + 1, high):
                        value = value + _band_values(pixels, scaling, band, i)
                    value = value / (high - low)
                value = (value - means[feature]) * gains[feature]
                store(out, feature * pitch + first + i, value)
                if len(lengths):
                    store(lengths, i, load16(lengths, i) + value * value)
        if len(lengths):
            for i in range(0, count, LANES):
                length = square_root(load16(lengths, i))
                store(lengths, i, where(length == 0, 1, length))
            for feature in range(len(means)):
                for i in range(0, count, LANES):
                    at = feature * pitch + first + i
                    store(out, at, load16(out, at) / load16(lengths, i))
        first += count
    return 0
