"""The names and colours of classes, the same in every output."""

import colorsys
import functools

Colour = tuple[int, int, int]
_NODATA, _REJECT = (0, 0, 0), (255, 0, 255)
_LEADING = "27568c 2e9160 e3b23c 8fc7e8 b5532f a9d678 6b4c9a f0e3c0 4a4a4a 1fb5b0 e88f7a 7d6b2e"


def class_names(classes: int) -> list[str]:
    """By value: nodata, the classes, reject."""
    return ["nodata", *(f"class {number}" for number in range(1, classes + 1)), "reject"]


@functools.lru_cache(maxsize=16)
def class_colours(classes: int) -> tuple[Colour, ...]:
    """By value, and all distinct."""
    colours = dict.fromkeys((code[0], code[1], code[2]) for code in map(bytes.fromhex, _LEADING.split()))
    step = 0
    while len(colours) < classes:
        step += 1
        # Irrational steps keep consecutive classes far apart. The ranges stay clear of black and pure magenta.
        hue, saturation, value = step * 0.618034 % 1, 0.35 + step * 0.754878 % 0.55, 0.5 + step * 0.56984 % 0.45
        red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
        colours[red, green, blue] = None
    return (_NODATA, *list(colours)[:classes], _REJECT)
