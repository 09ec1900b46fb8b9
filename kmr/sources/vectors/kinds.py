"""Tell points and polygons from rasters, without loading the libraries that read them."""

import os
import re
from typing import Any

TEXT_TABLES = (".csv", ".tsv", ".txt")
SPREADSHEETS = (".xlsx", ".xlsm", ".ods")
SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".geojsonl", ".fgb", ".kml", ".kmz", ".gml", ".gpx", ".gdb", ".tab")
SUFFIXES += (".mif", ".sqlite", ".zip", ".xls", *TEXT_TABLES, *SPREADSHEETS)  # type: ignore[assignment]
_WITH_LAYER = re.compile(rf"(.+(?:{'|'.join(map(re.escape, SUFFIXES))}))(?::|\|layername=)(.+)", re.IGNORECASE)


def split_layer(name: str) -> tuple[str, str | None]:
    """`farm.gpkg:fields` as the file and the layer. QGIS's `farm.gpkg|layername=fields` is the same."""
    found = None if os.path.lexists(name) else _WITH_LAYER.fullmatch(name)
    return (found[1], found[2]) if found else (name.rstrip("/" + os.sep), None)


def holds_vectors(source: Any) -> bool:
    """Whether a file's name or an object is one of points or polygons, and not of a raster."""
    if isinstance(source, str | os.PathLike):
        return split_layer(os.fspath(source))[0].lower().endswith(SUFFIXES)
    return type(source).__module__.partition(".")[0] in ("geopandas", "pandas", "shapely")
