"""Read a variable of an HDF5, NetCDF or Zarr file, whatever the order of its axes."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.files.standins import Location
from kmr.sources.formats.containers import Container, Variable
from kmr.sources.grid import Grid
from kmr.sources.readers.handles import Handles
from kmr.sources.readers.reader import Reader, Window
from kmr.sources.readers.rearranged import mirrored


class VariableReader(Reader):
    def __init__(
        self, location: Location, variable: Variable, axes: tuple[int, ...], grid: Grid, is_flipped: bool
    ) -> None:
        """`axes` are the variable's for the bands, the rows and the columns. Any others have one index."""
        self._location, self._path, self._axes, self._is_flipped = location, variable.path, axes, is_flipped
        shape, self._rank = variable.array.shape, len(variable.array.shape)
        self.grid, self.dtypes = grid, (kernel_dtype(variable.array.dtype).name,) * shape[axes[0]]
        chunks = variable.chunks or (*[1] * (self._rank - 1), shape[-1])
        self.chunk, self._chunk_bands = (chunks[axes[1]], chunks[axes[2]]), chunks[axes[0]]
        self.is_interleaved, self.prefers_interleaved = self._chunk_bands > 1, axes[0] == max(axes)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        bands = range(min(window.bands), max(window.bands) + 1)
        rows = mirrored(window.rows, self.grid.rows) if self._is_flipped else window.rows
        # However deep its chunks are, only so many bands are held at a time.
        step = self._chunk_bands * max(1, (4 << 20) // (self._chunk_bands * len(rows) * len(window.cols)))
        with handles.lend(Container, self._location.file) as container, container.reading():
            for first in range(bands.start - bands.start % step, bands.stop, step):
                own = range(max(first, bands.start), min(first + step, bands.stop))
                index: list = [0] * self._rank
                for axis, span in zip(self._axes, (own, rows, window.cols), strict=True):
                    index[axis] = slice(span.start, span.stop)
                values = (
                    container.variables[self._path].array[tuple(index)].transpose(np.argsort(np.argsort(self._axes)))
                )
                values = values[:, ::-1] if self._is_flipped else values
                places = [place for place, band in enumerate(window.bands) if band in own]
                if [window.bands[place] for place in places] == list(own) and np.ptp(places) < len(own):
                    out[places[0] : places[-1] + 1] = values
                else:
                    out[places] = values[[window.bands[place] - own.start for place in places]]
