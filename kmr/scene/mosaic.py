"""`--mosaic`: make one scene of tiles."""

from collections.abc import Sequence
from dataclasses import replace

from kmr.errors import InputError
from kmr.scene.scene import Scene, check_limits, joined
from kmr.scene.tiles import CoverageReader, MosaicReader, Tile

_PIXELS_OFF = 0.01


def mosaic(scenes: Sequence[Scene]) -> Scene:
    first = scenes[0]
    corners = [_corner(first, scene) for scene in scenes]
    top, left = (min(each) for each in zip(*corners, strict=True))
    bottom = max(row + scene.grid.rows for scene, (row, _) in zip(scenes, corners, strict=True))
    right = max(col + scene.grid.cols for scene, (_, col) in zip(scenes, corners, strict=True))
    grid = first.grid.cropped(range(top, bottom), range(left, right))
    tiles = [Tile(scene, row - top, col - left) for scene, (row, col) in zip(scenes, corners, strict=True)]
    reader = MosaicReader(tiles, grid)
    bands = [
        replace(band, dtype=dtype, good=band.good and all(scene.bands[index].good for scene in scenes))
        for index, (band, dtype) in enumerate(zip(first.bands, reader.dtypes, strict=True))
    ]
    whole = replace(joined(scenes, "mosaic", "mosaicked"), bands=tuple(bands), reader=reader, gaps=None)
    check_limits(whole.name, whole.shape)
    return replace(whole, cloud_masks=(), masks=(CoverageReader(tiles, grid),))


def _corner(first: Scene, scene: Scene) -> tuple[int, int]:
    """The row and column of the first scene at which another starts."""
    if scene.grid.georeference.transform is None:
        raise InputError(f"{scene.name} has no geotransform, so --mosaic cannot place it")
    if len(scene.bands) != len(first.bands):
        raise InputError(f"{scene.name} has {len(scene.bands)} bands, but {first.name} has {len(first.bands)}")
    for number, (ours, theirs) in enumerate(zip(first.bands, scene.bands, strict=True), 1):
        for fact in ("nodata", "scale", "offset", "common_name", "level"):
            if str(getattr(ours, fact)) != str(getattr(theirs, fact)):
                difference = (
                    f"{fact.replace('_', ' ')} {getattr(theirs, fact)}, but {first.name} has {getattr(ours, fact)}"
                )
                raise InputError(f"{scene.name}: band {number} has {difference}")
    if place := first.grid.placement_of(scene.grid):
        row, col = round(place.f), round(place.c)
        slips = place.c - col, place.f - row, (place.a - 1) * scene.grid.cols, (place.e - 1) * scene.grid.rows
        if max(map(abs, slips)) <= _PIXELS_OFF:
            return row, col
    raise InputError(
        f"{scene.name} has another CRS, pixel size or alignment than {first.name}: "
        "warp the tiles to one grid, with gdalwarp -tap"
    )
