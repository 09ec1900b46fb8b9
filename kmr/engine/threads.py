"""A thread pool that keeps its results in order."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import TypeVar

T = TypeVar("T")


class Threads:
    """Runs calls on a pool, in order, with only a few results waiting at any time."""

    def __init__(self, count: int = 1) -> None:
        self.count = count
        self._pool = ThreadPoolExecutor(count, thread_name_prefix="kmr")

    def starmap(self, function: Callable[..., T], calls: Iterable[tuple]) -> Iterator[T]:
        calls = iter(calls)
        leading = list(itertools.islice(calls, 2))
        if self.count == 1 or len(leading) < 2:
            yield from itertools.starmap(function, itertools.chain(leading, calls))
            return
        waiting: deque[Future[T]] = deque()
        try:
            for call in itertools.chain(leading, calls):
                waiting.append(self._pool.submit(function, *call))
                if len(waiting) > 2 * self.count:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            # After a failure, the caller closes what the other calls may still be using.
            wait([future for future in waiting if not future.cancel()])

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
