"""Read finished maps strip by strip, within a memory limit."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import MEGABYTE, Need, divide
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.files.gdal import block_cache, gdal_session
from kmr.options import Resources
from kmr.outputs.summary import Summary, summary_name
from kmr.pipeline.result import Result
from kmr.platform.limits import available_memory, available_threads
from kmr.reference.categories import category_names
from kmr.reference.crossing import MOST_LABELS, Strip
from kmr.reference.labels import NO_LABEL
from kmr.scene.pixel_areas import PixelAreas
from kmr.sources.opening import open_raster
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.source import Raster

_PROGRAM = Need(resident=150 * MEGABYTE)
_STRIP_PIXELS, _MOST_STRIP_PIXELS = 1 << 20, 1 << 22
_BYTES_PER_PIXEL = 48


def open_classes(classes: Any) -> tuple[Raster, dict[int, str]]:
    """A class map as `open_raster` takes it, or a result; and the names of its values."""
    if isinstance(classes, Result):
        return classes.as_raster(), dict(enumerate(classes.legend.names))
    return (scene := open_raster(classes)), category_names(scene)


def open_map(path: Path, summary: Summary, kind: str) -> Raster:
    """The map of a kind such as `classes` that lies beside the summary at `path`."""
    suffix = ".img" if summary.options.get("format") == "ENVI" else ".tif"
    raster = open_raster(path.with_name(f"{path.name.removesuffix(summary_name(''))}_{kind}{suffix}"))
    if (raster.grid.rows, raster.grid.cols) != (summary.rows, summary.cols):
        raise InputError(f"{raster.name} is not the map that {path.name} describes")
    return raster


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


@dataclass(frozen=True)
class Census:
    """How much of a class map has each value."""

    values: Array
    """In order, without nodata."""
    pixels: Array
    """A row for each of `strips_of`, and a column for each value."""
    hectares: Array
    """Only in proportion, unless `units` are metres."""
    units: str

    @classmethod
    def of(cls, reader: Reader, threads: Threads, name: str) -> "Census":
        """`reader` gives labels."""
        ground, parts, values = PixelAreas.of(reader.grid), [], np.zeros(0, np.int64)
        with contextlib.closing(Handles()) as handles:
            for part in threads.starmap(_count_values, ((*strip, ground, handles) for strip in strips_of(reader))):
                parts.append(part)
                if len(values := np.union1d(values, part[0])) > MOST_LABELS:
                    raise InputError(f"{name} has over {MOST_LABELS:,} values, so they are not classes")
        pixels, areas = np.zeros((len(parts), len(values)), np.int64), np.zeros(len(values))
        for row, (own, counts, covered) in zip(pixels, parts, strict=True):
            row[values.searchsorted(own)] = counts
            areas[values.searchsorted(own)] += covered
        return cls(values, pixels, areas / 1e4, ground.units)


def _count_values(rows: range, read: Callable[[Handles], Array], ground: PixelAreas, handles: Handles) -> tuple:
    strip = read(handles)[0]
    strip[strip == NO_LABEL] = 0
    is_small = strip.min() >= 0 and strip.max() < 1 << 16
    values, places = (np.arange(strip.max() + 1), strip) if is_small else np.unique(strip, return_inverse=True)
    pixels, areas = ground.by_value(places.reshape(strip.shape), rows.start, len(values))
    kept = (pixels > 0) & (values != 0)
    return values[kept], pixels[kept], areas[kept]
