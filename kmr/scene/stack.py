"""Bands that are kept in files of their own: those of a `--stack`, and those of a product."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kmr.errors import InputError
from kmr.scene.scene import Scene, check_limits, joined
from kmr.sources.band_names import is_quality, name_in_file, named
from kmr.sources.bands import Band
from kmr.sources.grid import Grid
from kmr.sources.readers.derived import ZeroReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.regrid import onto
from kmr.sources.readers.stack import StackReader

Choose = Callable[[Sequence[Band], str], tuple[int, ...] | None]
"""From a scene's bands and its name to those that were asked for, from 0. None leaves it to the band rules."""


def default_bands(bands: Sequence[Band]) -> tuple[int, ...]:
    """Quality layers are left out, unless they are all that there is."""
    return tuple(n for n, band in enumerate(bands) if band.is_default and not band.is_quality) or tuple(
        range(len(bands))
    )


def stack(parts: Sequence[Scene], choose: Choose) -> Scene:
    """The bands of each scene in turn."""
    whole = joined(parts, "stack", "stacked")
    bands = [band for part in parts for band in _named_by_file(part, whole.stem)]
    chosen = choose(bands, whole.name)
    sources = [(part, index) for part in parts for index in range(len(part.bands))]
    return replace(assemble(whole, bands, sources, chosen or default_bands(bands)), chosen=chosen)


def _named_by_file(part: Scene, shared: str) -> Sequence[Band]:
    own = name_in_file(part.stem)
    if len(part.bands) > 1:
        return (
            [replace(band, name=band.name or own, is_quality=True) for band in part.bands]
            if is_quality(own)
            else part.bands
        )
    rest = part.stem.removeprefix(shared).lstrip("_.- ")
    name = part.bands[0].name or (part.stem if rest.isdecimal() else rest) or None
    return [replace(band := named(part.bands[0], name, part.stem), is_quality=band.is_quality or is_quality(own))]


def assemble(
    whole: Scene, bands: Sequence[Band], sources: Sequence[tuple[Scene, int] | None], used: Sequence[int]
) -> Scene:
    """Give `whole` these bands, on the grid of the finest that is `used`. A band with no source is never read."""
    parts = [source[0] for index in used if (source := sources[index])]
    placed = [part for part in parts if part.grid.georeference.transform is not None] or parts
    finest = min(placed, key=lambda part: round(part.grid.pixel_area / placed[0].grid.pixel_area, 3))
    nothing = ZeroReader(finest.grid)
    moved: dict[int, tuple[Reader, Reader]] = {}
    pixels: list[tuple[Reader, int]] = []
    gaps: list[tuple[Reader, int]] = []
    for source in sources:
        part, index = source or (None, 0)
        if part and id(part) not in moved:
            _require_same_ground(finest, part)
            own_gaps = onto(part.gaps, finest.grid, "any") if part.gaps else nothing
            moved[id(part)] = onto(part.reader, finest.grid, part.bands), own_gaps
        reader, own_gaps = moved[id(part)] if part else (nothing, nothing)
        pixels.append((reader, index))
        gaps.append((own_gaps, min(index, len(own_gaps.dtypes) - 1)))
    reader = StackReader(pixels, finest.grid)
    check_limits(whole.name, reader.shape)
    return replace(
        whole,
        bands=tuple(
            replace(band, dtype=dtype) if source else band
            for band, dtype, source in zip(bands, reader.dtypes, sources, strict=True)
        ),
        reader=reader,
        gaps=StackReader(gaps, finest.grid) if any(part is not nothing for part, _ in gaps) else None,
        masks=tuple(
            onto(mask, finest.grid, "all") for part in {id(p): p for p in parts}.values() for mask in part.masks
        ),
    )


def _require_same_ground(finest: Scene, part: Scene) -> None:
    """Pixel sizes may differ. Landsat's bands of 15 and 30 m share their corner pixels' centers, not their edges."""
    grid: Grid = finest.grid
    if not (difference := grid.difference(part.grid)):
        return
    place = grid.placement_of(part.grid)
    if place and abs(place.a * place.e - 1) > 0.01:
        slips = (
            place.c,
            place.f,
            place.c + place.a * part.grid.cols - grid.cols,
            place.f + place.e * part.grid.rows - grid.rows,
        )
        if max(map(abs, slips)) <= max(place.a, place.e, 1):
            return
    raise InputError(
        f"{part.name} is not on the grid of {finest.name} ({difference}): "
        "align it first, with rio warp IN OUT --like REFERENCE or gdalwarp"
    )
