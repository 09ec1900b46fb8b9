"""A scene: one raster, a stack of rasters on one grid, or an array."""

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kmr.engine.blocks import kernel_dtype
from kmr.errors import InputError
from kmr.files.stamps import Stamp, are_unchanged, stamp_file
from kmr.inputs.grid import Georeference
from kmr.inputs.rasters import Raster, check_limits, describe_raster
from kmr.inputs.selection import Band, Cube
from kmr.kernels.records import Array


@dataclass(frozen=True)
class Scene(Cube):
    stem: str
    georeference: Georeference
    rasters: tuple[Raster, ...] = ()
    array: Array | None = field(default=None, repr=False)
    stamps: list[Stamp] = field(default_factory=list)
    """The files' sizes and times when they were described."""

    @property
    def files(self) -> list[str]:
        return [file for raster in self.rasters for file in raster.files]

    @property
    def notes(self) -> list[str]:
        return [note for raster in self.rasters for note in raster.notes]

    def require_unchanged(self) -> None:
        if not are_unchanged(self.files, self.stamps):
            raise ChangedError(f"{self.name} changed while it was being read: run again once it is complete")


class ChangedError(InputError):
    """An input is still being written."""


def describe_scene(source: Any, spectral: bool = True) -> Scene:
    """`source` is what `describe_raster` takes, a list of those to stack, or an array as (bands, rows, cols).

    A palette image is refused if `spectral`, since its values are not measurements.
    """
    if isinstance(source, np.ndarray):
        return _array_scene(source)
    rasters = tuple(map(describe_raster, source if isinstance(source, list | tuple) else [source]))
    if not rasters:
        raise InputError("the stack has no files")
    first = rasters[0]
    for raster in rasters:
        if raster.has_palette and spectral:
            raise InputError(
                f"{raster.name} is a palette image, whose values are colour indexes or classes and "
                "not spectra: to segment its colours, run gdal_translate -expand rgb on it"
            )
    georeference = next((r.georeference for r in rasters if r.georeference.transform is not None), first.georeference)
    name = first.name + f" (+{len(rasters) - 1} stacked)" * (len(rasters) > 1)
    bands = tuple(band for raster in rasters for band in raster.bands)
    stamps = [stamp_file(file) for raster in rasters for file in raster.files]
    scene = Scene(
        name,
        bands,
        first.rows,
        first.cols,
        _common_stem(raster.stem for raster in rasters),
        georeference,
        rasters,
        None,
        stamps,
    )
    for raster in rasters[1:]:
        require_same_grid(scene, raster, first.name)
    check_limits(name, scene.shape)
    return scene


def require_same_grid(scene: Scene, other: Scene | Raster, name: str | None = None) -> None:
    difference = scene.georeference.difference(other.georeference, scene.shape)
    if (other.rows, other.cols) != (scene.rows, scene.cols):
        difference = f"{other.rows} x {other.cols} pixels against {scene.rows} x {scene.cols}"
    if difference:
        raise InputError(
            f"{other.name} is not on the grid of {name or scene.name} ({difference}): "
            "align it first, with rio warp IN OUT --like REFERENCE or gdalwarp"
        )


def _common_stem(stems: Iterable[str]) -> str:
    """What the stems share, in whole words: LC08_SR for LC08_SR_B2 and LC08_SR_B3."""
    words = zip(*(re.split(r"(?=[_.\- ])", stem) for stem in stems), strict=False)
    return "".join(same[0] for same in itertools.takewhile(lambda each: len(set(each)) == 1, words)) or "stack"


def _array_scene(array: Array) -> Scene:
    cube = array[None] if array.ndim == 2 else array
    if cube.ndim != 3 or not cube.size or cube.dtype.kind not in "buif":
        raise InputError(f"an array must hold real numbers as (bands, rows, cols), not {array.dtype} {array.shape}")
    check_limits("the array", cube.shape)
    bands = (Band(kernel_dtype(cube.dtype).name),) * len(cube)
    return Scene("the array", bands, cube.shape[1], cube.shape[2], "array", Georeference(), (), cube)
