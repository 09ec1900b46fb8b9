"""From a model to its JSON."""

import hashlib
from typing import Any

from kmr.files.documents import to_json
from kmr.method.linear import Linear
from kmr.model.fit import Fit
from kmr.model.sections import (
    write_legend,
    write_projection,
    write_season,
    write_spatial,
    write_splits,
)
from kmr.version import __version__

FORMAT_VERSION = 7
PLAIN_VERSION = 2
SINCE = {"mnf": 3, "spatial": 3, "legend": 4, "splits": 4, "season": 5, "anchors": 6, "voting": 7, "forest": 7}
"""A model is written in the earliest version that has its sections, so that earlier releases can apply it."""
_DECISIVE = "bands_used nodata features means deviations distance centers reject_centers reject_radii tie_order".split()  # noqa: SIM905
FITTED = ("centers", "reject_centers", "reject_radii")


def to_document(fit: Fit) -> dict[str, Any]:
    classifier, features = fit.classifier, fit.classifier.features
    fitted = {key: getattr(classifier, key) for key in FITTED}
    reported = converted(fitted, fit.to_reported, fit.distance_unit)
    sections = _sections(fit)
    return {
        "format": "kmr-model",
        "format_version": max([PLAIN_VERSION, *map(SINCE.__getitem__, sections)]),
        "kmr_version": __version__,
        **{key: sections.pop(key) for key in sections.keys() & {"legend"}},
        "k": len(classifier.centers),
        "bands_used": list(fit.bands),
        "band_names": fit.band_set.names,
        "wavelengths": fit.band_set.wavelengths,
        "scales": fit.band_set.scales,
        "offsets": fit.band_set.offsets,
        "bad_bands": [band + 1 for band in fit.band_set.bad],
        "nodata": fit.nodata,
        "features": features.runs,
        "means": features.means,
        "deviations": features.deviations,
        "distance": "angle" if features.angle else "euclidean",
        **as_lists(reported),
        "tie_order": (classifier.tie_order + 1).tolist(),
        "common_names": fit.band_set.common_names,
        "units": "reflectance" if fit.is_physical else "stored",
        "processing_level": fit.band_set.level,
        "is_scaled": features.scaling is not None,
        # A change of units and back is not exact, and a model must give the very maps that its fit did.
        "as_computed": None if fit.to_reported.is_identity else as_lists(fitted),
        **({} if fit.mean_spectra is None else {"mean_spectra": fit.mean_spectra.tolist()}),
        **({} if fit.shares is None else {"shares": fit.shares.tolist()}),
        **sections,
    }


def _sections(fit: Fit) -> dict[str, Any]:
    projection, spatial = fit.classifier.features.projection, fit.classifier.spatial
    sections: dict[str, Any] = {
        "mnf": projection and write_projection(projection),
        "spatial": spatial and write_spatial(spatial),
        "season": fit.season and write_season(fit.season),
        "anchors": [place.to_section() for place in fit.anchors],
    }
    if spatial and spatial.objects:
        from kmr.model.object_sections import write_objects

        sections |= write_objects(spatial.objects)
    sections |= {"legend": write_legend(fit.entries), "splits": write_splits(fit.splits)}
    return {name: section for name, section in sections.items() if section}


def digest_of(fit: Fit) -> str:
    document = to_document(fit)
    scaling = ["scales", "offsets"] if document["is_scaled"] or fit.is_physical else []
    decisive = {key: document[key] for key in (*_DECISIVE, *scaling, *_sections(fit))}
    return hashlib.sha256(to_json(decisive).encode()).hexdigest()


def converted(fitted: dict[str, Any], change: Linear, distance_unit: float) -> dict[str, Any]:
    radii = fitted["reject_radii"]
    return {key: change(fitted[key]) for key in FITTED[:2]} | {
        "reject_radii": None if radii is None else radii * distance_unit
    }


def as_lists(fitted: dict[str, Any]) -> dict[str, Any]:
    return {key: None if values is None else values.tolist() for key, values in fitted.items()}
