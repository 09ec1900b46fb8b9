"""Choose the places that show each class best."""

import itertools
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.method.spectra import scattered
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Window

AREA_SIDE = 1024
"""Chips in one such square are read together. It is the side of a Sentinel-2 chunk, which is slow to decode."""
_FEW_AREAS = 3
_SAMPLE = 200_000
_AROUND = [
    (down * reach, across * reach) for reach in (1, 3) for down, across in itertools.product((-1, 0, 1), repeat=2)
]


class Chip(NamedTuple):
    value: int
    """Of its class."""
    window: Window
    row: int
    col: int
    """Of a pixel of that class, in the middle unless that is near the scene's edge."""

    @classmethod
    def around(cls, value: int, row: int, col: int, grid: Grid) -> "Chip":
        side = chip_side(grid)
        top, left = max(0, min(row - side // 2, grid.rows - side)), max(0, min(col - side // 2, grid.cols - side))
        return cls(value, Window((0,), range(top, top + side), range(left, left + side)), row, col)

    @property
    def area(self) -> tuple[int, int]:
        return self.row // AREA_SIDE, self.col // AREA_SIDE


def chip_side(grid: Grid) -> int:
    return min(grid.rows, grid.cols, max(16, min(grid.rows, grid.cols) // 6), 48)


def chips_for_each(classes: int) -> int:
    return max(1, min(4, 400 // classes))


def choose_chips(overview: Array, step: int, grid: Grid, classes: int, count: int) -> list[Chip]:
    """Up to `count` for each class in `overview`, which has every `step`th pixel of the map.

    They lie apart, where the class is most solid. Once a few areas have chips, they keep to those if they can.
    """
    flat = overview.ravel()
    sample = np.arange(flat.size) if flat.size <= _SAMPLE else scattered(_SAMPLE, flat.size)
    is_rare = np.bincount(flat[sample], minlength=classes + 2) < 20
    sample = np.concatenate([sample, np.flatnonzero(is_rare[overview])])
    sample = np.random.default_rng(0).permutation(sample)  # Or ties would all go to the top of the scene.
    values, (rows, cols) = flat[sample], np.divmod(sample, overview.shape[1])
    solidity = np.zeros(len(sample))
    for down, across in _AROUND:
        solidity += (
            overview[(rows + down).clip(0, len(overview) - 1), (cols + across).clip(0, overview.shape[1] - 1)] == values
        )
    rows, cols, side = rows * step, cols * step, chip_side(grid)
    # A chip that crosses an area's border costs two chunks, and one at the scene's edge is off centre.
    is_inner = [
        (abs(at % AREA_SIDE - AREA_SIDE / 2) <= (AREA_SIDE - side) / 2) & (at < size - side / 2)
        for at, size in ((rows, grid.rows), (cols, grid.cols))
    ]
    scores = solidity / len(_AROUND) + 0.3 * np.logical_and(*is_inner)
    areas = rows // AREA_SIDE * (grid.cols // AREA_SIDE + 1) + cols // AREA_SIDE
    chips, is_used = [], np.zeros(int(areas.max()) + 1, bool)
    # Rare classes have the least choice, so they go first.
    for value in np.argsort(np.bincount(values, minlength=classes + 1)[1 : classes + 1], kind="stable") + 1:
        own = np.flatnonzero(values == value)
        for _ in range(count):
            if not len(own):
                break
            best = own[(scores[own] + is_used[areas[own]] * (0.7 if is_used.sum() >= _FEW_AREAS else -0.1)).argmax()]
            chips.append(Chip.around(int(value), int(rows[best]), int(cols[best]), grid))
            is_used[areas[best]] = True
            own = own[np.maximum(abs(rows[own] - rows[best]), abs(cols[own] - cols[best])) >= side]
    return chips
