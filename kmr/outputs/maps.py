"""The class map and the region map, which every run writes."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from kmr.engine.blocks import ArraySource, Block, Blocks, block_pixels, cut
from kmr.engine.memory import Need
from kmr.errors import OutputError, UsageError
from kmr.files.gdal import complaints, gdal_session, open_dataset
from kmr.method.classifier import CLASSES
from kmr.method.grow import grow
from kmr.model.legend import Legend
from kmr.options import Options
from kmr.outputs.map_formats import TILE, MapFormat, MapTarget
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene
from kmr.sources.grid import Georeference

_BYTES_PER_PIXEL = 12
"""Of a row of tiles: both maps, as they are gathered, and as GDAL holds them or as they are compressed."""
_CACHE = Need(cache=8 << 20)


class Maps(Output):
    stage = "write"

    def suffixes(self, options: Options) -> list[str]:
        maps = MapFormat.of(options).map_suffixes
        return maps + [suffix.replace(".img", ".hdr") for suffix in maps if options.format == "ENVI"]

    def memory(self, scene: Scene, options: Options) -> Need:
        kind = MapFormat.of(options)
        pixels = min(scene.grid.rows, kind.chunking(scene.shape[1:]).rows) * scene.grid.cols
        if not kind.is_packed:
            return _CACHE + Need(shared=_BYTES_PER_PIXEL * min(scene.grid.rows, TILE) * scene.grid.cols)
        size = _BYTES_PER_PIXEL * max(pixels, min(pixels + block_pixels(scene.shape), 2 * block_pixels(scene.shape)))
        return _CACHE + Need(per_thread=size, per_result=size // 2)

    def check(self, scene: Scene, options: Options, bands: int, scratch: Path) -> None:
        _rehearse(MapTarget.of(scene, options, 1), scratch)

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        target = MapTarget.of(result.scene, result.options, result.regions.blocks.threads.count)
        target.write(list(map(path_of, target.format.map_suffixes)), result.legend, result.regions)


def _rehearse(target: MapTarget, folder: Path) -> None:
    """Write tiny maps before the work starts, to refuse options that GDAL rejects or a format that would move them."""
    target.format.check()
    wanted = target.georeference
    if target.format.name != "ENVI" and not target.format.options:
        return
    folder.mkdir()
    paths = [folder / suffix for suffix in target.format.map_suffixes]
    blocks = Blocks(cut([(ArraySource(np.ones((1, 2, 2))), (1, 2, 2))], {}))
    blocks.apply(Block.put, CLASSES, np.ones(4, np.uint8))
    try:
        with complaints() as heard:
            replace(target, shape=(2, 2)).write(paths, Legend.plain(1), grow(blocks, 4))
        if target.format.options and (about_options := [text for text in heard if "option" in text]):
            raise UsageError(f"--co is not valid for {target.format.name}: {about_options[0]}")
        with gdal_session("cannot read back a trial map", OutputError), open_dataset(paths[0]) as dataset:
            lost = wanted.lost_in(Georeference.of(dataset), target.shape)
    finally:
        shutil.rmtree(folder)
    if lost:
        raise OutputError(f"{target.format.name} cannot hold this scene's {lost}: use --format GTiff and no --co")
