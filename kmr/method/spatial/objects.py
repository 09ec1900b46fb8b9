"""Nested objects as evidence for classes. They are those of `--merge auto`, found a tile at a time.

An object here only gathers evidence, so it need not go on beyond its tile's margin. That bounds the memory.
"""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import ArraySource, Block, Blocks
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, paint
from kmr.method.merge.coordinates import Coordinates
from kmr.method.merge.seeds import Seeding, find_seeds
from kmr.method.neighbours import sample_pairs
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.spectra import Spectra

T = TypeVar("T")
RUNGS = -10, -4, 0, 5, 9
"""Of merging, for each level. They are merge scales of about 0.1, 0.4, 1, 3 and 8."""
SIDE, MARGIN = 640, 24
_FEWEST_ROWS, _PIXELS_IN_A_ROW_OF_TILES = 128, 1 << 22
COORDINATES = "object coordinates"
_STEPS = 512
"""They are stored as whole numbers, with so many to their unit."""
_DRAFT = "maps from tiles"


def fit_coordinates(spectra: Spectra) -> Projection:
    """From features to where objects are found. The blocks have a class map, which tells what is nodata.

    These are not the log components, in which every shadow would be an object of its own.
    """
    sample = sample_pairs(spectra, 256, 1).spectra.astype(np.float64)
    return Coordinates.fit(spectra.blocks, spectra.features, sample, spectra.count).projection


def store_coordinates(blocks: Blocks, features: Features, projection: Projection) -> None:
    """Before any tile is asked for its objects."""
    blocks.apply(_store_coordinates, features, replace(projection, axes=projection.axes * _STEPS))


def _store_coordinates(block: Block, features: Features, projection: Projection) -> None:
    values = projection.apply(*features.cube(block))
    with np.errstate(invalid="ignore"):  # Nodata may be NaN.
        block.put(COORDINATES, np.rint(values.clip(-32_000, 32_000, out=values), out=values).astype(np.int16))


@dataclass(frozen=True)
class Tile:
    """Part of a scene, with a margin around it."""

    rows: range
    cols: range
    """Without the margin."""
    blocks: Sequence[Block]
    """Those that the margin meets."""

    @functools.cached_property
    def _whole(self) -> tuple[range, range]:
        return _widened(self.rows, self.blocks[-1].stop), _widened(self.cols, self.blocks[0].cols)

    @property
    def core(self) -> tuple[slice, slice]:
        """To index the tile within its margin."""
        down, across = (
            slice(own.start - whole.start, own.stop - whole.start)
            for own, whole in zip((self.rows, self.cols), self._whole, strict=True)
        )
        return down, across

    def get(self, name: str) -> Array:
        """A copy of what the blocks store, with rows and columns last."""
        (rows, cols), parts = self._whole, []
        for block in self.blocks:
            stored = block.get(name)
            stored = stored.reshape(block.shape) if stored.ndim == 1 else stored
            parts.append(
                stored[..., max(0, rows.start - block.start) : rows.stop - block.start, cols.start : cols.stop]
            )
        return np.concatenate(parts, axis=-2)

    def objects(self) -> tuple[Array, list[Array]]:
        """A map of the finest objects, from 1; and for each level, the object that each of those is part of."""
        planes, classes = self.get(COORDINATES), self.get(CLASSES)
        block = Block(0, 0, len(classes), classes.shape[1], len(classes), ArraySource(planes), {})
        block.put(CLASSES, classes.ravel())
        coordinates = Coordinates(
            Features.plain(tuple(range(len(planes)))), Projection(np.zeros(len(planes)), np.eye(len(planes)) / _STEPS)
        )
        seeding = Seeding(coordinates, 4, None, from_basins=True, next_rung=RUNGS[0] + 1)
        graph, _, ids = find_seeds(Blocks([block]), seeding, lambda size, purpose: None)
        finest, levels = paint(block, ids[block.get(IDS)]), [np.arange(graph.count + 1, dtype=ids.dtype)]
        for lower, upper in itertools.pairwise(RUNGS):
            parents = levels[-1]
            for rung in range(lower + 1, upper + 1):
                parents = graph.climb(rung)[parents]
            levels.append(parents)
        return finest, levels


def means_by_level(sums: Array, sizes: Array, levels: Sequence[Array]) -> Iterator[Array]:
    """From a row of sums for each of the finest objects: at each level, the means of the objects that they are in."""
    for parents in levels:
        totals = np.zeros((int(parents.max()) + 1, sums.shape[1]), np.float32)
        kernels.add_rows(parents, levels[0], sums, sums.shape[1], totals)
        totals /= np.maximum(np.bincount(parents, sizes), 1).astype(np.float32)[:, None]
        yield totals.take(parents, axis=0)


def tile_spans(rows: int, cols: int, parts: int = 1) -> tuple[list[range], list[range]]:
    """A scene's rows and its columns, cut evenly. A row of tiles is held at once, so a wide scene has low ones.

    With `parts`, each tile is cut into so many along each side.
    """
    height = min(SIDE, max(_FEWEST_ROWS, _PIXELS_IN_A_ROW_OF_TILES // cols))
    down, across = (
        np.linspace(0, length, min(length, parts * -(-length // most)) + 1).astype(int).tolist()
        for length, most in ((rows, height), (cols, SIDE))
    )
    return list(itertools.starmap(range, itertools.pairwise(down))), list(
        itertools.starmap(range, itertools.pairwise(across))
    )


def _widened(span: range, length: int) -> range:
    return range(max(0, span.start - MARGIN), min(length, span.stop + MARGIN))


def places_of_tiles(blocks: Blocks, parts: int = 1) -> list[tuple[int, range, range]]:
    """Each one's scene, rows and columns."""
    lasts = (blocks.blocks[own[-1]] for own in blocks.scenes)
    return [
        (n, *spans)
        for n, last in enumerate(lasts)
        for spans in itertools.product(*tile_spans(last.stop, last.cols, parts))
    ]


def map_tiles(
    blocks: Blocks,
    function: Callable[[Tile], T],
    names: Sequence[str],
    places: Iterable[tuple[int, range, range]],
) -> Iterator[list[T]]:
    """Yield `function(tile)` for the tiles at these places, a row of them at a time. It may also read `names`."""
    for scene, own in itertools.groupby(places, lambda place: place[0]):
        height, wanted = blocks.blocks[blocks.scenes[scene][-1]].stop, dict[range, list[tuple[range, range]]]()
        for _, rows, cols in own:
            wanted.setdefault(_widened(rows, height), []).append((rows, cols))
        stored = COORDINATES, CLASSES, *names
        yield from blocks.map_rows(_on_tiles, stored, list(wanted), function, stored, wanted, scene=scene)


def _on_tiles(
    blocks: Sequence[Block],
    span: range,
    function: Callable[[Tile], T],
    names: Sequence[str],
    wanted: dict,
) -> list[T]:
    held: Any = {
        (block.index, name): block.get(name) for block in blocks for name in names
    }  # Scratch space is read once.
    blocks = [replace(block, store=held) for block in blocks]
    return [function(Tile(rows, cols, blocks)) for rows, cols in wanted[span]]


def paint_tiles(
    blocks: Blocks,
    function: Callable[[Tile], Array],
    names: Sequence[str],
    maps: Sequence[str],
) -> None:
    """Store under `maps` the planes that `function` gives for each tile, as (maps, rows, cols) without the margin."""
    strips = (np.concatenate(row, axis=2) for row in map_tiles(blocks, function, names, places_of_tiles(blocks)))

    def by_block() -> Iterator[Array]:
        held = next(strips)
        for block in blocks.blocks:
            while held.shape[1] < block.shape[0]:
                held = np.concatenate([held, next(strips)], axis=1) if held.size else next(strips)
            yield held[:, : block.shape[0]].copy()
            held = held[:, block.shape[0] :]

    # Later tiles still read the old maps.
    blocks.apply(Block.put, _DRAFT, each=by_block())
    blocks.apply(_adopt_draft, maps)


def _adopt_draft(block: Block, names: Sequence[str]) -> None:
    for name, plane in zip(names, block.get(_DRAFT), strict=True):
        block.put(name, plane.flatten())
    block.drop(_DRAFT)
