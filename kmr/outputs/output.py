"""What every output offers: it names its files, its extra and its memory, and then writes the files."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from kmr.engine.blocks import Blocks
from kmr.engine.memory import Need
from kmr.engine.store import SpillingStore
from kmr.measures.ground import ground_of
from kmr.measures.regions import Measurements
from kmr.method.classifier import Classifier
from kmr.method.grow import Regions
from kmr.method.linear import Linear
from kmr.model.legend import Legend
from kmr.model.model import Model, legend_of
from kmr.options import Options
from kmr.outputs.summary import Summary
from kmr.scene.scene import Scene

if TYPE_CHECKING:
    from kmr.outputs.parcels import Parcels


@dataclass(frozen=True)
class Segmentation:
    """A finished run, while its blocks still hold the maps."""

    scene: Scene
    options: Options
    model: Model | None
    regions: Regions
    summary: Summary
    bands: tuple[int, ...]
    """The used bands, from 0."""
    store: SpillingStore
    reporting: Linear
    """From the values that the blocks give in the used bands to those that outputs show."""
    dates: tuple[tuple[Scene, Blocks], ...] = ()
    """For a map of change, the two that were compared."""
    parcels: "Parcels | None" = None

    @property
    def legend(self) -> Legend:
        return self.summary.legend if self.dates else legend_of(self.model, self.summary.k)

    @property
    def classifier(self) -> Classifier:
        """The model's, for this scene's bands."""
        assert self.model
        return self.model.classifier.on_bands(self.bands)

    @functools.cached_property
    def measurements(self) -> Measurements:
        """Taken once, for whichever outputs want them."""
        where = self.scene.grid.georeference
        ground = ground_of(where.transform, where.crs)
        bands, levels = self.bands if self.options.band_stats else (), len(self.options.levels or [1])
        return Measurements(self.regions, ground, bands, self.reporting, levels, self.store)

    def final_summary(self) -> Summary:
        """The summary, which also says how regions were measured if an output has measured them."""
        if "measurements" not in vars(self) and not self.parcels:
            return self.summary
        where, notes = self.scene.grid.georeference, self.summary.notes
        if where.transform is None:
            notes = [*notes, "the scene has no geotransform, so regions are measured in pixels"]
        return replace(self.summary, ground_units=ground_of(where.transform, where.crs).units, notes=notes)


class Output(ABC):
    """Listed in `outputs.catalogue`. Its module must load no extra before `write`."""

    option: str | None = None
    """The field of `Options` that asks for it. None if it is always written."""
    extra: str | None = None
    stage: str
    """Its name among the timings."""

    @abstractmethod
    def suffixes(self, options: Options) -> list[str]:
        """What follows the stem in its files' names, sidecars aside."""

    def memory(self, scene: Scene, options: Options) -> Need:
        return Need()

    def check(self, scene: Scene, options: Options, bands: int, scratch: Path) -> None:  # noqa: B027
        """Refuse before the work what could not be written after it. `scratch` is a folder that it may make."""

    @abstractmethod
    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        """Write each file to `path_of(suffix)`, and raise if any is not whole."""
