"""Find the missions in this folder, and ask them in turn."""

import functools
import importlib
import os
from collections.abc import Sequence
from dataclasses import replace

from kmr.sources.band_names import identified, level_in
from kmr.sources.bands import Band
from kmr.sources.missions.mission import Mission
from kmr.sources.source import Raster


@functools.cache
def missions() -> list[Mission]:
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        if file.endswith(".py") and not file.startswith(("_", ".")):
            importlib.import_module(f"{__package__}.{file.removesuffix('.py')}")
    return [kind() for kind in sorted(Mission.__subclasses__(), key=lambda kind: kind.__module__)]


def named_by_mission(bands: Sequence[Band], stem: str) -> list[Band]:
    """The bands with their common names, roles and level settled. `stem` is their file's, or their product's ID."""
    if any(band.name and not band.common_name for band in bands):
        bands = next(filter(None, (mission.named(bands, stem) for mission in missions())), bands)
    level = level_in(stem)
    return [identified(replace(band, level=band.level or level) if level else band) for band in bands]


def decoded_by_mission(raster: Raster) -> Raster:
    if not raster.bands[0].name:  # Nothing then shows a mission, and a plain file need not wait for them to load.
        return raster
    return next(filter(None, (mission.decoded(raster) for mission in missions())), raster)
