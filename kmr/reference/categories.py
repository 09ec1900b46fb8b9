"""The names that a raster gives to its values."""

import contextlib
import json
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any
from xml.etree import ElementTree

import rasterio.shutil
from rasterio.io import MemoryFile

from kmr.errors import InputError, require_extra
from kmr.files.gdal import gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.sources.bands import to_number
from kmr.sources.formats import envi
from kmr.sources.source import Raster

NAMES_TAG = "CLASS_NAMES"
"""A band's tag in which kmr keeps a legend's names, as a JSON list."""
_NAME_COLUMNS = (r"class_?names?|label", r"class|.*name|.*cover.*|.*class.*", r"(?!.*(colou?r|hex|rgb)).*")
"""Of an attribute table's columns of text, from the likeliest to hold the names."""


def category_names(scene: Raster) -> dict[int, str]:
    """From an ENVI header, a list of categories, kmr's own tag or an attribute table. Empty if it has none."""
    file = next((name for name in scene.files if not envi.is_header(name)), None)
    names = (_in_header(file) or _known_to_gdal(file) or _in_arcgis_table(file)) if file else {}
    names = {value: name.strip() for value, name in names.items() if isinstance(name, str) and name.strip()}
    if any("\N{REPLACEMENT CHARACTER}" in name for name in names.values()):
        raise InputError(f"the names of the classes of {scene.name} are not UTF-8: save them as UTF-8")
    return names


def _in_header(file: str) -> dict[int, str]:
    """GDAL's sidecar comes first, since a header cannot hold every name as it is."""
    header = None if os.path.isfile(f"{file}.aux.xml") and _has_categories(f"{file}.aux.xml") else envi.header_of(file)
    listed = header.fields.get("class names", "").strip("{} ") if header else ""
    return dict(enumerate(listed.split(","))) if listed else {}


def _has_categories(sidecar: str) -> bool:
    try:
        return ElementTree.parse(sidecar).find("PAMRasterBand/CategoryNames") is not None
    except ElementTree.ParseError as error:
        raise InputError(f"{sidecar} is damaged, or is not UTF-8: {error}") from error


def _known_to_gdal(file: str) -> dict[int, str]:
    """rasterio has no call for categories or attribute tables, but a VRT of the file states both."""
    location, band = Location(file), ElementTree.Element("none")
    with contextlib.suppress(InputError), gdal_session("no names"), MemoryFile(ext=".vrt") as memory:
        with open_dataset(location.opened) as dataset:
            rasterio.shutil.copy(dataset, memory.name, driver="VRT")
        band = ElementTree.fromstring(memory.read().decode(errors="replace")).findall("VRTRasterBand")[0]
    if categories := [each.text or "" for each in band.iterfind("CategoryNames/Category")]:
        return dict(enumerate(categories))
    with contextlib.suppress(ValueError, TypeError):
        return dict(enumerate(json.loads(band.findtext(f"Metadata/MDI[@key='{NAMES_TAG}']", ""))))
    rows = [[cell.text or "" for cell in row] for row in band.iterfind("GDALRasterAttributeTable/Row")]
    titles = [each.text or "" for each in band.iterfind("GDALRasterAttributeTable/FieldDefn/Name")]
    return _in_table(dict(zip(titles, zip(*rows, strict=True), strict=False)))


def _in_arcgis_table(file: str) -> dict[int, str]:
    if not os.path.isfile(path := f"{file}.vat.dbf"):
        return {}
    require_extra("polygons", os.path.basename(path))
    from kmr.sources.vectors.layers import Layer, members_of

    with members_of(path) as (member,):
        layer = Layer(member.path)
        rows = [row for batch in layer.batches() for row in zip(*(each.to_pylist() for each in batch), strict=True)]
        return _in_table(dict(zip(layer.describe()["fields"], zip(*rows, strict=True), strict=False)))


def _in_table(columns: Mapping[str, Sequence[Any]]) -> dict[int, str]:
    """Without a column of values, a row's number is its value."""
    texts = [
        title for title, cells in columns.items() if any(re.search(r"[^\W\de]", str(cell or "")) for cell in cells)
    ]
    likely = (title for pattern in _NAME_COLUMNS for title in texts if re.fullmatch(pattern, title, re.IGNORECASE))
    if (title := next(likely, None)) is None:
        return {}
    keys = [key for key in columns if re.fullmatch(r"(pixel[_ ]?)?value|code|min", key, re.IGNORECASE)]
    values = [to_number(str(cell)) for cell in columns[keys[0]]] if keys else range(len(columns[title]))
    return {int(value): name for value, name in zip(values, columns[title], strict=True) if value % 1 == 0}
