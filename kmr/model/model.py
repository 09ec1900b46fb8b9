"""The model: a classifier, and what a scene must be like for it to apply."""

import functools
import hashlib
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.files.documents import to_json
from kmr.files.publish import single_file
from kmr.method.classifier import Classifier
from kmr.method.linear import Linear
from kmr.method.regroup import Regrouping, Split
from kmr.model.legend import Entry, Legend
from kmr.model.palette import choose_colours, looks_of
from kmr.model.sections import (
    write_legend,
    write_projection,
    write_spatial,
    write_splits,
)
from kmr.scene.matching import BandSet
from kmr.sources.bands import Band
from kmr.version import __version__

FORMAT_VERSION = 4
PLAIN_VERSION = 2
SINCE = {"mnf": 3, "spatial": 3, "legend": 4, "splits": 4}
"""A model is written in the earliest version that has its sections, so that earlier releases can apply it."""
_DECISIVE = "bands_used nodata features means deviations distance centers reject_centers reject_radii tie_order".split()  # noqa: SIM905
FITTED = ("centers", "reject_centers", "reject_radii")


@dataclass(frozen=True, eq=False)
class Model:
    """Applied to any scene, class numbers keep their meaning."""

    classifier: Classifier
    band_set: BandSet
    nodata: float | str | None = None
    """The `--nodata` that it was fitted with."""
    is_physical: bool = False
    """Whether its centers are reported after scale and offset. The classifier's own are in stored units either way."""
    version: int = PLAIN_VERSION
    entries: tuple[Entry, ...] = ()
    """Its classes, if it is a legend."""
    mean_spectra: Array | None = None
    """A row of stored values for each cluster, where the centers are not that."""

    def __repr__(self) -> str:
        method = "spatial" if self.classifier.spatial else "paper"
        names = ", ".join(self.names[:12]) + ", ..." * (self.k > 12)
        return f"<kmr.Model: {self.k} classes ({names}) from {len(self.bands)} bands, method {method}>"

    @property
    def k(self) -> int:
        return self.classifier.classes

    @property
    def names(self) -> tuple[str, ...]:
        """Of the classes 1 to K."""
        return self.legend.names[1:-1]

    @property
    def classes(self) -> tuple[Entry, ...]:
        return self.entries or tuple(Entry((cluster,)) for cluster in range(self.k))

    @functools.cached_property
    def legend(self) -> Legend:
        spectra, names = self.class_spectra, [entry.name for entry in self.classes]
        looks = None if spectra is None else looks_of(spectra, self.used_bands)
        return Legend.of(names, choose_colours(names, [entry.colour for entry in self.classes], looks))

    @property
    def used_bands(self) -> list[Band]:
        about = self.band_set
        return [
            Band("", name=about.names[n], wavelength=about.wavelengths[n], common_name=about.common_names[n])
            for n in self.classifier.features.bands
        ]

    @property
    def cluster_spectra(self) -> Array | None:
        """In stored values. None for a preprocessed model of a release that did not keep them."""
        is_plain = self.mean_spectra is None and self.classifier.features.is_plain and not self.splits
        return self.classifier.centers if is_plain else self.mean_spectra

    @property
    def class_spectra(self) -> Array | None:
        """In physical values. A joined class has the mean of its clusters' spectra."""
        if (spectra := self.cluster_spectra) is None:
            return None
        if self.entries:
            spectra = np.array([spectra[list(entry.clusters)].mean(axis=0) for entry in self.entries])
        return physical(spectra) if (physical := self.physical) else spectra

    @property
    def splits(self) -> tuple[Split, ...]:
        return self.classifier.regrouping.splits if self.classifier.regrouping else ()

    def with_classes(self, entries: tuple[Entry, ...], splits: tuple[Split, ...]) -> "Model":
        """The same fit, as a legend."""
        regrouping, band_set = Regrouping(splits, tuple(entry.clusters for entry in entries)), self.band_set
        if not self.physical:  # As in version 1, which must not start to convert values.
            band_set = replace(band_set, scales=[None] * len(band_set.names), offsets=[None] * len(band_set.names))
        classifier = replace(self.classifier, regrouping=regrouping)
        return replace(self, classifier=classifier, band_set=band_set, version=PLAIN_VERSION, entries=entries)

    @property
    def centers(self) -> Array:
        """The fitted centers after preprocessing, a row each: in stored units, or for a product as reflectances."""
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
        return features.to_reported((self.is_physical and self.physical) or Linear.identity(len(features.bands)))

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
        fitted = {key: getattr(classifier, key) for key in FITTED}
        reported = converted(fitted, self.to_reported, self.distance_unit)
        sections = self._sections()
        since_2 = {
            "common_names": self.band_set.common_names,
            "units": "reflectance" if self.is_physical else "stored",
            "processing_level": self.band_set.level,
            "is_scaled": features.scaling is not None,
            # A change of units and back is not exact, and a model must give the very maps that its fit did.
            "as_computed": None if self.to_reported.is_identity else as_lists(fitted),
        }
        return {
            "format": "kmr-model",
            "format_version": max([self.version, *map(SINCE.__getitem__, sections)]),
            "kmr_version": __version__,
            **{key: sections.pop(key) for key in sections.keys() & {"legend"}},
            "k": len(classifier.centers),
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
            **as_lists(reported),
            "tie_order": (classifier.tie_order + 1).tolist(),
            **(since_2 if self.version > 1 else {}),
            **({} if self.mean_spectra is None else {"mean_spectra": self.mean_spectra.tolist()}),
            **sections,
        }

    def _sections(self) -> dict[str, Any]:
        projection, spatial = self.classifier.features.projection, self.classifier.spatial
        sections: dict[str, Any] = {
            "mnf": projection and write_projection(projection),
            "spatial": spatial and write_spatial(spatial),
        }
        sections |= {"legend": write_legend(self.entries), "splits": write_splits(self.splits)}
        return {name: section for name, section in sections.items() if section}

    def to_bytes(self) -> bytes:
        """The content of a model file."""
        return to_json(self.to_dict()).encode()

    def digest(self) -> str:
        """The same for any two models that classify, name and colour alike."""
        document = self.to_dict()
        keys = _DECISIVE + ["scales", "offsets"] * bool(document.get("is_scaled") or self.is_physical)
        keys += self._sections()
        return hashlib.sha256(to_json({key: document[key] for key in keys}).encode()).hexdigest()

    def save(self, path: str | os.PathLike, overwrite: bool = False) -> None:
        with single_file(Path(path), overwrite) as draft:
            draft.write_bytes(self.to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike) -> "Model":
        from kmr.model.reading import read_model

        return read_model(os.fspath(path))


def legend_of(model: Model | None, classes: int) -> Legend:
    """A wholly clouded scene may have no model."""
    return model.legend if model else Legend.plain(classes)


def converted(fitted: dict[str, Any], change: Linear, distance_unit: float) -> dict[str, Any]:
    radii = fitted["reject_radii"]
    return {key: change(fitted[key]) for key in FITTED[:2]} | {
        "reject_radii": None if radii is None else radii * distance_unit
    }


def as_lists(fitted: dict[str, Any]) -> dict[str, Any]:
    return {key: None if values is None else values.tolist() for key, values in fitted.items()}
