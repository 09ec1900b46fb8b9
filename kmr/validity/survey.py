"""A first look at a scene: a few pixels from all over it and from its edges, to judge fill and dead bands by."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks, row_ranges
from kmr.engine.pixels import gather
from kmr.method.preprocess import as_rows
from kmr.method.spectra import scattered
from kmr.scene.scene import Scene
from kmr.validity.pixels import SceneSource

_BLOCKS, _PAIRS, _PER_SIDE = 8, 384, 32


class Survey(NamedTuple):
    """Stored values in float64, with a row for each pixel. Which pixels they are depends on the grid alone."""

    pixels: Array
    """In pairs that lie side by side."""
    edges: Array
    corners: Array

    def of_bands(self, columns: Sequence[int]) -> "Survey":
        return Survey(*(part[:, columns] for part in self))


def survey(blocks: Blocks, scenes: Sequence[Scene], bands: tuple[int, ...]) -> list[Survey]:
    taken = iter(list(blocks.map(_take, bands, each=(places for scene in scenes for places in _places(scene)))))
    by_scene = ([part for _ in row_ranges(scene.shape) if (part := next(taken))] for scene in scenes)
    return [Survey(*map(np.concatenate, zip(*parts, strict=True))) for parts in by_scene]


def _places(scene: Scene) -> Iterator[tuple[Array, ...] | None]:
    """For each block, the raster indexes for each field of a `Survey`."""
    ranges, cols = row_ranges(scene.shape), scene.grid.cols
    chosen = set(np.linspace(0, len(ranges) - 1, _BLOCKS).round().tolist())
    for index, (start, stop) in enumerate(ranges):
        if index not in chosen:
            yield None
            continue
        size, across = (stop - start) * cols, np.linspace(0, cols - 1, _PER_SIDE).astype(np.int64)
        firsts = scattered(_PAIRS // len(chosen), size - 1)
        down = np.linspace(0, stop - start - 1, _PER_SIDE // len(chosen)).astype(np.int64) * cols
        ends = [
            row for row, is_end in ((across, start == 0), (size - cols + across, stop == scene.grid.rows)) if is_end
        ]
        corners = np.array([row[[0, -1]] for row in ends], np.int64).ravel()
        yield (
            np.column_stack([firsts, firsts + (size > 1)]).ravel(),
            np.concatenate([down, down + cols - 1, *ends]),
            corners,
        )


def _take(block: Block, bands: tuple[int, ...], places: tuple[Array, ...] | None) -> list[Array] | None:
    if places is None:
        return None
    stored = cast(SceneSource, block.source).stored(block.start, block.stop, bands)
    values = as_rows(*gather(*stored, np.concatenate(places))).astype(np.float64)
    return np.split(values, np.cumsum([len(each) for each in places[:-1]]))
