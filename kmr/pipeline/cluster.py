"""Blocks on a Dask cluster. Workers read their own pixels and keep them; only arguments and results travel.

Each step is a pure task from a part's last state to its next, so Dask can redo what a lost worker held.
"""

import contextlib
import functools
import itertools
import logging
import operator
import time
import uuid
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError

from kmr.core.blocks import Block, Blocks, Monitor, T, Threads, cut, row_ranges
from kmr.errors import KmrError
from kmr.io.decoding import Handles
from kmr.io.scene import Scene
from kmr.io.source import SceneSource
from kmr.io.workspace import Workspace
from kmr.kernels.records import Array
from kmr.version import __version__

CONNECT_SECONDS = 5
WORKER_SECONDS = 120
"""How long a cluster may have no worker, as while they wait in a queue."""
_PARTS_PER_THREAD = 2
_MOST_BLOCKS_PER_PART = 32
_UNLIMITED = 1 << 62


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise KmrError(f"cannot reach a Dask scheduler at {address}: {error}") from error
    try:
        with client:
            try:
                client.wait_for_workers(1, timeout=WORKER_SECONDS)
            except TimeoutError:
                raise KmrError(f"the Dask cluster at {address} has no workers") from None
            # The workers may lack kmr, so nothing of it can be sent to ask them.
            found = client.run(eval, "__import__('kmr').__version__", on_error="return").values()
            if any(version != __version__ for version in found if not isinstance(version, OSError)):
                raise KmrError(f"every worker of {address} needs kmr {__version__} installed")
            yield client
    except (KilledWorker, FutureCancelledError, CommClosedError) as error:
        raise KmrError(f"the Dask cluster at {address} failed: {str(error).splitlines()[0]}") from error


def finished(client: Any, futures: list[Any]) -> Iterator[Any]:
    """Each task's result in order, letting go of it then. Does not wait for ever on a cluster without workers."""
    futures.reverse()
    last_seen = time.monotonic()
    while futures:
        try:
            yield futures[-1].result(timeout=5)
            futures.pop()
            last_seen = time.monotonic()
        except TimeoutError:
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > WORKER_SECONDS:
                raise KmrError("the Dask cluster has lost all its workers") from None


@dataclass(frozen=True)
class _Span:
    """Consecutive blocks of one scene."""

    scene: Scene
    bands: tuple[int, ...]
    mask: Scene | None
    first_index: int
    ranges: list[tuple[int, int]]


class _Part:
    """A span's pixels on a worker. It pickles as its span, so Dask moves or spills it by reading it again."""

    def __init__(self, span: _Span) -> None:
        self.span, rows = span, range(span.ranges[0][0], span.ranges[-1][1])
        span.scene.require_unchanged()
        self.source = SceneSource(span.scene, span.bands, span.mask, Handles(), rows)
        workspace = Workspace(_UNLIMITED, _UNLIMITED)
        self.source.load(workspace, Threads(), Monitor(), may_map=False)
        self._size = _UNLIMITED - workspace.room

    def __reduce__(self) -> tuple:
        return _Part, (self.span,)

    def __sizeof__(self) -> int:
        return self._size


class _State(dict[Hashable, Array]):
    """A `Shelf` that hands out copies, since a task must not change its inputs."""

    def get(self, key: Hashable, default: Any = None) -> Any:
        return self[key].copy() if key in self else None

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in self.values())


def _step(function: Callable[..., Any], shared: tuple, own: list[tuple], part: _Part, last: tuple | None) -> tuple:
    span, state = part.span, _State(last[0] if last else {})
    results = [
        function(Block(span.first_index + n, *span.ranges[n], span.scene.cols, part.source, state), *shared, *extra)
        for n, extra in enumerate(own)
    ]
    return state, results


class ClusterBlocks(Blocks):
    def __init__(
        self,
        client: Any,
        scenes: Sequence[Scene],
        bands: tuple[int, ...],
        mask: Scene | None,
        threads: Threads,
        monitor: Monitor,
    ) -> None:
        sources = [(SceneSource(scene, bands, mask, Handles(), range(0)), scene.shape) for scene in scenes]
        super().__init__(cut(sources, {}), threads, monitor)
        slots = [worker for worker, count in sorted(client.nthreads().items()) for _ in range(count)]
        size = min(_MOST_BLOCKS_PER_PART, -(-len(self) // (_PARTS_PER_THREAD * max(1, len(slots)))))
        self._client, self._spans, first = client, [], 0
        for scene in scenes:
            ranges = row_ranges(scene.shape)
            self._spans += [
                _Span(scene, bands, mask, first + n, ranges[n : n + size]) for n in range(0, len(ranges), size)
            ]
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
