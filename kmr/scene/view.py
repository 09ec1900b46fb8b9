"""The one step from sources to a scene. It changes none of them, and opens only the files that the scene needs."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from kmr.errors import InputError
from kmr.options import Options
from kmr.scene.area import look_at
from kmr.scene.indices import INDICES, with_indices
from kmr.scene.masks import MaskFile, with_own_clouds
from kmr.scene.matching import Match, numbered_like
from kmr.scene.picture import shown_bands
from kmr.scene.scene import Scene
from kmr.scene.stack import assembled, stacked
from kmr.sources.band_names import declared, find_bands, identified
from kmr.sources.bands import Band, default_bands
from kmr.sources.missions.known import named_by_mission
from kmr.sources.source import Source

if TYPE_CHECKING:
    from kmr.sources.vectors.vectors import Vectors


class View(NamedTuple):
    """How sources are to be seen: the options, with the files that they name."""

    options: Options
    masks: tuple[MaskFile, ...] = ()
    area: "Vectors | None" = None
    match: Match | None = None
    """The bands that a model or another scene uses, which then take the place of `--bands`."""


def make_scene(sources: Sequence[Source], view: View) -> Scene:
    """Several sources are the layers of a stack or, under `--mosaic`, the tiles of one."""
    return look_at(masked_scene(sources, view), view.options.res, view.options.bounds, view.area)


def masked_scene(sources: Sequence[Source], view: View) -> Scene:
    """`make_scene`, before it is cropped. Its masks are still on their own grids."""
    options = view.options
    if options.mosaic and len(sources) > 1:
        from kmr.scene.mosaic import mosaic

        first = _whole_scene(sources[:1], view)
        like_first = view._replace(match=Match.of_opened(first))
        scene = mosaic([first, *(numbered_like(_whole_scene([each], like_first), first) for each in sources[1:])])
    else:
        scene = _whole_scene(sources, view)
    if options.ortho and scene.grid.georeference.transform is None:
        raise InputError(f"{scene.name} has no lookup table (glt_x, glt_y and a geotransform), which --ortho needs")
    for mask in (mask for mask in view.masks if not mask.is_layer):
        scene = mask.applied_to(scene, sources[0], options)
    return scene


def _whole_scene(sources: Sequence[Source], view: View) -> Scene:
    """The wanted bands on one grid, masked by the sources' own layers."""
    options, restate = view.options, functools.partial(_restated, view.options)
    wanted = [view.match.band_set.names[n] for n in view.match.used] if view.match else options.bands or ()
    source = with_indices(_with_names(stacked(sources), view), wanted, restate)
    bands, name = source.bands, source.origin.name
    if any(band.shown_as == "palette" for band in bands):
        raise InputError(
            f"{name} is a palette image, whose values are colour indexes or classes and "
            "not spectra: to segment its colours, run gdal_translate -expand rgb on it"
        )
    chosen = view.match.find(bands, name) if view.match else find_bands(options.bands or (), bands, name)
    used = chosen or default_bands(bands)
    shown = shown_bands(source, options.rgb) if options.preview else None
    raster = assembled(source, used, shown or (), restate)
    # A product states the nodata of its bands, and has no other fill.
    is_declared = all(each.is_delivered for each in sources) and all(raster.bands[n].nodata is not None for n in used)
    finds_fill = options.nodata is None and not is_declared
    scene = Scene(**vars(raster), chosen=chosen or None, shown=shown, finds_fill=finds_fill)
    for each in sources:
        scene = with_own_clouds(scene, each, options)
    for mask in (mask for mask in view.masks if mask.is_layer):
        scene = mask.applied_to(scene, source, options)
    return scene


def _with_names(source: Source, view: View) -> Source:
    """With the names of `--band-names`. A plain file takes those of a model, if that needs them for an index."""
    bands = source.bands
    if names := view.options.band_names:
        return source.with_bands(named_by_mission(declared(bands, names, source.origin.name), source.origin.stem))
    if not view.match or any(band.name or band.wavelength for band in bands):
        return source
    theirs, count = view.match.band_set, len(bands)
    if not (further := theirs.names[count:]) or not set(further) <= INDICES.keys():
        return source
    facts = zip(bands, theirs.names, theirs.common_names, theirs.wavelengths, strict=False)
    return source.with_bands(
        [identified(replace(band, name=name, common_name=colour, wavelength=nm)) for band, name, colour, nm in facts]
    )


def _restated(options: Options, band: Band) -> Band:
    """With `--nodata`, `--scale` and `--offset` in place of what its source says."""
    if band.is_computed:
        return band
    if options.nodata is not None:
        band = replace(band, nodata=None if options.nodata == "none" else float(options.nodata), invalid=None)
    if options.scale is not None:
        band = replace(band, scale=options.scale, offset=band.offset or 0.0)
    if options.offset is not None:
        band = replace(band, scale=band.scale or 1.0, offset=options.offset)
    return band
