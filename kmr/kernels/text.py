"""Print a table of numbers. Python would take longer over this than over the whole segmentation."""

from kmr.arrays import Array
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import magnitude

_COMMA, _MINUS, _POINT, _ZERO, _E = b",-.0e"


@inline
def _put_decimal(out: Array, at: int, digits: int, decimals: int) -> int:
    """Write `digits / 10**decimals`."""
    count, rest = 1, digits // 10
    while rest or count <= decimals:
        count, rest = count + 1, rest // 10
    end = position = at + count + (decimals > 0)
    for place in range(count):
        if place == decimals and place:
            position -= 1
            out[position] = _POINT
        position -= 1
        out[position] = _ZERO + digits % 10
        digits //= 10
    return end


@inline
def format_rows(values: Array, precisions: Array, powers: Array, endings: tuple[Array, Array], out: Array) -> int:
    """CSV rows with `precisions` significant digits per column, and whole numbers in full. Returns the length.

    `powers` holds 10^-n to 10^n. A value beyond them, or NaN, leaves its cell empty. `endings` holds text, and where
    in it each ending starts. A row closes with the one that its second value picks, or with the only one.
    """
    at, one = 0, len(powers) >> 1
    for row in range(len(values) // len(precisions)):
        for column in range(len(precisions)):
            value = values[row * len(precisions) + column]
            size = magnitude(value)
            if size < powers[len(powers) - 1]:
                out[at] = _MINUS
                at += value < 0
                if size < 1e15 and (size == int(size) or size < powers[20]):
                    at = _put_decimal(out, at, int(size), 0)
                else:
                    exponent = 0
                    while size >= powers[one + exponent + 1]:
                        exponent += 1
                    while size < powers[one + exponent]:
                        exponent -= 1
                    decimals = precisions[column] - 1 - exponent
                    digits = int(size * powers[one + decimals] + 0.5)
                    while digits % 10 == 0 and decimals:
                        digits, decimals = digits // 10, decimals - 1
                    is_plain = 0 <= decimals <= 18
                    at = _put_decimal(out, at, digits, decimals if is_plain else 0)
                    if not is_plain:
                        out[at], out[at + 1] = _E, _MINUS
                        at = _put_decimal(out, at + 1 + (decimals > 0), decimals if decimals > 0 else -decimals, 0)
            out[at] = _COMMA
            at += 1
        text, starts = endings
        ending = int(values[row * len(precisions) + 1]) if len(starts) > 2 else 0
        at -= 1
        for letter in range(starts[ending], starts[ending + 1]):
            out[at] = text[letter]
            at += 1
    return at
