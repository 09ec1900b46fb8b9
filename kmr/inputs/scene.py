"""A scene: bands on one grid, a reader for their pixels, and the masks that hide some of them."""

from dataclasses import dataclass, field, replace

import numpy as np

from kmr.errors import InputError
from kmr.files.stamps import Stamp, are_unchanged
from kmr.inputs.bands import Band
from kmr.inputs.grid import Grid
from kmr.inputs.readers.reader import Reader
from kmr.options import MAX_BANDS

MAX_SIDE = 1_000_000
MAX_PIXELS = 1 << 36


class ChangedError(InputError):
    """An input is still being written."""


@dataclass(frozen=True)
class Scene:
    name: str
    """As the user gave it, less any credentials."""
    stem: str
    """What its outputs are named after."""
    bands: tuple[Band, ...]
    reader: Reader
    gaps: Reader | None = None
    """Non-zero where a mask of the scene's own hides a band. It has a band for each band, or one for all."""
    masks: tuple[Reader, ...] = ()
    """Each has one band, which is 0 where pixels are to be left out."""
    files: tuple[str, ...] = ()
    """All that it stands on, on disks and servers."""
    stamps: list[Stamp] = field(default_factory=list)
    """What those files were like when it was described."""
    identity: str | None = None
    """The same from any working folder and under any signature. None for what is only in memory."""
    drivers: tuple[str, ...] = ()
    """For each stacked file, its format."""
    has_palette: bool = False
    notes: tuple[str, ...] = ()

    @property
    def grid(self) -> Grid:
        return self.reader.grid

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.reader.shape

    @property
    def dtype(self) -> np.dtype:
        """Holds every band's values."""
        return np.result_type(*set(self.reader.dtypes))

    @property
    def alpha_bands(self) -> tuple[int, ...]:
        return tuple(index for index, band in enumerate(self.bands) if band.opaque is not None)

    def with_mask(self, mask: Reader, source: "Scene") -> "Scene":
        """`source` is what the mask is read from, whose files this scene then stands on too."""
        return replace(
            self, masks=(*self.masks, mask), files=self.files + source.files, stamps=self.stamps + source.stamps
        )

    def require_unchanged(self) -> None:
        if not are_unchanged(self.files, self.stamps):
            raise ChangedError(f"{self.name} changed while it was being read: run again once it is complete")

    def require_same_grid(self, other: "Scene") -> None:
        if difference := self.grid.difference(other.grid):
            raise InputError(
                f"{other.name} is not on the grid of {self.name} ({difference}): "
                "align it first, with rio warp IN OUT --like REFERENCE or gdalwarp"
            )


def check_limits(name: str, shape: tuple[int, ...]) -> None:
    bands, rows, cols = shape
    if bands > MAX_BANDS or max(rows, cols) > MAX_SIDE or rows * cols > MAX_PIXELS:
        raise InputError(
            f"{name} claims {rows:,} rows, {cols:,} columns and {bands:,} bands, but kmr takes at most "
            f"{MAX_SIDE:,} a side, {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands"
        )
