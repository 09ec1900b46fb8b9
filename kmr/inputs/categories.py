"""The names that a raster gives to its values."""

import contextlib
import json
import os
from xml.etree import ElementTree

from kmr.errors import InputError
from kmr.files.gdal import gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.inputs.formats import envi
from kmr.inputs.scene import Scene

NAMES_TAG = "CLASS_NAMES"
"""A band's tag in which kmr keeps a legend's names, as a JSON list."""


def category_names(scene: Scene) -> dict[int, str]:
    """From GDAL's sidecar, kmr's own tag, or an ENVI header. Empty if it has none."""
    file = next((name for name in scene.files if not envi.is_header(name)), None)
    names = (_in_sidecar(file) or _in_tag(file) or _in_header(file)) if file else []
    return {value: name.strip() for value, name in enumerate(names) if isinstance(name, str) and name.strip()}


def _in_sidecar(file: str) -> list[str]:
    if not os.path.isfile(sidecar := f"{file}.aux.xml"):
        return []
    try:
        return [each.text or "" for each in ElementTree.parse(sidecar).iterfind("PAMRasterBand/CategoryNames/Category")]
    except ElementTree.ParseError as error:
        raise InputError(f"{sidecar} is damaged: {error}") from error


def _in_tag(file: str) -> list[str]:
    with contextlib.suppress(InputError, ValueError, TypeError):
        location = Location(file)
        with gdal_session("no tag"), open_dataset(location.opened) as dataset:
            return list(json.loads(dataset.tags(1).get(NAMES_TAG, "[]")))
    return []


def _in_header(file: str) -> list[str]:
    header = envi.header_of(file)
    return header.fields.get("class names", "").strip("{} ").split(",") if header else []
