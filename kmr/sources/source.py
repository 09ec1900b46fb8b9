"""What opening a location gives: a raster, or a source, whose bands may lie in many rasters."""

import enum
import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kmr.errors import InputError, listed
from kmr.files import names
from kmr.files.stamps import Stamp, are_unchanged, stamp_file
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
        self.name, self.subdatasets = name, [names.shown(subdataset) for subdataset in subdatasets]
        advice = "name one of its subdatasets, which kmr info lists, or --stack several"
        super().__init__(f"{name} is a container: {advice}: {listed(self.subdatasets, 20)}")


class Origin(NamedTuple):
    """Where pixels come from: all that messages, summaries and batches need to know of it."""

    name: str
    """As the user gave it, less any credentials."""
    stem: str
    """What its outputs are named after."""
    files: tuple[str, ...] = ()
    """All that it stands on, on disks and servers."""
    stamps: tuple[Stamp, ...] = ()
    """What those files were like when they were opened."""
    identity: str | None = None
    """The same from any working folder and under any signature. None for what is only in memory."""
    drivers: tuple[str, ...] = ()
    """For each file that the user named, its format."""
    product: dict[str, str | None] | None = None
    """A satellite product's `kind`, `platform` and `date`."""
    is_lossy: bool = False
    notes: tuple[str, ...] = ()
    subdatasets: tuple[str, ...] = ()
    """If its bands are the variables of a container, their names."""
    date: str | None = None
    """When it was taken, in the words of a file's own metadata. A product's is in `product`."""
    locations: tuple[list[str], ...] = ()
    """What the user named, so that it can be opened again: for a scene, or for each date of a change."""

    @classmethod
    def of_several(cls, parts: Sequence["Origin"], fallback: str, verb: str) -> "Origin":
        """Named for all of them, as LC08_SR is for LC08_SR_B2 and LC08_SR_B3, or else by `fallback`."""
        words = zip(*(re.split(r"(?=[_.\- ])", part.stem) for part in parts), strict=False)
        shared = "".join(same[0] for same in itertools.takewhile(lambda each: len(set(each)) == 1, words))
        return (
            parts[0]
            .including(*parts[1:])
            ._replace(
                name=f"{parts[0].name} (+{len(parts) - 1} {verb})",
                stem=shared or fallback,
                identity=parts[0].identity if all(part.identity for part in parts) else None,
                drivers=tuple(driver for part in parts for driver in part.drivers),
            )
        )

    def including(self, *others: "Origin") -> "Origin":
        """The same, standing on the others' files too, and with their notes."""
        stamps = {file: stamp for each in (self, *others) for file, stamp in zip(each.files, each.stamps, strict=True)}
        notes = dict.fromkeys(note for each in (self, *others) for note in each.notes)
        return self._replace(files=tuple(stamps), stamps=tuple(stamps.values()), notes=tuple(notes))

    def standing_on(self, *files: str) -> "Origin":
        """The same, with these files too, as they are now."""
        return self.including(Origin("", "", files, tuple(map(stamp_file, files))))

    def noting(self, *notes: str) -> "Origin":
        return self._replace(notes=self.notes + notes)

    def require_unchanged(self) -> None:
        if not are_unchanged(self.files, self.stamps):
            raise ChangedError(f"{self.name} changed while it was being read: run again once it is complete")


class Meaning(enum.Enum):
    """What the values of a mask's one band say. 0 always leaves a pixel out."""

    KEPT = enum.auto()
    """Any other value keeps it."""
    CLEAR = enum.auto()
    """The same, but some of what it leaves out is cloud."""
    SKY = enum.auto()
    """`clouds.CLOUD` leaves it out too, and counts it as clouded. `clouds.CLEAR` keeps it."""


class Mask(NamedTuple):
    reader: Reader
    """On any grid, until the scene's own is settled."""
    meaning: Meaning = Meaning.KEPT
    name: str = ""
    """Of the file that it is read from, which must cover the scene. Empty if what it does not cover is left out."""


@dataclass(frozen=True)
class Raster:
    """Bands on one grid. It holds nothing open, so it can be pickled."""

    origin: Origin
    bands: tuple[Band, ...]
    reader: Reader
    gaps: Reader | None = None
    """Non-zero where the file's own mask hides a band. It has a band for each band, or one for all."""
    masks: tuple[Mask, ...] = ()
    """Each leaves pixels out of all bands."""

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def files(self) -> tuple[str, ...]:
        return self.origin.files

    @property
    def grid(self) -> Grid:
        return self.reader.grid

    @property
    def shape(self) -> tuple[int, int, int]:
        return self.reader.shape

    @property
    def alpha_bands(self) -> tuple[int, ...]:
        return tuple(index for index, band in enumerate(self.bands) if band.opaque is not None)

    def require_same_grid(self, other: "Raster") -> None:
        if difference := self.grid.difference(other.grid):
            raise InputError(
                f"{other.name} is not on the grid of {self.name} ({difference}): "
                "align it first, with rio warp IN OUT --like REFERENCE or gdalwarp"
            )


class Layer(NamedTuple):
    """One band of a source, and where its pixels are."""

    band: Band
    """What metadata says of it. The raster fills in what that leaves open, such as its type."""
    open: Callable[[], Raster]
    """Opens its file on the first call, so that a download of some of a product's bands will do."""
    place: int = 0
    """Among that raster's bands."""


@dataclass(frozen=True)
class Source:
    origin: Origin
    layers: tuple[Layer, ...]
    clouds: Layer | None = None
    """A product's own layer of clouds, which masks it by default."""
    is_delivered: bool = False
    """Whether it is a product whose metadata lists its files."""

    @classmethod
    def of(cls, raster: Raster) -> "Source":
        def whole() -> Raster:
            return raster

        return cls(raster.origin, tuple(Layer(band, whole, place) for place, band in enumerate(raster.bands)))

    @property
    def bands(self) -> list[Band]:
        return [layer.band for layer in self.layers]

    def with_bands(self, bands: Sequence[Band]) -> "Source":
        """The same pixels, described otherwise."""
        pairs = zip(self.layers, bands, strict=True)
        return replace(self, layers=tuple(Layer(band, layer.open, layer.place) for layer, band in pairs))


def check_limits(name: str, shape: tuple[int, ...]) -> None:
    bands, rows, cols = shape
    if bands > MAX_BANDS or max(rows, cols) > MAX_SIDE or rows * cols > MAX_PIXELS:
        raise InputError(
            f"{name} claims {rows:,} rows, {cols:,} columns and {bands:,} bands, but kmr takes at most "
            f"{MAX_SIDE:,} a side, {MAX_PIXELS:,} pixels and {MAX_BANDS:,} bands"
        )
