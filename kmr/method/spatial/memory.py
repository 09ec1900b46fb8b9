"""The memory that the spatial method needs."""

from kmr.engine.blocks import block_pixels
from kmr.engine.memory import Need
from kmr.method.spatial.candidates import SAMPLE_PIXELS
from kmr.method.spatial.smoothing import HALO, TILE

_SPARE_CLASSES = 16
"""For `-k auto`."""


def spatial_need(shape: tuple[int, int, int], components: int, classes: int) -> Need:
    """A block's components in several forms, two tiles, the halos that wait their turn, and the mixture's weights."""
    count, cols = min(components, shape[0]) + 1, shape[2] + 2 * HALO
    tiles = 8 * (TILE[0] + 2 * HALO) * (TILE[1] + 4 * HALO)
    halo = 4 * HALO * cols
    return Need(
        shared=32 * SAMPLE_PIXELS * (classes + 2 * count + _SPARE_CLASSES) + 4 * count * halo,
        per_thread=count * (16 * block_pixels(shape) + tiles + 5 * halo),
    )
