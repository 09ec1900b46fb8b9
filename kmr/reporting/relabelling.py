"""Tell change from relabelling: pixels that get another class though the ground is the same."""

import numpy as np

from kmr.arrays import Array
from kmr.reporting.series import Finished

_WELL_APART = 2
"""A separability. Two classes that cut one even spread of spectra in half have about 1.7."""
_ONE_WAY = 0.7


def are_alike(earlier: Finished, later: Finished, old: int, new: int) -> bool:
    """Whether two classes shade into each other, so that a little noise moves a pixel from one to the other."""
    if old == new or max(old, new) > len(earlier.summary.classes):
        return old != new  # Rejects lie at the edge of every class.
    found = [table[old - 1][new - 1] for each in (earlier, later) if (table := each.summary.separability)]
    return max((each for each in found if each is not None), default=_WELL_APART) < _WELL_APART


def is_relabelled(earlier: Finished, later: Finished, pixels: Array) -> bool:
    """Whether most ground left its class, and the spectra of several classes moved one way, as under other light.

    `pixels` has a row for each value of the earlier map, and a column for each of the later.
    """
    table, shifts, weights = pixels[1:, 1:], [], []
    for old, row in enumerate(table[:-1]):
        new = int(row.argmax())
        if new != old and row[new]:
            weights.append(row.sum())
            if new < len(later.summary.classes):
                means = earlier.summary.classes[old]["mean"], later.summary.classes[new]["mean"]
                shifts.append(row.sum() * np.subtract(means[1] or 0, means[0] or 0))
    if len(weights) < 2 or 2 * table.trace() > table.sum() or 2 * sum(weights) <= table.sum():
        return False
    return bool(np.linalg.norm(np.sum(shifts, axis=0)) >= _ONE_WAY * sum(map(np.linalg.norm, shifts)))
