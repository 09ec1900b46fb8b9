"""A thread pool that keeps its results in order.

A pass over a block can take 100 microseconds. Futures would hold the GIL for a third of that, so there are none.
"""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")


class _Task:
    __slots__ = ("arguments", "error", "function", "result", "running")

    def __init__(self, function: Callable[..., Any], arguments: tuple) -> None:
        self.function: Callable[..., Any] | None = function
        self.arguments, self.result, self.running = arguments, None, threading.Lock()
        self.error: BaseException | None = None
        self.running.acquire()

    def run(self) -> None:
        try:
            if function := self.function:
                self.result = function(*self.arguments)
        except BaseException as error:
            self.error = error
        self.arguments = ()
        self.running.release()

    def outcome(self) -> Any:
        with self.running:
            if self.error:
                raise self.error
            return self.result


def _serve(tasks: "SimpleQueue[_Task | None]") -> None:
    while task := tasks.get():
        task.run()
        del task  # Or its result would be held until the next one comes.


def _run_here(function: Callable[..., T], arguments: tuple) -> T:
    """A profile of a run on one thread shows by this frame what more threads would share."""
    return function(*arguments)


class Threads:
    """Runs calls on a pool, in order, with only a few results waiting at any time."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []

    def starmap(self, function: Callable[..., T], calls: Iterable[tuple]) -> Iterator[T]:
        calls = iter(calls)
        leading = deque(itertools.islice(calls, 2))
        is_serial = self.count == 1 or len(leading) < 2
        calls = itertools.chain((leading.popleft() for _ in range(len(leading))), calls)
        if is_serial:
            yield from map(_run_here, itertools.repeat(function), calls)
            return
        waiting: deque[_Task] = deque()
        try:
            for call in calls:
                waiting.append(self._start(_Task(function, call)))
                if len(waiting) > 2 * self.count:
                    yield _first_outcome(waiting)
            while waiting:
                yield _first_outcome(waiting)
        finally:
            # After a failure, the caller closes what the other calls may still be using.
            for task in waiting:
                task.function = None
            for task in waiting:
                task.running.acquire()

    def _start(self, task: _Task) -> _Task:
        if len(self._threads) < self.count:
            self._threads.append(threading.Thread(target=_serve, args=[self._tasks], name="kmr", daemon=True))
            self._threads[-1].start()
        self._tasks.put(task)
        return task

    def close(self) -> None:
        for _ in self._threads:
            self._tasks.put(None)
        while self._threads:
            self._threads.pop().join()


def _first_outcome(waiting: deque[_Task]) -> Any:
    """The task stays in the queue until it has ended, so that it is waited for after an interruption too."""
    outcome = waiting[0].outcome()
    waiting.popleft()
    return outcome
