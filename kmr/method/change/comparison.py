"""Mark the pixels that changed. The two dates are on one grid, so their blocks have the same rows."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks, block_pixels
from kmr.engine.memory import Need
from kmr.engine.pixels import as_pixels
from kmr.kernels.records import LANES
from kmr.method.change.agreement import Agreement, filters, fit_agreement, rank_correlation
from kmr.method.classifier import CLASSES
from kmr.method.mnf import rounded
from kmr.method.neighbours import Rows, halos
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.spectra import Spectra, scattered
from kmr.method.valid import nth_valid, store_valid, valid_count, valid_mask

UNCHANGED, CHANGED = 1, 2
_CLEARLY_CHANGED = 1.6
"""How far beyond the usual distance a change begins."""
_OWN_SHARE = 0.4
"""Of a pixel's distance. The rest is the mean of the 3 x 3 around it."""
_SPILL = 0.42
"""A pixel with less than this share of a neighbour's distance only has that neighbour's blur."""
_MOST_AXES, _HALO, _PIXELS_AT_ONCE = 16, 2, 1 << 16
_AROUND = np.array([(row, col) for row in (-1, 0, 1) for col in (-1, 0, 1)])


@dataclass(frozen=True)
class PairSource:
    """The bands of the earlier date, and then those of the later, which count on from `band_count`."""

    before: Block
    after: Block
    band_count: int

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        own = tuple(band for band in bands if band < self.band_count)
        later = tuple(band - self.band_count for band in bands[len(own) :])
        parts = [each.cube(wanted) for each, wanted in ((self.before, own), (self.after, later)) if wanted]
        return np.array([cube[place] for cube, places in parts for place in places]), tuple(range(len(bands)))


def dates_of(block: Block) -> tuple[Block, Block]:
    assert isinstance(block.source, PairSource)
    return block.source.before, block.source.after


def paired(before: Blocks, after: Blocks, band_count: int, bands: tuple[int, ...]) -> Spectra:
    """Blocks that have both dates' `bands`, and whose valid pixels are those that both dates have."""
    pairs = enumerate(zip(before.blocks, after.blocks, strict=True), 2 * len(before))
    blocks = [
        Block(
            index, ours.start, ours.stop, ours.cols, ours.strip_height, PairSource(ours, theirs, band_count), ours.store
        )
        for index, (ours, theirs) in pairs
    ]
    both = Blocks(blocks, before.threads, before.monitor)
    return Spectra(both, Features.plain((*bands, *(band + band_count for band in bands))), list(both.map(_keep_shared)))


def _keep_shared(block: Block) -> int:
    return store_valid(block, np.bitwise_and(*map(valid_mask, dates_of(block))))


@dataclass(frozen=True)
class Comparison:
    agreement: Agreement
    bands: tuple[int, ...]
    """Of one date."""
    projections: tuple[Projection, Projection]
    """For each date, to axes on which unchanged ground lies in the same place, but for `trend`."""
    trend: Array
    """For each axis, the difference that is left: at the first pixel, for each row and for each column."""
    correlation: float

    @classmethod
    def fit(cls, pair: Spectra) -> "Comparison":
        bands = pair.features.bands[: pair.features.size // 2]
        parts = pair.blocks.map(_sample, bands, _sample_size(len(bands)) / pair.count)
        before, after, places = (np.concatenate(each, axis=1) for each in zip(*parts, strict=True))
        found = fit_agreement(before, after, places)
        origins = [each[..., 4].mean(axis=1) for each in (before, after)]
        axes = found.whitening
        if len(axes) > _MOST_AXES:
            both = axes @ np.hstack([before[..., 4], found.gains[:, None] * after[..., 4] + found.offsets[:, None]])
            axes = rounded(np.linalg.eigh(np.cov(both))[1].T[::-1][:_MOST_AXES] @ axes)
        trend = axes @ np.column_stack([found.offsets + found.gains * origins[1] - origins[0], found.slopes])
        projections = Projection(origins[0], axes), Projection(origins[1], axes * found.gains)
        return cls(found, bands, projections, rounded(trend), rank_correlation(before[:, ::4, 4], after[:, ::4, 4]))

    def mark(self, pair: Spectra, dates: tuple[Blocks, Blocks]) -> list[int]:
        """Give the pair's blocks a map of UNCHANGED and CHANGED, and count each one's changed pixels."""
        around = (halos(blocks, blocks.map(_edge_rows, self.bands), _HALO) for blocks in dates)
        return list(pair.blocks.map(_mark, self, each=zip(*around, strict=True)))

    def coordinates_at(self, block: Block, indexes: Array) -> Array:
        """Of some of a block's pixels, as a cube of one row: both dates' axes in turn."""
        stored, dates = Features.plain(self.bands), zip(dates_of(block), self.projections, strict=True)
        return np.concatenate(
            [projection.apply(*stored.cube_at(date, indexes), np.float32) for date, projection in dates]
        )


def comparing_need(shape: tuple[int, int, int], bands: int) -> Need:
    """The sample with working copies; and for a thread, both dates' values and the changed pixels' coordinates."""
    per_pixel = 16 * (bands + min(bands, _MOST_AXES))
    sample = 8 * bands * (48 * _sample_size(bands) + 8 * bands)
    return Need(shared=sample, per_thread=per_pixel * (block_pixels(shape) + 16 * _HALO * shape[2]))


def _sample_size(bands: int) -> int:
    return min(8192, max(1024, (1 << 17) // bands))


def _sample(block: Block, bands: tuple[int, ...], share: float) -> tuple[Array, ...]:
    """A share of the valid pixels on each date, and their rows and columns. Each stands in for a neighbour it lacks."""
    valid = valid_count(block)
    count = min(valid, math.ceil(share * valid))
    chosen = nth_valid(block, np.arange(valid) if count == valid else scattered(count, valid, block.index * count))
    rows, cols = np.divmod(chosen, block.cols)
    down, across = (rows[:, None] + _AROUND[:, 0]).clip(0, block.shape[0] - 1), cols[:, None] + _AROUND[:, 1]
    around = down * block.cols + across.clip(0, block.cols - 1)
    around = np.where(valid_mask(block)[around], around, chosen[:, None]).ravel()
    spectra = (Features.plain(bands).spectra_at(date, around).T.astype(np.float64, "C") for date in dates_of(block))
    return *(each.reshape(len(bands), count, 9) for each in spectra), np.array([rows + block.start, cols])


def _edge_rows(block: Block, bands: tuple[int, ...]) -> Rows:
    """With a further plane that marks the valid pixels."""
    (cube, places), valid = block.cube(bands), valid_mask(block).reshape(1, *block.shape)
    top, bottom = (np.concatenate([cube[:, rows][list(places)], valid[:, rows]]) for rows in np.s_[:_HALO, -_HALO:])
    return top, bottom


def _mark(block: Block, comparison: Comparison, around: tuple[Rows, Rows]) -> int:
    (rows, cols), agreement, axes = block.shape, comparison.agreement, len(comparison.trend)
    height = min(rows, max(8 * _HALO, _PIXELS_AT_ONCE // cols))
    # The kernel reads a column to either side, and whole lanes.
    valid, pitch = np.zeros((rows + 2 * _HALO + 1, cols + 2 + LANES), np.uint8), (height + 2 * _HALO) * cols + 2 * LANES
    valid[_HALO : _HALO + rows, 1 : cols + 1] = valid_mask(block).reshape(rows, cols)
    for top, halves in zip((_HALO - around[0][0].shape[1], _HALO + rows), zip(*around, strict=True), strict=True):
        valid[top : top + halves[0].shape[1], 1 : cols + 1] = (halves[0][-1] != 0) & (halves[1][-1] != 0)
    planes, lengths = np.empty((2, (axes + 1) * pitch), np.float32), np.full(valid[: height + 3].shape, -1, np.float32)
    rule = np.array(
        [*filters(agreement.misfit).flat, agreement.usual + _CLEARLY_CHANGED, _OWN_SHARE, _SPILL], np.float32
    )
    cubes, out = [date.cube(comparison.bands) for date in dates_of(block)], np.empty(block.size + LANES, np.uint8)
    for start in range(0, rows, height):
        wanted = range(start - _HALO, min(rows, start + height) + _HALO)
        for plane, projection, cube, halo in zip(planes, comparison.projections, cubes, around, strict=True):
            for first, values, places in _parts(wanted, *cube, *halo):
                target = plane[1 + (first - wanted.start) * cols :][: axes * pitch].reshape(axes, pitch)
                projection.fill(as_pixels(values, places), values[0].size, target, np.float32)
        trend = comparison.trend.copy()
        trend[:, 0] += trend[:, 1] * (block.start + wanted.start)
        kernels.mark_change(
            planes[0],
            planes[1],
            valid[start:],
            cols,
            len(wanted),
            trend.astype(np.float32),
            rule,
            lengths,
            out[start * cols :],
        )
    block.put(CLASSES, out[: block.size])
    return int(np.count_nonzero(out[: block.size] == CHANGED))


def _parts(wanted: range, cube: Array, places: tuple[int, ...], above: Array, below: Array) -> Iterator[tuple]:
    """Those of the wanted rows that exist, from the top: each part's first row, its cube and its bands there."""
    own = tuple(range(len(places)))
    for top, values, bands in ((-above.shape[1], above, own), (0, cube, places), (cube.shape[1], below, own)):
        if (part := values[:, max(0, wanted.start - top) : max(0, wanted.stop - top)]).size:
            yield max(top, wanted.start), part, bands
