"""What a fit leaves behind: a classifier, and what a scene must be like for it to apply."""

import functools
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from kmr.arrays import Array
from kmr.method.classifier import Classifier
from kmr.method.linear import Linear
from kmr.method.regroup import Regrouping, Split
from kmr.model.anchors import Anchors
from kmr.model.legend import Entry, Legend
from kmr.model.palette import choose_colours, looks_of
from kmr.scene.matching import BandSet
from kmr.scene.season import Season
from kmr.sources.bands import Band


@dataclass(frozen=True, eq=False, repr=False)
class Fit:
    """All that a model knows. `Model` adds its file."""

    classifier: Classifier
    band_set: BandSet
    nodata: float | str | None = None
    """The `--nodata` that it was fitted with."""
    is_physical: bool = False
    """Whether its centers are reported after scale and offset. The classifier's own are in stored units either way."""
    entries: tuple[Entry, ...] = ()
    """Its classes, if it is a legend."""
    mean_spectra: Array | None = None
    """A row of stored values for each cluster, where the centers are not that."""
    shares: Array | None = None
    """For each cluster, its share of the valid pixels that it was fitted on. Models of early releases have none."""
    season: Season | None = None
    """If it was fitted on a series with several periods."""
    anchors: tuple[Anchors, ...] = ()
    """For each place whose dates it had to bring to one radiometry."""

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
        looks = None if spectra is None else looks_of(*self._as_of_one_date(spectra))
        return Legend.of(names, choose_colours(names, [entry.colour for entry in self.classes], looks))

    def _as_of_one_date(self, spectra: Array) -> tuple[Array, list[Band]]:
        """Spectra and their bands. Those of a season are averaged over its periods."""
        bands = self.used_bands
        if not self.season:
            return spectra, bands
        own = np.array(self.classifier.features.bands) % len(self.season.bands)
        kinds, firsts = np.unique(own, return_index=True)
        return np.column_stack([spectra[:, own == n].mean(axis=1) for n in kinds]), [bands[n] for n in firsts]

    @property
    def all_bands(self) -> list[Band]:
        facts = zip(self.band_set.names, self.band_set.wavelengths, self.band_set.common_names, strict=True)
        return [Band("", name=name, wavelength=nm, common_name=colour) for name, nm, colour in facts]

    @property
    def used_bands(self) -> list[Band]:
        return list(map(self.all_bands.__getitem__, self.classifier.features.bands))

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

    def with_classes(self, entries: tuple[Entry, ...], splits: tuple[Split, ...]) -> Self:
        """The same fit, with its clusters split and grouped into these classes."""
        regrouping = Regrouping(splits, tuple(entry.clusters for entry in entries))
        return replace(self, classifier=replace(self.classifier, regrouping=regrouping), entries=entries)

    @property
    def centers(self) -> Array:
        """The fitted centers after preprocessing, a row each: in stored units, or for a product as reflectances."""
        return self.to_reported(self.classifier.centers)

    @property
    def physical(self) -> Linear | None:
        """From the stored values that it was fitted on to physical ones. None if that is not known."""
        return self.band_set.physical(self.classifier.features.bands)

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
