"""From the clusters of a fit to the classes of a legend: split some clusters, and then join some."""

from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.pixels import as_pixels
from kmr.method.nearest.assign import label_dtype, nearest_labels
from kmr.method.nearest.screen import Centers
from kmr.method.preprocess import Features


@dataclass(frozen=True, eq=False)
class Split:
    """Each pixel of the `sources` goes to the one of the `targets` whose center is nearest. Clusters count from 0."""

    sources: tuple[int, ...]
    targets: tuple[int, ...]
    centers: Array


@dataclass(frozen=True)
class Regrouping:
    splits: tuple[Split, ...]
    groups: tuple[tuple[int, ...], ...]
    """For each class, its clusters."""

    def owners(self, fitted: int) -> Array:
        """For each cluster, its class from 1. One that a split has used up has that of the split's first part."""
        owners = np.zeros(count_clusters(fitted, self.splits), np.int64)
        for number, clusters in enumerate(self.groups, 1):
            owners[list(clusters)] = number
        for split in self.splits[::-1]:
            owners[list(split.sources)] = owners[split.targets[0]]
        return owners


def count_clusters(fitted: int, splits: tuple[Split, ...]) -> int:
    """All that have a number, used up or not."""
    return max([fitted, *(max(split.targets) + 1 for split in splits)])


def live_centers(fitted: Array, splits: tuple[Split, ...]) -> dict[int, Array]:
    """By cluster, for those that pixels can end up in."""
    centers = dict(enumerate(fitted))
    for split in splits:
        centers = {cluster: center for cluster, center in centers.items() if cluster not in split.sources}
        centers |= dict(zip(split.targets, split.centers, strict=True))
    return centers


def regroup(
    block: Block, name: str, regrouping: Regrouping, features: Features, fitted: int, searches: list[Centers]
) -> None:
    """Rewrite the map of the `fitted` clusters that is stored under `name`. `searches` has one for each split."""
    owners, labels = regrouping.owners(fitted), block.get(name)
    if regrouping.splits:
        labels = np.array([*range(fitted + 1), len(owners) + 1], label_dtype(len(owners))).take(labels)
    for split, search in zip(regrouping.splits, searches, strict=True):
        members = np.flatnonzero(np.isin(np.arange(-1, len(owners) + 1), split.sources).take(labels))
        if len(members):
            nearest = nearest_labels(as_pixels(*features.cube_at(block, members)), len(members), search)
            labels[members] = np.array([-1, *split.targets]).take(nearest) + 1
    classes = len(regrouping.groups)
    block.put(name, np.array([0, *owners, classes + 1], label_dtype(classes)).take(labels))
