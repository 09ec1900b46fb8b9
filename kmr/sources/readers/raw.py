"""Read an uncompressed cube from where it lies in a file."""

from collections.abc import Iterator

from kmr.arrays import Array
from kmr.engine.blocks import kernel_dtype
from kmr.files import names
from kmr.files.access import open_file
from kmr.files.standins import Location
from kmr.sources.formats.raw import Layout
from kmr.sources.grid import Grid
from kmr.sources.readers import reader
from kmr.sources.readers.reader import Handles, Reader, Window, tiled


class RawReader(Reader):
    def __init__(self, layout: Layout, grid: Grid, location: Location, is_gzipped: bool = False) -> None:
        self.layout, self.grid, self._location, self._is_gzipped = layout, grid, location, is_gzipped
        self.dtypes, self.chunk = (kernel_dtype(layout.dtype).name,) * layout.shape[0], (1, grid.cols)
        self.is_interleaved, self.prefers_interleaved = layout.interleave != "bsq", layout.interleave == "bip"
        self.is_sequential = is_gzipped or names.is_stream(location.name)

    @property
    def file(self) -> str:
        return f"/vsigzip/{self._location.file}" if self._is_gzipped else self._location.file

    @property
    def is_mappable(self) -> bool:
        """Whether the file can serve as the scene's pixels as it is."""
        return not self.layout.is_padded and not self.file.startswith("/vsi")

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        with handles.lend(open_file, self.file) as file:
            rows = self.layout.read(file.read_into, window.rows.start, window.rows.stop, window.bands)
        out[:] = rows[:, :, window.area[1]]

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        """Whole rows are read, however few columns are wanted."""
        # Band after band is how an archive unpacks, and what takes a server the fewest requests.
        bands = len(window.bands) if self.is_interleaved or self.is_mappable else 1
        row_bytes = self.layout.end // self.grid.rows * (1 if self.is_interleaved else bands / self.shape[0])
        return tiled(window, bands, max(1, int(reader.WINDOW_BYTES // row_bytes)), self.grid.cols)
