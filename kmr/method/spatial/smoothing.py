"""Step 2: average each pixel's components with those of like pixels around it, and leave edges as they are."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import aligned_zeros, padded
from kmr.kernels.records import LANES
from kmr.method.neighbours import Rows, halos
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.valid import valid_count, valid_mask

COMPONENTS = "smoothed components"
"""Where a block stores them, as (components, rows, cols) of int16."""
_UNSMOOTHED = "components"
SPANS = np.array([16, 8, 4, 2, 1])
"""How far away the pixels are that each pass averages. The widest go first, which spares work in the halo."""
HALO = int(SPANS.sum())
TILE = 128, 320
"""The rows and columns that are smoothed at once, so that they stay in cache."""
LARGEST, _NODATA = 16_000, -32_768
"""Nodata lies too far from any value to be averaged with it."""


@dataclass(frozen=True)
class Smoothing:
    projection: Projection
    """From preprocessed spectra to components."""
    limit: float
    """Pixels whose components are this far apart do not mix at all. At 1, nothing is smoothed."""

    @property
    def brightening(self) -> Array:
        """How the components move when all log bands rise by 1."""
        assert self.projection.before_log
        return self.projection.axes[:, np.array(self.projection.before_log.gains) != 0].sum(axis=1)

    def features(self, whitening: Projection | None = None) -> Features:
        """The smoothed components, as the other steps take them."""
        count = len(self.projection.axes)
        return Features(tuple(range(count)), count, projection=whitening, source=COMPONENTS)

    def run(self, blocks: Blocks, features: Features) -> None:
        edges = blocks.map(_project_block, features, self.projection)
        blocks.apply(_smooth_block, self.limit, each=halos(blocks, edges, HALO))


def _project_block(block: Block, features: Features, projection: Projection) -> Rows:
    planes, valid = np.empty((len(projection.axes), *block.shape), np.int16), valid_count(block)
    if valid:
        values = projection.apply(*features.cube(block), np.float32)
        with np.errstate(invalid="ignore"):
            np.rint(values.clip(-LARGEST, LARGEST, out=values), out=planes, casting="unsafe")
    if valid < block.size:
        np.copyto(planes, _NODATA, where=valid_mask(block).reshape(block.shape) == 0)
    block.put(_UNSMOOTHED, planes)
    return planes[:, :HALO], planes[:, -HALO:]


def _smooth_block(block: Block, limit: float, halo: Rows) -> None:
    planes = block.get(_UNSMOOTHED)
    block.put(COMPONENTS, smooth(planes, *halo, limit) if valid_count(block) and limit > 1 else planes)
    block.drop(_UNSMOOTHED)


def smooth(planes: Array, above: Array, below: Array, limit: float) -> Array:
    """All three are (components, rows, cols). The result does not depend on where blocks and tiles are cut."""
    count, rows, cols = planes.shape
    whole = np.full((count, rows + 2 * HALO, cols + 2 * HALO), _NODATA, np.int16)
    for part, top in ((above, HALO - above.shape[1]), (planes, HALO), (below, HALO + rows)):
        whole[:, top : top + part.shape[1], HALO:-HALO] = part
    height, pitch = min(rows, TILE[0]) + 2 * HALO, padded(min(cols, TILE[1]) + 2 * HALO, LANES)
    size = height * pitch + LANES  # Planes that are a power of two apart would share cache sets.
    values, scratch = aligned_zeros(2 * count * size, np.float32).reshape(2, count, size)
    tile, out = values[:, :-LANES].reshape(count, height, pitch), np.empty_like(planes)
    inverse = np.array([limit**-2], np.float32)
    for top in range(0, rows, TILE[0]):
        for left in range(0, cols, TILE[1]):
            target = out[:, top : top + TILE[0], left : left + TILE[1]]
            tall, wide = target.shape[1] + 2 * HALO, target.shape[2] + 2 * HALO
            tile[:, :tall, :wide] = whole[:, top : top + tall, left : left + wide]
            kernels.smooth(values, size, pitch, target.shape[1], SPANS, inverse, scratch)
            np.rint(tile[:, HALO : tall - HALO, HALO : wide - HALO], out=target, casting="unsafe")
    return out
