"""Count how the labels of references fall on the values of a class map."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.measures.accuracy import name_key
from kmr.reference.labels import NO_LABEL
from kmr.reference.truth import Truth
from kmr.sources.readers.reader import Handles

MOST_LABELS = 1000
_MOST_CELLS = 1 << 22
Strip = tuple[range, Callable[[Handles], Array]]
"""Whole rows of a map, and how to get their values. They are not read unless a reference lies in them."""


@dataclass(frozen=True)
class Crossing:
    labels: list[str]
    values: list[int]
    """Those of the map that some sample lies on."""
    counts: Array
    """A row for each label, and a column for each value."""
    census: dict[str, int]
    """How many `references` there are, how many were left out for each reason, and how many samples were `compared`."""

    def describe_census(self) -> str:
        count = self.census
        text = (
            f"{count['compared']:,} samples compared; {count['outside']:,} of {count['references']:,} references are "
        )
        text += f"outside the map, and {count['on_nodata']:,} samples on nodata"
        more = {"too_small": "hold no pixel's center", "unlabelled": "have no label"}
        more["unlocated"] = "are neither a point nor a polygon"
        return text + "".join(f"; {count[kind]:,} {why}" for kind, why in more.items() if count[kind])


def count_pairs(first: Array, second: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs of two arrays of whole numbers, and how often each occurs."""
    if not len(first):
        return first, second, np.zeros(0, np.int64)
    lows = int(first.min()), int(second.min())
    width = int(second.max()) - lows[1] + 1
    if (int(first.max()) - lows[0] + 1) * width > _MOST_CELLS:
        (own, first), (other, second) = (np.unique(each, return_inverse=True) for each in (first, second))
        keys, counts = np.unique(first * len(other) + second, return_counts=True)
        return own[keys // len(other)], other[keys % len(other)], counts
    counts = np.bincount((first.astype(np.int64) - lows[0]) * width + second - lows[1])
    keys = np.flatnonzero(counts)
    return keys // width + lows[0], keys % width + lows[1], counts[keys]


def cross(truth: Truth, strips: Iterable[Strip], threads: Threads, target: str) -> Crossing:
    """In the map's values, 0 and NO_LABEL are nodata. `target` is its name."""
    cells: Counter[tuple[str, int]] = Counter()
    spellings: dict[str, str] = {}
    seen, on_nodata = set[int](), 0
    with contextlib.closing(Handles()) as handles:
        for codes, values, counts in threads.starmap(_count_strip, ((truth, *strip, handles) for strip in strips)):
            seen.update(codes.tolist())
            for code, value, count in zip(codes.tolist(), values.tolist(), counts.tolist(), strict=True):
                if (label := truth.label(code)) is None:
                    continue
                if value in (0, NO_LABEL):
                    on_nodata += count
                else:
                    cells[spellings.setdefault(name_key(label), label), value] += count
            if len(spellings) > MOST_LABELS or len(cells) > MOST_LABELS**2:
                raise InputError(f"{truth.name} or {target} has over {MOST_LABELS:,} values, so they are not classes")
        census = {
            "references": cells.total() + on_nodata,
            "outside": 0,
            "too_small": 0,
            "unlabelled": 0,
            "unlocated": 0,
        }
        census |= truth.left_out(np.array(list(seen), np.int64), handles)
    census |= {"on_nodata": on_nodata, "compared": cells.total()}
    labels, found = sorted(spellings.values(), key=_in_natural_order), sorted({value for _, value in cells})
    if len(found) > MOST_LABELS:
        raise InputError(f"{target} has over {MOST_LABELS:,} values, so they are not classes")
    table = np.array([[cells[label, value] for value in found] for label in labels], np.int64)
    crossing = Crossing(labels, found, table, census)
    if not cells:
        advice = "check its CRS" if census["outside"] else "check --field"
        raise InputError(f"no reference of {truth.name} lies on {target} ({crossing.describe_census()}): {advice}")
    return crossing


def _count_strip(truth: Truth, rows: range, read: Callable[[Handles], Array], handles: Handles) -> tuple[Array, ...]:
    places, codes = truth.samples(rows, handles)
    return count_pairs(codes, read(handles).ravel()[places] if len(codes) else codes)


def _in_natural_order(label: str) -> tuple:
    return (0, int(label), "") if re.fullmatch(r"-?[0-9]{1,18}", label) else (1, 0, label.casefold())
