"""Two dates of one place: on one grid, and as one scene that has the bands of both."""

import itertools
import re
from dataclasses import replace

from kmr.errors import InputError
from kmr.scene.area import regridded
from kmr.scene.scene import Scene
from kmr.scene.stack import coverage
from kmr.sources.grid import Grid
from kmr.sources.readers.stack import StackReader

_LONGEST_STEM = 100


def on_one_grid(before: Scene, after: Scene) -> tuple[Scene, Scene]:
    """On the ground that both cover. The grid is the coarser one, since detail that one date lacks is no change."""
    if before.shown and any(before.bands[n].name != after.bands[n].name for n in before.shown):
        before = replace(before, shown=None)
    after = replace(after, shown=before.shown)
    if not before.grid.difference(after.grid):
        return before, after
    if None in (before.grid.georeference.transform, after.grid.georeference.transform):
        before.require_same_grid(after)
    place = before.grid.placement_of(after.grid)
    ours, theirs = (after.grid, before.grid) if place and place.a * place.e > 1.01 else (before.grid, after.grid)
    rows, cols = (
        range(max(0, own.start), min(size, own.stop))
        for own, size in zip(ours.window_of(theirs), (ours.rows, ours.cols), strict=True)
    )
    if not (rows and cols):
        raise InputError(f"{before.name} and {after.name} share no ground")
    return _moved(before, ours.cropped(rows, cols)), _moved(after, ours.cropped(rows, cols))


def _moved(scene: Scene, grid: Grid) -> Scene:
    reader = StackReader(_planes(scene), scene.grid) if scene.season else scene.reader
    return regridded(replace(scene, reader=reader, masks=(*scene.masks, *coverage(scene, grid))), grid)


def _planes(scene: Scene) -> list:
    """Without a series' count of clear dates."""
    return [(scene.reader, band) for band in range(len(scene.bands))]


def joined(before: Scene, after: Scene) -> Scene:
    """Its bands are named as before_B4 and after_B4 are."""
    bands = tuple(
        replace(
            band,
            wavelength=None,
            name=f"{when}_{band.name or (f'{band.wavelength:g}nm' if band.wavelength else f'b{n}')}",
        )
        for when, scene in (("before", before), ("after", after))
        for n, band in enumerate(scene.bands, 1)
    )
    count, name = len(before.bands), f"{before.name} to {after.name}"
    origin = before.origin.including(after.origin)._replace(name=name, stem=_stem(before, after), identity=None)
    locations = before.origin.locations + after.origin.locations
    return Scene(
        origin._replace(locations=locations if len(locations) == 2 else ()),
        bands,
        StackReader([*_planes(before), *_planes(after)], before.grid),
        chosen=before.chosen and (*before.chosen, *(band + count for band in before.chosen)),
        conversions=before.conversions | {band + count: change for band, change in after.conversions.items()},
    )


def _stem(before: Scene, after: Scene) -> str:
    """Such as farm_2020_to_2023, so that several pairs of one place can share a folder."""
    ours, theirs = (re.split(r"(?<=_)", each.origin.stem[:_LONGEST_STEM]) for each in (before, after))
    shared = sum(itertools.takewhile(bool, map(str.__eq__, ours[:-1], theirs[:-1])))
    return "".join([*ours, "_to_", *theirs[shared:]])
