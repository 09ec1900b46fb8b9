"""The memory that the spatial method needs."""

from kmr.engine.blocks import block_height, block_pixels
from kmr.engine.memory import Need
from kmr.method.spatial.candidates import SAMPLE_PIXELS
from kmr.method.spatial.objects import MARGIN, tile_spans
from kmr.method.spatial.smoothing import HALO, TILE
from kmr.method.spatial.voting import FEWEST_CLUSTERS

_OBJECT_BYTES_PER_PIXEL = 160
"""Even in noise, a basin holds five pixels."""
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


def objects_need(shape: tuple[int, int, int], components: int, classes: int, is_forest: bool) -> Need:
    """A row of tiles as it comes from scratch space, a tile's objects, and their evidence for each class."""
    rows, cols = (max(map(len, spans)) + 2 * MARGIN for spans in tile_spans(*shape[1:]))
    rows, count = min(rows, shape[1]), min(components, shape[0])
    tile, row = rows * min(cols, shape[2]), min(rows + 2 * block_height(shape), shape[1]) * shape[2]
    evidence = 14 * count + 3 * classes if is_forest else 3 * classes
    return Need(
        shared=40 * SAMPLE_PIXELS * max(FEWEST_CLUSTERS, 2 * classes) + 6 * row,
        per_thread=row * (12 + 2 * count * is_forest) + tile * (_OBJECT_BYTES_PER_PIXEL + evidence),
        per_result=4 * row,
    )
