"""What a mission's file may say. It subclasses `Mission`, and overrides only what that mission has."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import open_file
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Reader
from kmr.sources.source import Raster, Source

if TYPE_CHECKING:
    from kmr.sources.formats.containers import Container

_MAX_METADATA_BYTES = 256 << 20


class Asset(NamedTuple):
    """A band as metadata lists it. Its type is a guess until its file is opened."""

    band: Band
    file: str
    place: int = 0
    """Among the bands of that file."""
    draw: Callable[[Grid], Reader] | None = None
    """For a file of polygons: how to read it on the grid of the product's first band."""


class Product(NamedTuple):
    stem: str
    metadata: str
    """The file that describes it."""
    about: dict[str, str | None]
    """`kind`, `platform` and `date`, for the summary."""
    assets: Sequence[Asset]
    clouds: Asset | None = None
    """A layer that `kmr.sources.clouds` knows by its name."""


class Item(NamedTuple):
    """What a STAC item says of itself as a whole."""

    id: str
    platform: str
    facts: dict[str, Any]
    file_ending: Callable[[tuple[str, ...]], str | None]
    """Finds the asset whose name ends in one of these."""


class Mission:
    product_id = r"(?!)"
    """A pattern for the name of a product's folder, and of its archive less the extension."""
    metadata_name = r"(?!)"
    """A pattern for the name of a product's metadata. Its first group, if it has one, is the product's ID."""

    def metadata_names(self, product_id: str) -> Sequence[str]:
        """What to ask a server for, in a product's folder."""
        return ()

    def read_product(self, metadata: str) -> Product:
        raise NotImplementedError

    def named(self, bands: Sequence[Band], stem: str) -> list[Band] | None:
        """If a file's stem or its bands' names show this mission: the bands, with what their names then mean."""
        return None

    def listed(self, item: Item, assets: list[Asset]) -> list[Asset] | None:
        """If the STAC item is of this mission: its assets, with what the item leaves unsaid or gets wrong."""
        return None

    def checked(self, source: Source) -> Source | None:
        """If the STAC item is of this mission, and its pixels belie what it says: the item, put right."""
        return None

    def as_cf(self, container: "Container") -> str | None:
        """If the container is of this mission: restate its own conventions as CF's attributes, and return its name."""
        return None

    def decoded(self, raster: Raster) -> Raster | None:
        """If the raster is of this mission, and no scale and offset give its values: with a reader that does."""
        return None


def read_metadata(file: str) -> bytes:
    with open_file(file) as opened:
        if opened.size > _MAX_METADATA_BYTES:
            raise InputError(f"{names.shown(file)} is over 256 MB, so it is no product's metadata")
        return opened.read_at(0, opened.size)


def beside(file: str, relative: str) -> str:
    """A file that metadata names, from that metadata's own folder and under the same signature."""
    path, query = names.split_query(file)
    return f"{path.rpartition('/')[0]}/{relative}{query}"
