"""Points and polygons: for areas, references and objects alike. Start at `reading`. It needs the `polygons` extra."""

import os
import re
from typing import TYPE_CHECKING, Any

from kmr.engine.memory import MEGABYTE, Need, requiring
from kmr.errors import require_extra
from kmr.options import Resources
from kmr.platform.limits import available_memory

if TYPE_CHECKING:
    from kmr.sources.vectors.reading import ChooseField, Vectors

LIBRARIES = Need(resident=130 * MEGABYTE, address_space=400 * MEGABYTE)
"""pyogrio, with a GDAL of its own, and Arrow and shapely."""
TEXT_TABLES = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xlsm", ".ods")
SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".gdb", ".tab")
SUFFIXES += (".mif", ".sqlite", ".zip", ".xls", *TEXT_TABLES, *SPREADSHEETS)  # type: ignore[assignment]
_WITH_LAYER = re.compile(rf"(.+(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::|\|layername=)(.+)", re.IGNORECASE)


def split_layer(name: str) -> tuple[str, str | None]:
    """`farm.gpkg:fields` as the file and the layer. QGIS's `farm.gpkg|layername=fields` is the same."""
    found = None if os.path.lexists(name) else _WITH_LAYER.fullmatch(name)
    return (found[1], found[2]) if found else (name.rstrip("/"), None)


def holds_vectors(source: Any) -> bool:
    """Whether a file's name or an object is one of points or polygons, and not of a raster."""
    if isinstance(source, str | os.PathLike):
        return split_layer(os.fspath(source))[0].lower().endswith(SUFFIXES)
    return type(source).__module__.partition(".")[0] in ("geopandas", "pandas", "shapely")


def read(source: Any, option: str, resources: Resources, taken: Need, choose: "ChooseField | None" = None) -> "Vectors":
    """`read_vectors`, loaded only now. It is refused up front unless it fits beside what the program has `taken`."""
    require_extra("polygons", option)
    from kmr.sources.vectors.reading import read_vectors

    return read_vectors(source, requiring(resources.memory or available_memory(), taken + LIBRARIES), choose)
