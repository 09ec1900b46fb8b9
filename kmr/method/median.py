"""A median that does not load NumPy's masked arrays, which takes as long as a small scene's clustering."""

import numpy as np

from kmr.arrays import Array


def median(values: Array) -> Array:
    """Along the first axis."""
    ordered = np.sort(values, axis=0)
    return (ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2
