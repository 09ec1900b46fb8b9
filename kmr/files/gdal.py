"""How kmr talks to GDAL: its settings, its errors and its threads."""

import contextlib
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from kmr.errors import InputError, KmrError
from kmr.platform.host import SharedSetting, ignoring_warnings
from kmr.platform.libgdal import libgdal
from kmr.platform.system import on_fork
from kmr.redaction import without_secrets

_SETTINGS = {
    "GDAL_NUM_THREADS": "1",  # On GDAL's own threads, a failed read raises nothing. kmr reads on its own.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",  # A truncated JPEG would read as grey.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",  # That path reads a truncated PNG without an error.
    "GDAL_ONE_BIG_READ": "NO",  # That path reads a short raw file as zeros.
    "GTIFF_IGNORE_READ_ERRORS": "NO",
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": "NO",  # Never write beside an input.
    "RAW_CHECK_FILE_SIZE": "NO",  # kmr's own check is exact, and names the cause.
}
GDAL_ERRORS = RasterioError, CPLE_BaseError, UnicodeError, SystemError
"""The last is how rasterio reports a failure that GDAL does not explain."""
block_cache = SharedSetting(lambda: libgdal().GDALGetCacheMax64(), lambda size: libgdal().GDALSetCacheMax64(size), sum)
"""The bytes of decoded tiles that GDAL keeps."""
_thread = threading.local()
_is_forked = False


@contextlib.contextmanager
def gdal_session(failure: str, error: type[KmrError] = InputError, source: str = "") -> Iterator[None]:
    """Run GDAL calls with kmr's settings, and turn its errors into one line that starts with `failure`.

    `source` is the name that GDAL was given, whose credentials are then kept out of that line.
    """
    try:
        with contextlib.nullcontext() if getattr(_thread, "has_session", False) else _outermost_session():
            yield
    except GDAL_ERRORS as caught:
        cause = root_cause(caught)
        safe = without_secrets(cause, source)
        raise error(f"{failure}: {safe}") from (caught if safe == cause and "?" not in source else None)


@contextlib.contextmanager
def _outermost_session() -> Iterator[None]:
    environment = contextlib.nullcontext() if rasterio.env.hasenv() else rasterio.Env.from_defaults()
    with environment, gdal_settings(_SETTINGS):
        _thread.has_session = True
        try:
            yield
        finally:
            _thread.has_session = False


@contextlib.contextmanager
def gdal_settings(settings: dict[str, str]) -> Iterator[None]:
    """For this thread alone. On the main thread, `rasterio.Env` would set them for the host's threads too."""
    library = libgdal()
    before = {name: library.CPLGetThreadLocalConfigOption(name.encode(), None) for name in settings}
    try:
        for name, value in settings.items():
            library.CPLSetThreadLocalConfigOption(name.encode(), value.encode())
        yield
    finally:
        for name, old in before.items():
            library.CPLSetThreadLocalConfigOption(name.encode(), old)


def root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return str(error)


@contextlib.contextmanager
def complaints() -> Iterator[list[str]]:
    """Collect the warnings that GDAL gives on this thread, which rasterio only logs."""
    heard: list[str] = []
    thread, handler, logger = threading.get_ident(), logging.Handler(logging.WARNING), logging.getLogger("rasterio")
    handler.addFilter(lambda record: threading.get_ident() == thread)
    handler.emit = lambda record: heard.append(record.getMessage())  # type: ignore[method-assign]
    logger.addHandler(handler)
    try:
        yield heard
    finally:
        logger.removeHandler(handler)


def open_dataset(name: str | os.PathLike, mode: str = "r", **options: Any) -> Any:
    """`rasterio.open`, but a raster without georeferencing is no cause for a warning."""
    with ignoring_warnings(NotGeoreferencedWarning):
        # rasterio would take a relative name such as `zip:1.tif` for a URL.
        return rasterio.open(os.path.abspath(name) if os.path.lexists(name) else name, mode, **options)


def compression_threads(wanted: int) -> int:
    """A forked child has GDAL's thread pool but none of its threads, and would wait for them for ever."""
    return 1 if _is_forked else wanted


def _after_fork() -> None:
    global _is_forked
    _is_forked = True


on_fork(after_in_child=_after_fork)
