"""A scene: bands on one grid, a reader for their pixels, and the masks that hide some of them."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kmr.errors import InputError
from kmr.files import names
from kmr.files.stamps import Stamp, are_unchanged
from kmr.options import MAX_BANDS
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Reader

MAX_SIDE = 1_000_000
MAX_PIXELS = 1 << 36


class ChangedError(InputError):
    """An input is still being written."""


class ContainerError(InputError):
    """The file holds several rasters."""

    def __init__(self, name: str, subdatasets: list[str]) -> None:
        self.name = name
        self.subdatasets = subdatasets = [names.shown(subdataset) for subdataset in subdatasets]
        listed = ", ".join(subdatasets[:20]) + ", ... (kmr info lists all)" * (len(subdatasets) > 20)
        super().__init__(f"{name} is a container: name one of its subdatasets, or --stack several: {listed}")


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
    is_lossy: bool = False
    notes: tuple[str, ...] = ()
    product: dict[str, str | None] | None = None
    """A satellite product's `kind`, `platform` and `date`."""
    is_reflectance: bool = False
    """Whether centers and means are reported after scale and offset, as a product's are, and not as stored."""
    masks_clouds: bool = False
    cloud_masks: tuple[int, ...] = ()
    """Which of `masks` hide clouds. If one hides more than those, a second band of it hides the rest alone."""
    finds_fill: bool = True
    """Whether to look for fill that is not declared."""
    chosen: tuple[int, ...] | None = None
    """The bands, from 0, that `--bands` or a model asks for. They override the band rules."""
    picture: tuple[Reader, tuple[int, ...]] | None = None
    """For a preview: a reader on the same grid, and its bands to show as red, green and blue."""
    conversions: dict[int, tuple[float, float]] = field(default_factory=dict)
    """By band, the gain and shift to the stored units of a model, or of a fit's first scene."""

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


def joined(parts: Sequence[Scene], fallback: str, verb: str) -> Scene:
    """The first of several scenes, but named for all and standing on the files of all."""
    words = zip(*(re.split(r"(?=[_.\- ])", part.stem) for part in parts), strict=False)
    shared = "".join(same[0] for same in itertools.takewhile(lambda each: len(set(each)) == 1, words))
    return replace(
        parts[0],
        name=f"{parts[0].name} (+{len(parts) - 1} {verb})",
        stem=shared or fallback,  # LC08_SR for LC08_SR_B2 and LC08_SR_B3.
        files=tuple(file for part in parts for file in part.files),
        stamps=[stamp for part in parts for stamp in part.stamps],
        identity=parts[0].identity if all(part.identity for part in parts) else None,
        drivers=tuple(driver for part in parts for driver in part.drivers),
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )


def check_limits(name: str, shape: tuple[int, ...]) -> None:
    bands, rows, cols = shape
    if bands > MAX_BANDS or max(rows, cols) > MAX_SIDE or rows * cols > MAX_PIXELS:
        raise InputError(
            f"{name} claims {rows:,} rows, {cols:,} columns and {bands:,} bands, but kmr takes at most "
            f"{MAX_SIDE:,} a side, {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands"
        )
