"""`--parcels`: the user's polygons are the regions. It needs the `polygons` extra.

The region map shows the later of two parcels that overlap. So that each is still measured whole, those that are
covered are measured again on their own, in further rounds.
"""

from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.measures.ground import ground_of
from kmr.measures.regions import FORM_COLUMNS, SHAPE_COLUMNS, Measurements
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, Regions, label_pieces, paint, region_runs
from kmr.method.merge.majority import winners_of
from kmr.outputs.parcels import CLOUDED, MAPPED, NO_POLYGON, OUTSIDE, OVERLAPPED, TOO_SMALL, Parcels
from kmr.pipeline.job import Job
from kmr.reference.crossing import count_pairs
from kmr.sources.readers.polygons import PolygonReader
from kmr.sources.vectors.placing import as_outlines, crs_on, meeting, placed
from kmr.sources.vectors.vectors import Vectors

_MOST_ROUNDS = 20
_NUMBERS = "piece parcels"


class _Round(NamedTuple):
    """Parcels count from 1 in the order of their file, and each array has a place for nodata before them."""

    regions: Regions
    ids: Array
    """Each parcel's region, or 0."""
    inside: Array
    """How many pixels it holds, valid or not."""
    is_covered: Array
    votes: tuple[Array, Array, Array]
    """Parcels, classes, and how many pixels have each pair."""


def measure_parcels(job: Job, vectors: Vectors, classes: int) -> tuple[Regions, Parcels]:
    """The blocks hold a map of so many classes, and get the region map."""
    scene, count = job.scenes[0], len(vectors.codes)
    bands = job.selection.bands if job.request.options.band_stats else ()
    width = len(SHAPE_COLUMNS) + 2 * len(bands) + len(FORM_COLUMNS)
    job.store.require(count * (24 * width + 100), f"measuring {count:,} parcels")
    here, where = placed(vectors, scene.grid, scene.name), scene.grid.georeference
    ground = ground_of(where.transform, where.crs)

    def draw(wanted: Array) -> _Round:
        own = wanted[here.polygon_features + 1]
        return _draw(
            job.blocks,
            PolygonReader(as_outlines(here.polygons[own]), scene.grid, here.polygon_features[own] + 1),
            count,
        )

    measures, shares = np.full((count + 1, width), np.nan), np.full((2, count + 1), np.nan)
    waiting, inside, rounds = np.arange(count + 1) > 0, np.zeros(count + 1, np.int64), 0
    while waiting.any() and rounds < _MOST_ROUNDS:
        drawn, rounds = draw(waiting), rounds + 1
        done, waiting = np.flatnonzero(waiting & ~drawn.is_covered & (drawn.ids > 0)), drawn.is_covered
        inside = np.maximum(inside, drawn.inside)
        if len(done):
            table = np.concatenate(list(Measurements(drawn.regions, ground, bands, job.reporting, 1, job.store)))
            winners, votes = _commonest(*drawn.votes, count, classes)
            measures[done] = table[drawn.ids[done] - 1]
            measures[done, 1] = winners[done]
            shares[:, done] = votes[done] / measures[done, 2], measures[done, 2] / drawn.inside[done]
    drawn = draw(np.ones(count + 1, bool)) if rounds > 1 else drawn
    measures[:, 0], measures[:, 2] = np.where(drawn.ids, drawn.ids, np.nan), np.nan_to_num(measures[:, 2])

    status = np.full(count + 1, NO_POLYGON)
    status[vectors.polygon_features + 1] = OUTSIDE
    unseen = np.flatnonzero(inside[here.polygon_features + 1] == 0)
    status[here.polygon_features[unseen[meeting(here.polygons[unseen], scene.grid)]] + 1] = TOO_SMALL
    status[inside > 0], status[measures[:, 2] > 0], status[waiting] = CLOUDED, MAPPED, OVERLAPPED
    shares[1, status == CLOUDED] = 0
    crs = crs_on(vectors, scene.grid) or where.crs
    return drawn.regions, Parcels(vectors, crs, status[1:], measures[1:], *shares[:, 1:])


def _draw(blocks: Blocks, reader: PolygonReader, count: int) -> _Round:
    """Region IDs follow raster order, as in any region map."""
    ids, inside, is_covered = np.zeros(count + 1, np.uint32), np.zeros(count + 1, np.int64), np.zeros(count + 1, bool)
    firsts, votes, present = [1], [], []
    for seen, covered, own_votes in blocks.map(_draw_block, reader, count):
        new = seen[(ids[seen] == 0) & (seen > 0)]
        ids[new] = np.arange(firsts[-1], firsts[-1] + len(new))
        firsts.append(firsts[-1] + len(new))
        is_covered[covered] = True
        np.add.at(inside, own_votes[0], own_votes[2])
        votes.append(own_votes)
        present.append(np.sort(seen))
    blocks.apply(_give_ids, each=((own, ids[own]) for own in present))
    parcels, classes, pixels = map(np.concatenate, zip(*votes, strict=True))
    return _Round(Regions(blocks, np.array(firsts)), ids, inside, is_covered, (parcels, classes, pixels))


def _draw_block(block: Block, reader: PolygonReader, count: int) -> tuple[Array, Array, tuple[Array, ...]]:
    """The parcels with valid pixels, as they first appear; those that are covered; and the votes, with nodata's."""
    covered, classes = np.zeros(count + 1, np.uint8), block.get(CLASSES)
    numbers = reader.paint(range(block.start, block.stop), range(block.cols), covered).view(np.uint32)
    clouded = np.zeros(0, np.int64) if classes.all() else np.flatnonzero((classes == 0) & (numbers.ravel() > 0))
    hidden = count_pairs(numbers.ravel()[clouded], classes[clouded])
    numbers.ravel()[clouded] = 0
    pieces = label_pieces(block, numbers, False)
    block.put(IDS, np.arange(pieces + 1, dtype=np.uint32))
    own, rows, cols, _ = region_runs(block)
    by_piece = np.zeros(pieces + 1, np.uint32)
    by_piece[own] = numbers[rows, cols]
    block.put(_NUMBERS, by_piece)
    present, firsts, places = np.unique(by_piece, return_index=True, return_inverse=True)
    local, values, pixels = count_pairs(paint(block, places.astype(np.uint32)).ravel(), classes)
    votes = map(np.concatenate, zip((present[local], values, pixels), hidden, strict=True))
    return by_piece[np.sort(firsts)], np.flatnonzero(covered), tuple(votes)


def _give_ids(block: Block, known: tuple[Array, Array]) -> None:
    parcels, ids = known
    block.put(IDS, ids[parcels.searchsorted(block.get(_NUMBERS))])
    block.drop(_NUMBERS)


def _commonest(parcels: Array, values: Array, pixels: Array, count: int, classes: int) -> tuple[Array, Array]:
    """By parcel: its commonest class, the lower on a tie, and how many pixels have that."""
    base, is_valid = classes + 2, values > 0
    votes, places = np.unique((parcels.astype(np.int64) * base + values)[is_valid], return_inverse=True)
    totals = np.bincount(places, pixels[is_valid]).astype(np.int64)
    (voters, choices), found = winners_of(votes, totals, base), np.zeros((2, count + 1), np.int64)
    found[:, voters] = choices, totals[votes.searchsorted(voters * base + choices)]
    return found[0], found[1]
