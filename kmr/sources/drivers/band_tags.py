"""What GDAL's metadata and an ENVI header say of a raster's bands."""

import math
import re
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from rasterio.enums import ColorInterp

from kmr.sources.band_names import name_in_file
from kmr.sources.bands import Band, Role, band_dtypes, to_nanometres, to_number
from kmr.sources.formats import envi

T = TypeVar("T")
_DATE_TAGS = r"(acquisition|sensing|product_start)[_ ]?(date_?time|date|time)|(date_)?acquired|date(time)?"
_ROLES_BY_UNITS = {"db": Role.RADAR, "k": Role.THERMAL, "kelvin": Role.THERMAL}


def describe_bands(dataset: Any, header: envi.Header | None, stem: str) -> tuple[Band, ...]:
    """`stem` is the file's, which names a lone band that has no name of its own."""
    count = dataset.count
    tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in dataset.indexes]
    listed = {key: header.numbers(key) if header else None for key in ("bbl", "wavelength", "reflectance scale factor")}
    marks = listed["bbl"] or [to_number(band.get("bbl", "1")) for band in tags]
    is_sound = len(marks) == count and not any(map(math.isnan, marks))
    wavelengths = listed["wavelength"] if len(listed["wavelength"] or ()) == count else None
    units = header.fields.get("wavelength units", "") if header else dataset.tags().get("wavelength_units", "")
    factor = (listed["reflectance scale factor"] or [1.0])[0]
    # GDAL's Sentinel-2 driver gives the scale and offset only as tags.
    quantification = dataset.get_tag_item("BOA_QUANTIFICATION_VALUE") if dataset.driver == "SENTINEL2" else None
    quantification = quantification or (dataset.driver == "SENTINEL2" and dataset.get_tag_item("QUANTIFICATION_VALUE"))
    bands, dataset_units = [], unless_garbled(lambda: dataset.units, [None] * count)
    titles = unless_garbled(lambda: dataset.descriptions, [None] * count)
    columns = band_dtypes(dataset), dataset.nodatavals, dataset.colorinterp, titles, dataset.scales
    for index, (dtype, nodata, role, name, scale, offset) in enumerate(zip(*columns, dataset.offsets, strict=True)):
        wavelength = wavelengths[index] if wavelengths else to_number(tags[index].get("wavelength", ""))
        nanometres = to_nanometres(wavelength, tags[index].get("wavelength_units", units))
        if nanometres is None and (text := dataset.get_tag_item("CENTRAL_WAVELENGTH_UM", "IMAGERY", index + 1)):
            nanometres = to_nanometres(to_number(text), "um")
        opaque = _opaque(dataset, index + 1) if role == ColorInterp.alpha else None
        good = marks[index] != 0 if is_sound else None
        if quantification:
            scale = 1 / float(quantification)
            offset = scale * float(tags[index].get("boa_add_offset", tags[index].get("radio_add_offset", 0)))
        scale = scale / factor if factor > 0 else scale
        # A scale of 0 is a writer's way of stating none.
        scale, offset = (scale, offset) if math.isfinite(scale * offset) and scale else (1.0, 0.0)
        name = tags[index].get("bandname") or name or (name_in_file(stem) if count == 1 else None)
        measured = _ROLES_BY_UNITS.get((dataset_units[index] or "").lower(), Role.UNKNOWN)
        band = Band(dtype, nodata, good, opaque, name, nanometres, scale, offset, shown_as=role.name, role=measured)
        bands.append(band)
    return tuple(bands)


def date_of(dataset: Any, header: envi.Header | None) -> str | None:
    """TIFFTAG_DATETIME is passed over, since most programs put there when they wrote the file."""
    tags: dict[str, str] = unless_garbled(lambda: {**dataset.tags(), **(header.fields if header else {})}, {})
    return next((value for key, value in tags.items() if re.fullmatch(_DATE_TAGS, key.lower())), None)


def _opaque(dataset: Any, band: int) -> float:
    dtype, bits = np.dtype(dataset.dtypes[band - 1]), dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", band)
    return 1.0 if dtype.kind == "f" else 2 ** int(bits) - 1 if bits else int(np.iinfo(dtype).max)


def unless_garbled(read: Callable[[], T], default: T) -> T:
    """rasterio refuses names and tags that are not UTF-8. The pixels do not depend on them."""
    try:
        return read()
    except UnicodeDecodeError:
        return default
