"""Windows. The rest of kmr imports these functions from `system`, and `posix` says what each is for."""

import sys

assert sys.platform == "win32"  # So that mypy passes over this file elsewhere.

import _winapi
import contextlib
import ctypes
import functools
import glob
import msvcrt
import os
import re
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from ctypes import c_int64, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

FORBIDDEN_IN_NAMES = '/\0\\:*?"<>|'
STOP_SIGNAL = signal.SIGBREAK
IGNORED_BY_CHILDREN = signal.SIGINT, signal.SIGBREAK
_LONGEST_CALL = 1 << 30
_LONGEST_NAME, _LONGEST_SHORT_PATH = 255, 259
_PATIENCE_SECONDS = 2
"""Virus scanners and indexers open new files for a moment."""
_READ, _WRITE, _DELETE = 0x80000000, 0x40000000, 0x10000
_SHARE_NOTHING, _SHARE_ALL_BUT_WRITING, _SHARE_ALL = 0, 5, 7
_OPEN_EXISTING, _OPEN_ALWAYS = 3, 4
_MAY_BE_A_FOLDER, _DELETE_ON_CLOSE = 0x02000000, 0x04000000
_SHARING_VIOLATION, _END_OF_FILE = 32, 38
_END_OF_FILE_INFO = 6
_kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
_kernel32.CreateFileW.restype = _kernel32.GetModuleHandleW.restype = c_void_p


class _Overlapped(ctypes.Structure):
    _fields_ = ("status", c_void_p), ("done", c_void_p), ("offset", c_uint64), ("event", c_void_p)


class _MemoryStatus(ctypes.Structure):
    _fields_ = ("size", c_uint32), ("load", c_uint32), ("total", c_uint64), ("free", c_uint64), ("rest", c_uint64 * 5)


def _last_error() -> OSError:
    return ctypes.WinError(ctypes.get_last_error())


@contextlib.contextmanager
def _handle(path: str | Path, access: int, sharing: int, mode: int = _OPEN_EXISTING, flags: int = 0) -> Iterator[Any]:
    handle = _kernel32.CreateFileW(str(path), c_uint32(access), sharing, None, mode, flags, None)
    if handle == c_void_p(-1).value:
        error = _last_error()
        raise BlockingIOError if error.winerror == _SHARING_VIOLATION else error
    try:
        yield c_void_p(handle)
    finally:
        _winapi.CloseHandle(handle)


def _patiently(call: Callable[[], Any]) -> Any:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(PermissionError, BlockingIOError):
            return call()
        time.sleep(0.05)
    return call()


def open_without_waiting(path: str) -> int:
    return os.open(path, os.O_RDONLY | os.O_BINARY)


def read_into(descriptor: int, target: Any, offset: int) -> None:
    _transfer(_kernel32.ReadFile, descriptor, target, offset)


def write_from(descriptor: int, source: Any, offset: int) -> None:
    _transfer(_kernel32.WriteFile, descriptor, source, offset)


def _transfer(function: Any, descriptor: int, array: Any, offset: int) -> None:
    """Each call carries its own position, so threads can share the file."""
    handle, address, done, count = c_void_p(msvcrt.get_osfhandle(descriptor)), array.ctypes.data, 0, c_uint32()
    while done < len(array):
        size, place = min(len(array) - done, _LONGEST_CALL), _Overlapped(offset=offset + done)
        is_done = function(handle, c_void_p(address + done), size, ctypes.byref(count), ctypes.byref(place))
        if not is_done and ctypes.get_last_error() != _END_OF_FILE:
            raise _last_error()
        if not count.value:
            raise OSError(0, "the file shrank while it was being read")
        done += count.value


def reserve_space(descriptor: int, offset: int, size: int) -> None:
    """NTFS sets the space aside. `os.ftruncate` would also write zeros to all of it."""
    handle, end = c_void_p(msvcrt.get_osfhandle(descriptor)), c_int64(offset + size)
    if not _kernel32.SetFileInformationByHandle(handle, _END_OF_FILE_INFO, ctypes.byref(end), ctypes.sizeof(end)):
        raise _last_error()


def flush(*paths: Path) -> None:
    """Not through `os.open`: opening a file as text for writing cuts off a last byte of 26."""

    def flush_one(path: Path) -> None:
        with _handle(path, _WRITE, _SHARE_ALL, flags=_MAY_BE_A_FOLDER) as handle:
            if not _kernel32.FlushFileBuffers(handle):
                raise _last_error()

    for path in paths:
        if path.is_dir():
            with contextlib.suppress(OSError):  # Only some file systems can.
                flush_one(path)
        else:
            _patiently(functools.partial(flush_one, path))


def is_too_long(path: Path) -> bool:
    """Whole paths are limited too, unless the machine has long paths switched on."""
    ask = getattr(ctypes.WinDLL("ntdll"), "RtlAreLongPathsEnabled", None)
    is_limited = not (ask and ask() & 0xFF) and not str(path).startswith("\\\\?\\")
    return len(path.name) > _LONGEST_NAME or (is_limited and len(os.path.abspath(path)) > _LONGEST_SHORT_PATH)


def obstacle_to_replacing(path: Path) -> str | None:
    def hold_alone() -> None:
        with _handle(path, _READ | _DELETE, _SHARE_NOTHING):
            pass

    if os.path.exists(path) and not os.access(path, os.W_OK):
        return "is read-only: clear that, or choose another output with -o"
    try:
        _patiently(hold_alone)
    except BlockingIOError:
        return "is open in another program: close it there"
    except PermissionError:
        return "is not yours to replace: choose another output with -o"
    except FileNotFoundError:
        pass
    return None


def move(source: Path, target: Path) -> None:
    _patiently(lambda: os.replace(source, target))


def remove(path: Path) -> None:
    _patiently(lambda: os.unlink(path))


def make_link(target: str | Path, link: str | Path) -> None:
    """It takes a privilege that most users lack. But only a very odd name needs it."""
    os.symlink(target, link, os.path.isdir(target))


def is_never_a_uri(path: str) -> bool:
    return path[1:2] == ":" and ".zip!" not in path


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """The lock is to have the file open, unshared. It goes when it is closed, even by its holder's death."""
    with contextlib.ExitStack() as stack:

        def take() -> None:
            stack.enter_context(_handle(path, _READ | _WRITE | _DELETE, _SHARE_NOTHING, _OPEN_ALWAYS, _DELETE_ON_CLOSE))

        try:
            take()
        except PermissionError:  # Access is denied to a file that is being deleted.
            _patiently(take)
        yield


def is_open_for_writing(path: str) -> bool:
    try:
        with _handle(path, _READ, _SHARE_ALL_BUT_WRITING):
            return False
    except OSError as error:
        return isinstance(error, BlockingIOError)


def users_cache() -> Path:
    return Path(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~/AppData/Local"))


def write_privately(path: Path, content: bytes) -> None:
    """A file takes its rights from its folder, and a user's own folders are private."""
    with open(path, "xb") as file:
        file.write(content)


def is_anyones_to_write(path: Path) -> bool:
    """A file's mode says nothing of that here."""
    return False


def machine_memory() -> int:
    status = _MemoryStatus(size=ctypes.sizeof(_MemoryStatus))
    if not _kernel32.GlobalMemoryStatusEx(ctypes.byref(status)):
        raise _last_error()
    return status.free


def address_space_limit() -> int | None:
    return None


def on_fork(**handlers: Callable[[], Any]) -> None:
    """There are no forks."""


def linked_gdal(extension: str) -> Any:
    """By the name in the module: gdal.dll under conda, and one with a hash in a wheel. pyogrio has its own."""
    for name in re.findall(rb"\b\w*gdal[\w.-]*\.dll", Path(extension).read_bytes(), re.IGNORECASE):
        if handle := _kernel32.GetModuleHandleW(name.decode()):
            return ctypes.CDLL(name.decode(), handle=handle)
    raise OSError(0, "rasterio has not loaded GDAL as a DLL: install it with pip or from conda-forge")


def command_line(words: Sequence[str]) -> str:
    """Double quotes serve both cmd and PowerShell."""
    return " ".join(
        word if re.fullmatch(r"[\w./:=-]+", word) else '"{}"'.format(word.replace('"', '""')) for word in words
    )


def expand_wildcards(arguments: list[str]) -> list[str]:
    """As a POSIX shell would, for `*`, `?` and a leading `~`. Brackets stay, since they are common in real names."""
    expanded = []
    for argument in map(os.path.expanduser, arguments):
        is_pattern = re.search(r"[*?]", argument) and "://" not in argument and not argument.startswith("-")
        matches = glob.glob(argument.replace("[", "[[]"), recursive=True) if is_pattern else []
        expanded += sorted(matches) or [argument]
    return expanded
