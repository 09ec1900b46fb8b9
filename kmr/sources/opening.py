"""From whatever the user gave to a source. `segment` and `batch` both go by the one list of drivers here."""

import contextlib
import os
from collections.abc import Iterator, Sequence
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


def open_dates(given: Any, hints: Hints) -> list[Source]:
    """As `open_source`, but with a source for each date of a STAC collection, or of a cube with an axis of time."""
    with _opening(given) as what:
        is_product = isinstance(what, Place) and ProductDriver().is_product(what)
        sources = None if is_product else next(filter(None, (each.open_dates(what, hints) for each in DRIVERS)), None)
    return [decoded_by_mission(_named(each)) for each in sources] if sources else [open_source(given, hints)]


def open_raster(given: Any) -> Raster:
    """One file or array whose values need not be spectra, such as a mask or a map."""
    source = _opened(given, Hints(), _OF_ONE_RASTER)
    return replace(source.layers[0].open(), bands=tuple(source.bands))


def product_driver(path: str) -> tuple[Driver, Place] | None:
    """If the path is a product's: its driver, and the path as that takes it."""
    place = Place(path)
    return next(((driver, place) for driver in DRIVERS if driver.is_product(place)), None)


def _opened(given: Any, hints: Hints, drivers: Sequence[Driver]) -> Source:
    with _opening(given) as what:
        openers = (each.open_place if isinstance(what, Place) else each.open_object for each in drivers)
        source = next(filter(None, (opener(what, hints) for opener in openers)), None)
    if not source:
        raise InputError(f"expected a path, an open rasterio dataset or an array, not {given!r:.80}")
    return _named(source)


@contextlib.contextmanager
def _opening(given: Any) -> Iterator[Any]:
    """Yields what drivers take: a `Place` for a name, and else the object itself."""
    if isinstance(given, list | tuple):
        raise UsageError("expected one raster or array, not a list")
    if not isinstance(given, str | os.PathLike):
        yield given
        return
    place = Place(os.fspath(given))
    try:
        with gdal_session(f"cannot read {place.shown}", IncompleteError, place.name):
            yield place
    except OSError as error:
        raise InputError(f"cannot read {error.filename or place.name}: {error.strerror}") from error


def _named(source: Source) -> Source:
    return source.with_bands(named_by_mission(source.bands, source.origin.stem))
