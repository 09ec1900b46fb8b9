"""Project spectra, or their logarithms, on a few axes. Unlike BLAS and libm, this rounds alike on every machine."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, LOG_FLOOR, Lanes, Pixels
from kmr.kernels.tiles import load_tile, position
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import doubles16, floats16, load16, prefetch, split_exponent, store, where


@inline
def _logarithm(values: Lanes) -> Lanes:
    """To float32's precision, by the series of 2 artanh((m - 1) / (m + 1)). NaN counts as the floor."""
    values = where(values > LOG_FLOOR, values, floats16(LOG_FLOOR))
    mantissa, exponent = split_exponent(values)
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    return exponent * 0.6931471805599453 + ratio * (((square * (2 / 7) + 2 / 5) * square + 2 / 3) * square + 2.0)


@inline
def project(
    pixels: Pixels, total: int, scaling: Array, origin: Array, axes: Array, offsets: Array, out: Array, pitch: int
) -> int:
    """Row a of `out` is each pixel's offset from `origin` along axis a.

    If `scaling` holds a gain and a shift for each band, the pixel's values are log(value * gain + shift), but
    for a band whose gain is 0.
    `axes` has the weights of four axes for each band, then those of the next four. `offsets` is scratch for LANES
    spectra and then LANES zeros, and its type is that of the arithmetic.
    """
    bands, rows, first = len(origin), len(out) // pitch, 0
    while first < total:
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(0, count, LANES):
            for band in range(bands):
                prefetch(pixels.values, upcoming + i * pixels.col_stride + pixels.ahead[band])
                values = load16(pixels.tile, band * pixels.pitch + i)
                if len(scaling) and scaling[2 * band] != 0:
                    logs = _logarithm(floats16(values * scaling[2 * band] + scaling[2 * band + 1]))
                    store(offsets, band * LANES, logs - origin[band])
                else:
                    store(offsets, band * LANES, doubles16(values) - origin[band])
            for axis in range(0, rows, 4):
                a = b = c = d = load16(offsets, bands * LANES)
                for band in range(bands):
                    offset, at = load16(offsets, band * LANES), axis * bands + 4 * band
                    a, b = a + offset * axes[at], b + offset * axes[at + 1]
                    c, d = c + offset * axes[at + 2], d + offset * axes[at + 3]
                at = axis * pitch + first + i
                store(out, at, a)
                if axis + 1 < rows:
                    store(out, at + pitch, b)
                if axis + 2 < rows:
                    store(out, at + 2 * pitch, c)
                if axis + 3 < rows:
                    store(out, at + 3 * pitch, d)
        first += count
    return 0
