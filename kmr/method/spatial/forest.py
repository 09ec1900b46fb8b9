"""Classes by the votes of decision trees. Some trees see a pixel's nested objects, and some the pixel alone."""

from dataclasses import dataclass, replace

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import aligned_zeros, as_pixels, padded
from kmr.kernels.records import LANES, Nodes
from kmr.method.classifier import CLASSES
from kmr.method.confidence import MARGINS
from kmr.method.preprocess import Features
from kmr.method.projection import Projection
from kmr.method.spatial.components import NOISE
from kmr.method.spatial.objects import RUNGS, Tile, means_by_level, paint_tiles, store_coordinates
from kmr.method.spatial.smoothing import COMPONENTS
from kmr.method.tally import Tally
from kmr.method.valid import valid_mask

_TEXTURE_COMPONENTS = 3
_VOTES_AT_ONCE = 1 << 19


@dataclass(frozen=True, eq=False)
class Forest:
    coordinates: Projection
    object_trees: Nodes
    """They test the values of `describe_objects`."""
    pixel_trees: Nodes
    """They test the components, which are not smoothed."""
    weights: Array
    """What a vote for each class is worth."""
    pixel_share: float
    """The part of the vote that the pixel trees have."""
    tie_order: Array
    """As a classifier's. Votes are whole numbers, so ties are common."""

    def renumbered(self, order: Array) -> "Forest":
        leaves = -1 - np.argsort(order)

        def renumber(trees: Nodes) -> Nodes:
            lowers, uppers = (np.where(own < 0, leaves[(-1 - own).astype(int).clip(0)], own) for own in trees[2:4])
            return as_nodes(trees.features, trees.limits, lowers, uppers)

        by_objects, by_pixels = renumber(self.object_trees), renumber(self.pixel_trees)
        weights, ties = self.weights[order], np.argsort(order)[self.tie_order]
        return replace(self, object_trees=by_objects, pixel_trees=by_pixels, weights=weights, tie_order=ties)

    def apply(self, blocks: Blocks, spectra: Features) -> None:
        """Rewrite the blocks' class map."""
        if self.pixel_share < 1:
            store_coordinates(blocks, spectra, self.coordinates)
        self.vote(blocks)

    def vote(self, blocks: Blocks) -> None:
        if self.pixel_share < 1:
            paint_tiles(blocks, self._classes_of, [COMPONENTS], [CLASSES, MARGINS])
        else:
            blocks.apply(self._classify_alone)

    def _classify_alone(self, block: Block) -> None:
        found = self._by_pixels(block.get(COMPONENTS)).reshape(2, -1) * valid_mask(block)
        block.put(CLASSES, found[0])
        block.put(MARGINS, found[1])

    def _classes_of(self, tile: Tile) -> Array:
        valid = tile.get(CLASSES)[tile.core] > 0
        if not valid.any():
            return np.zeros((2, *valid.shape), np.uint8)
        finest, described = describe_objects(tile, components := tile.get(COMPONENTS))
        by_object = vote_shares(self.object_trees, described.T, len(self.weights))
        if self.pixel_share:
            return self._by_pixels(components[:, *tile.core], by_object, finest[tile.core]) * valid
        return self._decide(by_object).take(finest[tile.core], axis=1) * valid

    def _by_pixels(self, components: Array, *objects: Array) -> Array:
        """`objects`, if given, are the object trees' votes and the map of the objects."""
        (count, rows, cols), classes = components.shape, len(self.weights)
        found, step = np.empty((2, rows, cols), np.uint8), max(1, _VOTES_AT_ONCE // classes // cols)
        for own in (slice(top, top + step) for top in range(0, rows, step)):
            votes = vote_shares(self.pixel_trees, components[:, own].reshape(count, -1), classes)
            if objects:
                votes += objects[0].take(objects[1][own].ravel(), axis=1) * np.float32(1 / self.pixel_share - 1)
            found[:, own] = self._decide(votes).reshape(2, -1, cols)
        return found

    def _decide(self, votes: Array) -> Array:
        """For each column: the class, and 100 * (1 - the runner-up's score / its own)."""
        best, second, winners = np.zeros((3, votes.shape[1]), np.float32)
        for row in self.tie_order.tolist():
            scores = votes[row] * np.float32(self.weights[row])
            np.copyto(winners, row + 1, where=scores > best)
            np.maximum(second, np.minimum(best, scores), out=second)
            np.maximum(best, scores, out=best)
        return np.array([winners, np.rint(100 - 100 * second / best)], np.uint8)


def vote_shares(trees: Nodes, planes: Array, classes: int) -> Array:
    """From a row of values for each feature to a row for each class, with the share of the trees that vote for it."""
    count = planes.shape[1]
    pitch = padded(count, 8 * LANES) + 4 * LANES  # Rows that are a power of two apart would share cache sets.
    values, votes = (aligned_zeros(rows * pitch, np.float32).reshape(rows, pitch) for rows in (len(planes), classes))
    values[:, :count] = planes
    kernels.count_votes(values, pitch, trees, votes)
    votes *= 1 / max(1, votes[:, 0].sum())
    return votes[:, :count]


def object_features(components: int) -> int:
    return len(RUNGS) * (components + 1)


def describe_objects(tile: Tile, components: Array) -> tuple[Array, Array]:
    """The map of the finest objects, and a row for each: at each level, the mean components and the mean texture."""
    finest, levels = tile.objects()
    count, sums = len(levels[0]) - 1, []
    for planes in (components, _texture(components[:_TEXTURE_COMPONENTS], finest > 0)[None]):
        tally = Tally.of(as_pixels(planes, tuple(range(len(planes)))), finest, count)
        sums.append(tally.means() * tally.counts[:, None])
    table = np.pad(np.hstack(sums), ((1, 0), (0, 0))).astype(np.float32, "C")
    return finest, np.hstack(list(means_by_level(table, np.append(0, tally.counts), levels)))


def _texture(planes: Array, valid: Array) -> Array:
    """The log of the step to a neighbour. Of the two along an axis the lesser counts, so that an edge is no texture."""
    values, total = planes.astype(np.float32), np.zeros(valid.shape, np.float32)
    for own, known, out in ((values, valid, total), (values.transpose(0, 2, 1), valid.T, total.T)):
        steps = np.where(known[1:] & known[:-1], np.abs(own[:, 1:] - own[:, :-1]).sum(axis=0), 0)
        out[1:-1] += np.minimum(steps[1:], steps[:-1])
    # A float's bits rise with its logarithm, and unlike libm's they do so alike on every machine.
    return ((total + NOISE // 2).view(np.int32) >> 16).astype(np.int16)


def as_nodes(features: Array, limits: Array, lowers: Array, uppers: Array) -> Nodes:
    """Raises ValueError unless the tests are in the order of `Nodes`."""
    ends, branches = [0] * len(features), np.column_stack([lowers, uppers]).astype(np.int64).tolist()
    for node in range(len(features) - 1, -1, -1):
        end = node + 1
        for branch in branches[node]:
            if branch >= 0 and (branch != end or end == len(ends)):
                raise ValueError("the tests of a tree are out of order")
            end = end if branch < 0 else ends[branch]
        ends[node] = end
    limits, lowers, uppers = (each.astype(np.float32) for each in (limits, lowers, uppers))
    return Nodes(features.astype(np.int32), limits, lowers, uppers, np.array(ends, np.int32))
