"""Blocks on a Dask cluster. Workers read their own pixels and keep them; only arguments and results travel.

Each step is a pure task from a part's last state to its next, so Dask can redo what a lost worker held.
"""

import functools
import itertools
import operator
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import ArraySource, Block, Blocks, Loader, T, cut, row_ranges, strip_height
from kmr.engine.dask_client import finished
from kmr.engine.monitor import Monitor
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads

_LEAST_WAVE = 4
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


def _step(function: Callable[..., Any], shared: tuple, own: "_Whole", part: _Part, last: tuple | None) -> tuple:
    span, state = part.span, _State(last[0] if last else {})
    shape = span.loader.shape
    blocks = (
        Block(span.first_index + n, *rows, shape[2], strip_height(shape), part.source, state)
        for n, rows in enumerate(span.ranges)
    )
    return state, [function(block, *shared, *extra) for block, extra in zip(blocks, own.value, strict=True)]


def _excerpt(keys: "_Whole", last: tuple) -> dict[Hashable, Array]:
    return {key: last[0][key] for key in keys.value if key in last[0]}


def _on_rows(function: Callable[..., T], shared: tuple, call: "_Whole", excerpts: list[dict[Hashable, Array]]) -> T:
    (blocks, span), store = call.value, {key: array for excerpt in excerpts for key, array in excerpt.items()}
    return function([replace(block, store=store) for block in blocks], span, *shared)


@dataclass(frozen=True)
class _Whole:
    """An argument that Dask need not search for futures, which would take longer than sending it."""

    value: Any


class DaskBlocks(Blocks):
    """Runs of consecutive blocks, the parts, are each held by one worker. Here the blocks have only their shapes.

    Tasks go out a wave at a time, with one call for each kind, and follow their parts to the workers. At most two
    waves of results exist at once.
    """

    def __init__(self, client: Any, loaders: Sequence[Loader], threads: Threads, monitor: Monitor) -> None:
        nothing = ArraySource(np.empty((0, 0, 0)))
        super().__init__(cut([(nothing, loader.shape) for loader in loaders], {}), threads, monitor)
        slots = [worker for worker, count in sorted(client.nthreads().items()) for _ in range(count)] or [None]
        size = min(_MOST_BLOCKS_PER_PART, -(-len(self) // len(slots)))
        self._client, self._wave, self._spans, first = client, max(_LEAST_WAVE, len(slots)), [], 0
        for loader in loaders:
            ranges = row_ranges(loader.shape)
            self._spans += [_Span(loader, first + n, ranges[n : n + size]) for n in range(0, len(ranges), size)]
            first += len(ranges)
        self._parts = [
            client.submit(
                functools.partial(_Part, span), key=_keys("read", 1)[0], workers=home, allow_other_workers=True
            )
            for span, home in zip(self._spans, itertools.cycle(slots))
        ]
        self._states: list[Any] = [None] * len(self._spans)

    def _submit(self, name: str, function: Callable[..., Any], *columns: Sequence[Any]) -> list[Any]:
        return self._client.map(function, *columns, key=_keys(name, len(columns[0])))

    def _in_waves(self, count: int, submit: Callable[[slice], list[Any]]) -> Iterator[Any]:
        """The results of so many tasks. Each wave is submitted before the one ahead of it is fetched."""
        ahead: list[Any] = []
        for start in range(0, count, self._wave):
            ahead, behind = submit(slice(start, start + self._wave)), ahead
            yield from finished(self._client, behind)
        yield from finished(self._client, ahead)

    def _run(self, function: Callable[..., T], shared: tuple, own: Iterable[tuple]) -> Iterator[T]:
        step, extras = functools.partial(_step, function, shared), iter(own)

        def submit(wave: slice) -> list[Any]:
            # Making the arguments may run another map, so the states are read only afterwards.
            arguments = [_Whole(list(itertools.islice(extras, len(span.ranges)))) for span in self._spans[wave]]
            self._states[wave] = self._submit(function.__name__, step, arguments, self._parts[wave], self._states[wave])
            return self._submit("results", operator.itemgetter(1), self._states[wave])

        return itertools.chain.from_iterable(self._in_waves(len(self._spans), submit))

    def _run_on_rows(
        self, function: Callable[..., T], names: Sequence[str], groups: list[tuple[range, range]], shared: tuple
    ) -> Iterator[T]:
        """Each part hands over only the arrays that a span needs, and most spans lie within one part."""
        homes = [part for part, span in enumerate(self._spans) for _ in span.ranges]

        def submit(wave: slice) -> list[Any]:
            keys = [_Whole([(index, name) for index in members for name in names]) for members, _ in groups[wave]]
            parts = [range(homes[members[0]], homes[members[-1]] + 1) for members, _ in groups[wave]]
            pairs = [(own, self._states[part]) for own, each in zip(keys, parts, strict=True) for part in each]
            excerpts = iter(self._submit("excerpt", _excerpt, *zip(*pairs, strict=True)))
            calls = [_Whole((self.blocks[members.start : members.stop], span)) for members, span in groups[wave]]
            needs = [list(itertools.islice(excerpts, len(each))) for each in parts]
            return self._submit(function.__name__, functools.partial(_on_rows, function, shared), calls, needs)

        return self._in_waves(len(groups), submit)


def _keys(name: str, count: int) -> list[str]:
    token = uuid.uuid4().hex
    return [f"kmr-{name.strip('_')}-{token}{number:08x}" for number in range(count)]
