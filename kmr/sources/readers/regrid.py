"""Read a reader on another grid: cropped, repeated, averaged or warped."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from rasterio import Affine

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.readers.stack import StackReader

Pooling = Literal["all", "any"] | Sequence[Band]
"""What several finer pixels become. Flags: 1 if all are, or if any is. Bands: their mean, or NaN if any is missing."""
_SLACK = 1e-6
_AVERAGING_COPIES = 4
"""Finer pixels are summed in float64."""


def onto(reader: Reader, grid: Grid, pooling: Pooling) -> Reader:
    """The same pixels on a requested grid, which the reader's must cover."""
    if isinstance(reader, Regridded):
        reader = reader.source
    if not reader.grid.difference(grid):
        return reader
    if isinstance(reader, StackReader):  # Each part comes straight from its own grid.
        moved: dict[Reader, Reader] = {}
        for part in {part for part, _ in reader.bands}:
            own = {band: n for n, (owner, band) in enumerate(reader.bands) if owner is part}
            bands = pooling if isinstance(pooling, str) else [pooling[own.get(n, 0)] for n in part.whole.bands]
            moved[part] = onto(part, grid, bands)
        return StackReader([(moved[part], band) for part, band in reader.bands], grid)
    if placement := reader.grid.placement_of(grid):
        return Regridded(reader, grid, placement, pooling)
    from kmr.sources.readers.warp import Warped

    if not isinstance(pooling, str):
        return Warped(reader, grid, 0, "average", pooling)
    return Warped(reader, grid, 0, "min") if pooling == "all" else Warped(reader, grid, 1, "max")


class _Axis(NamedTuple):
    """For each row or column of the new grid, the source's that it is made of."""

    firsts: Array
    stops: Array

    @classmethod
    def of(cls, origin: float, step: float, count: int, size: int) -> "_Axis":
        """A coarser pixel serves all whose centers it holds. A finer one goes to the pixel that holds its center."""
        edges = origin + step * np.arange(count + 1)
        if step > 1 + _SLACK:
            bounds = np.ceil(edges - 0.5 - _SLACK).astype(np.int64)
            firsts = bounds[:-1].clip(0, size - 1)
            return cls(firsts, bounds[1:].clip(firsts + 1, size))
        firsts = np.floor(edges[:-1] + step / 2 + _SLACK).astype(np.int64).clip(0, size - 1)
        return cls(firsts, firsts + 1)

    def needed(self, span: range) -> range:
        return range(self.firsts[span.start], self.stops[span.stop - 1])

    def within(self, span: range) -> "_Axis":
        """For those of the new grid alone, counted from the first that they need."""
        own = slice(span.start, span.stop)
        return _Axis(self.firsts[own] - self.firsts[span.start], self.stops[own] - self.firsts[span.start])

    def pool(self, values: Array, pool: np.ufunc, dtype: Any, axis: int) -> Array:
        """As `pool.reduceat` does, which is several times slower on runs this short."""
        out, sizes = values.take(self.firsts, axis).astype(dtype, copy=False), self.stops - self.firsts
        for step in range(1, sizes.max()):
            has_more = True if step < sizes.min() else np.expand_dims(sizes > step, 1 - axis)
            pool(out, values.take(self.firsts + step, axis, mode="clip"), out=out, where=has_more)
        return out

    def starting_in(self, source: range, span: range) -> range:
        start, stop = np.searchsorted(self.firsts, [source.start, source.stop]).tolist()
        return range(max(start, span.start), min(stop, span.stop))


class Regridded(Reader):
    def __init__(self, source: Reader, grid: Grid, placement: Affine, pooling: Pooling) -> None:
        """`placement` takes the new grid's columns and rows to the source's, and neither turns nor mirrors."""
        self.source, self.grid, self._pooling = source, grid, pooling
        self._rows = _Axis.of(placement.f, placement.e, grid.rows, source.grid.rows)
        self._cols = _Axis.of(placement.c, placement.a, grid.cols, source.grid.cols)
        self._area = placement.a * placement.e
        """Source pixels in each new one."""
        self._pools = max(placement.a, placement.e) > 1 + _SLACK
        self._is_crop = all((np.diff(axis.firsts) == 1).all() for axis in (self._rows, self._cols)) and not self._pools
        averages = self._pools and not isinstance(pooling, str)
        self.dtypes = tuple(np.promote_types(each, np.float32).name if averages else each for each in source.dtypes)
        self.chunk = max(1, round(source.chunk[0] / placement.e)), max(1, round(source.chunk[1] / placement.a))
        self.is_interleaved, self.is_sequential = source.is_interleaved, source.is_sequential
        self.prefers_interleaved = source.prefers_interleaved and self._is_crop

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        needed = self._needed(window)
        if self._is_crop:
            self.source.read(needed, out, handles)
            return
        rows, cols = self._rows.within(window.rows), self._cols.within(window.cols)
        counts = np.outer(rows.stops - rows.firsts, cols.stops - cols.firsts)

        def pooled(values: Array, pool: np.ufunc, dtype: Any) -> Array:
            return cols.pool(rows.pool(values, pool, dtype, 0), pool, dtype, 1)

        for band, values, target in zip(window.bands, self.source.fetch(needed, handles), out, strict=True):
            if not self._pools:
                target[:] = values.take(cols.firsts, axis=1).take(rows.firsts, axis=0)
            elif isinstance(self._pooling, str):
                target[:] = pooled(values, np.minimum if self._pooling == "all" else np.maximum, values.dtype)
            else:
                with np.errstate(all="ignore"):  # Nodata may overflow.
                    target[:] = pooled(values, np.add, np.float64) / counts
                if (missing := is_missing(values, self._pooling[band])).any():
                    target[pooled(missing, np.logical_or, bool)] = np.nan

    def read_sparsely(self, window: Window, out: Array, handles: Handles) -> None:
        if out.shape == window.shape:
            self.read(window, out, handles)
        else:
            self.source.read_sparsely(self._needed(window), out, handles)

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        """Along the source's chunks."""
        for piece in self.source.split(self._needed(window), max(itemsize, round(itemsize / self._area))):
            rows, cols = (
                self._rows.starting_in(piece.rows, window.rows),
                self._cols.starting_in(piece.cols, window.cols),
            )
            if rows and cols:
                yield Window(piece.bands, rows, cols)

    def memory(self) -> Need:
        need = self.source.memory()
        copies = 0 if self._is_crop else _AVERAGING_COPIES if self._pools else 1
        return need + Need(per_thread=copies * need.per_thread // 2 + (0 if self._is_crop else 2 * self.chunk_bytes()))

    def _needed(self, window: Window) -> Window:
        return Window(window.bands, self._rows.needed(window.rows), self._cols.needed(window.cols))
