"""What a raster's metadata says of each band."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from rasterio.enums import ColorInterp

from kmr.engine.blocks import kernel_dtype
from kmr.inputs.formats import envi

T = TypeVar("T")
_NANOMETRES = {"nm": 1, "nanometer": 1, "nanometre": 1, "um": 1e3, "µm": 1e3, "micron": 1e3, "micrometer": 1e3}
_NANOMETRES |= {"micrometre": 1e3, "mm": 1e6, "millimeter": 1e6, "angstrom": 0.1}
_NANOMETRES["\N{REPLACEMENT CHARACTER}m"] = 1e3  # A micro sign that was not saved as UTF-8.


@dataclass(frozen=True)
class Band:
    dtype: str
    nodata: float | None = None
    good: bool | None = True
    """None where the bad-band list cannot be read."""
    opaque: float | None = None
    """For a band tagged alpha, the value that means opaque."""
    name: str | None = None
    wavelength: float | None = None
    """Nanometres."""
    scale: float | None = None
    offset: float | None = None
    """None for an array, which cannot say."""


def band_dtypes(dataset: Any) -> tuple[str, ...]:
    """The types that the kernels will see."""
    return tuple(kernel_dtype(np.dtype(dtype)).name for dtype in dataset.dtypes)


def unless_garbled(read: Callable[[], T], default: T) -> T:
    """rasterio refuses names and tags that are not UTF-8. The pixels do not depend on them."""
    try:
        return read()
    except UnicodeDecodeError:
        return default


def describe_bands(dataset: Any, header: envi.Header | None) -> tuple[Band, ...]:
    count = dataset.count
    tags = [{key.lower(): value for key, value in dataset.tags(index).items()} for index in dataset.indexes]
    listed = {key: header.numbers(key) if header else None for key in ("bbl", "wavelength", "reflectance scale factor")}
    marks = listed["bbl"] or [envi.to_number(band.get("bbl", "1")) for band in tags]
    is_sound = len(marks) == count and not any(map(math.isnan, marks))
    wavelengths = listed["wavelength"] if len(listed["wavelength"] or ()) == count else None
    units = header.fields.get("wavelength units", "") if header else dataset.tags().get("wavelength_units", "")
    factor = (listed["reflectance scale factor"] or [1.0])[0]
    bands = []
    titles = unless_garbled(lambda: dataset.descriptions, [None] * count)
    columns = band_dtypes(dataset), dataset.nodatavals, dataset.colorinterp, titles, dataset.scales
    for index, (dtype, nodata, role, name, scale, offset) in enumerate(zip(*columns, dataset.offsets, strict=True)):
        wavelength = wavelengths[index] if wavelengths else envi.to_number(tags[index].get("wavelength", ""))
        nanometres = _nanometres(wavelength, tags[index].get("wavelength_units", units))
        if nanometres is None and (text := dataset.get_tag_item("CENTRAL_WAVELENGTH_UM", "IMAGERY", index + 1)):
            nanometres = _nanometres(envi.to_number(text), "um")
        opaque = _opaque(dataset, index + 1) if role == ColorInterp.alpha else None
        good = marks[index] != 0 if is_sound else None
        bands.append(
            Band(dtype, nodata, good, opaque, name, nanometres, scale / factor if factor > 0 else scale, offset)
        )
    return tuple(bands)


def _opaque(dataset: Any, band: int) -> float:
    dtype, bits = np.dtype(dataset.dtypes[band - 1]), dataset.get_tag_item("NBITS", "IMAGE_STRUCTURE", band)
    return 1.0 if dtype.kind == "f" else 2 ** int(bits) - 1 if bits else int(np.iinfo(dtype).max)


def _nanometres(value: float, units: str) -> float | None:
    units = units.strip().lower().removesuffix("s")
    # No optical band is below 100 nm or above 100 micrometres, so the number alone tells the two apart.
    factor = _NANOMETRES.get(units) if units not in ("", "unknown") else 1e3 if value < 100 else 1
    return round(value * factor, 6) if factor and 0 < value < math.inf else None
