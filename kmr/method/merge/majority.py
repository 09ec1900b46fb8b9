"""Give each merged region the class of most of its pixels, the lower on a tie, and rewrite the class map to agree."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES
from kmr.method.grow import IDS, paint

_WINNERS = "piece classes"


def repaint_classes(blocks: Blocks, classes: int) -> None:
    """`classes` is the highest class, plus 1. A vote is a region's ID times that, plus a class."""
    shared = list(blocks.map(_count_votes, classes))
    votes, owners = np.unique(np.concatenate([votes for votes, _ in shared]), return_inverse=True)
    totals = np.bincount(owners, np.concatenate([counts for _, counts in shared])).astype(np.int64)
    ids, winners = winners_of(votes, totals, classes)
    own = (np.unique(np.searchsorted(ids, votes // classes)) for votes, _ in shared)
    blocks.apply(_repaint, each=((ids[rows], winners[rows]) for rows in own))


def _count_votes(block: Block, classes: int) -> tuple[Array, Array]:
    """Settles the block's regions for now, and returns the votes of those that may go on in another block."""
    ids, positions = np.unique(block.get(IDS), return_inverse=True)
    ballots = paint(block, (positions * classes).astype(np.uint32 if len(ids) * classes < 2**32 else np.uint64))
    is_outer = np.zeros(len(ids), bool)
    is_outer[ballots[[0, -1]] // classes] = True
    ballots += block.get(CLASSES).reshape(block.shape)
    votes, counts = np.unique(ballots, return_counts=True)
    voters, winners = winners_of(votes.astype(np.int64), counts, classes)
    by_region = np.zeros(len(ids), block.get(CLASSES).dtype)
    by_region[voters] = winners
    block.put(_WINNERS, by_region[positions])
    position, choice = np.divmod(votes.astype(np.int64), classes)
    return (ids.astype(np.int64)[position] * classes + choice)[is_outer[position]], counts[is_outer[position]]


def winners_of(votes: Array, counts: Array, classes: int) -> tuple[Array, Array]:
    """The regions among distinct, sorted votes, and their classes."""
    ids, choices = np.divmod(votes, classes)
    firsts = np.flatnonzero(np.diff(ids, prepend=-1))
    return ids[firsts], -np.maximum.reduceat(counts * classes - choices, firsts) % classes


def _repaint(block: Block, settled: tuple[Array, Array]) -> None:
    ids, winners = block.get(IDS).astype(np.int64), block.get(_WINNERS).copy()
    places = np.searchsorted(settled[0], ids).clip(max=len(settled[0]) - 1)
    np.copyto(winners, settled[1][places], "unsafe", where=settled[0][places] == ids)
    block.put(CLASSES, paint(block, winners).ravel())
    block.drop(_WINNERS)
