"""The dates of a series as scenes: each with its own masks, and all with the same bands on one grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.scene.area import regridded, with_masks_in_place
from kmr.scene.masks import MaskFile
from kmr.scene.matching import LacksBandError, Match, shared_colours
from kmr.scene.mosaic import Tile, union
from kmr.scene.scene import Scene, candidate_bands
from kmr.scene.season import Date
from kmr.scene.stack import coverage, stacked
from kmr.scene.view import View, masked_scene
from kmr.sources.bands import Band
from kmr.sources.clouds import cloud_layer
from kmr.sources.grid import Grid
from kmr.sources.missing import some_values
from kmr.sources.readers.derived import ConstantReader, Wrapping
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Mask, Origin, Source, check_limits

_MOST_TILES = 25
"""How many times as large as its largest scene a series' ground may be."""
_OTHER_UNITS = 200
"""A factor that is more than lies between water and cloud."""


class Dated(NamedTuple):
    date: Date
    sources: Sequence[Source]
    """One, or the band files of one scene."""


def scenes_of(dated: Sequence[Dated], view: View) -> list[Scene]:
    """Each has the first one's bands chosen. Of sister sensors, those are the colours that all have."""
    first = _masked(dated[0].sources, view)
    like_first = view._replace(match=view.match or Match.of(first))
    try:
        return [first, *(_masked(each.sources, like_first) for each in dated[1:])]
    except LacksBandError:
        shared = shared_colours([stacked(each.sources).bands for each in dated])
        if view.match or view.options.bands or not shared:
            raise
    return scenes_of(dated, view._replace(options=replace(view.options, bands=shared)))


def _masked(sources: Sequence[Source], view: View) -> Scene:
    """A cloud layer among a date's bands masks it, as a product's own does, unless `--mask` says what to do."""
    bands = stacked(sources).bands
    if not (view.masks or any(each.clouds for each in sources)) and (place := cloud_layer(bands)) is not None:
        view = view._replace(masks=(MaskFile(bands[place].name, (), None),))
    scene = masked_scene(sources, view)
    # A band that is tagged alpha may be the near infrared.
    alphas = [n for n in scene.alpha_bands if np.isin(_sample(scene, n), (255, scene.bands[n].opaque or 0)).all()]
    if not alphas:
        return scene
    masks = (Mask(StackReader([(scene.reader, band)], scene.grid)) for band in alphas)
    chosen = tuple(band for band in candidate_bands([scene]) if band not in alphas)
    return replace(scene, masks=(*scene.masks, *masks), chosen=scene.chosen or chosen)


def _sample(scene: Scene, band: int) -> Array:
    return some_values(StackReader([(scene.reader, band)], scene.grid), scene.bands[band])


def leading(scenes: Sequence[Scene]) -> Scene:
    """The one whose pixels and units the series takes: the finest of those in the commonest CRS."""
    if any(scene.grid.georeference.transform is None for scene in scenes):
        for scene in scenes:
            scenes[0].require_same_grid(scene)
        return scenes[0]
    keys = [str(scene.grid.georeference.crs) for scene in scenes]
    commonest = Counter(keys).most_common(1)[0][0]
    alike = [scene for scene, key in zip(scenes, keys, strict=True) if key == commonest]
    return min(alike, key=lambda scene: round(scene.grid.pixel_area / alike[0].grid.pixel_area, 3))


def require_like_units(scenes: Sequence[Scene], first: Scene) -> None:
    """Where dates store their values in several ways, one of each way is sampled."""

    def storage(scene: Scene) -> tuple:
        band = scene.bands[candidate_bands([scene])[-1]]
        return np.dtype(band.dtype).kind == "f", band.scale in (None, 1)

    def typical(scene: Scene) -> float:
        values = _sample(scene, band := candidate_bands([scene])[-1])
        return float(np.median(abs(values * float(scene.bands[band].scale or 1)))) if len(values) else np.nan

    for kind, scene in {storage(scene): scene for scene in scenes}.items():
        if kind != storage(first) and abs(np.log(typical(scene) / typical(first))) > np.log(_OTHER_UNITS):
            raise InputError(f"the values of {scene.name} and {first.name} are in other units: state each file's scale")


def ground_of(scenes: Sequence[Scene], first: Scene, origin: Origin) -> Scene:
    """An empty scene over all that any date covers."""
    grid = first.grid
    if others := [scene for scene in scenes if grid.difference(scene.grid)]:
        windows = [grid.window_of(scene.grid) for scene in (first, *others)]
        grid = grid.cropped(*union(windows))
        if grid.size > _MOST_TILES * max(len(rows) * len(cols) for rows, cols in windows):
            far = others[int(np.argmax([abs(rows.start) + abs(cols.start) for rows, cols in windows[1:]]))]
            raise InputError(f"{far.name} lies far from {first.name}, but a series is of one place")
        check_limits(origin.name, (1, grid.rows, grid.cols))
    return Scene(origin, (Band("uint8"),), ConstantReader(grid), finds_fill=False)


def placed(scene: Scene, grid: Grid) -> Tile | None:
    """The part of a date that lies on the grid, if any does."""
    if not grid.difference(scene.grid):
        return Tile(with_masks_in_place(scene), 0, 0)
    rows, cols = (
        range(max(0, own.start), min(size, own.stop))
        for own, size in zip(grid.window_of(scene.grid), (grid.rows, grid.cols), strict=True)
    )
    if not (rows and cols):
        return None
    part = grid.cropped(rows, cols)
    return Tile(regridded(replace(scene, masks=(*scene.masks, *coverage(scene, part))), part), rows.start, cols.start)


def chunks_of(first: Scene, grid: Grid) -> tuple[tuple[int, int], tuple[int, int]]:
    """The chunks of the leading date, and where the grid starts among them. Both are in the grid's pixels."""
    reader = first.reader.source if isinstance(first.reader, Wrapping) else first.reader
    if isinstance(reader, StackReader):
        reader = reader.bands[candidate_bands([first])[0]][0]
    height, width = reader.chunk
    place = first.grid.placement_of(grid) if grid.difference(first.grid) else None
    is_striped = not 1 < width < first.grid.cols
    height, width = (max(1, round(height / place.e)), max(1, round(width / place.a))) if place else (height, width)
    top, left = (round(place.f / place.e) % height, round(place.c / place.a) % width) if place else (0, 0)
    return ((height, grid.cols), (top, 0)) if is_striped else ((height, width), (top, left))
