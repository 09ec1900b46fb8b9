"""How much two labellings of the same things say about each other."""

import numpy as np

from kmr.arrays import Array


def entropy(counts: Array) -> float:
    """In nats."""
    shares = counts[counts > 0] / counts.sum()
    return float(-(shares * np.log(shares)).sum())


def normalized_mutual_information(table: Array) -> float:
    """From the counts of each pair of labels: 0 for independent labellings, and 1 if they differ only in names."""
    apart = entropy(table.sum(axis=0)) + entropy(table.sum(axis=1))
    return max(0.0, 2 * (apart - entropy(table)) / apart) if apart else 1.0
