"""Bring layers to one grid: the files of a `--stack`, and those of a product."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from kmr.errors import InputError
from kmr.sources.band_names import identified, name_in_file, role_of
from kmr.sources.bands import Band, Role
from kmr.sources.grid import Grid, same_crs
from kmr.sources.missions.known import named_by_mission
from kmr.sources.readers.derived import ConstantReader, InvalidAsNodata
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.regrid import onto
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Mask, Origin, Raster, Source, check_limits

_LEADING = Role.REFLECTIVE, Role.UNKNOWN
"""The roles whose CRS the others are brought to."""


def stacked(sources: Sequence[Source]) -> Source:
    """The layers of each source in turn, named by their files where they have no names of their own."""
    if len(sources) == 1:
        return sources[0]
    # A product has a format once one of its files is open.
    origins = [each.origin._replace(drivers=each.origin.drivers or ("product",)) for each in sources]
    origin = Origin.of_several(origins, "stack", "stacked")
    bands = [band for each in sources for band in _named_by_file(each, origin.stem)]
    whole = Source(origin, tuple(layer for each in sources for layer in each.layers))
    return whole.with_bands(named_by_mission(bands, ""))  # Together, their names may show the sensor.


def _named_by_file(source: Source, shared: str) -> list[Band]:
    stem, bands = source.origin.stem, source.bands
    own = None if source.is_delivered else name_in_file(stem)
    if len(bands) == 1:
        rest = stem.removeprefix(shared).lstrip("_.- ")
        bands = [identified(replace(bands[0], name=bands[0].name or (stem if rest.isdecimal() else rest) or None))]
    role = role_of(own)
    if role in (Role.QUALITY, Role.AUXILIARY):
        return [replace(band, name=band.name or own, role=role) for band in bands]
    return [replace(band, role=role) if band.role == Role.UNKNOWN else band for band in bands]


def assembled(source: Source, used: Sequence[int], shown: Sequence[int], restate: Callable[[Band], Band]) -> Raster:
    """All bands of the source, on the ground that the `used` ones share. Only those and the `shown` are opened.

    `restate` has the last word on each band, after its metadata and its file.
    """
    layers = source.layers
    needed = dict.fromkeys([*used, *shown, *(n for n, layer in enumerate(layers) if layer.band.opaque is not None)])
    rasters = {index: layers[index].open() for index in needed}
    first = rasters[used[0]]
    is_one_file = not source.is_delivered and all(layer.open is layers[0].open for layer in layers)
    if is_one_file:
        bands = tuple(map(restate, source.bands))
        return replace(first, origin=source.origin, bands=bands, reader=_with_nodata(first.reader, bands))

    bands = tuple(
        restate(_completed(layer.band, rasters[n].bands[layer.place]) if n in rasters else layer.band)
        for n, layer in enumerate(layers)
    )
    parts, used_parts = ({id(rasters[n]): rasters[n] for n in each} for each in (rasters, used))
    grid = _shared_grid(list(used_parts.values()), [rasters[n] for n in used if bands[n].role in _LEADING] or [first])
    nothing, moved, masks = ConstantReader(grid), {}, []
    for key, part in parts.items():
        own = {layers[index].place: bands[index] for index in rasters if rasters[index] is part}
        described = [own.get(place, band) for place, band in enumerate(part.bands)]
        gaps = onto(part.gaps, grid, "any") if part.gaps else nothing
        moved[key] = onto(_with_nodata(part.reader, described), grid, described), gaps
        if key in used_parts:
            masks += [
                Mask(onto(mask.reader, grid, "all"), mask.meaning) for mask in (*part.masks, *coverage(part, grid))
            ]
    places = [
        (moved[id(rasters[n])], layer.place) if n in rasters else ((nothing, nothing), 0)
        for n, layer in enumerate(layers)
    ]
    reader = StackReader([(pixels, place) for (pixels, _), place in places], grid)
    gaps = StackReader([(own, min(place, len(own.dtypes) - 1)) for (_, own), place in places], grid)
    origin = source.origin.including(*(part.origin for part in parts.values()))
    check_limits(origin.name, reader.shape)
    return Raster(
        origin._replace(drivers=origin.drivers or first.origin.drivers, is_lossy=first.origin.is_lossy),
        tuple(replace(band, dtype=reader.dtypes[n]) if n in rasters else band for n, band in enumerate(bands)),
        reader,
        gaps if any(part.gaps for part in parts.values()) else None,
        tuple(masks),
    )


def coverage(raster: Raster, grid: Grid) -> list[Mask]:
    """A raster that must be warped onto a grid may leave its corners empty. Then: a mask of what it covers."""
    is_warped = grid.difference(raster.grid) and not raster.grid.placement_of(grid)
    return [Mask(onto(ConstantReader(raster.grid, 1), grid, "all"))] if is_warped else []


def _with_nodata(reader: Reader, bands: Sequence[Band]) -> Reader:
    return InvalidAsNodata(reader, bands) if any(band.invalid for band in bands) else reader


def _completed(band: Band, in_file: Band) -> Band:
    """The file says what a product's metadata does not."""
    facts = ("nodata", "wavelength", "scale", "offset")
    return replace(
        band, dtype=in_file.dtype, **{fact: getattr(in_file, fact) for fact in facts if getattr(band, fact) is None}
    )


def _shared_grid(parts: Sequence[Raster], leading: Sequence[Raster]) -> Grid:
    """The finest grid in the CRS of the first `leading` part, cropped to the ground that all parts cover."""
    placed = [part for part in parts if part.grid.georeference.transform is not None] or parts[:1]
    crs = next((part for part in leading if part.grid.georeference.transform), placed[0]).grid.georeference.crs
    alike = [part for part in placed if not (crs and (own := part.grid.georeference.crs)) or same_crs(crs, own)]
    finest = min(alike, key=lambda part: round(part.grid.pixel_area / alike[0].grid.pixel_area, 3))
    grid = finest.grid
    rows, cols = range(grid.rows), range(grid.cols)
    for part in (part for part in parts if grid.difference(part.grid) and not _is_same_ground(grid, part.grid)):
        if grid.georeference.transform is None or part.grid.georeference.transform is None:
            finest.require_same_grid(part)
        left, top, right, bottom = part.grid.extent_of(grid)
        if min(left, top) < 0 or right > part.grid.cols or bottom > part.grid.rows:
            rows, cols = (
                range(max(ours.start, theirs.start), min(ours.stop, theirs.stop))
                for ours, theirs in zip((rows, cols), grid.window_of(part.grid), strict=True)
            )
        if not (rows and cols):
            raise InputError(f"{part.name} shares no ground with the other layers: if they are tiles, use --mosaic")
    return grid if (len(rows), len(cols)) == (grid.rows, grid.cols) else grid.cropped(rows, cols)


def _is_same_ground(grid: Grid, other: Grid) -> bool:
    """For another pixel size. Landsat's bands of 15 and 30 m share their corner pixels' centers, not their edges."""
    if not (place := grid.placement_of(other)) or abs(place.a * place.e - 1) <= 0.01:
        return False
    right, bottom = place.c + place.a * other.cols, place.f + place.e * other.rows
    return max(map(abs, (place.c, place.f, right - grid.cols, bottom - grid.rows))) <= max(place.a, place.e, 1)
