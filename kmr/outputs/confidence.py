"""`--confidence`: a raster of how clearly each pixel belongs to its class."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from kmr.engine.blocks import block_pixels
from kmr.engine.memory import Need
from kmr.method.confidence import NO_CONFIDENCE, confidence_of
from kmr.options import SPATIAL_COMPONENTS, Options
from kmr.outputs.map_formats import CONFIDENCE, TILE, MapTarget
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene

_BYTES_PER_BLOCK_PIXEL = 40 + 6 * SPATIAL_COMPONENTS


class Confidence(Output):
    option = stage = "confidence"

    def suffixes(self, options: Options) -> list[str]:
        return ["_confidence.tif"]

    def memory(self, scene: Scene, options: Options) -> Need:
        return Need(shared=2 * TILE * scene.grid.cols, per_thread=_BYTES_PER_BLOCK_PIXEL * block_pixels(scene.shape))

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        blocks, path = result.regions.blocks, path_of(*self.suffixes(result.options))
        target = MapTarget.of(result.scene, result.options, blocks.threads.count)
        strips = blocks.map(confidence_of, result.classifier)
        target.write_bands(path, [CONFIDENCE], np.dtype(np.uint8), NO_CONFIDENCE, strips)
