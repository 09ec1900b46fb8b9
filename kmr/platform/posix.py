"""Linux and macOS. The rest of kmr imports these functions from `system`."""

import sys

assert sys.platform != "win32"  # So that mypy passes over this file there.

import contextlib
import ctypes
import errno
import fcntl
import glob
import os
import resource
import shlex
import signal
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

FORBIDDEN_IN_NAMES = "/\0"
STOP_SIGNAL = signal.SIGTERM
"""How a scheduler or a user asks a process to stop, besides Ctrl-C."""
IGNORED_BY_CHILDREN = signal.SIGINT, signal.SIGIO
"""Their parent decides when they stop. SIGIO is sent if a writer arrives while `is_open_for_writing` holds a lease."""
_LONGEST_CALL = 1 << 30
"""macOS refuses to read or write 2 GB at once."""
_NOT_OFFERED = errno.EINVAL, errno.ENOTSUP, errno.ENOTTY
_HOST_VM_INFO64, _HOST_VM_INFO64_COUNT = 4, 38


def open_without_waiting(path: str) -> int:
    """For reading. A plain open of a pipe would wait for its writer."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_into(descriptor: int, target: Any, offset: int) -> None:
    """Fill a flat array of bytes from an open file, which threads may share."""
    while len(target):
        count = os.preadv(descriptor, [target[:_LONGEST_CALL].data], offset)
        if not count:
            raise OSError(0, "the file shrank while it was being read")
        target, offset = target[count:], offset + count


def write_from(descriptor: int, source: Any, offset: int) -> None:
    """Write all of a flat array of bytes."""
    written = 0
    while written < len(source):
        written += os.pwrite(descriptor, source[written : written + _LONGEST_CALL].data, offset + written)


def reserve_space(descriptor: int, offset: int, size: int) -> None:
    """So that a full disk shows now, and not as a bus error in a mapped write."""
    if sys.platform == "darwin":
        os.ftruncate(descriptor, offset + size)
    else:
        os.posix_fallocate(descriptor, offset, size)


def flush(*paths: Path) -> None:
    """Wait until files, or folders' entries, are on one disk. A full disk on NFS may show only now."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            # There, fsync only hands data to the drive, which may reorder it. This empties the drive's whole cache.
            if sys.platform == "darwin" and path is paths[-1]:
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
        except OSError as error:
            if error.errno not in _NOT_OFFERED:  # Some file systems cannot, above all for a folder.
                raise
        finally:
            os.close(descriptor)


def is_too_long(path: Path) -> bool:
    """Whether no file can have this name. Its folder exists."""
    return len(os.fsencode(path.name)) > os.pathconf(path.parent, "PC_NAME_MAX")


def obstacle_to_replacing(path: Path) -> str | None:
    """Why an existing file cannot be replaced or removed now, and what to do. Here, open files can be."""
    return None


def move(source: Path, target: Path) -> None:
    """Atomically, in place of any file that is there."""
    os.replace(source, target)


def remove(path: Path) -> None:
    os.unlink(path)


def make_link(target: str | Path, link: str | Path) -> None:
    os.symlink(target, link)


def is_never_a_uri(path: str) -> bool:
    """Whether libraries take an absolute path as it stands, whatever marks it holds."""
    return False


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock, whose file exists only meanwhile. The kernel drops it if its holder dies.

    Raises BlockingIOError if another process has it, and FileNotFoundError if the last holder has just removed it.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some cluster file systems have no locks, and a run goes ahead there without one.
            if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                raise
        if not os.path.samestat(os.stat(path), os.fstat(descriptor)):
            raise FileNotFoundError
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
    finally:
        os.close(descriptor)


def is_open_for_writing(path: str) -> bool:
    """Linux tells a file's owner, by refusing a read lease. That catches a copy that has stalled."""
    if not hasattr(fcntl, "F_SETLEASE") or not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        try:
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except BlockingIOError:
            return _has_local_writer(os.fstat(file.fileno()))
    return False


def _has_local_writer(wanted: os.stat_result) -> bool:
    """NFS refuses leases for other reasons too, so look for the writer."""
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with contextlib.suppress(OSError):
            if os.lstat(link).st_mode & stat.S_IWUSR and os.path.samestat(os.stat(link), wanted):
                return True
    return False


def users_cache() -> Path:
    """Not absolute if there is no home folder."""
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def write_privately(path: Path, content: bytes) -> None:
    """A new file that only its owner may change, whatever the umask."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644), "wb") as file:
        file.write(content)


def is_anyones_to_write(path: Path) -> bool:
    return bool(path.stat().st_mode & stat.S_IWOTH)


def machine_memory() -> int:
    """Bytes. On Linux it is all of it, since `limits` reads how much is free. On macOS it is what is free or idle."""
    pages = os.sysconf("SC_PHYS_PAGES")
    if sys.platform == "darwin":
        system, counts = ctypes.CDLL("/usr/lib/libSystem.B.dylib"), (ctypes.c_uint32 * _HOST_VM_INFO64_COUNT)()
        size = ctypes.c_uint32(len(counts))
        if not system.host_statistics64(system.mach_host_self(), _HOST_VM_INFO64, counts, ctypes.byref(size)):
            free, _, inactive = counts[:3]
            pages = free + inactive
    return pages * os.sysconf("SC_PAGE_SIZE")


def address_space_limit() -> int | None:
    """What `ulimit -v` or `ulimit -d` allows. Mapped files and reserved stacks count against it."""
    limits = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def on_fork(**handlers: Callable[[], Any]) -> None:
    """As `os.register_at_fork`."""
    os.register_at_fork(**handlers)


def linked_gdal(extension: str) -> Any:
    """The GDAL that this loaded extension module uses. A search for a symbol goes on into what a library links to."""
    return ctypes.CDLL(extension)


def command_line(words: Sequence[str]) -> str:
    """For a user to paste into a shell."""
    return shlex.join(words)


def expand_wildcards(arguments: list[str]) -> list[str]:
    """The shell has done that."""
    return arguments
