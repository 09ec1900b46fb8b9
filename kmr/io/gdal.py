"""How kmr talks to GDAL: its settings, its errors, and its virtual files."""

import contextlib
import ctypes
import functools
import logging
import os
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import rasterio
import rasterio._base
from rasterio._err import CPLE_BaseError
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from kmr.errors import InputError, KmrError
from kmr.kernels.records import Array

_SETTINGS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,  # A truncated JPEG would read as grey.
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,  # That path reads a truncated PNG without an error.
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": False,  # Never write beside an input.
    "GDAL_ONE_BIG_READ": False,  # That path reads a short raw file as zeros.
    "RAW_CHECK_FILE_SIZE": False,  # kmr's own check is exact, and names the cause.
}
_opening = threading.Lock()


@contextlib.contextmanager
def gdal_session(failure: str, error: type[KmrError] = InputError, **settings: Any) -> Iterator[None]:
    """Run GDAL calls with kmr's settings, and turn its errors into one line that starts with `failure`."""
    try:
        is_set = rasterio.env.hasenv() and (_SETTINGS | settings).items() <= rasterio.env.getenv().items()
        with contextlib.nullcontext() if is_set else rasterio.Env.from_defaults(**_SETTINGS, **settings):
            yield
    except (RasterioError, CPLE_BaseError, UnicodeError) as caught:
        cause: BaseException = caught
        while cause.__cause__ is not None:
            cause = cause.__cause__
        raise error(without_secrets(f"{failure}: {cause}")) from caught


@contextlib.contextmanager
def complaints() -> Iterator[list[str]]:
    """Collect GDAL's warnings, which rasterio only logs."""
    heard: list[str] = []
    handler, logger = logging.Handler(logging.WARNING), logging.getLogger("rasterio")
    handler.emit = lambda record: heard.append(record.getMessage())  # type: ignore[method-assign]
    logger.addHandler(handler)
    try:
        yield heard
    finally:
        logger.removeHandler(handler)


def open_dataset(name: str | os.PathLike, mode: str = "r", **options: Any) -> Any:
    """`rasterio.open`, but a raster without georeferencing is no cause for a warning."""
    with _opening, warnings.catch_warnings():
        warnings.simplefilter("ignore", NotGeoreferencedWarning)
        # rasterio would take a relative name such as `zip:1.tif` for a URL.
        return rasterio.open(os.path.abspath(name) if os.path.lexists(name) else name, mode, **options)


def without_secrets(text: str) -> str:
    """Signed URLs carry credentials, which must reach no log or summary."""
    return re.sub(r"(://[^\s?'\"]*|/vsi\w+)\?[^\s'\"]*", r"\1", re.sub(r"://[^/\s@]*@", "://", text))


def is_virtual(name: str) -> bool:
    return name.startswith("/vsi") or ("://" in name and not os.path.lexists(name))


@functools.cache
def _library() -> Any:
    """GDAL's public C functions, from the copy that rasterio has loaded."""
    library = ctypes.CDLL(rasterio._base.__file__)
    library.VSIFOpenL.restype = library.CPLZLibInflate.restype = ctypes.c_void_p
    library.VSIFTellL.restype = ctypes.c_uint64
    return library


def inflate(packed: Array, out: Array) -> int:
    """The bytes written to `out`, or 0 if `packed` is damaged. GDAL's libdeflate is twice as fast as Python's zlib."""
    written = ctypes.c_size_t()
    sizes = ctypes.c_size_t(packed.nbytes), ctypes.c_size_t(out.nbytes)
    succeeded = _library().CPLZLibInflate(packed.ctypes, sizes[0], out.ctypes, sizes[1], ctypes.byref(written))
    return written.value if succeeded else 0


def virtual_file(name: str, head: int = 0) -> tuple[int, bytes] | None:
    """The size and first bytes of a file that only GDAL can open. rasterio has no call for this."""
    library = _library()
    handle = ctypes.c_void_p(library.VSIFOpenL(os.fsencode(name), b"rb"))
    if not handle:
        return None
    buffer = ctypes.create_string_buffer(head)
    count = library.VSIFReadL(buffer, ctypes.c_size_t(1), ctypes.c_size_t(head), handle)
    library.VSIFSeekL(handle, ctypes.c_uint64(0), os.SEEK_END)
    size = library.VSIFTellL(handle)
    library.VSIFCloseL(handle)
    return size, buffer.raw[:count]
