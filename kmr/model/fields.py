"""Checked access to the values of a model's JSON. What is wrong raises ValueError, and what is missing KeyError."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.arrays import Array

LARGEST = 1e150
"""Its square is finite."""


@dataclass(frozen=True)
class Fields:
    document: dict[str, Any]

    def numbers(self, key: str, shape: tuple[int, ...], low: float = -math.inf, high: float = math.inf) -> Array:
        values = np.array(self.document[key], object)
        if values.shape != shape or not {type(value) for value in values.flat} <= {int, float}:
            raise ValueError(f"'{key}' should be {' x '.join(map(str, shape)) or 1} numbers")
        values = values.astype(np.float64)
        if not (np.isfinite(values) & (low <= values) & (values <= high)).all():
            raise ValueError(f"'{key}' has a value out of range")
        return values

    def rows(self, key: str, width: int) -> Array:
        """One or more."""
        return self.numbers(key, (max(1, len(self.document[key])), width), -LARGEST, LARGEST)

    def distinct(self, key: str, count: int, high: int) -> Array:
        """Whole numbers from 1 to `high`, returned as counting from 0."""
        values = self.numbers(key, (count,), 1, high)
        if len(np.unique(values.round())) != count or (values % 1).any():
            raise ValueError(f"'{key}' should be distinct whole numbers")
        return values.astype(np.int64) - 1
