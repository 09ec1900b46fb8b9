"""Take a constant collar out of the valid pixels, and leave what merely looks like it inside the scene."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.memory import Require
from kmr.method.grow import IDS, PIECES, STARTS, grow, paint
from kmr.method.valid import store_valid, valid_mask
from kmr.validity.fill import Collar
from kmr.validity.pixels import SceneSource

_ALIKE = "pixels like the collar"
_JPEG_BLUR = 4


def remove_collars(
    blocks: Blocks, bands: tuple[int, ...], by_scene: Sequence[Collar | None], owners: list[int], require: Require
) -> list[int]:
    """`owners` has each block's scene. Returns how many valid pixels each block has left."""
    doubts = np.zeros((len(by_scene), 2), np.int64)
    np.add.at(doubts, owners, list(blocks.map(_mark_alike, bands, each=[by_scene[owner] for owner in owners])))
    collars = [None if (doubts[owner] > 0).any() else by_scene[owner] for owner in owners]
    grow(blocks, 8, require, _ALIKE)
    is_last = [following.start == 0 for following in blocks.blocks[1:]] + [True]
    outer = np.unique(np.concatenate(list(blocks.map(_on_the_edge, each=is_last))))
    return list(blocks.map(_remove, outer[outer > 0], each=collars))


def _mark_alike(block: Block, bands: tuple[int, ...], collar: Collar | None) -> tuple[int, int]:
    """Returns two balances, each above 0 where the area is more like saturated cloud or black water than a collar."""
    alike = np.full(block.shape, collar is not None)
    if not collar:
        block.put(_ALIKE, alike.ravel().view(np.uint8))
        return 0, 0
    cube, positions = cast(SceneSource, block.source).stored(block.start, block.stop, bands)
    for position, low, high in zip(positions, collar.lows.tolist(), collar.highs.tolist(), strict=True):
        if alike.any():
            alike &= cube[position] == low if low == high else (cube[position] >= low) & (cube[position] <= high)
    block.put(_ALIKE, alike.ravel().view(np.uint8))
    if collar.is_fill_anywhere:
        return 0, 0
    rows, cols = np.nonzero(_rim(alike, collar) & valid_mask(block).reshape(block.shape).astype(bool))
    distances = np.abs(cube[np.array(positions)[:, None], rows, cols].T - (collar.lows + collar.highs) / 2).sum(axis=1)
    fading = 2 * int(np.count_nonzero(distances < collar.near)) - len(distances)
    may_be_saturated = (collar.lows > 0).all() and (collar.lows == collar.highs).all()
    return fading, _raggedness(alike) if may_be_saturated else 0


def _raggedness(alike: Array) -> int:
    """A collar's inner edge runs straight from row to row. One kink weighs as much as three straight steps."""
    depths = np.array([alike.argmin(axis=1), alike[:, ::-1].argmin(axis=1)])
    kinks = (np.abs(np.diff(depths, 2)) > 1)[depths[:, 1:-1] > 0]
    return 4 * int(np.count_nonzero(kinks)) - len(kinks)


def _rim(alike: Array, collar: Collar) -> Array:
    """The pixels beside those that are alike; in a JPEG, a little further in, beyond its blur."""
    rim, reach = np.zeros_like(alike), 1 if (collar.lows == collar.highs).all() else _JPEG_BLUR
    for here, there in ((np.s_[:-reach], np.s_[reach:]), (np.s_[:, :-reach], np.s_[:, reach:])):
        rim[here] |= alike[there]
        rim[there] |= alike[here]
    return rim & ~alike


def _on_the_edge(block: Block, is_last: bool) -> Array:
    ids = paint(block, block.get(IDS))
    ends = [row for row, is_end in ((ids[0], block.start == 0), (ids[-1], is_last)) if is_end]
    return np.unique(np.concatenate([ids[:, 0], ids[:, -1], *ends]))


def _remove(block: Block, outer: Array, collar: Collar | None) -> int:
    ids = block.get(IDS)
    is_fill = ids > 0 if collar and collar.is_fill_anywhere else np.isin(ids, outer if collar else ())
    valid = valid_mask(block) & paint(block, (~is_fill).astype(np.uint32)).ravel().astype(np.uint8)
    for name in (_ALIKE, STARTS, PIECES, IDS):
        block.drop(name)
    return store_valid(block, valid)
