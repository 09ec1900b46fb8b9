"""Thematic accuracy, from how many samples of each label lie in each class."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import require_extra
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


def accuracy(counts: Array, labels: Sequence[str], classes: Sequence[str], matched: dict[int, int]) -> dict[str, Any]:
    """`counts` has a row for each label and a column for each class. A class that stands for no label is wrong."""
    others = [column for column in range(len(classes)) if column not in matched and counts[:, column].any()]
    names = [*labels, *(f"{classes[n]} (unmatched)" if classes[n] in labels else classes[n] for n in others)]
    confusion = np.zeros((len(names), len(names)), np.int64)
    for column, place in [*matched.items(), *((column, len(labels) + n) for n, column in enumerate(others))]:
        confusion[: len(labels), place] += counts[:, column]
    total, right, in_reference, in_map = (
        confusion.sum(),
        confusion.diagonal(),
        confusion.sum(axis=1),
        confusion.sum(axis=0),
    )
    observed, by_chance = right.sum() / total, (in_reference / total) @ (in_map / total)

    def shares(totals: Array) -> dict[str, float | None]:
        return {name: float(own / of) if of else None for name, own, of in zip(names, right, totals, strict=True)}

    return {
        "overall_accuracy": float(observed),
        "kappa": float((observed - by_chance) / (1 - by_chance)) if by_chance < 1 else None,
        "normalized_mutual_information": normalized_mutual_information(counts),
        "labels": names,
        "confusion": confusion.tolist(),
        "users_accuracy": shares(in_map),
        "producers_accuracy": shares(in_reference),
    }
