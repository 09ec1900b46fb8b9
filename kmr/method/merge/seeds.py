"""The regions that merging starts from, and their graph. Each block finds its own, and the seams are then joined."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.memory import Require, expected_in_all
from kmr.engine.pixels import as_pixels
from kmr.engine.threads import Threads
from kmr.method import grow
from kmr.method.classifier import CLASSES
from kmr.method.merge.contacts import contacts_of
from kmr.method.merge.coordinates import AXES, Coordinates
from kmr.method.merge.edges import HALO, Edges
from kmr.method.merge.ladder import LOWEST_RUNG, RegionGraph
from kmr.method.merge.split_graph import SplitGraph
from kmr.method.tally import Tally

_BYTES_PER_REGION, _BYTES_PER_CONTACT = 80, 44
_PART_CONTACTS = 1 << 18
"""Smaller parts would keep more threads busy, but leave more of the regions shared."""


@dataclass(frozen=True)
class Seeding:
    coordinates: Coordinates
    connectivity: int
    spared_class: int | None
    """Its regions are seeds as they are, and touch no other."""
    from_basins: bool
    """Otherwise the seeds are the regions of the classes."""
    next_rung: int
    """Each block climbs the rungs below this on its own, which is parallel and leaves a smaller graph."""


class _Share(NamedTuple):
    """A block's graph. A contact across the seam above has, for its second end, the column of the pixel there."""

    graph: RegionGraph
    seam_ends: Array
    seam_weights: Array
    ids: Array
    """Of its first and last rows."""
    kinds: Array
    """For those rows. Seeds of one kind, other than 0, are one region where they meet at a seam."""


def find_seeds(blocks: Blocks, seeding: Seeding, require: Require) -> tuple[RegionGraph, Array, Array]:
    """The graph; the first seed of each block, and one past the last; and each seed's region in the graph."""
    shares, need = [], 0
    for share in blocks.map(_seed_block, seeding, each=seeding.coordinates.halos(blocks, HALO)):
        shares.append(share)
        need += _BYTES_PER_REGION * share.graph.count + _BYTES_PER_CONTACT * len(share.graph.ends)
        require(expected_in_all(need, len(shares), len(blocks)), "merging regions")
    firsts = np.cumsum([1, *(share.graph.count for share in shares)])
    graph, places = _empty_graph(shares, firsts, blocks.threads)
    calls = zip(itertools.repeat(graph), firsts.tolist(), places, (shares.pop(0) for _ in places), strict=False)
    sets, above = graph.unmerged(), None
    for seam, share in blocks.threads.starmap(_enter_share, calls):
        ends, columns = graph.ends[seam], share.seam_ends[:, 1]
        if above:
            kernels.join_seeds(
                sets, above.ids[1], above.kinds[1], share.ids[0], share.kinds[0], seeding.connectivity == 8
            )
            ends[:, 1] = above.ids[1][columns]
            ends[above.kinds[1][columns] == seeding.spared_class] = 0
        above = share
    return graph, firsts, graph.contract(sets.parents)


def _empty_graph(shares: list[_Share], firsts: Array, threads: Threads) -> tuple[SplitGraph, list[int]]:
    """Room for the shares, and the row at which each one's contacts go."""
    counts = [len(share.graph.ends) + len(share.seam_ends) for share in shares]
    total, is_shared = sum(counts), np.zeros(firsts[-1], np.uint8)
    room = total if total >= 2 * _PART_CONTACTS else 0  # Pages that are never touched cost nothing.
    places = list(itertools.accumulate(counts, initial=room))
    bounds = [room]
    for share, first, stop in zip(shares, firsts, places[1:], strict=False):
        if room and (stop - bounds[-1] >= _PART_CONTACTS or share is shares[-1]):
            bounds.append(stop)
            is_shared[share.ids[1][share.ids[1] > 0] + (first - 1)] = 1
    graph = SplitGraph(
        sizes=np.zeros(firsts[-1], np.int64),
        means=np.zeros((firsts[-1], AXES), np.float32),
        ends=np.empty((room + total, 2), grow.id_dtype(firsts[-1])),
        weights=np.empty((room + total, 3), np.float32),
        shared_rows=slice(0, total - room),
        parts=list(itertools.starmap(slice, itertools.pairwise(bounds))),
        is_shared=is_shared,
        threads=threads,
    )
    return graph, places[:-1]


def _enter_share(graph: RegionGraph, first: int, place: int, share: _Share) -> tuple[slice, _Share]:
    """Returns the rows of its seam's contacts, which lack their second ends, and the share with the graph's IDs."""
    own, middle = share.graph, place + len(share.graph.ends)
    seam = slice(middle, middle + len(share.seam_ends))
    graph.sizes[first : first + own.count], graph.means[first : first + own.count] = own.sizes[1:], own.means[1:]
    np.add(own.ends, first - 1, out=graph.ends[place:middle], dtype=graph.ends.dtype)
    graph.ends[seam, 0] = share.seam_ends[:, 0] + (first - 1)
    graph.weights[place:middle], graph.weights[seam] = own.weights, share.seam_weights
    return seam, share._replace(ids=np.where(share.ids > 0, share.ids.astype(np.int64) + (first - 1), 0))


def _seed_block(block: Block, seeding: Seeding, halo: tuple[Array, Array]) -> _Share:
    """Leaves the block's pieces with its seeds' IDs, counted from 1."""
    classes, own = block.get(CLASSES).reshape(block.shape), seeding.coordinates.of(block)
    edges, is_open = Edges.of(own, *halo), classes > 0
    if seeding.spared_class:
        is_open &= classes != seeding.spared_class
    labels, kinds = classes, classes[[0, -1]].astype(np.int64)
    if seeding.from_basins:
        labels, kinds = edges.basins(is_open), kinds * ~is_open[[0, -1]]
        labels += (classes > 0) & ~is_open
    count = grow.label_pieces(block, labels, seeding.connectivity == 8)
    ids = grow.paint(block, np.arange(count + 1, dtype=np.uint32))
    tally = Tally.of(as_pixels(own, tuple(range(len(own)))), ids, count)
    means = np.zeros((count + 1, AXES), np.float32)
    means[1:, : len(own)] = tally.means()

    # Each pixel of the row above stands for itself, under an ID beyond the block's own.
    is_above = ~np.isnan(halo[0][0, -1:]).all(axis=0)
    above = np.arange(count + 1, count + 1 + block.cols, dtype=np.uint32) * is_above
    ends, weights = contacts_of(above, ids * is_open if seeding.spared_class else ids, seeding.connectivity, edges)
    crosses = np.flatnonzero(ends[:, 1] > count)
    seam_ends, seam_weights = ends[crosses].astype(np.int64), weights[crosses]
    seam_ends[:, 1] -= count + 1
    ends[crosses] = 0
    graph = RegionGraph(np.append(0, tally.counts), means, ends, weights)
    seeds = graph.contract(graph.unmerged().parents)
    for rung in range(LOWEST_RUNG, seeding.next_rung):
        seeds = graph.climb(rung)[seeds]
    block.put(grow.IDS, seeds)
    seam_ends[:, 0] = seeds[seam_ends[:, 0]]
    graph = RegionGraph(*(part.copy() for part in (graph.sizes, graph.means, graph.ends, graph.weights)))
    return _Share(graph, seam_ends, seam_weights, seeds[ids[[0, -1]]], kinds)
