"""Tell whether a name is a product's, and find the metadata that describes it."""

import contextlib
import importlib
import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.gdal import gdal_session
from kmr.files.remote import forget
from kmr.sources.formats.integrity import check_archive

if TYPE_CHECKING:
    from kmr.sources.missions.mission import Product

LANDSAT_ID = re.compile(r"L[COTEM]0\d_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_\d\d_[A-Z0-9]{2}")
_SENTINEL2_ID = re.compile(r"S2[A-D]_MSIL(1C|2A)_.*")
_SENTINEL2_METADATA = ("MTD_MSIL2A.xml", "MTD_MSIL1C.xml")
_MTL = re.compile(r"(.*)_MTL\.(txt|xml|json)", re.IGNORECASE)
_ARCHIVE = re.compile(r"(.*?)(?:\.SAFE)?\.(zip|tar|tar\.gz|tgz)", re.IGNORECASE)


def read_product(name: str) -> "Product | None":
    """None if the name is not that of a product."""
    if names.is_remote(whole := names.absolute(name)):
        forget(names.outer_file(whole))  # What GDAL remembers may be from an earlier run in this process.
    if not (metadata := metadata_of(name)):
        return None
    base = _base(metadata)
    mission = "sentinel2" if base in _SENTINEL2_METADATA else "landsat" if _MTL.fullmatch(base) else ""
    check_archive(metadata)
    product = importlib.import_module(
        f"kmr.sources.missions.{mission}" if mission else "kmr.sources.drivers.stac"
    ).read_product(metadata)
    # The ID comes from the metadata, and must not lead out of the output folder.
    return replace(product, stem=re.sub(r"[/\0]", "_", product.stem).lstrip(".") or "product")


def metadata_of(name: str) -> str | None:
    """The file that describes the product of this name. Raises if a product plainly lacks it."""
    whole = names.absolute(name)
    base, (path, query) = _base(whole), names.split_query(whole)
    if names.file_of(whole) != whole:
        return None
    if base == "manifest.safe":
        return metadata_of(path.rpartition("/")[0] + query)
    if is_metadata(base) or base.lower().endswith((".json", ".geojson")) or _is_remote_item(whole):
        return whole
    if archive := _ARCHIVE.fullmatch(base):
        prefix = "/vsizip/" if archive[2].lower() == "zip" else "/vsitar/"
        found = _one_of(_members(whole), name)
        return found and f"{prefix}{{{whole}}}/{found}"
    if os.path.isdir(whole):
        found = _one_of(os.listdir(whole), name)
        return found and os.path.join(whole, found)
    if whole.startswith("/vsi") and is_named_like_one(base):
        likely = [f"{base}_MTL.txt", f"{base}_MTL.xml"] if LANDSAT_ID.fullmatch(base) else _SENTINEL2_METADATA
        if found := _one_of([each for each in likely if exists(f"{path.rstrip('/')}/{each}{query}")], name):
            return f"{path.rstrip('/')}/{found}{query}"
    return None


def is_product(name: str) -> bool:
    """From its name, and a look into a local folder."""
    base = _base(names.absolute(name))
    return (
        is_metadata(base)
        or is_named_like_one(base)
        or base.lower().endswith(".json")
        or is_safe_folder(name)
        or holds_product(name)
        or _is_remote_item(names.absolute(name))
    )


def holds_product(path: str) -> bool:
    """Whether a local archive has a product's metadata in it, whatever it has been renamed to."""
    if not (_ARCHIVE.fullmatch(path) and os.path.isfile(path)):
        return False
    with contextlib.suppress(InputError):
        return any(is_metadata(os.path.basename(member)) for member in _members(path))
    return False


def is_metadata(base: str) -> bool:
    return base in _SENTINEL2_METADATA or bool(_MTL.fullmatch(base))


def is_safe_folder(path: str) -> bool:
    """Whatever it has been renamed to."""
    return any(os.path.isfile(os.path.join(path, name)) for name in _SENTINEL2_METADATA)


def is_named_like_one(base: str) -> bool:
    """For a folder or an archive."""
    stem = archive[1] if (archive := _ARCHIVE.fullmatch(base)) else base
    return bool(
        LANDSAT_ID.fullmatch(stem) or (_SENTINEL2_ID.fullmatch(stem) and ("." not in stem or stem.endswith(".SAFE")))
    )


def product_stem(name: str) -> str:
    """Its ID. That is in its name, unless it was renamed or is a STAC item; its metadata may not have arrived."""
    base = _base(names.absolute(name))
    if os.path.exists(name) and not is_named_like_one(base) and not _MTL.fullmatch(base):
        with contextlib.suppress(InputError), gdal_session("no product"):
            if product := read_product(name):
                return product.stem
    if base in _SENTINEL2_METADATA:
        base = _base(names.shown(names.absolute(name)).rpartition("/")[0])
    found = _ARCHIVE.fullmatch(base) or _MTL.fullmatch(base)
    return found[1] if found else re.sub(r"\.(SAFE|json|geojson)$", "", base)


def _base(name: str) -> str:
    return os.path.basename(names.shown(name).rstrip("/"))


def _is_remote_item(whole: str) -> bool:
    """A STAC API's items have no extension."""
    return (
        names.is_remote(whole)
        and bool(re.search(r"/items/[^/]+$", names.shown(whole)))
        and "." not in _base(whole)[-5:]
    )


def _one_of(members: list[str], name: str) -> str | None:
    """The metadata among a folder's or an archive's files. Of an MTL file's three forms, the text is taken."""
    by_product = {}
    for member in sorted(members, key=lambda member: member.lower().endswith(".txt")):
        base = os.path.basename(member)
        if is_metadata(base) and not base.startswith("."):
            by_product[os.path.dirname(member), mtl[1] if (mtl := _MTL.fullmatch(base)) else ""] = member
    if len(by_product) > 1:
        raise InputError(
            f"{names.shown(name)} holds {len(by_product)} products: name one, or use kmr batch on a folder"
        )
    if not by_product and is_named_like_one(_base(name)):
        lack = "its MTL file" if LANDSAT_ID.match(_base(name)) else " or ".join(_SENTINEL2_METADATA)
        raise InputError(f"{names.shown(name)} lacks {lack}")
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
        raise InputError(f"{names.shown(archive)} is truncated or damaged: {str(error).splitlines()[0]}") from error
