"""Share a process with a host program: what kmr changes, it puts back, however its calls overlap on threads."""

import contextlib
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from kmr.platform.system import on_fork


class SharedSetting:
    """A setting of the whole process. It has kmr's value while any call needs that, and the host's again afterwards.

    `combine` makes one value of those that overlapping calls ask for.
    """

    def __init__(self, read: Callable[[], Any], write: Callable[[Any], Any], combine: Callable[[list], Any] = max):
        self._read, self._write, self._combine = read, write, combine
        self._lock = threading.Lock()
        self._wanted: list[Any] = []
        self._hosts_value: Any = None
        on_fork(after_in_child=self._forget_other_threads)

    @contextlib.contextmanager
    def set_to(self, value: Any) -> Iterator[None]:
        with self._lock:
            if not self._wanted:
                self._hosts_value = self._read()
            self._wanted.append(value)
            self._write(self._combine(self._wanted))
        try:
            yield
        finally:
            with self._lock:
                if value in self._wanted:
                    self._wanted.remove(value)
                self._write(self._combine(self._wanted) if self._wanted else self._hosts_value)

    def _forget_other_threads(self) -> None:
        self._lock = threading.Lock()
        if self._wanted:
            self._wanted.clear()
            self._write(self._hosts_value)


class _OnThisThread:
    """Takes the place of a warning filter's pattern, and matches any message of the thread that made it."""

    pattern = "(?!)"
    """It matches nothing. scikit-learn rebuilds each filter from this."""

    def __init__(self) -> None:
        self.thread: int | None = threading.get_ident()

    def match(self, message: str) -> bool:
        return threading.get_ident() == self.thread


@contextlib.contextmanager
def ignoring_warnings(category: type[Warning] = Warning) -> Iterator[None]:
    """Silence this thread alone. `catch_warnings` swaps the filters of all threads, and may put back the wrong ones."""
    pattern = _OnThisThread()
    filters: Any = warnings.filters
    entry = ("ignore", pattern, category, None, 0)
    filters.insert(0, entry)
    try:
        yield
    finally:
        pattern.thread = None  # The host may have copied the list meanwhile.
        with contextlib.suppress(ValueError):
            filters.remove(entry)
