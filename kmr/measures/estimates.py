"""Accuracies and areas from a sample of points, with each class of the map as a stratum (Olofsson et al., 2014)."""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array

_Z = 1.96
"""Standard errors to either side, for 95%."""
FEWEST_POINTS = 20
_ENOUGH_FOR_A_RARE_CLASS = 50
MOST_FOR_FLOORS = 2 / 3
"""Of the points. The rest follow the area, since it is the large classes that hide a rare one's missed ground."""
_MOST_FOR_ONE_POINT = 0.25
"""Of a label's area."""


class Estimate(NamedTuple):
    """A share, and its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Sample:
    counts: Array
    """A row for each label, and a column for each stratum that has a point."""
    weights: Array
    """The strata's shares of the area."""

    @functools.cached_property
    def proportions(self) -> Array:
        """The share of the area that each cell of `counts` stands for."""
        return self.counts * (self.weights / self._sizes)

    @functools.cached_property
    def _sizes(self) -> Array:
        return self.counts.sum(axis=0)

    @functools.cached_property
    def _filled(self) -> tuple[Array, ...]:
        return np.nonzero(self.counts)

    def share(self, cells: Array, among: Array | bool = True) -> Estimate | None:
        """The share of the ground in the `cells` of a mask, within that `among` more cells. None if that has no point.

        Every accuracy and area is such a ratio, and its variance by linearisation is the paper's.
        """
        filled, sizes = self._filled, self._sizes
        cells, among = (np.broadcast_to(each, self.counts.shape)[filled] for each in (cells, among))
        counts, proportions, strata = self.counts[filled], self.proportions[filled], filled[1]
        if not (whole := proportions[among].sum()):
            return None
        value = min(1.0, float(proportions[cells].sum() / whole))
        residuals = cells - value * among
        residuals -= (np.bincount(strata, counts * residuals) / sizes)[strata]
        squares = np.bincount(strata, counts * residuals**2)
        margin = _Z * math.sqrt((self.weights**2 * squares / (sizes * np.maximum(sizes - 1, 1))).sum()) / float(whole)
        if margin > 1e-12:
            return Estimate(value, max(0.0, value - margin), min(1.0, value + margin))
        # Points that all agree prove no certainty: an error could be so common and still be missed one time in 20.
        missed = [1 - 0.05 ** (1 / max(1, int(counts[each].sum()))) for each in (cells, among & ~cells)]
        return Estimate(value, value * (1 - missed[0]), value + (1 - value) * missed[1])

    def is_thin(self, label: int, strata: Array) -> bool:
        """Whether a label, or the strata that are mapped as it, have few points, or one point could sway its area.

        A rare label's missed ground lies in the large strata, where a sample may well hold none of it.
        """
        own, heaviest = self.counts[label], (self.weights / self._sizes).max()
        is_few = own.sum() < FEWEST_POINTS or 0 < self.counts[:, strata].sum() < FEWEST_POINTS
        return bool(is_few or heaviest > _MOST_FOR_ONE_POINT * self.proportions[label].sum())


def allocate(count: int, sizes: Array) -> Array:
    """Points for each class: in proportion to its pixels, but at least a floor, and at most all of them."""
    floor = max(2, min(_ENOUGH_FOR_A_RARE_CLASS, int(count * MOST_FOR_FLOORS / len(sizes) + 1e-9)))
    low, high = 0.0, 1.0
    for _ in range(80):  # The sampling rate at which the points add up.
        rate = (low + high) / 2
        low, high = (rate, high) if np.minimum(sizes, np.maximum(floor, rate * sizes)).sum() <= count else (low, rate)
    wanted = np.minimum(sizes, np.maximum(floor, low * sizes))
    shares = wanted.astype(np.int64)
    shares[np.argsort(shares - wanted, kind="stable")[: count - shares.sum()]] += 1
    return shares
