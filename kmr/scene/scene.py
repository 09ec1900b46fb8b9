"""A scene: a raster, with what the options have settled about how it is to be mapped."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kmr.errors import InputError
from kmr.scene.season import Season
from kmr.sources.band_names import PERIOD
from kmr.sources.bands import default_bands
from kmr.sources.source import Meaning, Raster


@dataclass(frozen=True)
class Scene(Raster):
    """It has a band for each layer of its sources. One that is neither used nor shown may read as zeros."""

    chosen: tuple[int, ...] | None = None
    """The bands, from 0, that `--bands` or a model asks for. They override the band rules."""
    shown: tuple[int, ...] | None = None
    """Those that a preview shows as red, green and blue."""
    finds_fill: bool = True
    """Whether to look for fill that is not declared."""
    conversions: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By band, the gain and shift to the stored units of a model, or of a fit's first scene."""
    season: Season | None = None
    """For a series. Its reader then has one plane beyond the bands: each pixel's count of clear observations."""

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.bands), self.grid.rows, self.grid.cols

    @property
    def dtype(self) -> np.dtype:
        """Holds every band's values."""
        return np.result_type(*set(self.reader.dtypes))

    @property
    def has_periods(self) -> bool:
        """Whether its bands are those of several periods, as in a series or in the composite that one wrote."""
        periods = {found[0] if (found := re.search(rf"_{PERIOD}$", band.name or "")) else None for band in self.bands}
        return len(periods) > 1 and None not in periods

    @property
    def masks_clouds(self) -> bool:
        return bool(self.season) or any(mask.meaning != Meaning.KEPT for mask in self.masks)

    @property
    def skips_hidden(self) -> bool:
        """Whether what its masks hide may go undecoded. Other scenes are searched there for their fill."""
        is_declared = bool(self.origin.product) and not self.finds_fill and not self.alpha_bands
        return is_declared and bool(self.masks) and not self.season and not self.reader.is_sequential

    @property
    def counts_clouds(self) -> bool:
        return any(mask.meaning == Meaning.SKY for mask in self.masks)

    @property
    def units(self) -> str:
        """Those of its centers and means: `stored`, or for a product such as `reflectance`."""
        found = {self.bands[index].units for index in self.chosen or default_bands(self.bands)}
        return "stored" if None in found else str(found.pop()) if len(found) == 1 else "physical"


def candidate_bands(scenes: Sequence[Scene]) -> tuple[int, ...]:
    """The bands worth reading, from metadata alone."""
    first = scenes[0]
    if first.chosen:
        return first.chosen
    for scene in scenes:
        if any(band.good is None for band in scene.bands):
            raise InputError(f"{scene.name}: the bad-band list (bbl) is not a 0 or 1 per band: fix it, or pass --bands")
    good = tuple(index for index in default_bands(first.bands) if all(scene.bands[index].good for scene in scenes))
    if not good:
        raise InputError(f"{first.name}: the bad-band list (bbl) marks every band as bad: pass --bands to override it")
    return good
