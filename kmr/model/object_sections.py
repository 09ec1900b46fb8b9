"""The sections of a model's JSON in which objects settle the classes: `voting` and `forest`."""

from typing import Any

from kmr.arrays import Array
from kmr.kernels.records import Nodes
from kmr.method.classifier import ObjectRule
from kmr.method.spatial.forest import Forest, as_nodes, object_features
from kmr.method.spatial.smoothing import Smoothing
from kmr.method.spatial.voting import Voting
from kmr.model.fields import Fields
from kmr.model.sections import read_projection, write_projection

_LARGEST = 1e30
"""In float32."""
_MOST_AXES = 4


def write_objects(rule: ObjectRule) -> dict[str, Any]:
    """As the one section that it makes."""
    assert isinstance(rule, Voting | Forest)
    shared = {"coordinates": write_projection(rule.coordinates), "weights": rule.weights.tolist()}
    if isinstance(rule, Forest):
        trees = {"object_trees": _write_trees(rule.object_trees), "pixel_trees": _write_trees(rule.pixel_trees)}
        return {"forest": shared | trees | {"pixel_share": rule.pixel_share}}
    assert rule.features.projection
    clusters = {"whitening": write_projection(rule.features.projection), "centers": rule.centers.tolist()}
    own = {"own_weights": rule.own_weights.tolist(), "is_open": rule.is_open.astype(int).tolist()}
    return {"voting": shared | clusters | own}


def read_objects(document: dict[str, Any], smoothing: Smoothing, bands: int, tie_order: Array) -> Voting | Forest:
    section, components = document.get("forest") or document["voting"], len(smoothing.projection.axes)
    fields, coordinates, classes = Fields(section), read_projection(section["coordinates"], bands), len(tie_order)
    if len(coordinates.axes) > _MOST_AXES:
        raise ValueError(f"'coordinates' should have at most {_MOST_AXES} axes")
    if "forest" in document:
        sizes = {"object_trees": object_features(components), "pixel_trees": components}
        by_objects, by_pixels = (_read_trees(section[key], size, classes) for key, size in sizes.items())
        share = float(fields.numbers("pixel_share", (), 0, 1))
        if (share < 1 and not len(by_objects.features)) or (share and not len(by_pixels.features)):
            raise ValueError("'forest' lacks its trees")
        weights = fields.numbers("weights", (classes,), 1e-9, 1e9)
        return Forest(coordinates, by_objects, by_pixels, weights, share, tie_order)
    whitening = read_projection(section["whitening"], components)
    centers = fields.rows("centers", len(whitening.axes))
    weights, own = (
        fields.numbers(key, (len(centers), classes), -_LARGEST, _LARGEST) for key in ("weights", "own_weights")
    )
    return Voting(
        coordinates,
        smoothing.features(whitening),
        centers,
        weights,
        own,
        fields.numbers("is_open", (classes,), 0, 1) > 0,
    )


def _write_trees(trees: Nodes) -> dict[str, Any]:
    """Each limit has the fewest digits that give its float32 back."""
    branches = {"lowers": trees.lowers.astype(int).tolist(), "uppers": trees.uppers.astype(int).tolist()}
    return {"features": trees.features.tolist(), "limits": list(map(float, trees.limits.astype(str))), **branches}


def _read_trees(section: dict[str, Any], size: int, classes: int) -> Nodes:
    fields, shape = Fields(section), (len(section["features"]),)
    features, limits = (
        fields.numbers("features", shape, 0, size - 1),
        fields.numbers("limits", shape, -_LARGEST, _LARGEST),
    )
    return as_nodes(
        features, limits, *(fields.numbers(key, shape, -classes, shape[0]).round() for key in ("lowers", "uppers"))
    )
