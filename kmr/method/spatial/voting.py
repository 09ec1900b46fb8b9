"""Let objects settle the classes. A class is a mixture of many small clusters, such as roofs, roads and their shadows.

Which clusters belong together is learned from the objects that they share. Each object then scores every class by
how likely that makes its clusters, and a pixel takes the class that its nested objects and its own spectrum favour.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES, Classifier
from kmr.method.mnf import rounded
from kmr.method.nearest.assign import assign_all
from kmr.method.nearest.screen import Centers
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.spatial.mixture import evenness
from kmr.method.spatial.objects import (
    Tile,
    map_tiles,
    means_by_level,
    paint_tiles,
    places_of_tiles,
    store_coordinates,
)
from kmr.method.spectra import scattered

FEWEST_CLUSTERS = 30
_CLUSTERS, _VOTED = "small clusters", "voted classes"
_SAMPLE_TILES, _SAMPLE_PIXELS = 12, 8192
_ROUNDS = 3
_SIZE_POWER = 1 / 3
"""Of a class's share, as its prior. In full, large classes would swallow the small."""
_FROM_PIXELS = 0.05
"""The part of a class's mixture that comes from its pixels all over the scene, and not from the sampled objects."""
_OWN_SAY = 1 / 16
"""For each unit of a pixel's squared distance from a class. So only a clearly distinct patch resists its objects."""


@dataclass(frozen=True, eq=False)
class Voting:
    coordinates: Projection
    features: Features
    centers: Array
    """Of the small clusters, in those features."""
    weights: Array
    """For each cluster, what it says for each class in its objects."""
    own_weights: Array
    """The same at its own pixel."""
    is_open: Array
    """For each class: whether its pixels follow their objects. One that objects would wipe out keeps its pixels."""

    def renumbered(self, order: Array) -> "Voting":
        return replace(
            self, weights=self.weights[:, order], own_weights=self.own_weights[:, order], is_open=self.is_open[order]
        )

    def apply(self, blocks: Blocks, spectra: Features) -> None:
        """Rewrite the blocks' class map."""
        store_coordinates(blocks, spectra, self.coordinates)
        assign_all(blocks, self.features, _CLUSTERS, [Centers(self.centers)])
        self.vote(blocks)
        blocks.apply(_follow_votes, self.is_open)

    def vote(self, blocks: Blocks) -> None:
        paint_tiles(blocks, self._classes_of, [_CLUSTERS], [_VOTED])
        blocks.apply(Block.drop, _CLUSTERS)

    def _classes_of(self, tile: Tile) -> Array:
        classes = tile.get(CLASSES)
        if classes[tile.core].any():
            clusters, (finest, levels) = tile.get(_CLUSTERS), tile.objects()
            weights, own = (
                np.pad(each, ((1, 0), (0, 0))).astype(np.float32, "C") for each in (self.weights, self.own_weights)
            )
            sums = np.zeros((len(levels[0]), len(self.is_open)), np.float32)
            kernels.add_rows(finest, clusters, weights, len(self.is_open), sums)
            scores = functools.reduce(np.add, means_by_level(sums, np.bincount(finest.ravel()), levels))
            kernels.choose_classes(finest, clusters, scores, own, len(self.is_open), classes)
        return classes[None, *tile.core]


def _follow_votes(block: Block, is_open: Array) -> None:
    own = block.get(CLASSES)
    block.put(CLASSES, np.where(np.pad(is_open, 1).take(own), block.get(_VOTED), own))
    block.drop(_VOTED)


def fit_voting(
    blocks: Blocks, coordinates: Projection, clusters: Classifier, distances: Array, shared: Array
) -> Voting:
    """The blocks hold each pixel's own class, and get the voted one.

    `distances` and `shared` have a row for each cluster and a column for each class: the square of how much further
    that class is than the nearest, and how many of a sample of pixels have both.
    """
    assign_all(blocks, clusters.features, _CLUSTERS, [Centers(clusters.centers)])
    places = places_of_tiles(blocks)
    places = (
        [places[n] for n in np.unique(scattered(_SAMPLE_TILES, len(places)))] if len(places) > _SAMPLE_TILES else places
    )
    count = functools.partial(
        _sample_objects,
        len(shared),
        shared.shape[1],
        _SAMPLE_PIXELS / sum(len(rows) * len(cols) for _, rows, cols in places),
    )
    parts = [part for row in map_tiles(blocks, count, [_CLUSTERS], places) for part in row]
    mixtures, votes = (np.concatenate(each) for each in zip(*parts, strict=True))
    chosen, from_pixels, classes = votes.argmax(axis=1), (shared + 1e-3) / shared.sum(), shared.shape[1]
    for _ in range(_ROUNDS):
        joint = mixtures.T @ np.eye(classes)[chosen] / max(1, len(chosen)) + _FROM_PIXELS * from_pixels
        weights = rounded(np.log(joint) - (1 - _SIZE_POWER * (1 - evenness(classes))) * np.log(joint.sum(axis=0)))
        chosen = (mixtures @ weights).argmax(axis=1)
    voting = Voting(
        coordinates,
        clusters.features,
        clusters.centers,
        weights,
        rounded(-_OWN_SAY * distances),
        np.ones(classes, bool),
    )
    voting.vote(blocks)
    voting = replace(voting, is_open=_open_classes(functools.reduce(np.add, blocks.map(_count_moves, classes))))
    blocks.apply(_follow_votes, voting.is_open)
    return voting


def _count_moves(block: Block, classes: int) -> Array:
    """A row for each class that pixels have on their own, and a column for each that they are voted."""
    pairs = block.get(CLASSES) * np.uint16(classes + 2) + block.get(_VOTED)
    return np.bincount(pairs, minlength=(classes + 2) ** 2).reshape(classes + 2, -1)[1:-1, 1:-1]


def _open_classes(moves: Array) -> Array:
    """Those that are left with enough pixels, once the others have theirs back."""
    is_open, least = np.ones(len(moves), bool), evenness(len(moves)) * moves.sum(axis=1)
    while (lost := is_open & (moves[is_open].sum(axis=0) <= least)).any():
        is_open &= ~lost
    return is_open


def _sample_objects(clusters: int, classes: int, share: float, tile: Tile) -> tuple[Array, Array]:
    """For a share of the pixels: the shares of the clusters and of the classes in its finest object."""
    own = tile.get(CLASSES)
    valid = np.flatnonzero(own)
    if not len(valid):
        return np.zeros((0, clusters)), np.zeros((0, classes))
    picked, finest = valid[np.unique(scattered(int(share * len(valid)) + 1, len(valid)))], tile.objects()[0].ravel()
    wanted, places = np.unique(finest[picked], return_inverse=True)
    rows = np.zeros(int(finest.max()) + 1, np.int64)
    rows[wanted] = np.arange(1, len(wanted) + 1)
    rows, shares = rows[finest], []
    for labels, count in ((tile.get(_CLUSTERS), clusters), (own, classes)):
        counts = np.bincount(rows * (count + 2) + labels.ravel(), minlength=(len(wanted) + 1) * (count + 2)).reshape(
            -1, count + 2
        )[1:]
        shares.append((counts[:, 1:-1] / counts.sum(axis=1, keepdims=True))[places])
    return shares[0], shares[1]
