"""Read a raster of labels."""

from collections.abc import Sequence

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError
from kmr.sources.missing import is_missing
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.source import Raster

NO_LABEL = -(2**31)


class LabelReader(Reader):
    """One band of int32, with NO_LABEL where there is none. The `idle` values are no labels either."""

    def __init__(self, scene: Raster, unlabelled: float | None, idle: Sequence[int] = ()) -> None:
        self._scene, self._unlabelled, self._idle = scene, unlabelled, idle
        self.grid, self.dtypes = scene.grid, ("int32",)
        self.chunk, self.is_sequential = scene.reader.chunk, scene.reader.is_sequential

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        values, valid = labels_in(self._scene, window, self._unlabelled, handles)
        for value in self._idle:
            valid &= values != value
        with np.errstate(invalid="ignore"):
            np.copyto(out[0], values, "unsafe")
        if not np.can_cast(values.dtype, np.int32) and (valid & (out[0] != values)).any():
            raise InputError(
                f"{self._scene.name} holds {values[valid & (out[0] != values)][0]}, but labels are whole numbers"
            )
        np.copyto(out[0], NO_LABEL, where=~valid)

    def memory(self) -> Need:
        return self._scene.reader.memory()


def labels_in(scene: Raster, window: Window, unlabelled: float | None, handles: Handles) -> tuple[Array, Array]:
    """One value per pixel, where each colour of an RGB picture is a label; and which pixels have one."""
    cube = scene.reader.fetch(window._replace(bands=scene.reader.whole.bands), handles)
    planes = [plane for index, plane in enumerate(cube) if index not in scene.alpha_bands]
    if len(planes) > 1 and (len(planes) != 3 or cube.dtype != np.uint8):
        raise InputError(f"{scene.name} has {len(cube)} bands, but a map of regions or labels has one, or RGB colours")
    values = planes[0]
    for plane in planes[1:]:
        values = values.astype(np.uint32) << 8 | plane
    valid = ~all_missing(scene, cube) & (True if unlabelled is None else values != unlabelled)
    for index in scene.alpha_bands:
        valid &= cube[index] != 0
    if scene.gaps:
        valid &= ~scene.gaps.fetch(window._replace(bands=scene.gaps.whole.bands), handles).any(axis=0)
    return values, valid


def all_missing(scene: Raster, cube: Array) -> Array:
    missing = np.ones(cube.shape[1:], bool)
    for band, plane in zip(scene.bands, cube, strict=True):
        missing &= is_missing(plane, band)
    return missing
