"""`--levels`: nested region maps, as the bands of one GeoTIFF."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, block_pixels
from kmr.engine.memory import Need
from kmr.method.grow import ids_by_level, paint
from kmr.options import Options
from kmr.outputs.map_formats import LEVEL, TILE, MapTarget
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene

_BYTES_PER_ID = 8
"""As it is gathered, and as GDAL holds it."""


class Levels(Output):
    option = stage = "levels"

    def suffixes(self, options: Options) -> list[str]:
        return ["_levels.tif"]

    def memory(self, scene: Scene, options: Options) -> Need:
        per_pixel = _BYTES_PER_ID * len(options.levels or ())
        strip = per_pixel * block_pixels(scene.shape)
        return Need(shared=per_pixel * min(scene.grid.rows, TILE) * scene.grid.cols, per_thread=strip, per_result=strip)

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        options, regions = result.options, result.regions
        names = [f"{LEVEL} {options.merge_scale * level:g}" for level in options.levels or ()]
        target = MapTarget.of(result.scene, options, regions.blocks.threads.count)
        strips = regions.blocks.map(_strip, len(names), regions.dtype)
        target.write_bands(path_of(*self.suffixes(options)), names, regions.dtype, 0, strips)


def _strip(block: Block, levels: int, dtype: np.dtype) -> Array:
    return np.array([paint(block, ids.astype(dtype)) for ids in ids_by_level(block, levels)])
