"""Blocks on a Dask cluster. Workers read their own pixels and keep them; only arguments and results travel.

Each step is a pure task from a part's last state to its next, so Dask can redo what a lost worker held.
"""

import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kmr.engine.blocks import ArraySource, Block, Blocks, Loader, T, cut, row_ranges
from kmr.engine.dask_client import finished
from kmr.engine.monitor import Monitor
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads
from kmr.kernels.records import Array

_PARTS_PER_THREAD = 2
_MOST_BLOCKS_PER_PART = 32
_UNLIMITED = 1 << 62


@dataclass(frozen=True)
class _Span:
    """Consecutive blocks of one scene."""

    loader: Loader
    first_index: int
    ranges: list[tuple[int, int]]


class _Part:
    """A span's pixels on a worker. It pickles as its span, so Dask moves or spills it by reading it again."""

    def __init__(self, span: _Span) -> None:
        self.span, rows = span, range(span.ranges[0][0], span.ranges[-1][1])
        store = SpillingStore(_UNLIMITED, _UNLIMITED)
        self.source = span.loader.load(rows, store, Threads(), Monitor())
        self._size = _UNLIMITED - store.room

    def __reduce__(self) -> tuple:
        return _Part, (self.span,)

    def __sizeof__(self) -> int:
        return self._size


class _State(dict[Hashable, Array]):
    """A `Store` that hands out copies, since a task must not change its inputs."""

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key].copy() if key in self else None

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in self.values())


def _step(function: Callable[..., Any], shared: tuple, own: list[tuple], part: _Part, last: tuple | None) -> tuple:
    span, state = part.span, _State(last[0] if last else {})
    results = [
        function(
            Block(span.first_index + n, *span.ranges[n], span.loader.shape[2], part.source, state), *shared, *extra
        )
        for n, extra in enumerate(own)
    ]
    return state, results


class DaskBlocks(Blocks):
    """Runs of consecutive blocks, the parts, are each held by one worker. Here the blocks have only their shapes."""

    def __init__(self, client: Any, loaders: Sequence[Loader], threads: Threads, monitor: Monitor) -> None:
        nothing = ArraySource(np.empty((0, 0, 0)))
        super().__init__(cut([(nothing, loader.shape) for loader in loaders], {}), threads, monitor)
        slots = [worker for worker, count in sorted(client.nthreads().items()) for _ in range(count)]
        size = min(_MOST_BLOCKS_PER_PART, -(-len(self) // (_PARTS_PER_THREAD * max(1, len(slots)))))
        self._client, self._spans, first = client, [], 0
        for loader in loaders:
            ranges = row_ranges(loader.shape)
            self._spans += [_Span(loader, first + n, ranges[n : n + size]) for n in range(0, len(ranges), size)]
            first += len(ranges)
        self._homes = list(itertools.islice(itertools.cycle(slots or [None]), len(self._spans)))
        self._parts = [self._submit(n, "read", functools.partial(_Part, span)) for n, span in enumerate(self._spans)]
        self._states: list[Any] = [None] * len(self._spans)

    def _submit(self, part: int, name: str, *call: Any) -> Any:
        key = f"kmr-{name.strip('_')}-{uuid.uuid4().hex}"
        return self._client.submit(*call, key=key, workers=self._homes[part], allow_other_workers=True)

    def _run(self, function: Callable[..., T], shared: tuple, own: Iterable[tuple]) -> Iterator[T]:
        own, pending = iter(own), []
        for n, span in enumerate(self._spans):
            step = functools.partial(_step, function, shared, list(itertools.islice(own, len(span.ranges))))
            self._states[n] = self._submit(n, function.__name__, step, self._parts[n], self._states[n])
            pending.append(self._submit(n, "results", operator.itemgetter(1), self._states[n]))
        return itertools.chain.from_iterable(finished(self._client, pending))
