"""The optional sections of a model's JSON, each written and read back."""

from dataclasses import replace
from typing import Any

from kmr.kernels.records import Array
from kmr.method.classifier import Classifier, SpatialRule
from kmr.method.linear import Linear
from kmr.method.projection import Projection
from kmr.method.spatial import smoothing
from kmr.outputs.model_fields import LARGEST, Fields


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
    fields, classes = Fields(section), len(tie_order)
    before_log = Linear.of(*(fields.numbers(key, (bands,)) for key in ("gains", "shifts")))
    components = replace(read_projection(section["components"], bands), before_log=before_log)
    smoother = smoothing.Smoothing(components, float(fields.numbers("limit", (), 1, smoothing.LARGEST)))
    whitening = read_projection(section["whitening"], len(components.axes))
    centers = fields.numbers("centers", (classes, len(whitening.axes)), -LARGEST, LARGEST)
    radii = None if section["radii"] is None else fields.numbers("radii", (classes,), 0)
    return SpatialRule(smoother, Classifier(smoother.features(whitening), centers, centers, radii, tie_order))
