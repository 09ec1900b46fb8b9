"""Find the pixels that count, and the bands to blame for those that do not."""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Pixels
from kmr.kernels.tiles import lanes_below, load_tile, position
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, count_bits, load16, load16_clipped, lowest_bit, prefetch


@inline
def find_valid(
    pixels: Pixels, limits: Array, gaps: Array, fill_rule: int, scratch: Array, valid: Array, missing: Array
) -> int:
    """Clear `valid` where any band is missing, and return the number of pixels that have any data.

    `limits` has four values per band: the range of its nodata, then the floor and the ceiling of its data. `gaps` is
    empty or a mask per band. A pixel with one value in all bands is fill under `fill_rule` 1 if that is 0 or less, and
    under 2 if it is 0. Under both, so is 9999. Among the pixels that have any data, `missing` counts per band those
    that lack it.
    """
    bands = len(pixels.offsets)
    with_data = first = 0
    while first < len(valid):
        count = load_tile(pixels, first)
        upcoming = position(pixels, first + count)
        for i in range(0, count, LANES):
            kept = bits(load16_clipped(valid, first + i) > 0) & lanes_below(count - i)
            leading = load16(pixels.tile, i)
            fill = bits(leading <= 0) if fill_rule == 1 else bits(leading == 0) if fill_rule else 0
            if fill_rule:
                fill |= bits(leading == 9999)
            complete, partial = kept, 0
            for band in range(bands):
                prefetch(pixels.values, upcoming + i * pixels.col_stride + pixels.ahead[band])
                value = load16(pixels.tile, band * pixels.pitch + i)
                present = bits(value > limits[4 * band + 2]) & bits(value < limits[4 * band + 3])
                present &= bits(value < limits[4 * band]) | bits(value > limits[4 * band + 1])
                if len(gaps):
                    present &= bits(load16_clipped(gaps, band * len(valid) + first + i) == 0)
                if fill:
                    fill &= bits(value == leading)
                scratch[band] = present
                complete &= present
                partial |= present
            partial &= kept & ~fill
            with_data += count_bits(partial)
            if partial & ~complete:
                for band in range(bands):
                    missing[band] += count_bits(partial & ~scratch[band])
            lost = kept & (fill | ~complete)
            while lost:
                valid[first + i + lowest_bit(lost)] = 0
                lost &= lost - 1
        first += count
    return with_data
