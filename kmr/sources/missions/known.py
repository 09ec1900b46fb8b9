"""Find the missions in this folder, and ask them in turn."""

import functools
import importlib
import os
from collections.abc import Sequence
from dataclasses import replace

from kmr.sources.band_names import common_name, identified, level_in
from kmr.sources.bands import Band
from kmr.sources.missions.mission import Mission
from kmr.sources.source import Source


@functools.cache
def missions() -> list[Mission]:
    for file in sorted(os.listdir(os.path.dirname(__file__))):
        if file.endswith(".py") and not file.startswith(("_", ".")):
            importlib.import_module(f"{__package__}.{file.removesuffix('.py')}")
    return [kind() for kind in sorted(Mission.__subclasses__(), key=lambda kind: kind.__module__)]


def named_by_mission(bands: Sequence[Band], stem: str) -> list[Band]:
    """The bands with their common names, roles and level settled. `stem` is their file's, or their product's ID."""
    if any(band.name and not (band.common_name or common_name(band.name)) for band in bands):
        bands = next(filter(None, (mission.named(bands, stem) for mission in missions())), bands)
    level = level_in(stem)
    return [identified(replace(band, level=band.level or level) if level else band) for band in bands]


def decoded_by_mission(source: Source) -> Source:
    """Only 8-bit signed values are known to need it, so other files need not wait for the missions to load."""
    first = source.layers[0]
    if first.band.dtype != "int8" or any(layer.open is not first.open for layer in source.layers):
        return source
    raster = replace(first.open(), bands=tuple(source.bands))
    return Source.of(next(filter(None, (mission.decoded(raster) for mission in missions())), raster))
