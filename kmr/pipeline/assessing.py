"""`evaluate --reference`: compare a class map with what is known to be on the ground."""

from typing import Any

import numpy as np

from kmr.engine.memory import MEGABYTE, Need
from kmr.errors import InputError, listed
from kmr.measures.accuracy import accuracy, match_classes, name_key
from kmr.measures.estimates import FEWEST_POINTS
from kmr.options import Resources
from kmr.pipeline.map_reading import Census, open_classes, reading, reading_need, strips_of
from kmr.reference.crossing import cross
from kmr.reference.labels import LabelReader
from kmr.reference.truth import read_truth

_SCIPY = Need(resident=60 * MEGABYTE, address_space=150 * MEGABYTE)


def assess(
    classes: Any, reference: Any, field: str | None, unlabelled: float | None, resources: Resources
) -> dict[str, Any]:
    """`classes` is a map as `open_raster` takes it, or a result."""
    scene, categories = open_classes(classes)
    reader = LabelReader(scene, None)
    truth = read_truth(reference, field, unlabelled, scene, resources, reading_need([reader]) + _SCIPY)
    with reading([reader, truth.reader or reader], resources, scene.name, _SCIPY + truth.memory) as threads:
        crossing = cross(truth, strips_of(reader), threads, scene.name)
        mapped = None if truth.reader else Census.of(reader, threads, scene.name)

    labels, notes = crossing.labels, [crossing.describe_census()]
    given = {value: name for value, name in categories.items() if value and name not in ("reject", f"class {value}")}
    if given and not {*map(name_key, given.values())} & {*map(name_key, labels)}:
        if not all(label.lstrip("-").isdecimal() for label in labels):
            raise InputError(
                f"no class of {scene.name} ({', '.join(list(given.values())[:8])}) has the name of a label in "
                f"{truth.name} ({', '.join(labels[:8])}): choose the labels with --field, or rename with kmr legend"
            )
        given = {}
        notes.append("the labels are numbers and no class has one for a name, so the names are passed over")
    if "0" in labels and unlabelled is None:
        notes.append("label 0 counts as a class: pass --unlabelled 0 if it marks what has no label")
    names = [given.get(value) for value in crossing.values]
    shown = [categories.get(value, f"class {value}") for value in crossing.values]
    matched = match_classes(crossing.counts, labels, names, {n for n, name in enumerate(shown) if name == "reject"})
    matching = {shown[column]: labels[row] for column, row in matched.items() if not names[column]}
    areas = mapped.hectares[mapped.values.searchsorted(crossing.values)] if mapped else None
    scores = accuracy(crossing.counts, labels, shown, matched, areas)
    if mapped:
        notes += _notes_on_sample(scores, mapped, crossing.values, categories)
        for each in scores["areas"].values() if mapped.units != "metre" else ():
            each |= dict.fromkeys(("hectares", "low", "high", "mapped"))
    return scores | {"matching": matching, **crossing.census, "notes": notes}


def _notes_on_sample(scores: dict[str, Any], mapped: Census, sampled: list[int], names: dict[int, str]) -> list[str]:
    notes = ["accuracies and areas are weighted by mapped area, and hold if the points were drawn at random"]
    if (unseen := ~np.isin(mapped.values, sampled)).any():
        classes = listed([names.get(value, f"class {value}") for value in mapped.values[unseen].tolist()], 12)
        share = mapped.hectares[unseen].sum() / mapped.hectares.sum()
        notes.append(f"no point lies in {classes}, so {share:.2%} of the map is left out of every figure")
    if scores["thin"]:
        notes.append(
            f"the sample is too thin for {listed(scores['thin'], 12)}, where the intervals may be too narrow: "
            f"each needs {FEWEST_POINTS} points or more, and must be large beside the ground that one point stands for"
        )
    return notes
