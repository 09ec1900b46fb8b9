"""Grow a forest from labelled pixels, with scikit-learn's extremely randomised trees. It needs the `learn` extra."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier

from kmr.arrays import Array
from kmr.engine.blocks import Blocks
from kmr.kernels.records import Nodes
from kmr.method.mnf import rounded
from kmr.method.projection import Projection
from kmr.method.spatial.forest import Forest, as_nodes, describe_objects, vote_shares
from kmr.method.spatial.objects import Tile, map_tiles, places_of_tiles
from kmr.method.spatial.smoothing import COMPONENTS

FOLDS = 5
_KINDS: list[tuple[int, str | float]] = [(100, "sqrt"), (32, 1.0)]
"""For objects and for pixels: the trees, and the features that a test chooses from. Pixels need quick ones."""
_TREES_IN_A_FOLD = 20
_LEAST_SHARE = 0.2
"""Trees with less of the vote are not worth their pass over the scene."""
_RARITY_POWER = 0.2
"""A class's votes are divided by this power of its number of samples, so that rare classes are not crowded out."""
_PATCH_LEVEL = 2
_FEW_TILES = 16


class Samples(NamedTuple):
    """Labelled pixels. All fields have an entry for each."""

    scenes: Array
    rows: Array
    cols: Array
    labels: Array
    """From 0."""
    sites: Array
    """The same for those that are not independent, as in one polygon. Negative for those in a patch of a raster."""


class Described(NamedTuple):
    objects: Array
    pixels: Array
    sites: Array
    """From 0. The pixels of a raster's patch are one site as far as they share an object."""


class Validation(NamedTuple):
    """For each sample whose label has another site: that label, and the one that it got with its site left out."""

    labels: Array
    found: Array
    sites: int


def describe_samples(blocks: Blocks, samples: Samples) -> Described:
    """From the tiles that hold them. On a large scene with few samples, quarters of tiles save much of that pass."""
    whole, quarters = ([each for each in places_of_tiles(blocks, n) if _within(samples, *each).any()] for n in (1, 2))
    places = quarters if len(whole) > _FEW_TILES and len(quarters) < 2 * len(whole) else whole
    parts: list[tuple] = []
    for scene in dict.fromkeys(place[0] for place in places):
        describe, own = functools.partial(_describe, samples, scene), (each for each in places if each[0] == scene)
        parts += [part for row in map_tiles(blocks, describe, [COMPONENTS], own) for part in row]
    numbers, *columns = (np.concatenate(each) for each in zip(*parts, strict=True))
    objects, pixels = (each[np.argsort(numbers)] for each in columns)
    width = pixels.shape[1] + 1
    patches = objects[:, _PATCH_LEVEL * width : (_PATCH_LEVEL + 1) * width] * (samples.sites < 0)[:, None]
    sites = np.unique(np.column_stack([samples.labels, samples.sites, patches]), axis=0, return_inverse=True)[1]
    return Described(objects, pixels, sites.ravel())


def _within(samples: Samples, scene: int, rows: range, cols: range) -> Array:
    is_level = (samples.scenes == scene) & (rows.start <= samples.rows) & (samples.rows < rows.stop)
    return is_level & (cols.start <= samples.cols) & (samples.cols < cols.stop)


def _describe(samples: Samples, scene: int, tile: Tile) -> tuple[Array, ...]:
    numbers, components = np.flatnonzero(_within(samples, scene, tile.rows, tile.cols)), tile.get(COMPONENTS)
    at = samples.rows[numbers] - tile.rows.start, samples.cols[numbers] - tile.cols.start
    finest, described = describe_objects(tile, components)
    return numbers, described[finest[tile.core][at]], components[:, *tile.core][:, *at].T


def learn(described: Described, labels: Array, coordinates: Projection, seed: int) -> tuple[Forest, Validation]:
    """Objects mislead where pixels are mixtures. So the samples settle how much say the pixel alone has."""
    counts, kinds = np.bincount(labels), list(zip((described.objects, described.pixels), _KINDS, strict=True))
    weights, classes = rounded(counts**-_RARITY_POWER), len(counts)
    sites = np.unique(np.column_stack([labels, described.sites]), axis=0)
    is_checked = (np.bincount(sites[:, 0]) > 1)[labels]
    shares = np.zeros((2, classes, len(labels)))
    for is_held in _folds(sites, described.sites, seed) if is_checked.any() else ():
        for own, (values, kind) in zip(shares, kinds, strict=True):
            trees = _grow(values[~is_held], labels[~is_held], _TREES_IN_A_FOLD, kind[1], seed)
            own[:, is_held] = vote_shares(trees, values[is_held].T, classes)
    by_objects, by_pixels = shares[..., is_checked]
    truth, gap = np.eye(classes)[:, labels[is_checked]], by_pixels - by_objects
    # By least squares, with a slight lean towards objects for when there is little to go by.
    share = round(float((np.sum((truth - by_objects) * gap) + 0.1) / (np.sum(gap**2) + 0.5)), 2)
    share = 0 if share < _LEAST_SHARE else 1 if share > 1 - _LEAST_SHARE else share
    grown = [_grow(values, labels, *kind, seed) for values, kind in kinds]
    votes = [vote_shares(own, values.T, classes) for own, (values, _) in zip(grown, kinds, strict=True)]
    if len(set(((votes[0] + (votes[1] - votes[0]) * share) * weights[:, None]).argmax(axis=0))) < classes:
        share = max(share, 0.5)  # Some label's ground is too small to be an object.
    unused = as_nodes(*np.zeros((4, 0)))
    trees_kept = grown[0] if share < 1 else unused, grown[1] if share else unused
    forest = Forest(coordinates, *trees_kept, weights, share, np.arange(classes))
    found = ((by_objects + gap * share) * weights[:, None]).argmax(axis=0)
    return forest, Validation(labels[is_checked], found, len(set(described.sites[is_checked])))


def _folds(sites: Array, site_of: Array, seed: int) -> Iterator[Array]:
    """Masks of samples. `sites` has rows of (label, site), and each label's are dealt out in turn."""
    order = np.lexsort((np.random.default_rng(seed).random(len(sites)), sites[:, 0]))
    for fold in range(min(FOLDS, len(sites))):
        yield np.isin(site_of, sites[order[fold::FOLDS], 1])


def _grow(values: Array, labels: Array, count: int, choice: str | float, seed: int) -> Nodes:
    """`choice` is scikit-learn's `max_features`."""
    grown = ExtraTreesClassifier(count, max_features=choice, random_state=seed % 2**32)
    parts, first = [], 0
    for tree in (each.tree_ for each in grown.fit(values.astype(np.float32), labels).estimators_):
        is_test = tree.children_left >= 0  # It orders its nodes as `Nodes` does.
        places = np.where(is_test, first + np.cumsum(is_test) - 1, -1 - grown.classes_[tree.value[:, 0].argmax(axis=1)])
        limits = tree.threshold.astype(np.float32)
        limits = np.where(limits > tree.threshold, np.nextafter(limits, -np.inf), limits)
        tests = np.array([tree.feature, limits, places[tree.children_left], places[tree.children_right]])[:, is_test]
        parts.append(tests if is_test.any() else np.array([[0], [0], places, places]))
        first += parts[-1].shape[1]
    return as_nodes(*np.hstack(parts))
