"""A scene's pixels as blocks see them: in memory where they fit, and otherwise streamed from a plain file.

An uncompressed scene is that file itself. Any other is decoded once, into memory or into scratch space.
"""

import functools
import mmap
from collections.abc import Iterator

import numpy as np

from kmr.engine.blocks import Monitor, Threads, block_height
from kmr.engine.store import SpillingStore
from kmr.errors import InputError
from kmr.files.access import LocalFile, read_into
from kmr.inputs.formats.raw import Layout
from kmr.inputs.readers.gdal import Handles, Window, plan_windows
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.method.nearest.sketch import FEWEST_BANDS, sketch_allowance
from kmr.platform.limits import address_space_limit

MAPPED_PLANES = 12
"""Linux may map 2 MB around each touched page, so rows of a file with more band planes than this are copied."""
_SMALLEST_MAPPED = 8 << 20
_LABEL_BYTES_PER_PIXEL = 5


class SceneSource:
    """`rows` of a scene. `bands`, from 0, are all that will be asked for."""

    def __init__(self, scene: Scene, bands: tuple[int, ...], mask: Scene | None, handles: Handles, rows: range) -> None:
        self._scene, self._mask, self._handles, self._rows = scene, mask, handles, rows
        self._file = scene.rasters[0].layout if len(scene.rasters) == 1 and scene.rasters[0].is_mappable else None
        self._stored = range(len(scene.bands)) if self._file else stored_bands(scene, bands)
        self._position = {band: position for position, band in enumerate(self._stored)}
        self._resident: Array | None = None
        self._scratch: int | None = None
        self._pinned: dict[int, Array] = {}
        self._pinned_until = 0
        self.storage = "memory"

    def load(self, store: SpillingStore, threads: Threads, monitor: Monitor, may_map: bool = True) -> None:
        """With `may_map`, a large plain file is mapped and not copied, which holds a file descriptor."""
        scene, rows = self._scene, self._rows
        layout = self._file or self._decoded_layout()
        size = layout.nbytes // layout.shape[1] * len(rows)
        labels = _LABEL_BYTES_PER_PIXEL * len(rows) * scene.cols
        if not store.claim(size, leave=labels):
            self.storage = "streamed"
            if not self._file:
                self._scratch, offset = store.allocate(size)
                self._file = Layout(offset, layout.dtype, layout.shape, layout.interleave)
                self._decode(threads, monitor)
                self.storage = "scratch"
            sketches = sketch_allowance(len(rows) * scene.cols) * (len(self._stored) >= FEWEST_BANDS)
            spare = max(0, store.room - labels - sketches)
            self._pinned_until = spare * len(rows) // size if store.claim(spare) else 0
        elif not self._file:
            self._resident = layout.arrange(np.empty(size // layout.dtype.itemsize, layout.dtype))
            self._decode(threads, monitor)
        elif may_map and layout.dtype.isnative and size >= _SMALLEST_MAPPED:
            self._resident = self._from_file(rows.start, rows.stop, mapped=True)
        else:
            self._pinned_until = rows.stop

    def cube(self, start: int, stop: int, bands: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        positions = bands if isinstance(self._stored, range) else tuple(self._position[band] for band in bands)
        if self._resident is not None:
            return self._resident[:, start - self._rows.start : stop - self._rows.start], positions
        if stop <= self._pinned_until:
            if start not in self._pinned:
                self._pinned[start] = self._from_file(start, stop, mapped=False)
            return self._pinned[start], positions
        assert self._file
        # Rows of separate planes can only be mapped with the whole file.
        is_costly = self._file.interleave == "bsq" and (self._file.shape[0] > MAPPED_PLANES or address_space_limit())
        return self._from_file(start, stop, mapped=self._file.dtype.isnative and not is_costly), positions

    def kept(self, start: int, stop: int) -> Array | None:
        scene = self._scene
        masks = (
            []
            if self._mask is None
            else [nonzero_pixels(self._mask, read_rows(self._mask, self._handles, start, stop))]
        )
        if scene.alpha_bands:
            cube, positions = self.cube(start, stop, scene.alpha_bands)
            masks += [cube[position] != 0 for position in positions]
        if len(scene.rasters) == 1 and scene.rasters[0].masks == "shared":
            masks.append(self._handles.read_mask(scene.rasters[0], 1, (start, stop)))
        return np.logical_and.reduce(masks) if masks else None

    def gaps(self, start: int, stop: int, bands: tuple[int, ...]) -> Array | None:
        rasters = self._scene.rasters
        if not any(raster.masks == "own" or (raster.masks and len(rasters) > 1) for raster in rasters):
            return None
        owners = [(raster, index + 1) for raster in rasters for index in range(len(raster.bands))]
        gaps = np.zeros((len(bands), stop - start, self._scene.cols), bool)
        for plane, (raster, index) in zip(gaps, (owners[band] for band in bands), strict=True):
            if raster.masks:
                plane[:] = ~self._handles.read_mask(raster, index, (start, stop))
        return gaps

    def _from_file(self, start: int, stop: int, mapped: bool) -> Array:
        assert self._file
        layout = self._file

        def fetch(descriptor: int) -> Array:
            if mapped:
                return layout.map(descriptor, start, stop)
            return layout.read(functools.partial(read_into, descriptor), start, stop)

        if self._scratch is not None:
            return fetch(self._scratch)
        try:
            with LocalFile(self._scene.rasters[0].pixel_file) as file:
                return fetch(file.fileno())
        except OSError as error:
            raise InputError(f"cannot read {self._scene.name}: {error.strerror}") from error

    def _decoded_layout(self) -> Layout:
        scene = self._scene
        dtype = np.result_type(*{scene.bands[band].dtype for band in self._stored})
        interleave = "bip" if _arrives_interleaved(scene) else "bil"
        return Layout(0, dtype, (len(self._stored), len(self._rows), scene.cols), interleave)

    def _windows(self) -> Iterator[Window]:
        itemsize, first = self._decoded_layout().dtype.itemsize, 0
        for raster in self._scene.rasters:
            own = [band for band in self._stored if first <= band < first + len(raster.bands)]
            # rasterio reads bands of one type at a time.
            for group in [own] if len({self._scene.bands[band].dtype for band in own}) == 1 else [[b] for b in own]:
                numbers = [band - first + 1 for band in group]
                yield from plan_windows(raster, numbers, self._position[group[0]], self._rows, itemsize)
            first += len(raster.bands)

    def _decode(self, threads: Threads, monitor: Monitor) -> None:
        windows = [(window,) for window in self._windows()]
        runner = Threads() if any(raster.is_sequential for raster in self._scene.rasters) else threads
        for _ in monitor.track(runner.starmap(self._decode_window, windows), len(windows)):
            pass
        self._handles.close()

    def _decode_window(self, window: Window) -> None:
        (top, bottom), cols = window.rows, slice(*window.cols)
        bands = slice(window.slot, window.slot + len(window.bands))
        if self._resident is not None:
            self._handles.read(window, self._resident[bands, top - self._rows.start : bottom - self._rows.start, cols])
            return
        assert self._file and self._scratch is not None
        shape = len(window.bands), bottom - top, cols.stop - cols.start
        piece = Layout(0, self._file.dtype, shape, self._file.interleave)
        values = piece.arrange(np.empty(piece.nbytes // piece.dtype.itemsize, piece.dtype))
        self._handles.read(window, values)
        step = block_height(len(self._stored), self._scene.cols)
        for start in range(top, bottom, step):
            stop = min(start + step, bottom)
            target = self._file.map(self._scratch, start, stop, mmap.ACCESS_WRITE)
            target[bands, :, cols] = values[:, start - top : stop - top]


def _arrives_interleaved(scene: Scene) -> bool:
    """What GDAL decodes comes through its cache of single bands, whatever the file's interleave."""
    first = scene.rasters[0]
    return len(scene.rasters) == 1 and first.interleave == "pixel" and bool(first.unpacker or first.layout)


def stored_bands(scene: Scene, bands: tuple[int, ...]) -> range | tuple[int, ...]:
    """The bands to decode. Picking some out of interleaved pixels costs more than it saves, unless they are few."""
    needed = sorted({*bands, *scene.alpha_bands})
    return (
        range(len(scene.bands))
        if len(needed) * (2 if _arrives_interleaved(scene) else 1) >= len(scene.bands)
        else tuple(needed)
    )


def read_rows(scene: Scene, handles: Handles, start: int, stop: int) -> Array:
    """All bands of a small raster, such as a mask or a map."""
    if scene.array is not None:
        return np.ma.filled(scene.array[:, start:stop], 0)
    raster = scene.rasters[0]
    cube = np.empty((len(scene.bands), stop - start, scene.cols), scene.dtype)
    handles.read(Window(raster, range(1, len(cube) + 1), 0, (start, stop), (0, scene.cols)), cube)
    return cube


def nonzero_pixels(scene: Scene, cube: Array) -> Array:
    """Where a mask or an edge map is set: any band holds a value that is not 0, NaN or nodata, and alpha shows it."""
    found, visible = np.zeros(cube.shape[1:], bool), True
    for band, values in zip(scene.bands, cube, strict=True):
        if band.opaque is not None and len(scene.bands) > 1:
            visible = values != 0
        else:
            found |= (values != 0) & (values == values) & (True if band.nodata is None else values != band.nodata)
    return found & visible
