"""The style with which QGIS opens a GeoPackage of regions: a legend's names and colours."""

import contextlib
import sqlite3
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from kmr.model.legend import Legend

_TABLE = """CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT, f_table_schema TEXT, f_table_name TEXT,
    f_geometry_column TEXT, styleName TEXT, styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT, ui TEXT, update_time DATETIME)"""
_CONTENTS = "INSERT INTO gpkg_contents (table_name, data_type, identifier) VALUES (?1, 'attributes', ?1)"
_STYLE = "INSERT INTO layer_styles VALUES (1, '', '', 'regions', 'geom', 'kmr', ?, '', 1, '', '', NULL, NULL)"


def add_style(path: Path, legend: Legend) -> None:
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(_TABLE)
        database.execute(_CONTENTS, ["layer_styles"])
        database.execute(_STYLE, [_as_qml(legend)])


def _as_qml(legend: Legend) -> str:
    root = Element("qgis", version="3.28.0", styleCategories="Symbology")
    renderer = SubElement(root, "renderer-v2", type="categorizedSymbol", attr="class")
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for value in range(1, len(legend.names)):
        SubElement(
            categories, "category", value=str(value), symbol=str(value), label=legend.names[value], render="true"
        )
        layer = SubElement(
            SubElement(symbols, "symbol", type="fill", name=str(value)), "layer", {"class": "SimpleFill"}
        )
        options = SubElement(layer, "Option", type="Map")
        fill = ",".join(map(str, (*legend.colours[value], 255)))
        for name, setting in {"color": fill, "outline_color": "0,0,0,70", "outline_width": "0"}.items():
            SubElement(options, "Option", type="QString", name=name, value=setting)
    return tostring(root, "unicode")
