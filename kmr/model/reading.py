"""From a model's JSON to the model, with every value checked."""

import math
import re
from dataclasses import replace
from typing import Any, TypeVar

from kmr.errors import InputError
from kmr.files.documents import read_document
from kmr.method.classifier import Classifier
from kmr.method.preprocess import Features
from kmr.method.regroup import count_clusters, live_centers
from kmr.model.anchors import Anchors
from kmr.model.fields import LARGEST, Fields
from kmr.model.fit import Fit
from kmr.model.sections import (
    read_legend,
    read_projection,
    read_season,
    read_spatial,
    read_splits,
)
from kmr.model.writing import FITTED, FORMAT_VERSION, SINCE, as_lists, converted
from kmr.options import MAX_BANDS, MAX_CLASSES
from kmr.parsing import parse_nodata
from kmr.scene.matching import BandSet
from kmr.sources.bands import SURFACE, TOP_OF_ATMOSPHERE

F = TypeVar("F", bound=Fit)
_KEYS_LIKE_A_LEGEND = "band_names", "common_names"


def read_model(path: str, kind: type[F]) -> F:
    document = read_document(path, "model", FORMAT_VERSION)
    try:
        return _with_legend(_from_document(_upgraded(document), kind), document)
    except KeyError as error:
        raise InputError(f"{path} is a damaged model: it has no {error}") from error
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{path} is a damaged model: {error}") from error


def _upgraded(document: dict[str, Any]) -> dict[str, Any]:
    """An older model's JSON as today's release would write it. Later versions only added optional sections."""
    if document["format_version"] == 1:
        document = {**document, "units": "stored", "is_scaled": False}
        count, used = len(document["scales"]), Fields(document).distinct
        bands = used("bands_used", len(document["bands_used"]), min(count, MAX_BANDS))
        # It wrote a scale of 1 where it knew none, and never converted such a scene's values.
        if len(document["offsets"]) == count and {(document["scales"][n], document["offsets"][n]) for n in bands} == {
            (1, 0)
        }:
            document |= {"scales": [None] * count, "offsets": [None] * count}
    return {"processing_level": _level_by_names(document), **document}


def _from_document(document: dict[str, Any], kind: type[F]) -> F:
    fields = Fields(document)
    numbers, distinct = fields.numbers, fields.distinct

    def per_band(key: str) -> list[float | None]:
        if not all(value is None or math.isfinite(value) for value in document[key]):
            raise ValueError(f"'{key}' has a value out of range")
        return list(document[key])

    count, classes = len(document["scales"]), int(numbers("k", (), 1, MAX_CLASSES))
    bands = distinct("bands_used", len(document["bands_used"]), min(count, MAX_BANDS))
    size = int(numbers("features", (), 1, len(bands)))
    means = deviations = None
    if document["means"] is not None or document["deviations"] is not None:
        means, deviations = (
            tuple(numbers("means", (size,)).tolist()),
            tuple(numbers("deviations", (size,), 1e-300).tolist()),
        )
    if document["distance"] not in ("euclidean", "angle"):
        raise ValueError("'distance' should be euclidean or angle")
    names = list(document["band_names"])
    wavelengths, scales, offsets = map(per_band, ("wavelengths", "scales", "offsets"))
    if {len(names), len(wavelengths), len(offsets)} != {count} or not all(isinstance(n, str | None) for n in names):
        raise ValueError("'band_names', 'wavelengths', 'scales' and 'offsets' should each have an entry per band")
    colours = list(document.get("common_names") or [None] * count)
    if len(colours) != count or not all(isinstance(each, str | None) for each in colours) or 0 in scales:
        raise ValueError("'common_names' should have a name or null for each band, and no scale can be 0")
    if document["units"] not in ("stored", "reflectance"):
        raise ValueError("'units' should be stored or reflectance")

    projection = read_projection(document["mnf"], size) if "mnf" in document else None

    def fitted(within: dict[str, Any]) -> dict[str, Any]:
        own, shape = Fields(within), (classes, len(projection.axes) if projection else size)
        radii = None if within["reject_radii"] is None else own.numbers("reject_radii", (classes,), 0)
        return {key: own.numbers(key, shape, -LARGEST, LARGEST) for key in FITTED[:2]} | {"reject_radii": radii}

    if document["processing_level"] not in (None, SURFACE, TOP_OF_ATMOSPHERE):
        raise ValueError(f"'processing_level' should be null, {SURFACE!r} or {TOP_OF_ATMOSPHERE!r}")
    bad = distinct("bad_bands", len(document["bad_bands"]), count).tolist()
    band_set = BandSet(names, colours, wavelengths, scales, offsets, bad, document["processing_level"])
    scaling = band_set.physical(bands.tolist()) if document["is_scaled"] else None
    features = Features(
        tuple(bands.tolist()), size, means, deviations, document["distance"] == "angle", scaling, projection
    )
    tie_order = distinct("tie_order", classes, classes)
    spatial = read_spatial(document["spatial"], features.size, tie_order) if "spatial" in document else None
    if spatial and document.keys() & {"voting", "forest"}:
        from kmr.model.object_sections import read_objects

        spatial = replace(spatial, objects=read_objects(document, spatial.smoothing, features.size, tie_order))
    classifier = Classifier(features, tie_order=tie_order, spatial=spatial, **(stated := fitted(document)))
    nodata = None if document["nodata"] is None else parse_nodata(document["nodata"])
    model = kind(classifier, band_set, nodata, document["units"] == "reflectance")
    if "season" in document:
        model = replace(model, season=read_season(document["season"], count))
    model = replace(model, anchors=tuple(Anchors.of_section(each, len(bands)) for each in document.get("anchors", ())))
    if model.to_reported.is_identity:
        return model
    computed = fitted(document["as_computed"]) if document.get("as_computed") else None
    if not computed or as_lists(converted(computed, model.to_reported, model.distance_unit)) != as_lists(stated):
        computed = converted(stated, model.to_reported.inverse(), 1 / model.distance_unit)  # Someone has edited them.
    return replace(model, classifier=replace(classifier, **computed))


def _level_by_names(document: dict[str, Any]) -> str | None:
    """A model that predates the key shows its product's level by the layers that it lists."""
    names = set(document["band_names"])
    if document.get("units") != "reflectance":
        return None
    if names & {"SR_B4", "SCL"}:
        return SURFACE
    return (
        TOP_OF_ATMOSPHERE if names >= {"B4", "QA_PIXEL"} or (names >= {"B8A", "B10"} and "Fmask" not in names) else None
    )


def _with_legend(model: F, document: dict[str, Any]) -> F:
    fitted = model.classifier.decider.centers
    splits = read_splits(document.get("splits", []), fitted)
    shape = count_clusters(len(fitted), splits), len(model.bands)
    if "shares" in document:
        model = replace(model, shares=Fields(document).numbers("shares", shape[:1], 0, 1))
    if "mean_spectra" in document:
        model = replace(model, mean_spectra=Fields(document).numbers("mean_spectra", shape, -LARGEST, LARGEST))
    if splits or "legend" in document:
        model = model.with_classes(read_legend(document["legend"], set(live_centers(fitted, splits))), splits)
    for key in document.keys() - {*SINCE, *_KEYS_LIKE_A_LEGEND}:
        if re.search("name|colou?r|class|label|legend", key, re.IGNORECASE) and isinstance(document[key], list | dict):
            raise ValueError(f"{key!r:.40} would have no effect: kmr legend adds a 'legend' for names and colours")
    return model
