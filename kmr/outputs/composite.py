"""`--composite`: a series' scene as a raster, and another of how often each pixel was clear."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.memory import Need
from kmr.options import Options
from kmr.outputs.map_formats import TILE, MapTarget
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene
from kmr.validity.pixels import SceneSource


class Composite(Output):
    option = stage = "composite"

    def suffixes(self, options: Options) -> list[str]:
        return ["_composite.tif", "_clear.tif"]

    def memory(self, scene: Scene, options: Options) -> Need:
        return Need(shared=min(TILE, scene.grid.rows) * scene.grid.cols * len(scene.bands) * scene.dtype.itemsize)

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        scene, blocks, count = result.scene, result.regions.blocks, len(result.scene.bands)
        target = MapTarget.of(scene, result.options, blocks.threads.count)
        composite, clear = map(path_of, self.suffixes(result.options))
        names = [band.name or f"band{number}" for number, band in enumerate(scene.bands, 1)]
        strips = blocks.map(_stored, tuple(range(count)), scene.dtype)
        target.write_bands(composite, names, scene.dtype, scene.bands[0].nodata, strips, scene.bands)
        counts = np.dtype(np.uint16)
        target.write_bands(clear, ["clear observations"], counts, None, blocks.map(_stored, (count,), counts))


def _stored(block: Block, bands: tuple[int, ...], dtype: np.dtype) -> Array:
    cube, positions = cast(SceneSource, block.source).stored(block.start, block.stop, bands)
    return cube[list(positions)].astype(dtype, copy=False)
