"""Masks on a scene: a product's own clouds, and the rasters of `--mask`."""

import functools
import os
import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.errors import IncompleteError, InputError, UsageError
from kmr.files import names
from kmr.options import Options
from kmr.platform.system import slashed
from kmr.scene.scene import Scene
from kmr.sources.band_names import bands_named
from kmr.sources.bands import Band
from kmr.sources.clouds import Coding, cloud_layer, is_cloud_layer, sky_of_mask, sky_of_product
from kmr.sources.missing import is_missing
from kmr.sources.opening import open_raster
from kmr.sources.readers.derived import ComputedReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Mask, Meaning, Raster, Source

_PLACEHOLDER = re.compile(r"\{(dir|stem)\}")
_LISTED_VALUES = re.compile(r"(.+):\s*(-?\d+(?:\.\d+)?(?:\s*,\s*-?\d+(?:\.\d+)?)*)", re.DOTALL)


class _Reading(NamedTuple):
    """A raster as a mask, on its own grid."""

    raster: Raster
    mask: Mask
    how: str
    coding: Coding | None = None


class MaskFile(NamedTuple):
    """One `--mask`."""

    source: Any
    """A file's name, which may hold {dir} and {stem}; the name of a scene's own layer; or a dataset or an array."""
    values: tuple[float, ...]
    """Those to keep. With none: a cloud layer's clear pixels, or else the non-zero ones."""
    shared: _Reading | None
    """None if each scene has its own."""

    @classmethod
    def of(cls, given: Any) -> "MaskFile":
        source, values = split_values(given) if isinstance(given, str) else (given, ())
        is_own = isinstance(source, str) and (is_template(source) or _is_layer_name(source))
        return cls(source, values, None if is_own else _read(open_raster(source), values))

    @property
    def files(self) -> tuple[str, ...]:
        return self.shared.raster.files if self.shared else ()

    @property
    def is_layer(self) -> bool:
        """Whether it names a layer of the scene itself."""
        return isinstance(self.source, str) and _is_layer_name(self.source)

    def record(self) -> str:
        """For a summary: the same from any working folder."""
        name = slashed(names.shown(self.source)) if isinstance(self.source, str) else ""
        if self.shared:
            origin = self.shared.raster.origin
            is_local = origin.files and os.path.exists(origin.files[0])
            name = names.real(origin.files[0]) if is_local else origin.identity or origin.name
        return f"{name}:{','.join(f'{value:g}' for value in self.values)}" if self.values else name

    def applied_to(self, scene: Scene, source: Source, options: Options) -> Scene:
        """`scene` is not yet cropped, since a mask without georeferencing lies on its whole grid."""
        reading = self.shared or _read(self._raster_for(scene, source), self.values)
        label = self.source if self.is_layer else reading.raster.name
        return _with_mask(scene, reading, options, f"the mask {os.path.basename(label)} is read as {reading.how}")

    def _raster_for(self, scene: Scene, source: Source) -> Raster:
        if self.is_layer:
            if not (found := bands_named(self.source, source.bands)):
                raise InputError(f"--mask {self.source} is neither a file nor a layer of {scene.name}")
            band, open_file, place = source.layers[found[0]]
            raster = open_file()
            band = replace(raster.bands[place], name=band.name)
            return Raster(raster.origin, (band,), StackReader([(raster.reader, place)], raster.grid))
        if not scene.origin.identity:
            raise UsageError("{dir} and {stem} in --mask need a scene that is a file")
        return open_raster(name_for(self.source, scene.origin.identity, scene.origin.stem))


def with_own_clouds(scene: Scene, source: Source, options: Options) -> Scene:
    """Without the clouds of a product's own layer. Under `--clouds keep`, only its fill and defects are left out."""
    keeps_clouds, layer = options.clouds == "keep", source.clouds
    if not layer:
        note = "it has no cloud mask that kmr knows, so any clouds are kept"
        return replace(scene, origin=scene.origin.noting(note)) if source.is_delivered and not keeps_clouds else scene
    try:
        raster = layer.open()
    except IncompleteError as error:
        if keeps_clouds:
            return scene
        raise IncompleteError(f"{error} and so the clouds: --clouds keep does without it") from error
    reader, coding = sky_of_product(raster, str(layer.band.name))
    note = "" if keeps_clouds else f"clouds are left out (--clouds) by {layer.band.name}"
    return _with_mask(scene, _Reading(raster, Mask(reader, Meaning.SKY), coding.title, coding), options, note)


def _with_mask(scene: Scene, reading: _Reading, options: Options, note: str) -> Scene:
    raster, (reader, meaning, _) = reading.raster, reading.mask
    if raster.grid.georeference.transform is None and not scene.grid.difference(raster.grid):
        reader = StackReader.of([reader], scene.grid)
    elif scene.grid.difference(raster.grid) and None in (
        raster.grid.georeference.transform,
        scene.grid.georeference.transform,
    ):
        scene.require_same_grid(raster)
    if options.clouds == "keep" and meaning == Meaning.SKY:
        mask = Mask(reader, Meaning.KEPT, raster.name)
    else:
        from kmr.scene.buffer import buffered

        mask, how_far = buffered(Mask(reader, meaning, raster.name), reading.coding, scene, options)
        note += f", widened by {how_far} (--cloud-buffer)" if how_far else ""
    origin = scene.origin.including(raster.origin._replace(notes=(note,) if note else ()))
    return replace(scene, origin=origin, masks=(*scene.masks, mask))


def _read(raster: Raster, values: tuple[float, ...]) -> _Reading:
    if values:
        place = cloud_layer(raster.bands)
        if len(raster.bands) > 1 and place is None:
            raise InputError(f"{raster.name} has {len(raster.bands)} bands, but a mask with listed values has one")
        layer = StackReader([(raster.reader, place or 0)], raster.grid)
        mask = Mask(
            ComputedReader(layer, functools.partial(_is_among, values)),
            Meaning.KEPT if place is None else Meaning.CLEAR,
        )
        return _Reading(raster, mask, "a list of values to keep")
    if sky := sky_of_mask(raster):
        return _Reading(raster, Mask(sky[0], Meaning.SKY), f"a layer of clouds: {sky[1].title}", sky[1])
    return _Reading(raster, Mask(nonzero_reader(raster)), "keeping the pixels that are not 0")


def _is_layer_name(name: str) -> bool:
    return is_cloud_layer(name) and not os.path.lexists(name)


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


def _is_among(values: tuple[float, ...], cube: Array) -> Array:
    return np.isin(cube[0], np.array(values, cube.dtype if cube.dtype.kind == "f" else np.float64))


def nonzero_reader(raster: Raster) -> Reader:
    """Where a mask or an edge map is set."""
    source = StackReader.of([raster.reader, raster.gaps], raster.grid) if raster.gaps else raster.reader
    return ComputedReader(source, functools.partial(_is_set, raster.bands))


def _is_set(bands: tuple[Band, ...], cube: Array) -> Array:
    """Where any band holds a value other than 0, and nothing hides it. Planes beyond the bands are their gaps."""
    found, visible = np.zeros(cube.shape[1:], bool), ~cube[len(bands) :].any(axis=0)
    for band, values in zip(bands, cube, strict=False):
        if band.opaque is not None and len(bands) > 1:
            visible &= values != 0
        else:
            found |= (values != 0) & ~is_missing(values, band)
    return found & visible
