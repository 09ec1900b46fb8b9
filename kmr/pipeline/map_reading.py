"""Read finished maps strip by strip, within a memory limit."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from kmr.engine.memory import MEGABYTE, Need, divide
from kmr.engine.threads import Threads
from kmr.files.gdal import block_cache, gdal_session
from kmr.options import Resources
from kmr.platform.limits import available_memory, available_threads
from kmr.reference.crossing import Strip
from kmr.sources.readers.reader import Reader, Window

_PROGRAM = Need(resident=150 * MEGABYTE)
_STRIP_PIXELS, _MOST_STRIP_PIXELS = 1 << 20, 1 << 22
_BYTES_PER_PIXEL = 48


def strip_height(reader: Reader) -> int:
    """Whole chunks, so that none is decoded twice, unless those would be very large."""
    chunk, cols = reader.chunk[0], reader.grid.cols
    return (
        chunk * max(1, _STRIP_PIXELS // (chunk * cols))
        if chunk * cols <= _MOST_STRIP_PIXELS
        else max(1, _MOST_STRIP_PIXELS // cols)
    )


def strips_of(reader: Reader) -> Iterator[Strip]:
    rows, height = reader.grid.rows, strip_height(reader)
    for span in (range(start, min(start + height, rows)) for start in range(0, rows, height)):
        yield span, functools.partial(reader.fetch, Window((0,), span, reader.whole.cols))


def reading_need(readers: Sequence[Reader]) -> Need:
    """Each thread holds a strip of the first reader, and reads from any."""
    pixels = min(readers[0].grid.rows, strip_height(readers[0])) * readers[0].grid.cols
    return _PROGRAM + Need(per_thread=_BYTES_PER_PIXEL * pixels) + Need.largest(each.memory() for each in readers)


@contextlib.contextmanager
def reading(readers: Sequence[Reader], resources: Resources, name: str, libraries: Need) -> Iterator[Threads]:
    """As many threads as the limit has room for."""
    need = reading_need(readers) + libraries
    wanted = 1 if any(reader.is_sequential for reader in readers) else resources.threads or available_threads()
    budget = divide(need, resources.memory or available_memory(), wanted, name)
    with (
        gdal_session(f"cannot read {name}"),
        block_cache.set_to(max(budget.gdal_cache, 8 * MEGABYTE)),
        contextlib.closing(Threads(budget.threads)) as threads,
    ):
        yield threads
