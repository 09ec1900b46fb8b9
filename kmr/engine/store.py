"""A run's memory account, and the scratch file that takes what memory cannot."""

import os
import shutil
import tempfile
import threading
from collections.abc import Hashable
from typing import IO, Any, NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import megabytes
from kmr.errors import LimitError, OutputError
from kmr.platform.system import read_into, reserve_space, write_from


class _Spilled(NamedTuple):
    offset: int
    capacity: int
    dtype: np.dtype
    shape: tuple[int, ...]


class SpillingStore:
    """A `Store` whose arrays stay in memory while `room` lasts, and then go to scratch space. See `Budget`."""

    def __init__(self, limit: int, room: int, reserve: int = 0, for_more_threads: int = 0) -> None:
        self.limit, self.room, self.reserve, self._for_more_threads = limit, room, reserve, for_more_threads
        self._lock = threading.RLock()
        self._held: dict[Hashable, Any] = {}
        self._file: IO[bytes] | None = None
        self._end = 0

    def claim(self, size: int, leave: int = 0) -> bool:
        """Take room for `size` bytes, if that leaves `leave` free."""
        with self._lock:
            fits = size <= self.room - leave
            self.room -= size * fits
            return fits

    def release(self, size: int) -> None:
        with self._lock:
            self.room += size

    def require(self, size: int, purpose: str) -> None:
        """Make room for work that cannot be streamed, or refuse it."""
        if size <= self.reserve:
            return
        with self._lock:
            for key in [key for key, held in self._held.items() if not isinstance(held, _Spilled)]:
                if size <= self.room + self.reserve:
                    break
                self.room += self._held[key].nbytes
                self._held[key] = self._spill(self._held[key], None)
            if size > self.room + self.reserve:
                least = self.limit + self._for_more_threads + size * 21 // 20 - self.room - self.reserve
                raise LimitError(
                    f"{purpose} needs --memory {megabytes(least)}, but this run has {megabytes(self.limit)}"
                )
            taken = max(0, size - self.reserve)
            self.room, self.reserve = self.room - taken, self.reserve + taken

    def allocate(self, size: int) -> tuple[int, int]:
        """Set scratch space aside: (descriptor, offset). The file has no name, so even SIGKILL leaves nothing."""
        folder = os.environ.get("TMPDIR") or tempfile.gettempdir()
        with self._lock:
            try:
                if size > (free := shutil.disk_usage(folder).free):
                    raise OSError(0, f"{megabytes(size)} more is needed and {megabytes(free)} is free")
                self._file = self._file or tempfile.TemporaryFile(prefix="kmr-", dir=folder)  # noqa: SIM115
                descriptor, offset = self._file.fileno(), self._end
                self._end += size + -size % 4096
                reserve_space(descriptor, offset, size + 1)
            except OSError as error:
                raise OutputError(
                    f"no scratch space in {folder} ({error.strerror}): set TMPDIR or raise --memory"
                ) from error
            return descriptor, offset

    def get(self, key: Hashable) -> Array | None:
        held = self._held.get(key)
        if not isinstance(held, _Spilled):
            return held
        assert self._file
        array = np.empty(held.shape, held.dtype)
        read_into(self._file.fileno(), array.reshape(-1).view(np.uint8), held.offset)
        return array

    def __setitem__(self, key: Hashable, array: Array) -> None:
        with self._lock:
            old = self._held.get(key)
            self.pop(key, None)
            if self.claim(array.nbytes):
                self._held[key] = array
                return
        spilled = self._spill(array, old)
        with self._lock:
            self._held[key] = spilled

    def pop(self, key: Hashable, default: None) -> None:
        with self._lock:
            held = self._held.pop(key, None)
            self.room += held.nbytes if isinstance(held, np.ndarray) else 0

    def _spill(self, array: Array, old: Any) -> _Spilled:
        fits = isinstance(old, _Spilled) and array.nbytes <= old.capacity
        offset, capacity = old[:2] if fits else (self.allocate(array.nbytes)[1], array.nbytes)
        assert self._file
        write_from(self._file.fileno(), np.ascontiguousarray(array).reshape(-1).view(np.uint8), offset)
        return _Spilled(offset, capacity, array.dtype, array.shape)

    def close(self) -> None:
        self._held.clear()
        if self._file:
            self._file.close()
