"""Files as POSIX offers them: positional reads and writes, mapping, flushing, locks and leases."""

import contextlib
import errno
import fcntl
import glob
import mmap
import os
import stat
from pathlib import Path
from typing import Any


def open_without_waiting(path: str) -> int:
    """For reading. A plain open of a pipe would wait for its writer."""
    return os.open(path, os.O_RDONLY | os.O_NONBLOCK)


def read_into(descriptor: int, target: Any, offset: int) -> None:
    """Fill a flat array of bytes from an open file."""
    while len(target):
        count = os.preadv(descriptor, [target.data], offset)
        if not count:
            raise OSError(0, "the file shrank while it was being read")
        target, offset = target[count:], offset + count


def write_from(descriptor: int, source: Any, offset: int) -> None:
    """Write all of a flat array of bytes."""
    written = 0
    while written < len(source):
        written += os.pwrite(descriptor, source[written:].data, offset + written)


def map_range(descriptor: int, offset: int, size: int, writable: bool = False) -> memoryview:
    """Those bytes of a file, which leave the process's memory when the view does."""
    slack, access = offset % mmap.ALLOCATIONGRANULARITY, mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    if os.fstat(descriptor).st_size < offset + size:
        raise OSError(0, "the file shrank while it was being read")
    return memoryview(mmap.mmap(descriptor, size + slack, access=access, offset=offset - slack))[slack:]


def reserve_space(descriptor: int, offset: int, size: int) -> None:
    """So that a full disk shows now, and not as a bus error in a mapped write."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(descriptor, offset, size)
    else:
        os.ftruncate(descriptor, offset + size)


def flush(*paths: Path) -> None:
    """Wait until files, or folders' entries, are on the disk. A full disk on NFS may show only now."""
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # Some file systems cannot, for a folder.
                raise
        finally:
            os.close(descriptor)


def longest_name(folder: Path) -> int:
    """In bytes."""
    return os.pathconf(folder, "PC_NAME_MAX")


def try_lock(descriptor: int) -> bool:
    """False if another process holds the lock. The kernel drops a lock when its holder dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        # Some cluster file systems have no locks, and a run goes ahead there without one.
        if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
            raise
    return True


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
