"""Satellite products as they are delivered: a folder, an archive, or a metadata file among loose bands."""

import contextlib
import functools
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import gdal_session
from kmr.files.remote import forget
from kmr.platform.system import slashed
from kmr.sources.drivers.driver import Driver, Hints, Place
from kmr.sources.drivers.raster import open_by_gdal
from kmr.sources.formats.integrity import check_archive
from kmr.sources.missions.known import missions
from kmr.sources.missions.mission import Asset, Mission, Product
from kmr.sources.source import Layer, Origin, Raster, Source

_ARCHIVE = re.compile(r"(.*?)(?:\.SAFE)?\.(zip|tar|tar\.gz|tgz)", re.IGNORECASE)
_PLAIN_RASTERS = (".tif", ".tiff", ".img", ".hdr", ".jp2")


class ProductDriver(Driver):
    def open_place(self, place: Place, hints: Hints) -> Source | None:
        if place.base.lower().endswith(_PLAIN_RASTERS):
            return None
        if place.is_remote:
            forget(names.outer_file(place.whole))  # What GDAL remembers may be from an earlier run in this process.
        if not (product := self._read(place)):
            return None
        source = product_source(product, place, hints)
        if not place.is_subdataset:
            return source
        return replace(Source.of(open_by_gdal(place, hints)), clouds=source.clouds)  # Some of its bands, by GDAL.

    def is_product(self, place: Place) -> bool:
        if place.is_subdataset or place.base.lower().endswith(_PLAIN_RASTERS):
            return False
        if _described_by(place.base) or _named_for(place.base):
            return True
        with contextlib.suppress(InputError, OSError):  # It may have been renamed.
            if os.path.isdir(place.whole):
                # Metadata that bears a product's ID may lie loose among other products.
                return any((found := _described_by(name)) and not found[1] for name in os.listdir(place.whole))
            if _ARCHIVE.fullmatch(place.base) and os.path.isfile(place.whole):
                return any(_described_by(os.path.basename(member)) for member in _members(place.whole))
        return False

    def product_stem(self, place: Place) -> str:
        base, described = place.base, _described_by(place.base)
        if described and described[1]:
            return described[1]
        if os.path.exists(place.whole) and not _named_for(base):
            with contextlib.suppress(InputError), gdal_session("no product"):
                if product := self._read(place):
                    return safe_stem(product.stem)
        if described:
            base = os.path.basename(os.path.dirname(names.shown(place.whole)))
        return archive[1] if (archive := _ARCHIVE.fullmatch(base)) else base.removesuffix(".SAFE")

    def metadata_of(self, place: Place) -> str | None:
        """Raises if what is named like a product has none."""
        file, (path, query) = place.file, names.split_query(place.file)
        if place.base == "manifest.safe":
            return self.metadata_of(Place(path.rpartition("/")[0] + query))
        if _described_by(place.base):
            return file
        if archive := _ARCHIVE.fullmatch(place.base):
            found = _one_of(_members(file), place)
            return found and f"/vsi{'zip' if archive[2].lower() == 'zip' else 'tar'}/{{{file}}}/{found}"
        if os.path.isdir(file):
            # Unpacking a zip into a folder of its own name puts the product one folder down.
            inner = [name for name in os.listdir(file) if _named_for(name) and _named_for(place.base)]
            folder = os.path.join(file, *[name for name in inner if os.path.isdir(os.path.join(file, name))][:1])
            found = _one_of(os.listdir(folder), place)
            return found and slashed(os.path.join(folder, found))
        if file.startswith("/vsi") and (mission := _named_for(place.base)):
            inside = {name: f"{path.rstrip('/')}/{name}{query}" for name in mission.metadata_names(place.base)}
            return inside.get(_one_of([name for name in inside if exists(inside[name])], place) or "")
        return None

    def loose_products(self, folder: str, listed: Sequence[str]) -> dict[str, set[str]]:
        described = ((_described_by(name), name) for name in sorted(listed, key=_is_preferred))
        by_id = {found[1]: name for found, name in described if found and found[1] and _named_for(found[1])}
        return {name: {each for each in listed if each.startswith(f"{own}_")} for own, name in by_id.items()}

    def _read(self, place: Place) -> Product | None:
        if not (metadata := self.metadata_of(place)):
            return None
        check_archive(metadata)
        described = _described_by(Place(metadata).base)
        return described and described[0].read_product(metadata)


def product_source(product: Product, place: Place, hints: Hints) -> Source:
    """Each of its files is opened when a band in it is first needed."""
    shown = place.shown.rstrip("/")

    @functools.cache
    def opened(file: str) -> Raster | None:
        if names.is_remote(file) and names.outer_file(file) != names.outer_file(product.metadata):
            forget(file)
        with gdal_session(f"cannot read {names.shown(file)}", IncompleteError, file):
            return open_by_gdal(Place(file), hints._replace(axes=None), is_of_product=True) if exists(file) else None

    def raster_of(asset: Asset) -> Raster:
        if asset.draw:
            origin = Origin(names.shown(asset.file), "clouds").standing_on(names.outer_file(asset.file))
            return Raster(origin, (asset.band,), asset.draw(raster_of(first).grid))
        if not (raster := opened(asset.file)):
            raise IncompleteError(f"{shown} lacks {Place(asset.file).base}, which holds {asset.band.name}")
        if asset.place >= len(raster.bands):
            raise InputError(f"{raster.name} has fewer bands than {shown} says")
        return raster

    def layer_of(asset: Asset) -> Layer:
        return Layer(asset.band, functools.partial(raster_of, asset), asset.place)

    first = next((asset for asset in product.assets if asset.band.is_default), product.assets[0])
    origin = Origin(shown, safe_stem(product.stem), identity=names.identity(place.name), product=product.about)
    origin = origin.standing_on(names.outer_file(product.metadata))
    clouds = product.clouds and layer_of(product.clouds)
    return Source(origin, tuple(map(layer_of, product.assets)), clouds, is_delivered=True)


def safe_stem(product_id: str) -> str:
    """An ID comes from metadata, and must not lead out of the output folder."""
    return names.allowed(product_id).lstrip(".") or "product"


def _described_by(name: str) -> tuple[Mission, str | None] | None:
    """If a file's name is that of a product's metadata: the mission, and the product's ID if the name holds it."""
    found = ((mission, re.fullmatch(mission.metadata_name, name)) for mission in missions())
    return next(((mission, (*match.groups(), None)[0]) for mission, match in found if match), None)


def _named_for(name: str) -> Mission | None:
    """The mission after whose products a folder or an archive is named."""
    stem = archive[1] if (archive := _ARCHIVE.fullmatch(name)) else name
    return next((mission for mission in missions() if re.fullmatch(mission.product_id, stem)), None)


def _is_preferred(name: str) -> bool:
    """Where metadata comes in several forms, the text is taken."""
    return name.lower().endswith(".txt")


def _one_of(members: list[str], place: Place) -> str | None:
    """The metadata among a folder's or an archive's files."""
    by_product = {}
    for member in sorted(members, key=_is_preferred):
        folder, base = os.path.split(member)
        if (described := _described_by(base)) and not base.startswith("."):
            by_product[folder, described[1]] = member
    if len(by_product) > 1:
        raise InputError(f"{place.shown} holds {len(by_product)} products: name one, or use kmr batch on a folder")
    if not by_product and (mission := _named_for(place.base)):
        stem = archive[1] if (archive := _ARCHIVE.fullmatch(place.base)) else place.base
        raise IncompleteError(f"{place.shown} lacks {' or '.join(mission.metadata_names(stem))}")
    return next(iter(by_product.values()), None)


def _members(archive: str) -> list[str]:
    import tarfile
    import zipfile

    try:
        with open_file(archive) as file:
            if names.shown(archive).lower().endswith(".zip"):
                with zipfile.ZipFile(file) as opened:
                    return opened.namelist()
            with tarfile.open(fileobj=file) as packed:
                return [name.removeprefix("./") for name in packed.getnames()]
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError) as error:
        cause = str(error).splitlines()[0]
        raise IncompleteError(f"{names.shown(archive)} is truncated or damaged: {cause}") from error
