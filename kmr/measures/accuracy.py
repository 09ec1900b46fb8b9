"""Thematic accuracy, from how many samples of each label lie in each class."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import require_extra
from kmr.measures.estimates import Sample
from kmr.method.information import normalized_mutual_information


def name_key(name: str) -> str:
    """The same for two spellings of one name, such as `Bare_soil` and `bare soil`."""
    return " ".join(re.sub(r"[_,;(){}]|\.$", " ", unicodedata.normalize("NFKC", name)).casefold().split())


def match_classes(
    counts: Array, labels: Sequence[str], names: Sequence[str | None], barred: set[int]
) -> dict[int, int]:
    """For the columns of `counts` that stand for a label, its row. Those in `barred` stand for none.

    A named class goes by its name. The others share the remaining labels one to one, so that most samples are right.
    """
    rows = {name_key(label): row for row, label in enumerate(labels)}
    matched = {column: rows[name_key(name)] for column, name in enumerate(names) if name and name_key(name) in rows}
    free_rows = sorted(set(range(len(labels))) - set(matched.values()))
    free_columns = [column for column, name in enumerate(names) if not name and column not in barred]
    if free_rows and free_columns:
        require_extra("accuracy", "matching unnamed classes to labels")
        from scipy.optimize import linear_sum_assignment

        pairs = linear_sum_assignment(counts[np.ix_(free_rows, free_columns)], maximize=True)
        matched |= {free_columns[column]: free_rows[row] for row, column in zip(*pairs, strict=True)}
    return dict(sorted(matched.items()))


def accuracy(
    counts: Array, labels: Sequence[str], classes: Sequence[str], matched: dict[int, int], areas: Array | None = None
) -> dict[str, Any]:
    """`counts` has a row for each label and a column for each class. A class that stands for no label is wrong.

    Given each class's mapped area, the samples are points that stand for it, and the result has intervals and areas.
    """
    others = [column for column in range(len(classes)) if column not in matched]
    names = [*labels, *(f"{classes[n]} (unmatched)" if classes[n] in labels else classes[n] for n in others)]
    places = matched | {column: len(labels) + n for n, column in enumerate(others)}
    is_mapped_as = np.array([places[column] for column in range(len(classes))]) == np.arange(len(names))[:, None]
    counts = np.pad(counts, ((0, len(others)), (0, 0)))
    sizes = counts.sum(axis=0) if areas is None else areas
    sample = Sample(counts, sizes / sizes.sum())
    shares = sample.proportions @ is_mapped_as.T
    right, in_reference, in_map = shares.diagonal(), shares.sum(axis=1), shares.sum(axis=0)
    observed, by_chance = min(1.0, float(right.sum())), in_reference @ in_map

    def by_name(totals: Array) -> dict[str, float | None]:
        return {name: float(own / of) if of else None for name, own, of in zip(names, right, totals, strict=True)}

    scores = {
        "overall_accuracy": observed,
        "kappa": float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 - 1e-12 else None,
        "normalized_mutual_information": normalized_mutual_information(counts),
        "labels": names,
        "confusion": (counts @ is_mapped_as.T).tolist(),
        "users_accuracy": by_name(in_map),
        "producers_accuracy": by_name(in_reference),
    }
    return (
        scores if areas is None else scores | _estimates(sample, names, len(labels), is_mapped_as, float(areas.sum()))
    )


def _estimates(sample: Sample, names: list[str], labels: int, is_mapped_as: Array, area: float) -> dict[str, Any]:
    """The first so many `names` are labels. `is_mapped_as` has a row for each name, and a column for each stratum."""

    def interval(cells: Array, among: Array | bool = True) -> list[float] | None:
        return list(found[1:]) if (found := sample.share(cells, among)) else None

    users, producers, areas = {}, {}, {}
    for row, name in enumerate(names):
        has_label, strata = np.arange(len(names))[:, None] == row, is_mapped_as[row]
        users[name], producers[name] = interval(has_label & strata, strata), interval(has_label & strata, has_label)
        if row < labels and (found := sample.share(has_label)):
            areas[name] = dict(zip(("hectares", "low", "high"), (area * each for each in found), strict=True))
            areas[name] |= {"mapped": area * float(sample.weights[strata].sum()), "share": found.value}
    return {
        "intervals": {
            "overall_accuracy": interval(is_mapped_as),
            "users_accuracy": users,
            "producers_accuracy": producers,
        },
        "areas": areas,
        "thin": [names[row] for row in range(labels) if sample.is_thin(row, is_mapped_as[row])],
    }
