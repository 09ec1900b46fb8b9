"""This system's way with files, memory and names. `posix` and `windows` offer the same functions."""

import mmap
import os
import sys

if sys.platform == "win32":
    from kmr.platform.windows import *  # noqa: F403
else:
    from kmr.platform.posix import *  # noqa: F403


def slashed(path: str) -> str:
    """With forward slashes, which Windows takes too. kmr takes names apart, compares and stores them in this form."""
    return path.replace(os.sep, "/")


def map_range(descriptor: int, offset: int, size: int, writable: bool = False) -> memoryview:
    """Those bytes of a file, which leave the process's memory when the view does."""
    slack, access = offset % mmap.ALLOCATIONGRANULARITY, mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
    if os.fstat(descriptor).st_size < offset + size:
        raise OSError(0, "the file shrank while it was being read")
    return memoryview(mmap.mmap(descriptor, size + slack, access=access, offset=offset - slack))[slack:]
