"""Read a variable of an HDF5, NetCDF or Zarr file, whatever the order of its axes."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.files.standins import Location
from kmr.sources.formats.containers import ContainerFile, Variable
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.readers.rearranged import mirrored


class VariableReader(Reader):
    def __init__(
        self,
        location: Location,
        variable: Variable,
        dtype: np.dtype,
        axes: tuple,
        grid: Grid,
        is_flipped: bool,
        time: int,
    ) -> None:
        """`axes` are the variable's for the bands, or None for a plane, and for the rows and the columns.

        `time` is the index to take along any other axis that has more than one.
        """
        self._time = time
        self._location, self._path, self._axes, self._is_flipped = location, variable.path, axes, is_flipped
        shape, self._rank, self._dtype = variable.array.shape, len(variable.array.shape), dtype
        chunks = variable.chunks or (*[1] * (self._rank - 1), shape[-1])
        count = 1 if axes[0] is None else shape[axes[0]]
        self._chunk_bands: int = 1 if axes[0] is None else chunks[axes[0]]
        self.grid, self.dtypes = grid, (kernel_dtype(dtype).name,) * count
        self.chunk = chunks[axes[1]], chunks[axes[2]]
        self.is_interleaved, self.prefers_interleaved = self._chunk_bands > 1, count > 1 and axes[0] == max(axes)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        bands = range(min(window.bands), max(window.bands) + 1)
        rows = mirrored(window.rows, self.grid.rows) if self._is_flipped else window.rows
        # However deep its chunks are, only so many bands are held at a time.
        step = self._chunk_bands * max(1, (4 << 20) // (self._chunk_bands * len(rows) * len(window.cols)))
        with handles.lend(ContainerFile, self._location.file) as container, container.reading():
            for first in range(bands.start - bands.start % step, bands.stop, step):
                own = range(max(first, bands.start), min(first + step, bands.stop))
                spans = {
                    axis: span
                    for axis, span in zip(self._axes, (own, rows, window.cols), strict=True)
                    if axis is not None
                }
                array = container.variables[self._path].array
                index = (
                    slice(spans[n].start, spans[n].stop) if n in spans else min(self._time, array.shape[n] - 1)
                    for n in range(self._rank)
                )
                values = array[tuple(index)].transpose(np.argsort(np.argsort(list(spans))))
                values = (values if values.ndim == 3 else values[None]).astype(self._dtype, copy=False)
                values = values[:, ::-1] if self._is_flipped else values
                places = [place for place, band in enumerate(window.bands) if band in own]
                if [window.bands[place] for place in places] == list(own) and np.ptp(places) < len(own):
                    out[places[0] : places[-1] + 1] = values
                else:
                    out[places] = values[[window.bands[place] - own.start for place in places]]
