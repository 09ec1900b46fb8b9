"""Give unlike layers a fair say, so that their units do not decide the classes."""

from typing import NamedTuple

import numpy as np

from kmr.arrays import Array

_GROSSLY_UNLIKE = 10
_FAINTEST = 1e-24
"""Stands for a weight of 0, since a model divides by what follows from it."""


class Say(NamedTuple):
    """For bands of several roles. All but the last have an entry for each band."""

    roles: tuple[str, ...]
    weights: tuple[float, ...]
    is_optical: tuple[bool, ...]
    is_one_plain_file: bool
    """Whoever made such a file may have scaled its layers on purpose."""

    def of_bands(self, places: list[int]) -> "Say":
        roles, weights = tuple(self.roles[n] for n in places), tuple(self.weights[n] for n in places)
        return Say(roles, weights, tuple(self.is_optical[n] for n in places), self.is_one_plain_file)

    def deviations(self, own: Array) -> Array | None:
        """What to divide each band by, given their `own` deviations. None if they are best left as they are.

        Each role's share of the total variance is then its weight. Within a role, bands keep their proportions.
        """
        roles = np.array(self.roles)
        spreads = np.sqrt((roles[:, None] == roles) @ own**2)
        if self.is_one_plain_file and spreads.max() <= _GROSSLY_UNLIKE * spreads.min():
            return None
        return np.where(spreads > 0, spreads, 1) / np.sqrt(np.maximum(self.weights, _FAINTEST))
