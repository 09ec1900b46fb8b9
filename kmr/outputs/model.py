"""The model: a classifier, and what a scene must be like for it to apply."""

import hashlib
import math
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kmr.errors import InputError
from kmr.files.documents import read_document, to_json
from kmr.inputs.matching import BandSet
from kmr.kernels.records import Array
from kmr.method.classifier import Classifier
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.options import MAX_BANDS, MAX_CLASSES
from kmr.outputs.model_fields import LARGEST, Fields
from kmr.outputs.model_sections import read_projection, read_spatial, write_projection, write_spatial
from kmr.outputs.publish import single_file
from kmr.parsing import parse_nodata
from kmr.version import __version__

FORMAT_VERSION = 3
_PLAIN_VERSION = 2
"""A model without sections is written as this, so that earlier releases can apply it."""
_DECISIVE = "bands_used nodata features means deviations distance centers reject_centers reject_radii tie_order".split()  # noqa: SIM905
_FITTED = ("centers", "reject_centers", "reject_radii")


@dataclass(frozen=True, eq=False)
class Model:
    """Applied to any scene, class numbers keep their meaning."""

    classifier: Classifier
    band_set: BandSet
    nodata: float | str | None = None
    """The `--nodata` that it was fitted with."""
    is_reflectance: bool = False
    """Whether its centers are reported after scale and offset. The classifier's own are in stored units either way."""
    version: int = _PLAIN_VERSION

    @property
    def k(self) -> int:
        return len(self.classifier.centers)

    @property
    def centers(self) -> Array:
        """The final centers after preprocessing, a row per class: in stored units, or for a product as reflectances."""
        return self.to_reported(self.classifier.centers)

    @property
    def physical(self) -> Linear | None:
        """From the stored values that it was fitted on to physical ones. None if that is not known."""
        physical = self.band_set.physical(self.classifier.features.bands)
        # Version 1 knew no scale that a file does not itself declare, and never converted.
        return None if self.version == 1 and physical and physical.is_identity else physical

    @property
    def to_reported(self) -> Linear:
        """From the classifier's units to those of `centers`."""
        features = self.classifier.features
        return features.to_reported((self.is_reflectance and self.physical) or Linear.identity(len(features.bands)))

    @property
    def distance_unit(self) -> float:
        """The same for distances, which are physical already if the features are scaled."""
        return 1.0 if self.classifier.features.scaling else self.to_reported.gains[0]

    @property
    def bands(self) -> tuple[int, ...]:
        """From 1."""
        return tuple(band + 1 for band in self.classifier.features.bands)

    def to_dict(self) -> dict[str, Any]:
        classifier, features = self.classifier, self.classifier.features
        fitted = {key: getattr(classifier, key) for key in _FITTED}
        reported = _converted(fitted, self.to_reported, self.distance_unit)
        sections = self._sections()
        since_2 = {
            "common_names": self.band_set.common_names,
            "units": "reflectance" if self.is_reflectance else "stored",
            "is_scaled": features.scaling is not None,
            # A change of units and back is not exact, and a model must give the very maps that its fit did.
            "as_computed": None if self.to_reported.is_identity else _as_lists(fitted),
        }
        return {
            "format": "kmr-model",
            "format_version": FORMAT_VERSION if sections else self.version,
            "kmr_version": __version__,
            "k": self.k,
            "bands_used": list(self.bands),
            "band_names": self.band_set.names,
            "wavelengths": self.band_set.wavelengths,
            "scales": self.band_set.scales,
            "offsets": self.band_set.offsets,
            "bad_bands": [band + 1 for band in self.band_set.bad],
            "nodata": self.nodata,
            "features": features.runs,
            "means": features.means,
            "deviations": features.deviations,
            "distance": "angle" if features.angle else "euclidean",
            **_as_lists(reported),
            "tie_order": (classifier.tie_order + 1).tolist(),
            **(since_2 if self.version > 1 else {}),
            **sections,
        }

    def _sections(self) -> dict[str, Any]:
        projection, spatial = self.classifier.features.projection, self.classifier.spatial
        sections = {"mnf": projection and write_projection(projection), "spatial": spatial and write_spatial(spatial)}
        return {name: section for name, section in sections.items() if section}

    def to_text(self) -> str:
        """The content of a model file."""
        return to_json(self.to_dict())

    def digest(self) -> str:
        """The same for any two models that classify alike."""
        document = self.to_dict()
        keys = _DECISIVE + ["scales", "offsets"] * bool(document.get("is_scaled") or self.is_reflectance)
        keys += self._sections()
        return hashlib.sha256(to_json({key: document[key] for key in keys}).encode()).hexdigest()

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        with single_file(Path(path), overwrite) as draft:
            draft.write_text(self.to_text())

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        document = read_document(os.fspath(path), "model", FORMAT_VERSION)
        try:
            return _from_document(document)
        except KeyError as error:
            raise InputError(f"{path} is a damaged model: it has no {error}") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is a damaged model: {error}") from error


def _converted(fitted: dict[str, Any], change: Linear, distance_unit: float) -> dict[str, Any]:
    radii = fitted["reject_radii"]
    return {key: change(fitted[key]) for key in _FITTED[:2]} | {
        "reject_radii": None if radii is None else radii * distance_unit
    }


def _as_lists(fitted: dict[str, Any]) -> dict[str, Any]:
    return {key: None if values is None else values.tolist() for key, values in fitted.items()}


def _from_document(document: dict[str, Any]) -> Model:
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
    version, colours = document["format_version"], list(document.get("common_names") or [None] * count)
    if len(colours) != count or not all(isinstance(each, str | None) for each in colours) or 0 in scales:
        raise ValueError("'common_names' should have a name or null for each band, and no scale can be 0")
    if version > 1 and document["units"] not in ("stored", "reflectance"):
        raise ValueError("'units' should be stored or reflectance")

    projection = read_projection(document["mnf"], size) if "mnf" in document else None

    def fitted(within: dict[str, Any]) -> dict[str, Any]:
        own, shape = Fields(within), (classes, len(projection.axes) if projection else size)
        radii = None if within["reject_radii"] is None else own.numbers("reject_radii", (classes,), 0)
        return {key: own.numbers(key, shape, -LARGEST, LARGEST) for key in _FITTED[:2]} | {"reject_radii": radii}

    band_set = BandSet(
        names, colours, wavelengths, scales, offsets, distinct("bad_bands", len(document["bad_bands"]), count).tolist()
    )
    scaling = band_set.physical(bands.tolist()) if version > 1 and document["is_scaled"] else None
    features = Features(
        tuple(bands.tolist()), size, means, deviations, document["distance"] == "angle", scaling, projection
    )
    tie_order = distinct("tie_order", classes, classes)
    spatial = read_spatial(document["spatial"], features.size, tie_order) if "spatial" in document else None
    classifier = Classifier(features, tie_order=tie_order, spatial=spatial, **(stated := fitted(document)))
    nodata = None if document["nodata"] is None else parse_nodata(document["nodata"])
    model = Model(classifier, band_set, nodata, document.get("units") == "reflectance", version)
    if model.to_reported.is_identity:
        return model
    computed = fitted(document["as_computed"]) if document.get("as_computed") else None
    if not computed or _as_lists(_converted(computed, model.to_reported, model.distance_unit)) != _as_lists(stated):
        computed = _converted(stated, model.to_reported.inverse(), 1 / model.distance_unit)  # Someone has edited them.
    return replace(model, classifier=replace(classifier, **computed))
