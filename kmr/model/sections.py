"""The optional sections of a model's JSON, each written and read back."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.method.classifier import Classifier, SpatialRule
from kmr.method.linear import Linear
from kmr.method.projection import Projection
from kmr.method.regroup import Split, count_clusters, live_centers
from kmr.model.fields import LARGEST, Fields
from kmr.model.legend import Entry, clean_name, joined_by_name
from kmr.model.palette import as_hex, from_hex
from kmr.options import MAX_BANDS, MAX_CLASSES
from kmr.scene.season import Date, Season


def write_projection(projection: Projection) -> dict[str, Any]:
    return {"origin": projection.origin.tolist(), "axes": projection.axes.tolist()}


def read_projection(section: dict[str, Any], bands: int) -> Projection:
    fields = Fields(section)
    return Projection(fields.numbers("origin", (bands,), -LARGEST, LARGEST), fields.rows("axes", bands))


def write_spatial(rule: SpatialRule) -> dict[str, Any]:
    components, decider = rule.smoothing.projection, rule.decider
    assert components.before_log and decider.features.projection
    return {
        "gains": components.before_log.gains,
        "shifts": components.before_log.shifts,
        "components": write_projection(components),
        "limit": rule.smoothing.limit,
        "whitening": write_projection(decider.features.projection),
        "centers": decider.centers.tolist(),
        "radii": None if decider.reject_radii is None else decider.reject_radii.tolist(),
    }


def read_spatial(section: dict[str, Any], bands: int, tie_order: Array) -> SpatialRule:
    from kmr.method.spatial import smoothing

    fields, classes = Fields(section), len(tie_order)
    before_log = Linear.of(*(fields.numbers(key, (bands,)) for key in ("gains", "shifts")))
    components = replace(read_projection(section["components"], bands), before_log=before_log)
    smoother = smoothing.Smoothing(components, float(fields.numbers("limit", (), 1, smoothing.LARGEST)))
    whitening = read_projection(section["whitening"], len(components.axes))
    centers = fields.numbers("centers", (classes, len(whitening.axes)), -LARGEST, LARGEST)
    radii = None if section["radii"] is None else fields.numbers("radii", (classes,), 0)
    return SpatialRule(smoother, Classifier(smoother.features(whitening), centers, centers, radii, tie_order))


def write_season(season: Season) -> dict[str, Any]:
    periods = {"start": season.start.isoformat(), "period": season.period, "periods": season.count}
    return periods | {"date_bands": _from_1(season.bands), "date_band_count": season.band_count}


def read_season(section: dict[str, Any], bands: int) -> Season:
    """`bands` is how many the model's scene has."""
    fields = Fields(section)
    count, band_count = (int(fields.numbers(key, (), 1, MAX_BANDS)) for key in ("periods", "date_band_count"))
    own = tuple(fields.distinct("date_bands", len(section["date_bands"]), band_count).tolist())
    if count * len(own) != bands or not re.fullmatch(r"month|[1-9]\d{0,3}d", section["period"]):
        raise ValueError("'season' should have a period such as month or 16d, and as many as the bands are for")
    return Season(Date.fromisoformat(section["start"]), section["period"], count, own, band_count)


def write_splits(splits: tuple[Split, ...]) -> list[dict[str, Any]]:
    return [
        {"clusters": _from_1(split.sources), "into": _from_1(split.targets), "centers": split.centers.tolist()}
        for split in splits
    ]


def read_splits(section: list[dict[str, Any]], fitted: Array) -> tuple[Split, ...]:
    splits: tuple[Split, ...] = ()
    for each in section:
        fields, known = Fields(each), count_clusters(len(fitted), splits)
        sources, targets = (
            fields.distinct(key, max(1, len(each[key])), MAX_CLASSES).tolist() for key in ("clusters", "into")
        )
        expected = [min(sources), *range(known, known + len(targets) - 1)]
        if targets != expected or not live_centers(fitted, splits).keys() >= set(sources):
            raise ValueError(
                f"the split of clusters {each['clusters']} into {each['into']} does not follow from the rest"
            )
        centers = fields.numbers("centers", (len(targets), fitted.shape[1]), -LARGEST, LARGEST)
        splits += (Split(tuple(sources), tuple(targets), centers),)
    return splits


def write_legend(entries: tuple[Entry, ...]) -> list[dict[str, Any]]:
    return [
        {"name": entry.name, "color": entry.colour and as_hex(entry.colour), "clusters": _from_1(entry.clusters)}
        for entry in entries
    ]


def read_legend(section: Any, live: set[int]) -> tuple[Entry, ...]:
    """People edit this, so nothing in it is passed over."""
    if not isinstance(section, list) or not all(isinstance(each, dict) for each in section):
        raise ValueError("""'legend' should list entries such as {"name": "water", "color": null, "clusters": [1]}""")
    entries = []
    for number, each in enumerate(section, 1):
        try:
            entries.append(_read_entry(each))
        except ValueError as error:
            raise ValueError(f"in entry {number} of 'legend', {error}") from error
    uses = np.bincount([cluster for entry in entries for cluster in entry.clusters], minlength=max(live) + 1)
    for cluster, count in enumerate(uses.tolist()):
        if count != (cluster in live):
            fault = "does not exist" if cluster not in live else f"is in {count} entries, and must be in one"
            raise ValueError(f"in 'legend', cluster {cluster + 1} {fault}")
    return joined_by_name(entries)


def _read_entry(entry: dict[str, Any]) -> Entry:
    if unknown := entry.keys() - {"name", "color", "clusters"}:
        raise ValueError(f"{min(unknown)!r:.40} is not one of the keys name, color and clusters")
    if not isinstance(entry.get("clusters"), list) or not entry["clusters"]:
        raise ValueError("'clusters' should list one or more numbers")
    clusters, name, colour = (
        Fields(entry).distinct("clusters", len(entry["clusters"]), MAX_CLASSES),
        *map(entry.get, ("name", "color")),
    )
    return Entry(
        tuple(sorted(clusters.tolist())),
        None if name is None else clean_name(name),
        None if colour is None else from_hex(colour),
    )


def _from_1(clusters: tuple[int, ...]) -> list[int]:
    return [cluster + 1 for cluster in clusters]
