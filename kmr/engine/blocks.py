"""The one algorithm path: every stage maps a function over a scene's blocks and reduces the results in order.

Blocks are strips of whole rows whose height depends on the scene's shape alone, so float sums are the same for any
interleave, thread count, memory limit or cluster. Only a block's `Source` and `Store`, and the runner of the map, vary.
"""

import bisect
import functools
import itertools
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import numpy as np

from kmr.arrays import Array
from kmr.engine.monitor import Monitor
from kmr.engine.threads import Threads

T = TypeVar("T")
BLOCK_VALUES = 1 << 23
BLOCK_PIXELS = 1 << 19
_SMALL_SCENE_VALUES, _LEAST_BLOCK_VALUES, _ENOUGH_BLOCKS = 1 << 25, 3 << 19, 64
"""A scene that is not small is cut into enough blocks for 64 cores, while each is still worth Python's time."""


def strip_height(shape: tuple[int, ...]) -> int:
    """The most rows that a block of a (bands, rows, cols) scene may have."""
    return max(1, min(BLOCK_PIXELS, BLOCK_VALUES // shape[0]) // shape[2])


def block_height(shape: tuple[int, ...]) -> int:
    bands, rows, cols = shape
    values = bands * rows * cols
    share = max(_LEAST_BLOCK_VALUES, values // _ENOUGH_BLOCKS) if values > _SMALL_SCENE_VALUES else values
    return max(1, min(strip_height(shape), share // bands // cols))


def block_pixels(shape: tuple[int, ...]) -> int:
    """In the largest block."""
    return block_height(shape) * shape[2]


def row_ranges(shape: tuple[int, ...]) -> list[tuple[int, int]]:
    """The blocks' rows."""
    rows, height = shape[1], block_height(shape)
    return [(start, min(start + height, rows)) for start in range(0, rows, height)]


class Source(Protocol):
    """Where a block's pixels come from. Bands count from 0."""

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        """Those rows as (bands, rows, cols) in any interleave, and where `bands` are on its first axis."""


class Loader(Protocol):
    """Makes the `Source` of some rows of a scene. It can be pickled, so that a Dask worker reads them itself."""

    @property
    def shape(self) -> tuple[int, int, int]: ...

    def load(self, rows: range, store: Any, threads: Threads, monitor: Monitor) -> Source: ...


@dataclass(frozen=True)
class ArraySource:
    """Pixels that are in memory."""

    array: Array
    first_row: int = 0
    """The scene's row at which the array starts."""

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        rows = self.array[:, start - self.first_row : stop - self.first_row]
        return rows.astype(kernel_dtype(rows.dtype), copy=False), bands


def kernel_dtype(stored: np.dtype) -> np.dtype:
    """The stored type, unless the kernels have no such type."""
    if stored.kind == "f":
        return np.dtype(np.float32 if stored.itemsize <= 4 else np.float64)
    return np.dtype(np.uint8) if stored.kind == "b" else stored.newbyteorder("=")


class Store(Protocol):
    """Keeps arrays between stages. What `get` returns may be a copy, so put an array back after changing it."""

    def get(self, key: Hashable, /) -> Any: ...

    def __setitem__(self, key: Hashable, array: Array, /) -> None: ...

    def pop(self, key: Hashable, default: None, /) -> Any: ...


@dataclass(frozen=True)
class Block:
    """Whole rows of a scene, from `start` up to `stop`. `get`, `put` and `drop` keep its arrays between steps."""

    index: int
    start: int
    stop: int
    cols: int
    strip_height: int
    """Its scene's. See the function of that name."""
    source: Source
    store: Store

    @property
    def shape(self) -> tuple[int, int]:
        return self.stop - self.start, self.cols

    @property
    def size(self) -> int:
        return (self.stop - self.start) * self.cols

    def cube(self, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        return self.source.cube(self.start, self.stop, bands)

    def get(self, name: Hashable) -> Any:
        return self.store.get((self.index, name))

    def put(self, name: Hashable, array: Array) -> None:
        self.store[self.index, name] = array

    def drop(self, name: Hashable) -> None:
        self.store.pop((self.index, name), None)


class Blocks:
    """The blocks of one or more scenes, and a way to run a function on each."""

    def __init__(self, blocks: Sequence[Block], threads: Threads | None = None, monitor: Monitor | None = None) -> None:
        self.blocks, self.threads, self.monitor = blocks, threads or Threads(), monitor or Monitor()

    def __len__(self) -> int:
        return len(self.blocks)

    @functools.cached_property
    def scenes(self) -> list[range]:
        """For each scene, the places of its blocks."""
        firsts = [place for place, block in enumerate(self.blocks) if not block.start]
        return list(itertools.starmap(range, itertools.pairwise([*firsts, len(self)])))

    def map(self, function: Callable[..., T], *shared: Any, each: Iterable[Any] | None = None) -> Iterator[T]:
        """Yield `function(block, *shared)` in block order. An item of `each`, if given, is the last argument."""
        own = itertools.repeat((), len(self)) if each is None else ((item,) for item in each)
        return self.monitor.track(self._run(function, shared, own), len(self))

    def apply(self, function: Callable[..., Any], *shared: Any, each: Iterable[Any] | None = None) -> None:
        deque(self.map(function, *shared, each=each), maxlen=0)

    def map_rows(
        self, function: Callable[..., T], names: Sequence[str], spans: Sequence[range], *shared: Any, scene: int = 0
    ) -> Iterator[T]:
        """Yield `function(blocks, span, *shared)` for each span of rows of one scene, with the blocks that it meets.

        The function may only read the arrays that they store under `names`.
        """
        own = self.scenes[scene]
        starts = [self.blocks[index].start for index in own]
        members = [own[bisect.bisect(starts, span.start) - 1 : bisect.bisect_left(starts, span.stop)] for span in spans]
        return self.monitor.track(
            self._run_on_rows(function, names, list(zip(members, spans, strict=True)), shared), len(spans)
        )

    def _run_on_rows(
        self, function: Callable[..., T], names: Sequence[str], groups: list[tuple[range, range]], shared: tuple
    ) -> Iterator[T]:
        calls = ((self.blocks[members.start : members.stop], span, *shared) for members, span in groups)
        return self.threads.starmap(function, calls)

    def _run(self, function: Callable[..., T], shared: tuple, own: Iterable[tuple]) -> Iterator[T]:
        calls = ((block, *shared, *last) for block, last in zip(self.blocks, own, strict=True))
        return self.threads.starmap(function, calls)


def cut(sources: Iterable[tuple[Source, tuple[int, ...]]], store: Store) -> list[Block]:
    """The blocks of each (source, shape) in turn."""
    index = itertools.count()
    return [
        Block(next(index), start, stop, shape[2], strip_height(shape), source, store)
        for source, shape in sources
        for start, stop in row_ranges(shape)
    ]
