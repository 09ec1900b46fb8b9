"""The model: a classifier, and what a scene must be like for it to apply."""

import hashlib
import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.files.documents import read_document, to_json
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.method.classifier import Classifier
from kmr.method.preprocess import Features
from kmr.options import MAX_BANDS, MAX_CLASSES
from kmr.outputs.publish import single_file
from kmr.parsing import parse_nodata
from kmr.version import __version__

FORMAT_VERSION = 1
_DECISIVE = "bands_used nodata features means deviations distance centers reject_centers reject_radii tie_order".split()  # noqa: SIM905
WAVELENGTH_TOLERANCE = 1.0
"""Nanometres: more than a sensor drifts between calibrations, and less than sensors differ."""


@dataclass(frozen=True)
class BandSet:
    """What each band of a scene measures."""

    names: list[str | None]
    wavelengths: list[float | None]
    scales: list[float | None]
    offsets: list[float | None]
    bad: list[int]
    """The bands, from 0, that a bad-band list marks."""

    @classmethod
    def of(cls, *scenes: Scene) -> "BandSet":
        bands = scenes[0].bands
        bad = {index for scene in scenes for index, band in enumerate(scene.bands) if band.good is False}
        scaling = [band.scale for band in bands], [band.offset for band in bands]
        return cls([band.name for band in bands], [band.wavelength for band in bands], *scaling, sorted(bad))

    def require_match(self, scene: Scene, bands: tuple[int, ...], owner: str) -> None:
        """Refuse a scene in which these bands mean something else."""
        other = BandSet.of(scene)
        if len(other.names) != len(self.names):
            raise InputError(f"{scene.name} has {len(other.names)} bands, but {owner} has {len(self.names)}")
        for band in bands:
            ours, theirs = self.wavelengths[band], other.wavelengths[band]
            scalings: list[Any] = [(each.scales[band], each.offsets[band]) for each in (other, self)]
            name = other.names[band]
            if ours and theirs and abs(ours - theirs) > WAVELENGTH_TOLERANCE:
                difference = f"wavelength {theirs:g} nm, but {owner} has {ours:g} nm"
            elif None not in scalings[0] + scalings[1] and not np.allclose(scalings[0], scalings[1], rtol=1e-6, atol=0):
                difference = f"scale and offset {scalings[0]}, but {owner} has {scalings[1]}"
            elif band in other.bad and band not in self.bad:
                difference = f"a mark in the bad-band list, but {owner} uses it"
            elif name and name != self.names[band] and name in self.names:
                difference = f"the name {name!r}, which {owner} gives to band {self.names.index(name) + 1}"
            else:
                continue
            raise InputError(f"{scene.name}: band {band + 1} has {difference}")


@dataclass(frozen=True, eq=False)
class Model:
    """Applied to any scene, class numbers keep their meaning."""

    classifier: Classifier
    band_set: BandSet
    nodata: float | str | None = None
    """The `--nodata` that it was fitted with."""

    @property
    def k(self) -> int:
        return len(self.classifier.centers)

    @property
    def centers(self) -> Array:
        """The final centers after preprocessing, a row per class."""
        return self.classifier.centers

    @property
    def bands(self) -> tuple[int, ...]:
        """From 1."""
        return tuple(band + 1 for band in self.classifier.features.bands)

    def to_dict(self) -> dict[str, Any]:
        classifier, features = self.classifier, self.classifier.features
        return {
            "format": "kmr-model",
            "format_version": FORMAT_VERSION,
            "kmr_version": __version__,
            "k": self.k,
            "bands_used": list(self.bands),
            "band_names": self.band_set.names,
            "wavelengths": self.band_set.wavelengths,
            "scales": self.band_set.scales,
            "offsets": self.band_set.offsets,
            "bad_bands": [band + 1 for band in self.band_set.bad],
            "nodata": self.nodata,
            "features": features.size,
            "means": features.means,
            "deviations": features.deviations,
            "distance": "angle" if features.angle else "euclidean",
            "centers": classifier.centers.tolist(),
            "reject_centers": classifier.reject_centers.tolist(),
            "reject_radii": None if classifier.reject_radii is None else classifier.reject_radii.tolist(),
            "tie_order": (classifier.tie_order + 1).tolist(),
        }

    def to_text(self) -> str:
        """The content of a model file."""
        return to_json(self.to_dict())

    def digest(self) -> str:
        """The same for any two models that classify alike."""
        document = self.to_dict()
        return hashlib.sha256(to_json({key: document[key] for key in _DECISIVE}).encode()).hexdigest()

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        with single_file(Path(path), overwrite) as draft:
            draft.write_text(self.to_text())

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        document = read_document(Path(path), "model", FORMAT_VERSION)
        try:
            return _from_document(document)
        except KeyError as error:
            raise InputError(f"{path} is a damaged model: it has no {error}") from error
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{path} is a damaged model: {error}") from error


def _from_document(document: dict[str, Any]) -> Model:
    def numbers(key: str, shape: tuple[int, ...], low: float = -math.inf, high: float = math.inf) -> Array:
        values = np.array(document[key], object)
        if values.shape != shape or not {type(value) for value in values.flat} <= {int, float}:
            raise ValueError(f"'{key}' should be {' x '.join(map(str, shape)) or 1} numbers")
        values = values.astype(np.float64)
        if not (np.isfinite(values) & (low <= values) & (values <= high)).all():
            raise ValueError(f"'{key}' has a value out of range")
        return values

    def distinct(key: str, count: int, high: int) -> Array:
        values = numbers(key, (count,), 1, high)
        if len(np.unique(values.round())) != count or (values % 1).any():
            raise ValueError(f"'{key}' should be distinct whole numbers")
        return values.astype(np.int64) - 1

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
    classifier = Classifier(
        Features(tuple(bands.tolist()), size, means, deviations, document["distance"] == "angle"),
        numbers("centers", (classes, size), -1e150, 1e150),
        numbers("reject_centers", (classes, size), -1e150, 1e150),
        None if document["reject_radii"] is None else numbers("reject_radii", (classes,), 0),
        distinct("tie_order", classes, classes),
    )
    band_set = BandSet(
        names, wavelengths, scales, offsets, distinct("bad_bands", len(document["bad_bands"]), count).tolist()
    )
    return Model(classifier, band_set, None if document["nodata"] is None else parse_nodata(document["nodata"]))
