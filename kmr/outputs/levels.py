"""`--levels`: nested region maps, as the bands of one GeoTIFF."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from kmr.engine.blocks import Block, block_pixels
from kmr.engine.memory import Need
from kmr.files.gdal import compression_threads
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.method.grow import ids_by_level, paint
from kmr.options import Options
from kmr.outputs.map_formats import TILE, MapFormat, MapTarget
from kmr.outputs.output import Output, Segmentation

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
        options, regions, grid = result.options, result.regions, result.scene.grid
        kind = MapFormat("GTiff", {}) if options.format == "ENVI" else MapFormat.of(options)
        threads = compression_threads(regions.blocks.threads.count)
        scales = [options.merge_scale * level for level in options.levels or ()]
        MapTarget(kind, (grid.rows, grid.cols), grid.georeference, threads).write_levels(
            path_of(*self.suffixes(options)),
            scales,
            regions.dtype,
            regions.blocks.map(_strip, len(scales), regions.dtype),
        )


def _strip(block: Block, levels: int, dtype: np.dtype) -> Array:
    return np.array([paint(block, ids.astype(dtype)) for ids in ids_by_level(block, levels)])
