"""The bytes of a file on a disk, in an archive or on a server. A read gives all that was asked for, or raises."""

import bisect
import contextlib
import ctypes
import io
import os
import stat
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.gdal import gdal_session
from kmr.files.remote import MissingError, NetworkFault, with_retries
from kmr.platform.libgdal import libgdal
from kmr.platform.system import open_without_waiting, read_into
from kmr.redaction import without_secrets

_SAMPLE_BYTES = 16_384
"""Also the least that GDAL fetches and keeps. Longer reads go past its cache, which would read ahead."""
_LONGEST_REQUEST = 16 << 20
_CUT = "the connection failed or the reply was cut short"
_LONGEST_GAP = 1024
"""Bytes between two wanted ranges that are cheaper to fetch than a second request."""
_STORE_ERRORS, _BAD_CREDENTIALS = 5, (9, 10)
"""Of GDAL's numbers for errors in files: the first that an object store gives, and those for wrong or missing keys."""


class File(io.RawIOBase):
    """Read by position. It is a binary stream too, for libraries that take one."""

    name: str
    size: int
    _position = 0

    def read_into(self, target: Array, offset: int) -> None:
        """Fill a flat array of bytes."""
        raise NotImplementedError

    def read_at(self, offset: int, count: int) -> bytes:
        target = np.empty(max(0, min(count, self.size - offset)), np.uint8)
        self.read_into(target, offset)
        return target.tobytes()

    def prefetched(self, offsets: Array, sizes: Array) -> "File":
        """A file from which these ranges are quick to read, in any order."""
        return self

    def preload(self, offset: int, count: int) -> None:
        """Fetch bytes that GDAL is about to ask a server for, so that it finds them in its cache."""

    def require_size(self, needed: int) -> None:
        if self.size < needed:
            raise IncompleteError(
                f"{names.shown(self.name)} is truncated: it holds {self.size:,} bytes of the {needed:,} that its "
                "header describes"
            )

    def sample_checksum(self) -> int:
        """Of the start, the middle and the end, which is enough to tell that a file was replaced or blanked."""
        starts = {0, self.size // 2, max(0, self.size - _SAMPLE_BYTES)} if self.size > 4 * _SAMPLE_BYTES else None
        parts = [self.read_at(start, _SAMPLE_BYTES) for start in sorted(starts or range(0, self.size, _SAMPLE_BYTES))]
        return zlib.crc32(b"".join(parts))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self.size)[whence])
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = np.frombuffer(buffer, np.uint8)[: max(0, self.size - self._position)]
        self.read_into(target, self._position)
        self._position += len(target)
        return len(target)


class LocalFile(File):
    def __init__(self, path: str) -> None:
        self.name, self._descriptor = path, -1
        try:
            self._descriptor = open_without_waiting(path)
        except OSError as error:
            kind = MissingError if isinstance(error, FileNotFoundError) else InputError
            raise kind(f"cannot read {path}: {error.strerror}") from error
        status = os.fstat(self._descriptor)
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"{path} is a pipe, a device or a folder, but kmr needs a file that it can read twice")
        self.size = status.st_size

    def fileno(self) -> int:
        return self._descriptor

    def read_into(self, target: Array, offset: int) -> None:
        try:
            read_into(self._descriptor, target, offset)
        except OSError as error:
            raise InputError(f"cannot read {self.name}: {error.strerror}") from error

    def close(self) -> None:
        if self._descriptor >= 0:
            os.close(self._descriptor)
        self._descriptor = -1
        super().close()


class VirtualFile(File):
    """Through GDAL's /vsi file systems, with whatever credentials and proxy GDAL has been given."""

    def __init__(self, name: str) -> None:
        self.name, self._handle, self._is_remote = name, None, names.is_remote(name)
        self._attempt(lambda: None)

    def read_into(self, target: Array, offset: int) -> None:
        for start in range(0, len(target), _LONGEST_REQUEST):
            self._attempt(self._read, target[start : start + _LONGEST_REQUEST], offset + start)

    def prefetched(self, offsets: Array, sizes: Array) -> File:
        return _Ranges(self, offsets, sizes)

    def preload(self, offset: int, count: int) -> None:
        for start in range(offset, offset + count, _SAMPLE_BYTES) if self._is_remote else ():
            self.read_at(start, min(_SAMPLE_BYTES, offset + count - start))

    def version(self) -> str | None:
        """What the server says of this version of the file: its ETag, or else the time of its last change."""

        def ask() -> str | None:
            headers = libgdal().VSIGetFileMetadata(os.fsencode(self.name), b"HEADERS", None)
            length, ranged, tag, time = (
                libgdal().CSLFetchNameValue(headers, key)
                for key in (b"Content-Length", b"Content-Range", b"ETag", b"Last-Modified")
            )
            libgdal().CSLDestroy(headers)
            if self.name.startswith("/vsicurl/http") and not (ranged or tag or time or length == b"%d" % self.size):
                raise NetworkFault("the server did not describe the file")
            return (tag or time or b"").decode(errors="replace") or None

        return self._attempt(ask)

    def close(self) -> None:
        self._close_handle()
        super().close()

    def _attempt(self, call: Any, *arguments: Any) -> Any:
        def once() -> Any:
            try:
                if not self._handle:
                    self._open()
                return call(*arguments)
            except NetworkFault:
                self._close_handle()
                raise

        with gdal_session(f"cannot read {names.shown(self.name)}", source=self.name):
            return with_retries(self.name, once)

    def _open(self) -> None:
        library = libgdal()
        library.VSIErrorReset()
        self._handle = library.VSIFOpenExL(os.fsencode(self.name), b"rb", True)
        if not self._handle and self._is_remote:
            raise self._refusal()
        if not self._handle:
            raise MissingError(f"cannot read {self.name}: there is no such file, or its archive is damaged")
        library.VSIFSeekL(self._handle, 0, os.SEEK_END)
        size = library.VSIFTellL(self._handle)
        if size != self.__dict__.setdefault("size", size):
            raise InputError(f"{names.shown(self.name)} changed while it was being read")

    def _refusal(self) -> Exception:
        """Why a remote file has just failed to open."""
        library = libgdal()
        kind, cause = library.VSIGetLastErrorNo(), library.VSIGetLastErrorMsg().decode(errors="replace")
        if kind in _BAD_CREDENTIALS:
            return InputError(f"cannot read {names.shown(self.name)}: {without_secrets(cause, self.name)}")
        if kind >= _STORE_ERRORS:
            # GDAL passes on an object store's words without their status. Asked again, it gives that from its cache.
            library.VSIErrorReset()
            if handle := library.VSIFOpenExL(os.fsencode(self.name), b"rb", True):
                library.VSIFCloseL(handle)
            cause += f" ({library.VSIGetLastErrorMsg().decode(errors='replace')})"
        return NetworkFault(cause or "the server did not answer")

    def _read(self, target: Array, offset: int) -> None:
        library, address, count = libgdal(), target.ctypes.data, len(target)
        library.CPLErrorReset()
        if self._is_remote and count > _SAMPLE_BYTES:
            # GDAL joins the two halves into one request, for exactly these bytes.
            half = count // 2
            addresses, offsets = (
                (ctypes.c_void_p * 2)(address, address + half),
                (ctypes.c_uint64 * 2)(offset, offset + half),
            )
            sizes = (ctypes.c_size_t * 2)(half, count - half)
            if library.VSIFReadMultiRangeL(2, addresses, offsets, sizes, self._handle) == 0:
                return
            if b"response_code=200" not in (cause := library.CPLGetLastErrorMsg()):
                raise NetworkFault(cause.decode(errors="replace") if b"code=4" in cause or b"code=5" in cause else _CUT)
        library.VSIFSeekL(self._handle, offset, os.SEEK_SET)
        if library.VSIFReadL(address, 1, count, self._handle) != count:
            if self._is_remote:
                raise NetworkFault(library.CPLGetLastErrorMsg().decode(errors="replace") or _CUT)
            raise IncompleteError(f"{self.name} is truncated or damaged: the bytes from {offset:,} do not unpack")

    def _close_handle(self) -> None:
        if self._handle:
            libgdal().VSIFCloseL(self._handle)
        self._handle = None


class _Ranges(File):
    """Ranges of another file, read once and in as few pieces as they allow."""

    def __init__(self, file: File, offsets: Array, sizes: Array) -> None:
        self.name, self.size = file.name, file.size
        order = np.argsort(offsets, axis=None)
        starts, stops = offsets.ravel()[order], np.maximum.accumulate((offsets + sizes).ravel()[order])
        is_first = np.append(True, starts[1:] > stops[:-1] + _LONGEST_GAP)
        self._starts = starts[is_first].tolist()
        self._pieces = [np.empty(size, np.uint8) for size in stops[np.roll(is_first, -1)] - starts[is_first]]
        for start, piece in zip(self._starts, self._pieces, strict=True):
            file.read_into(piece, start)

    def read_into(self, target: Array, offset: int) -> None:
        index = bisect.bisect(self._starts, offset) - 1
        target[:] = self._pieces[index][offset - self._starts[index] :][: len(target)]


def open_file(name: str) -> File:
    return VirtualFile(name) if name.startswith("/vsi") else LocalFile(name)


def exists(name: str) -> bool:
    """Whether it is a file. Raises if a server cannot say."""
    if not name.startswith("/vsi"):
        return os.path.isfile(name)
    with contextlib.suppress(MissingError), open_file(name):
        return True
    return False


def read_in_parts(file: File, size: int = _LONGEST_REQUEST) -> Iterator[bytes]:
    """The whole file, a part at a time."""
    return (file.read_at(offset, size) for offset in range(0, file.size, size))
