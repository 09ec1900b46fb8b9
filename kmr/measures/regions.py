"""Measure regions in bounded memory.

Each block measures its own share of each region. The shares are stored by the block where their region starts, its
home, and are then put together one home at a time, which yields the regions in ID order.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Store, block_pixels
from kmr.engine.memory import Need
from kmr.engine.pixels import padded
from kmr.measures.ground import Ground
from kmr.measures.neighbours import neighbours_across_blocks, neighbours_in_block
from kmr.method.grow import IDS, Regions, ids_by_level, local_map, region_classes, region_runs
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.method.tally import Tally, pool_means

COUNT_COLUMNS = ("region", "class", "pixels")
SHAPE_COLUMNS = (*COUNT_COLUMNS, "area", "perimeter", "centroid_x", "centroid_y", "min_x", "min_y", "max_x", "max_y")
FORM_COLUMNS = ("compactness", "elongation", "neighbours")
_CELLS_AT_ONCE = 1 << 17
_WORKING_BYTES, _RESULT_BYTES = 340, 130
"""For the shape of one region: while its block is measured, and afterwards."""


def is_whole(column: str) -> bool:
    return column in (*COUNT_COLUMNS, "neighbours", "parent") or column.startswith("level_")


def measuring_need(shape: tuple[int, int, int], with_bands: bool) -> Need:
    """At worst, each of a block's pixels is a region. Its bands take three sums while measured, and two afterwards."""
    pixels, one_sum = block_pixels(shape), 8 * padded(shape[0]) * with_bands
    return Need(per_thread=(_WORKING_BYTES + 3 * one_sum) * pixels, per_result=(_RESULT_BYTES + 2 * one_sum) * pixels)


class ByHome:
    """Stores tuples of arrays whose first holds sorted region IDs, with a row in each array for each ID."""

    def __init__(self, regions: Regions, shares: Iterable[tuple[Array, ...]], store: Store) -> None:
        self._store = store
        self._keys: dict[int, list[list[Any]]] = defaultdict(list)
        sources = itertools.count()
        for share in shares:
            source = next(sources)
            cuts = np.searchsorted(share[0], regions.firsts)
            for home in np.flatnonzero(np.diff(cuts)).tolist():
                keys = [(id(self), home, source, column) for column in range(len(share))]
                self._keys[home].append(keys)
                for index, key in enumerate(keys):
                    store[key] = share[index][cuts[home] : cuts[home + 1]].copy()
            del share  # Or it would be held while the next is made.

    def __iter__(self) -> Iterator[Iterator[Iterator[Array]]]:
        """For each home in order, its shares in raster order. The first covers all of the home's regions."""
        for home in sorted(self._keys):
            yield (map(self._store.get, keys) for keys in self._keys[home])


def runs_by_region(block: Block) -> tuple[Array, Array, Array]:
    """(IDs, rows, column spans), by region and then in raster order."""
    ids, rows, cols, lengths = region_runs(block)
    order = np.argsort(ids, kind="stable")[np.count_nonzero(ids == 0) :]
    spans = np.column_stack([cols, cols + lengths]).astype(np.int32)
    return ids[order], (rows + block.start).astype(np.int32)[order], spans[order]


def _measure_block(
    block: Block, ground: Ground, bands: tuple[int, ...], levels: int, above: Array
) -> tuple[Array, ...]:
    """Returns the pairs of neighbours that it leaves uncounted, and then its share of each region."""
    ids, local = local_map(block)
    _, rows, cols, lengths = region_runs(block)
    starts = rows * block.cols + cols
    owner = local.ravel()[starts].astype(np.intp)
    rows += block.start
    continues = np.empty(local.shape, bool)
    np.equal(local[1:], local[:-1], out=continues[1:])
    continues[0] = np.append(0, ids)[local[0]] == above
    shared = np.diff(np.cumsum(continues, dtype=np.int32)[starts + lengths - 1], prepend=0)

    middle = cols + lengths / 2
    _, height, area = ground.sizes(middle, rows + 0.5)
    top, bottom = ground.sizes(middle, rows)[0], ground.sizes(middle, rows + 1)[0]
    outline = 2 * height + lengths * (top + bottom) - 2 * shared * top
    terms = lengths, lengths * area, outline, lengths * middle, lengths * (rows + 0.5)
    squares = middle**2 + lengths**2 / 12, middle * (rows + 0.5), (rows + 0.5) ** 2 + 1 / 12
    sums = [np.bincount(owner, term, len(ids) + 1)[1:] for term in (*terms, *(lengths * each for each in squares))]
    neighbours, pairs = neighbours_in_block(ids, local, above)
    totals, parents = np.column_stack([*sums, neighbours]), np.zeros((len(ids) + 1, levels - 1), np.int64)
    if levels > 1:
        parents[np.searchsorted(ids, block.get(IDS).astype(np.int64), "right")] = ids_by_level(block, levels)[1:].T

    # Maxima are kept negated, so that one operation joins all four bounds.
    a, b, c, d, e, f = ground.transform
    bounds = np.full((4, len(ids) + 1), np.inf)
    for bound, (across, down, origin) in zip(bounds, [(a, b, c), (d, e, f), (-a, -b, -c), (-d, -e, -f)], strict=True):
        np.minimum.at(bound, owner, across * (cols + lengths * (across < 0)) + down * (rows + (down < 0)) + origin)
    share = pairs, ids, region_classes(block, local, len(ids)), parents[1:], totals, bounds[:, 1:].T
    if not bands:
        return share
    return *share, *Tally.of(Features.plain(bands).pixels(block), local, len(ids)).into_moments()


class Measurements:
    """Iterates over tables whose columns are SHAPE_COLUMNS, each band's mean, each band's deviation, FORM_COLUMNS,
    and the region's ID at each coarser level.
    """

    def __init__(
        self, regions: Regions, ground: Ground, bands: tuple[int, ...], units: Linear, levels: int, store: Store
    ) -> None:
        self.ground, self._bands, self._units = ground, len(bands), units
        pairs: list[Array] = []

        def set_aside(measured: tuple[Array, ...]) -> tuple[Array, ...]:
            pairs.append(measured[0])
            return measured[1:]

        measured = regions.blocks.map(_measure_block, ground, bands, levels, each=regions.rows_above())
        self._homes = ByHome(regions, map(set_aside, measured), store)
        self._further_neighbours = neighbours_across_blocks(pairs)

    def __iter__(self) -> Iterator[Array]:
        for shares in self._homes:
            yield from self._tables(shares)

    def _tables(self, shares: Iterator[Iterator[Array]]) -> Iterator[Array]:
        """Of one home's regions, a few at a time."""
        ids, classes, parents, totals, bounds, *moments = (column.copy() for column in next(shares))
        for more_ids, _, _, more_totals, more_bounds, *more_moments in shares:
            rows = more_ids - ids[0]
            if moments:
                (means, squares), (more_means, more_squares) = moments, more_moments
                sizes, more_sizes = totals[rows, :1], more_totals[:, :1]
                gaps = pool_means(means, rows, more_means, more_sizes / (sizes + more_sizes))
                squares[rows] += more_squares + gaps * gaps * (sizes * more_sizes / (sizes + more_sizes))
            totals[rows] += more_totals
            bounds[rows] = np.minimum(bounds[rows], more_bounds)
        totals[:, 8] += np.diff(np.searchsorted(self._further_neighbours, np.append(ids, ids[-1] + 1)))
        a, b, c, d, e, f = self.ground.transform
        step = max(1, _CELLS_AT_ONCE // (len(SHAPE_COLUMNS) + 2 * self._bands))
        for part in (slice(start, start + step) for start in range(0, len(ids), step)):
            pixels = totals[part, 0]
            col, row = totals[part, 3] / pixels, totals[part, 4] / pixels
            columns = [ids[part], classes[part], totals[part, :3], a * col + b * row + c, d * col + e * row + f]
            columns.append(bounds[part] * [1, 1, -1, -1])
            if moments:
                deviations = np.sqrt(moments[1][part] / pixels[:, None]) * np.abs(self._units.gains)
                columns += [self._units(moments[0][part]), deviations]
            spreads = (totals[part, 5:8] / pixels[:, None]).T - [col * col, col * row, row * row]
            columns += [4 * np.pi * totals[part, 1] / totals[part, 2] ** 2, self.ground.elongation(col, row, *spreads)]
            yield np.column_stack([*columns, totals[part, 8], parents[part]])
