"""`--mask`: turn a raster into a reader of the pixels that it keeps, on the scene's grid."""

import functools
import os
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError, UsageError
from kmr.files import names
from kmr.files.gdal import gdal_session
from kmr.scene.scene import Scene
from kmr.sources.band_names import name_in_file
from kmr.sources.bands import Band
from kmr.sources.clouds import CLOUD_LAYERS, clear_reader
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing
from kmr.sources.opening import describe_map
from kmr.sources.readers.derived import FlagReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.regrid import onto
from kmr.sources.readers.stack import StackReader

_PLACEHOLDER = re.compile(r"\{(dir|stem)\}")
_LISTED_VALUES = re.compile(r"(.+):\s*(-?\d+(?:\.\d+)?(?:\s*,\s*-?\d+(?:\.\d+)?)*)", re.DOTALL)


@dataclass(frozen=True)
class Mask:
    source: Any
    """A name, which may hold {dir} and {stem}, or an open dataset or an array."""
    values: tuple[float, ...]
    """Those to keep. With none: a known quality layer's clear pixels, or else the non-zero ones."""
    shared: Scene | None
    """The raster, unless each scene has its own."""

    @classmethod
    def of(cls, given: Any) -> "Mask":
        source, values = split_values(given) if isinstance(given, str) else (given, ())
        return cls(source, values, None if isinstance(source, str) and is_template(source) else describe_map(source))

    def record(self) -> str:
        """For a summary: the same from any working folder."""
        name = names.shown(self.source) if isinstance(self.source, str) else ""
        if scene := self.shared:
            is_local = scene.files and os.path.exists(scene.files[0])
            name = os.path.realpath(scene.files[0]) if is_local else scene.identity or scene.name
        return name + f":{','.join(f'{value:g}' for value in self.values)}" * bool(self.values)

    def applied_to(self, scene: Scene, whole: Grid, keeps_clouds: bool) -> Scene:
        """`whole` is the scene's grid before any crop, on which a mask without georeferencing lies."""
        raster = self.shared or describe_map(self._name_for(scene))
        layer = name_in_file(raster.stem) if len(raster.bands) > 1 else raster.bands[0].name
        layer = next(
            (name for name in (layer, name_in_file(raster.stem)) if name and name.upper() in CLOUD_LAYERS), None
        )
        if self.values:
            if len(raster.bands) > 1:
                raise InputError(f"{raster.name} has {len(raster.bands)} bands, but a mask with listed values has one")
            reader: Reader = FlagReader(raster.reader, functools.partial(_is_among, self.values))
        else:
            reader = clear_reader(layer, raster.reader, keeps_clouds) if layer else nonzero_reader(raster)
        if raster.grid.georeference.transform is None and not whole.difference(raster.grid):
            reader.grid = whole
        else:
            _require_cover(raster, scene)
        masked = scene.with_mask(onto(reader, scene.grid, "all"), raster)
        clouds = scene.cloud_masks + (len(scene.masks),) * bool(layer and not keeps_clouds and not self.values)
        return replace(masked, masks_clouds=scene.masks_clouds or bool(layer), cloud_masks=clouds)

    def _name_for(self, scene: Scene) -> str:
        if not scene.identity:
            raise UsageError("{dir} and {stem} in --mask need a scene that is a file")
        return name_for(self.source, scene.identity, scene.stem)


def split_values(text: str) -> tuple[str, tuple[float, ...]]:
    """FILE:4,5,6 as the file and the values."""
    listed = None if os.path.lexists(text) else _LISTED_VALUES.fullmatch(text)
    return (listed[1], tuple(map(float, listed[2].split(",")))) if listed else (text, ())


def is_template(name: str) -> bool:
    return bool(_PLACEHOLDER.search(name)) and not os.path.lexists(name)


def name_for(template: str, identity: str, stem: str) -> str:
    """The mask of the scene that has this identity and stem."""
    own = {"dir": os.path.dirname(names.outer_file(identity)), "stem": stem}
    return _PLACEHOLDER.sub(lambda match: own[match[1]], template)


def _require_cover(mask: Scene, scene: Scene) -> None:
    if not scene.grid.difference(mask.grid):
        return
    if mask.grid.georeference.transform is None or scene.grid.georeference.transform is None:
        scene.require_same_grid(mask)
    with gdal_session(f"cannot place {mask.name} on {scene.name}"):
        left, top, right, bottom = mask.grid.extent_of(scene.grid)
    slack = max(0.5, (right - left) / scene.grid.cols)  # As after warping, or from a last row that --res has filled.
    if not (min(left, top) >= -slack and right <= mask.grid.cols + slack and bottom <= mask.grid.rows + slack):
        raise InputError(f"{mask.name} does not cover all of {scene.name}: crop the scene with --bounds or --aoi")


def _is_among(values: tuple[float, ...], cube: Array) -> Array:
    return np.isin(cube[0], np.array(values, cube.dtype if cube.dtype.kind == "f" else np.float64))


def nonzero_reader(scene: Scene) -> Reader:
    """Where a mask or an edge map is set."""
    source = StackReader.of([scene.reader, scene.gaps], scene.grid) if scene.gaps else scene.reader
    return FlagReader(source, functools.partial(_is_set, scene.bands))


def _is_set(bands: tuple[Band, ...], cube: Array) -> Array:
    """Where any band holds a value other than 0, and nothing hides it. Planes beyond the bands are their gaps."""
    found, visible = np.zeros(cube.shape[1:], bool), ~cube[len(bands) :].any(axis=0)
    for band, values in zip(bands, cube, strict=False):
        if band.opaque is not None and len(bands) > 1:
            visible &= values != 0
        else:
            found |= (values != 0) & ~is_missing(values, band)
    return found & visible
