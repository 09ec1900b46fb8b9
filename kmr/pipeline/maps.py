"""The maps of a finished run, in memory or in their files."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.files.gdal import gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.method.confidence import confidence_of
from kmr.model.legend import Legend
from kmr.model.model import Model, legend_of
from kmr.outputs.output import Segmentation
from kmr.outputs.summary import Summary
from kmr.outputs.table import column_names
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.opening import open_raster
from kmr.sources.readers.array import ArrayReader
from kmr.sources.source import Origin, Raster


@dataclass(frozen=True, repr=False)
class Maps:
    model: Model | None
    """None for a map of change, and if the scene was wholly clouded, so that nothing could be fitted."""
    record: Summary
    files: list[Path]
    """The outputs, if any were written."""
    grid: Grid
    _held: dict[str, Any]
    """The maps, the confidence and the band statistics: each in memory, or as the path of its file. Any parcels."""

    @functools.cached_property
    def classes(self) -> Array:
        """0 is nodata, 1 to K are classes, and K + 1 is reject. A written map is read back on first use."""
        return _loaded(self._held["classes"])

    @functools.cached_property
    def regions(self) -> Array:
        """0 is nodata, and IDs from 1 follow raster order."""
        return _loaded(self._held["regions"])

    @functools.cached_property
    def confidence(self) -> Array | None:
        """With `confidence=True`: from 0 for a tie between two classes to 100, and 255 for nodata."""
        if not self.record.options["confidence"]:
            return None
        return _loaded(self._held["confidence"]) if self.record.regions else np.full_like(self.classes, 255, np.uint8)

    @property
    def legend(self) -> Legend:
        return self.record.legend if self.record.change else legend_of(self.model, self.record.k)

    def as_raster(self, kind: str = "classes") -> Raster:
        """One of the maps, as kmr's readers see it."""
        if isinstance(held := self._held[kind], Path):
            return open_raster(held)
        reader = ArrayReader(held[None], self.grid)
        return Raster(Origin(f"the map of {kind}", kind), (Band(held.dtype.name, nodata=0),), reader)

    @property
    def crs(self) -> Any:
        return self.grid.georeference.crs

    @property
    def transform(self) -> Any:
        return self.grid.georeference.transform


def held_in_memory(finished: Segmentation) -> dict[str, Any]:
    """What a `Maps` needs of a run that writes no files."""
    options, regions = finished.options, finished.regions
    held: dict[str, Any] = dict(zip(("classes", "regions"), regions.whole_maps(), strict=True))
    if options.confidence and regions.count:
        held["confidence"] = np.concatenate(list(regions.blocks.map(confidence_of, finished.classifier)))
    if options.band_stats and regions.count and not finished.parcels:
        held["band_stats"] = dict(
            zip(column_names(finished), np.concatenate(list(finished.measurements)).T, strict=True)
        )
    return held


def _loaded(held: Array | Path) -> Array:
    if not isinstance(held, Path):
        return held
    location = Location(str(held))
    with gdal_session(f"cannot read {held}"), open_dataset(location.opened) as dataset:
        return dataset.read(1)
