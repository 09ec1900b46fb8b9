"""Timings and progress."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

T = TypeVar("T")
Progress = Callable[[str, int, int], None]
"""Called with a stage's name, and the blocks done and in all."""


@dataclass
class Monitor:
    """Times the stages of a run, and tells `report(stage, done, total)` how far each has come."""

    report: Progress | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    label: str = ""

    @contextlib.contextmanager
    def stage(self, name: str) -> Iterator[None]:
        began, self.label = time.perf_counter(), name
        yield
        self.seconds[name] = self.seconds.get(name, 0.0) + time.perf_counter() - began

    def track(self, results: Iterable[T], total: int) -> Iterator[T]:
        for done, result in enumerate(results, 1):
            if self.report:
                self.report(self.label, done, total)
            yield result
