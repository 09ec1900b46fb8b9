"""Bring a reader's pixels within reach of the blocks: in memory where they fit, and otherwise in a plain file.

An uncompressed scene is that file itself. Any other is decoded once, into memory or into scratch space.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import ArraySource, Source, block_height, block_pixels
from kmr.engine.memory import MEGABYTE, Need
from kmr.engine.monitor import Monitor
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.files.access import LocalFile
from kmr.platform.system import address_space_limit, read_into
from kmr.sources.formats.raw import Layout
from kmr.sources.readers.array import ArrayReader
from kmr.sources.readers.raw import RawReader
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.validity.skipping import Hidden, Skipping

_MOST_MAPPED_PLANES = 12
"""Rows of a file with more band planes than this are copied, since each mapped plane has its slack."""
_MAPPING_SLACK = 4 * MEGABYTE
"""Linux may map 2 MB around each end of what is touched."""
_SMALLEST_MAPPED = 8 * MEGABYTE


@dataclass(frozen=True)
class Loaded:
    """A `Source` for the bands that were loaded."""

    pixels: Source
    positions: dict[int, int] | None
    """Where each band is in `pixels`. None if all are there."""
    storage: str
    """`memory`, `streamed` from the scene's own file, or in `scratch` space."""
    claimed: int = 0
    """The bytes of the store's room that it takes."""

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        return self.pixels.cube(start, stop, tuple(map(self.positions.__getitem__, bands)) if self.positions else bands)

    def rows(self, rows: range) -> Array:
        """Any rows of the first band. `cube` takes only a block's, since it may keep them."""
        if isinstance(self.pixels, _FileSource):
            return self.pixels.map(rows.start, rows.stop)[0]
        return self.pixels.cube(rows.start, rows.stop, (0,))[0][0]


@dataclass(frozen=True)
class _FileSource:
    """Blocks that are fetched from a plain file on each pass, but for those before `kept_until`, which are kept."""

    layout: Layout
    file: str | int
    """A path, or the descriptor of the scratch file."""
    kept_until: int
    first_row: int = 0
    _kept: dict[int, Array] = field(default_factory=dict)
    _spare: list[Array] = field(default_factory=list)

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        if stop <= self.kept_until:
            if start not in self._kept:
                self._kept[start] = self._copy(start, stop)
            return self._kept[start], bands
        # Rows of separate planes can be mapped only with the whole file.
        is_planar = self.layout.interleave == "bsq"
        is_costly = is_planar and (self.layout.shape[0] > _MOST_MAPPED_PLANES or address_space_limit())
        if is_costly and bands:
            return self._copy(start, stop, bands, self._borrow), tuple(range(len(bands)))
        return self.map(start, stop) if self.layout.dtype.isnative and not is_costly else self._copy(start, stop), bands

    def map(self, start: int, stop: int) -> Array:
        with self._opened() as descriptor:
            return self.layout.map(descriptor, start - self.first_row, stop - self.first_row)

    def _copy(self, start: int, stop: int, *how: Any) -> Array:
        with self._opened() as descriptor:
            read = functools.partial(read_into, descriptor)
            return self.layout.read(read, start - self.first_row, stop - self.first_row, *how)

    def _borrow(self, size: int) -> Array:
        """Bytes that come back once nothing views them. Clearing new pages takes as long as the copy does."""
        buffer = np.empty(0, np.uint8)
        with contextlib.suppress(IndexError):
            buffer = self._spare.pop()
        buffer = buffer if len(buffer) >= size else np.empty(size, np.uint8)
        lent = np.frombuffer(buffer.data, np.uint8, size)
        weakref.finalize(lent, self._spare.append, buffer)
        return lent

    @contextlib.contextmanager
    def _opened(self) -> Iterator[int]:
        with contextlib.ExitStack() as stack:
            descriptor = self.file if isinstance(self.file, int) else stack.enter_context(LocalFile(self.file)).fileno()
            try:
                yield descriptor
            except OSError as error:
                name = self.file if isinstance(self.file, str) else "the scratch file"
                raise InputError(f"cannot read {name}: {error.strerror}") from error


@dataclass(frozen=True)
class Loading:
    """Loads rows of readers with what one run has."""

    rows: range
    store: SpillingStore
    threads: Threads
    monitor: Monitor

    def load(
        self,
        reader: Reader,
        bands: tuple[int, ...],
        leave: tuple[int, int] = (0, 0),
        may_map: bool = False,
        hidden: Hidden | None = None,
    ) -> Loaded:
        """`bands` are all that will be asked for.

        `leave` is the room to leave free: if the pixels fit in memory, and if they do not. With `may_map`, a large
        plain file is mapped and not copied, which holds a file descriptor. Wholly `hidden` chunks are not decoded.
        """
        if isinstance(reader, ArrayReader):
            return Loaded(ArraySource(reader.array), None, "memory")
        is_plain = isinstance(reader, RawReader) and reader.is_mappable
        window = Window(
            reader.whole.bands if is_plain else _bands_to_decode(reader, bands), self.rows, reader.whole.cols
        )
        dtype = np.result_type(*{reader.dtypes[band] for band in window.bands})
        layout = Layout(0, dtype, window.shape, "bip" if reader.prefers_interleaved else "bil")
        fits = self.store.claim(layout.nbytes, leave[0])
        claimed = layout.nbytes if fits else max(0, self.store.room - leave[1])
        claimed *= fits or self.store.claim(claimed)
        kept_until = self.rows.start + claimed * len(self.rows) // layout.nbytes
        if isinstance(reader, RawReader) and is_plain:
            file = _FileSource(reader.layout, reader.file, kept_until)
            if fits and may_map and reader.layout.dtype.isnative and layout.nbytes >= _SMALLEST_MAPPED:
                mapped = file.map(self.rows.start, self.rows.stop)
                return Loaded(ArraySource(mapped, self.rows.start), None, "memory", claimed)
            return Loaded(file, None, "memory" if fits else "streamed", claimed)
        reader = Skipping(reader, hidden) if hidden else reader
        pixels = (
            self._to_memory(reader, window, layout) if fits else self._to_scratch(reader, window, layout, kept_until)
        )
        positions = {band: position for position, band in enumerate(window.bands)}
        return Loaded(pixels, positions, "memory" if fits else "scratch", claimed)

    def _to_memory(self, reader: Reader, window: Window, layout: Layout) -> Source:
        array = layout.arrange(np.empty(int(np.prod(layout.shape)), layout.dtype))

        def decode(piece: Window, bands: slice, handles: Handles) -> None:
            reader.read(piece, array[bands, *piece.within(window)], handles)

        self._decode(reader, window, layout, decode)
        return ArraySource(array, self.rows.start)

    def _to_scratch(self, reader: Reader, window: Window, layout: Layout, kept_until: int) -> Source:
        descriptor, offset = self.store.allocate(layout.nbytes)
        layout = Layout(offset, layout.dtype, layout.shape, layout.interleave)
        step = block_height(reader.shape)

        def decode(piece: Window, bands: slice, handles: Handles) -> None:
            own = Layout(0, layout.dtype, piece.shape, layout.interleave)
            values, (rows, cols) = own.arrange(np.empty(int(np.prod(own.shape)), own.dtype)), piece.within(window)
            reader.read(piece, values, handles)
            for start in range(rows.start, rows.stop, step):
                stop = min(start + step, rows.stop)
                target = layout.map(descriptor, start, stop, writable=True)
                target[bands, :, cols] = values[:, start - rows.start : stop - rows.start]

        self._decode(reader, window, layout, decode)
        return _FileSource(layout, descriptor, kept_until, self.rows.start)

    def _decode(self, reader: Reader, window: Window, layout: Layout, decode: Callable[..., None]) -> None:
        """Call `decode(piece, its bands in the layout, handles)` for each piece of the window."""
        positions = {band: position for position, band in enumerate(window.bands)}
        with contextlib.closing(Handles()) as handles:
            calls = [
                (piece, slice(positions[piece.bands[0]], positions[piece.bands[-1]] + 1), handles)
                for piece in reader.split(window, layout.dtype.itemsize)
            ]
            runner = Threads() if reader.is_sequential else self.threads
            for _ in self.monitor.track(runner.starmap(decode, calls), len(calls)):
                pass


def _bands_to_decode(reader: Reader, bands: tuple[int, ...]) -> tuple[int, ...]:
    """Picking some bands out of interleaved pixels costs more than it saves, unless they are few."""
    needed = tuple(sorted(set(bands)))
    return reader.whole.bands if reader.prefers_interleaved and 2 * len(needed) >= len(reader.dtypes) else needed


def decoding_need(reader: Reader) -> Need:
    """While a reader's pixels are being loaded."""
    is_direct = isinstance(reader, ArrayReader) or (isinstance(reader, RawReader) and reader.is_mappable)
    return Need() if is_direct else reader.memory()


def block_need(reader: Reader) -> Need:
    """For a thread to hold one block of a reader's pixels, and a copy of it."""
    bands, itemsize = len(reader.dtypes), np.result_type(*set(reader.dtypes)).itemsize
    slack = _MAPPING_SLACK * (bands if bands <= _MOST_MAPPED_PLANES else 1)
    return Need(per_thread=2 * block_pixels(reader.shape) * bands * itemsize + slack)
