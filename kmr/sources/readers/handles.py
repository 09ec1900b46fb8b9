"""Keep files and datasets open between windows."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import Any

_MOST_IDLE = 64


class Handles:
    """Open files and datasets, each lent to one thread at a time."""

    def __init__(self) -> None:
        self._idle: list[tuple[tuple, Any]] = []
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def lend(self, opener: Callable[[str], Any], name: str) -> Iterator[Any]:
        """An idle result of `opener(name)`, or else a new one."""
        with self._lock:
            found = [index for index, (key, _) in enumerate(self._idle) if key == (opener, name)]
            handle = self._idle.pop(found[-1])[1] if found else None
        handle = opener(name) if handle is None else handle
        try:
            yield handle
        except BaseException:
            handle.close()  # It may remember the failure.
            raise
        with self._lock:
            self._idle.append(((opener, name), handle))
            if len(self._idle) > _MOST_IDLE:
                self._idle.pop(0)[1].close()

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop()[1].close()
