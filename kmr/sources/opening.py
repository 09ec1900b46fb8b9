"""From whatever the user gave to a source. `segment` and `batch` both go by the one list of drivers here."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from kmr.errors import IncompleteError, InputError, UsageError
from kmr.files.gdal import gdal_session
from kmr.sources.drivers.arrays import ArrayDriver
from kmr.sources.drivers.cube import CubeDriver
from kmr.sources.drivers.driver import Driver, Hints, Place
from kmr.sources.drivers.product import ProductDriver
from kmr.sources.drivers.raster import RasterDriver
from kmr.sources.drivers.stac import StacDriver
from kmr.sources.missions.known import decoded_by_mission, named_by_mission
from kmr.sources.source import Raster, Source

_OF_ONE_RASTER: tuple[Driver, ...] = ArrayDriver(), CubeDriver(), RasterDriver()
DRIVERS: tuple[Driver, ...] = ProductDriver(), StacDriver(), *_OF_ONE_RASTER
"""They are asked in this order. The last takes whatever GDAL opens."""


def open_source(given: Any, hints: Hints) -> Source:
    """A file, a product, an open dataset or an array, from its metadata alone."""
    return decoded_by_mission(_opened(given, hints, DRIVERS))


def open_raster(given: Any) -> Raster:
    """One file or array whose values need not be spectra, such as a mask or a map."""
    source = _opened(given, Hints(), _OF_ONE_RASTER)
    return replace(source.layers[0].open(), bands=tuple(source.bands))


def product_driver(path: str) -> tuple[Driver, Place] | None:
    """If the path is a product's: its driver, and the path as that takes it."""
    place = Place(path)
    return next(((driver, place) for driver in DRIVERS if driver.is_product(place)), None)


def _opened(given: Any, hints: Hints, drivers: Sequence[Driver]) -> Source:
    if isinstance(given, list | tuple):
        raise UsageError("expected one raster or array, not a list")
    if isinstance(given, str | os.PathLike):
        place = Place(os.fspath(given))
        try:
            with gdal_session(f"cannot read {place.shown}", IncompleteError, place.name):
                source = next(filter(None, (driver.open_place(place, hints) for driver in drivers)), None)
        except OSError as error:
            raise InputError(f"cannot read {error.filename or place.name}: {error.strerror}") from error
    else:
        source = next(filter(None, (driver.open_object(given, hints) for driver in drivers)), None)
    if not source:
        raise InputError(f"expected a path, an open rasterio dataset or an array, not {given!r:.80}")
    return source.with_bands(named_by_mission(source.bands, source.origin.stem))
