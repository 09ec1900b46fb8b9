"""A change of units that may differ from band to band."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array


@dataclass(frozen=True)
class Linear:
    """new = old * gain + shift"""

    gains: tuple[float, ...]
    shifts: tuple[float, ...]

    @classmethod
    def of(cls, gains: Iterable[float], shifts: Iterable[float]) -> "Linear":
        return cls(tuple(map(float, gains)), tuple(map(float, shifts)))

    @classmethod
    def identity(cls, bands: int) -> "Linear":
        return cls((1.0,) * bands, (0.0,) * bands)

    @property
    def is_identity(self) -> bool:
        return self == self.identity(len(self.gains))

    @property
    def common_gain(self) -> float | None:
        """If all bands have one positive gain, so that Euclidean distances keep their order."""
        return self.gains[0] if len(set(self.gains)) == 1 and self.gains[0] > 0 else None

    @property
    def pairs(self) -> Array:
        """Each band's gain and then its shift, as the kernels take them."""
        return np.array([self.gains, self.shifts]).T.ravel()

    def __call__(self, spectra: Array) -> Array:
        """The bands are on the last axis."""
        return spectra if self.is_identity else spectra * np.array(self.gains) + np.array(self.shifts)

    def inverse(self) -> "Linear":
        return self if self.is_identity else Linear.identity(len(self.gains)).then_undo(self)

    def then(self, other: "Linear") -> "Linear":
        return Linear.of(np.multiply(self.gains, other.gains), other(np.array(self.shifts)))

    def then_undo(self, other: "Linear") -> "Linear":
        """Into the units that `other` starts from. Rounding is taken out, so that an offset of 1000 stays whole."""
        gains, shifts = np.divide(self.gains, other.gains), np.subtract(self.shifts, other.shifts) / other.gains
        return Linear.of(
            *(np.where(np.isclose(each, each.round(), 1e-9, 0), each.round(), each) for each in (gains, shifts))
        )
