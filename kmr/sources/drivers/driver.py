"""What every driver offers, and the place that it is asked about."""

import functools
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import open_file
from kmr.files.sidecars import files_behind
from kmr.files.standins import Location
from kmr.sources.formats import envi
from kmr.sources.source import Source

_COPIED_STARTS = (b"CDF", b"PCIDSK", b"RUU CROSS", b"\x1f\x8b")
"""Classic NetCDF, PCIDSK and PCRaster, whose drivers hide failed reads; and gzip, which cannot be read in parts."""


class Hints(NamedTuple):
    """The options that bear on how a location is opened."""

    axes: str | None = None
    ortho: bool = False
    is_cropped: bool = False
    """Whether only a part is wanted, so that a remote archive is not worth fetching whole."""
    time: int | None = None
    """The index to take along a cube's axis of time."""


class Place:
    """A name that the user gave, taken apart once for all drivers."""

    def __init__(self, name: str) -> None:
        self.name, self.shown, self.whole = name, names.shown(name), names.absolute(name)
        self.file = names.file_of(self.whole)
        self.base = os.path.basename(names.shown(self.file).rstrip("/"))
        self.is_subdataset, self.is_remote = self.file != self.whole, names.is_remote(self.whole)

    @functools.cached_property
    def files(self) -> list[str]:
        """Those on disks and servers that it stands on. What can be no raster is refused."""
        name = self.name
        if not (names.is_virtual(name) or self.is_subdataset or re.match(r"\w{2,}:", name)):
            if os.path.isdir(name) and not self.base.lower().endswith(".zarr"):
                raise InputError(f"{name} is a folder: use kmr batch for many scenes, or --stack for one file per band")
            if not os.path.getsize(name) and os.path.isfile(name):
                raise IncompleteError(f"{name} is empty")
        files = files_behind(self.whole)
        for file in files:
            if not names.is_remote(file) and not os.path.isdir(file):
                open_file(file).close()  # Refuses a pipe, on which GDAL would wait for ever.
        return files

    @functools.cached_property
    def location(self) -> Location:
        """A remote file is fetched whole if GDAL could not be trusted to read it in parts."""
        files, outer = self.files, names.outer_file(self.whole)
        if not self.is_remote:
            return Location(self.whole)
        with open_file(outer) as file:
            if outer != self.file or self.base.lower().endswith((".nc", ".nc4")):
                return Location(self.whole, is_copied=True)
            if envi.is_header(outer) or envi.header_of(outer):
                return Location(self.whole)
            hides_sidecars = "?" in outer and outer in files[:1] and len(files) > 1  # GDAL seeks none when signed.
            return Location(self.whole, hides_sidecars or file.read_at(0, 16).startswith(_COPIED_STARTS))


class Driver:
    """Opens one kind of location. Each method answers "not mine" unless it is overridden."""

    def open_place(self, place: Place, hints: Hints) -> Source | None:
        """For a file, a folder or a URL."""
        return None

    def open_object(self, given: Any, hints: Hints) -> Source | None:
        """For an object in memory."""
        return None

    def open_dates(self, given: Any, hints: Hints) -> list[Source] | None:
        """For a `Place` or an object that may hold several dates: a source for each."""
        return None

    def is_product(self, place: Place) -> bool:
        """Whether the name stands for several files that are one scene. It asks no server, and opens no raster."""
        return False

    def product_stem(self, place: Place) -> str:
        """What that product's outputs are named after, even if its metadata has yet to arrive."""
        raise NotImplementedError

    def metadata_of(self, place: Place) -> str | None:
        """The file that describes that product."""
        return place.whole

    def loose_products(self, folder: str, listed: Sequence[str]) -> dict[str, set[str]]:
        """For products whose files lie loose among those `listed`: the name of each one's metadata, and its files'."""
        return {}
