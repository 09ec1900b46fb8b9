"""`--cloud-buffer`: widen a mask, since a cloud's fringe and its shadow's reach beyond what its layer marks."""

import math

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError
from kmr.options import Options
from kmr.scene.pixel_areas import PixelAreas
from kmr.scene.scene import Scene
from kmr.sources.bands import default_bands
from kmr.sources.clouds import CLEAR, CLOUD, Coding
from kmr.sources.grid import Grid
from kmr.sources.readers.derived import Wrapping
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.readers.regrid import onto
from kmr.sources.source import Mask, Meaning

DEFAULT_METRES = 60
_MOST_PIXELS = 1000
_FLAT = 0.05
_METRES_IN_A_DEGREE = 111_200
_SAMPLE_SIDE, _MOST_SAMPLES = 256, 4


def buffered(mask: Mask, coding: Coding | None, scene: Scene, options: Options) -> tuple[Mask, str | None]:
    """The widened mask, and by how much if at all. By default, only a layer of clouds is widened."""
    grid, distance = mask.reader.grid, options.cloud_buffer
    by_default = distance is None
    distance = distance or f"{max(0, DEFAULT_METRES - coding.widening) if coding else 0:g}m"
    if not (amount := float(distance.removesuffix("m").removesuffix("px"))):
        return mask, None
    sides = _pixel_metres(grid)
    if distance.endswith("px"):  # Those of the scene.
        left, top, right, bottom = (
            scene.grid.extent_of(grid) if grid.difference(scene.grid) else (0, 0, grid.cols, grid.rows)
        )
        sides = (bottom - top) / grid.rows, (right - left) / grid.cols
    if not sides:
        if by_default:
            return mask, None
        raise InputError(f"{mask.name} has no CRS and geotransform, so give --cloud-buffer in pixels, such as 6px")
    down, across = amount / sides[0], amount / sides[1]
    if max(down, across) > _MOST_PIXELS and not by_default:
        raise InputError(f"--cloud-buffer {distance} is over {_MOST_PIXELS:,} pixels of {mask.name}")
    # The dates of a series are all widened alike, and without a look at their pixels.
    if by_default and (max(down, across) < 0.99 or (not options.series and _has_no_fringe(mask.reader, scene))):
        return mask, None
    if max(down, across) < 0.99 and grid.difference(scene.grid):  # The mask is too coarse to show that distance.
        return buffered(mask._replace(reader=onto(mask.reader, scene.grid, "all")), coding, scene, options)
    return mask._replace(reader=Widened(mask.reader, mask.meaning, down, across)), distance


class Widened(Wrapping):
    """Also leaves out all within so many rows and columns of what a mask does. Under `SKY`, only clouds spread."""

    def __init__(self, source: Reader, meaning: Meaning, down: float, across: float) -> None:
        super().__init__(source)
        # A pixel of 29.99 m must give what one of 30 m does.
        self._is_sky, self._down, self._across = meaning == Meaning.SKY, down * 1.01, across * 1.01

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        rows, cols = (
            range(max(0, own.start - int(reach)), min(size, own.stop + int(reach)))
            for own, reach, size in (
                (window.rows, self._down, self.grid.rows),
                (window.cols, self._across, self.grid.cols),
            )
        )
        wider = Window(window.bands, rows, cols)
        values, own = self.source.fetch(wider, handles)[0], window.within(wider)
        near = widened(values == (CLOUD if self._is_sky else 0), self._down, self._across)[own]
        out[0] = values[own] - (near & (values[own] == CLEAR)) if self._is_sky else ~near

    def memory(self) -> Need:
        halo = 2 * int(self._down) * self.grid.cols
        return self.source.memory() + Reader.memory(self) + Need(per_thread=4 * halo)


def widened(marked: Array, down: float, across: float) -> Array:
    """True within an ellipse of these radii around any marked pixel."""
    if not marked.any():
        return marked
    out, wide, reached = marked.copy(), marked.copy(), 0
    for shift in range(min(int(down), len(marked) - 1), -1, -1):  # The ellipse's rows, from the narrowest.
        while reached + 1 <= across * math.sqrt(1 - (shift / down) ** 2):
            reached += 1
            wide[:, reached:] |= marked[:, :-reached]
            wide[:, :-reached] |= marked[:, reached:]
        out[shift:] |= wide[: len(wide) - shift]
        out[: len(wide) - shift] |= wide[shift:]
    return out


def _pixel_metres(grid: Grid) -> tuple[float, float] | None:
    """The height and the width of the middle pixel."""
    transform, crs = grid.georeference.transform, grid.georeference.crs
    if transform is None or not crs:
        return None
    height, width, area = (
        math.hypot(transform.b, transform.e),
        math.hypot(transform.a, transform.d),
        PixelAreas.of(grid).middle,
    )
    height = height * _METRES_IN_A_DEGREE if crs.is_geographic else math.sqrt(area * height / width)
    return height, area / height


def _has_no_fringe(sky: Reader, scene: Scene) -> bool:
    """Whether the marked pixels are all but one value, as no real cloud's are, with nothing brighter around them.

    They have then been painted over, and a buffer would only lose ground.
    """
    sky = onto(sky, scene.grid, "all")
    band = (scene.chosen or default_bands(scene.bands))[-1]  # A product's last band is coarse, and quick to read.
    for window in sky.samples(_SAMPLE_SIDE, _MOST_SAMPLES):
        codes = sky.read_once(window)[0]
        is_near = widened(codes == CLOUD, 2, 2)
        beside, beyond = is_near & (codes == CLEAR), ~is_near & (codes == CLEAR)
        if beside.any() and beyond.any():
            values = scene.reader.read_once(window._replace(bands=(band,)))[0].astype(np.float64)
            is_flat = np.ptp(values[codes == CLOUD]) < _FLAT * np.ptp(values[beyond])
            return bool(is_flat and np.percentile(values[beside], 90) <= np.percentile(values[beyond], 99))
    return False
