"""How far a region map's boundaries are from reference edges (the paper's eq. 10 and 11), and agreement with labels."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.arrays import Array

_AT_ONCE = 1 << 18


@dataclass(frozen=True)
class Outline:
    lines: Array
    ignored: Array
    """Pixels that count on neither side: nodata, and boundaries only against nodata."""

    @classmethod
    def of_map(cls, values: Array, valid: Array) -> "Outline":
        lines, beside_nodata = np.zeros((2, *values.shape), bool)
        for here, there in ((np.s_[:-1], np.s_[1:]), (np.s_[:, :-1], np.s_[:, 1:])):
            lines[here] |= (values[here] != values[there]) & valid[there]
            beside_nodata[here] |= ~valid[there]
        return cls(lines & valid, ~valid | (beside_nodata & ~lines))


@dataclass(frozen=True)
class Match:
    boundaries: Array
    edges: Array
    stray_boundaries: Array
    missed_edges: Array

    def counts(self) -> dict[str, Any]:
        masks = self.boundaries, self.edges, self.stray_boundaries, self.missed_edges
        boundaries, edges, stray, missed = (int(np.count_nonzero(mask)) for mask in masks)
        return {
            # With one side empty, nothing on the other is matched, so this is 1 as eq. 11 asks.
            "disparity": (stray + missed) / (boundaries + edges) if boundaries + edges else 0.0,
            "boundary_pixels": boundaries,
            "edge_pixels": edges,
            "unmatched_boundary_pixels": stray,
            "unmatched_edge_pixels": missed,
        }


def match(regions: Outline, reference: Outline, tolerance: float) -> Match:
    boundaries, edges = regions.lines & ~reference.ignored, reference.lines & ~regions.ignored
    return Match(boundaries, edges, boundaries & ~_near(edges, tolerance), edges & ~_near(boundaries, tolerance))


def _near(mask: Array, distance: float) -> Array:
    """Dilate by a disc, row by row from its rim, where it is narrowest."""
    near, widened, width = np.zeros_like(mask), mask.copy(), 0
    for rise in range(min(int(distance), len(mask) - 1), -1, -1):
        while width + 1 < mask.shape[1] and math.sqrt((width + 1) ** 2 + rise**2) <= distance:
            width += 1
            widened[:, width:] |= mask[:, :-width]
            widened[:, :-width] |= mask[:, width:]
        near[rise:] |= widened[: len(mask) - rise]
        near[: len(mask) - rise] |= widened[rise:]
    return near


def agreement(first: Array, second: Array) -> dict[str, float]:
    """The adjusted Rand index and the variation of information, in bits, of two labellings of the same pixels."""
    pairs = codes_of(first).astype(np.uint64)
    pairs <<= np.uint64(32)
    pairs |= codes_of(second)
    pairs.sort()
    sums = [_group_sums(pairs), _group_sums(np.right_shift(pairs, np.uint64(32), out=pairs))]
    del pairs
    sums.append(_group_sums(np.sort(second)))
    (joint, of_first, of_second), entropies = zip(*sums, strict=True)
    expected = of_first * of_second / max(len(first) * (len(first) - 1) / 2, 1)
    is_same = joint == of_first == of_second
    return {
        "adjusted_rand_index": 1.0 if is_same else (joint - expected) / ((of_first + of_second) / 2 - expected),
        "variation_of_information": max(0.0, 2 * entropies[0] - entropies[1] - entropies[2]),
    }


def codes_of(labels: Array) -> Array:
    """The labels as 32-bit numbers, equal where they are equal."""
    if labels.dtype.kind != "f" and labels.itemsize <= 4:
        return labels.astype(np.uint32, copy=False)
    known, codes = np.sort(labels), np.empty(len(labels), np.uint32)
    for start in range(0, len(labels), _AT_ONCE):
        codes[start : start + _AT_ONCE] = np.searchsorted(known, labels[start : start + _AT_ONCE])
    return codes


def _group_sums(ordered: Array) -> tuple[float, float]:
    """For the groups of equal values in a sorted array: the pairs within a group, and the entropy of their sizes."""
    pairs = entropy = 0.0
    start = 0
    while start < len(ordered):
        end = min(start + _AT_ONCE, len(ordered))
        stop = int(np.searchsorted(ordered, ordered[end - 1], side="right"))
        firsts = np.flatnonzero(ordered[start + 1 : end] != ordered[start : end - 1]) + 1
        sizes = np.diff(firsts, prepend=0, append=stop - start).astype(np.float64)
        pairs += float(np.sum(sizes * (sizes - 1) / 2))
        entropy -= float(np.sum(sizes / len(ordered) * np.log2(sizes / len(ordered))))
        start = stop
    return pairs, entropy
