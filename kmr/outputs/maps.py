"""The class map and the region map, which every run writes."""

import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from kmr.engine.memory import Need
from kmr.errors import OutputError, UsageError
from kmr.files.gdal import complaints, gdal_session, open_dataset
from kmr.inputs.grid import Georeference
from kmr.inputs.scene import Scene
from kmr.method.nearest.assign import label_dtype
from kmr.options import Options
from kmr.outputs.legend import Legend
from kmr.outputs.map_formats import TILE, MapFormat, MapTarget
from kmr.outputs.output import Output, Segmentation

_BYTES_PER_PIXEL = 12
"""Of a row of tiles: both maps, as they are gathered and as GDAL holds them."""
_CACHE = Need(cache=8 << 20)


class Maps(Output):
    stage = "write"

    def suffixes(self, options: Options) -> list[str]:
        maps = MapFormat.of(options).map_suffixes
        return maps + [suffix.replace(".img", ".hdr") for suffix in maps if options.format == "ENVI"]

    def memory(self, scene: Scene, options: Options) -> Need:
        return _CACHE + Need(shared=_BYTES_PER_PIXEL * min(scene.grid.rows, TILE) * scene.grid.cols)

    def check(self, scene: Scene, options: Options, bands: int, scratch: Path) -> None:
        _rehearse(MapTarget.of(scene, options, 1), scratch)

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        regions, classes = result.regions, result.summary["k"]
        target = MapTarget.of(result.scene, result.options, regions.blocks.threads.count)
        paths = list(map(path_of, target.format.map_suffixes))
        target.write(paths, result.legend, (label_dtype(classes), regions.dtype), regions.strips())


def _rehearse(target: MapTarget, folder: Path) -> None:
    """Write tiny maps before the work starts, to refuse options that GDAL rejects or a format that would move them."""
    target.format.check()
    wanted = target.georeference
    if target.format.name != "ENVI" and not target.format.options:
        return
    folder.mkdir()
    paths = [folder / suffix for suffix in target.format.map_suffixes]
    maps = np.ones((2, 2), np.uint8), np.ones((2, 2), np.uint32)
    try:
        with complaints() as heard:
            replace(target, shape=(2, 2)).write(paths, Legend.plain(1), [each.dtype for each in maps], [maps])
        if target.format.options and (about_options := [text for text in heard if "option" in text]):
            raise UsageError(f"--co is not valid for {target.format.name}: {about_options[0]}")
        with gdal_session("cannot read back a trial map", OutputError), open_dataset(paths[0]) as dataset:
            lost = wanted.lost_in(Georeference.of(dataset), target.shape)
    finally:
        shutil.rmtree(folder)
    if lost:
        raise OutputError(f"{target.format.name} cannot hold this scene's {lost}: use --format GTiff and no --co")
