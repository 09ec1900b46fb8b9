"""Where to look: the grid that `--res`, `--bounds` and `--aoi` ask for."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.scene.scene import Scene
from kmr.sources.bands import default_bands
from kmr.sources.grid import Grid
from kmr.sources.missing import looks_like_fill
from kmr.sources.readers.derived import ComputedReader
from kmr.sources.readers.polygons import Outlines, PolygonReader
from kmr.sources.readers.regrid import onto
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Mask, check_limits

if TYPE_CHECKING:
    from kmr.sources.vectors.vectors import Vectors


class OutsideError(InputError):
    """The area and the scene do not meet."""


def look_at(scene: Scene, res: float | None, bounds: tuple[float, ...] | None, area: "Vectors | None") -> Scene:
    """The scene at that pixel size, cropped to the pixels whose centers lie within the bounds and the area."""
    if not (res or bounds or area):
        return with_masks_in_place(scene)
    where = scene.grid.georeference
    if where.transform is None:
        raise InputError(f"{scene.name} has no geotransform, which --res, --bounds and --aoi need")
    grid = scene.grid.resized(res) if res else scene.grid
    shapes: list[Outlines] = []
    if bounds:
        west, south, east, north = bounds
        box = Outlines.of([[np.array([(west, south), (east, south), (east, north), (west, north), (west, south)])]])
        if not (cropped := _cropped(grid, box)):
            raise _why_not_in_bounds(scene, box)
        grid = cropped
        if where.transform.b or where.transform.d:  # On a turned grid, cropping alone leaves the corners in.
            shapes.append(box)
    if area:
        from kmr.sources.vectors.placing import as_outlines, meeting, placed

        polygons = placed(area, scene.grid, scene.name).polygons
        shapes.append(as_outlines(polygons[meeting(polygons, grid)]))
        if not (cropped := _cropped(grid, shapes[-1])):
            raise _why_not_in_area(scene, area, shapes[-1])
        grid = cropped
        scene = replace(scene, origin=scene.origin.standing_on(*area.files))
        if idle := len(area.codes) - len(np.unique(area.polygon_features)):
            note = f"{idle:,} of the {len(area.codes):,} features of {area.name} are passed over, being no polygons"
            scene = replace(scene, origin=scene.origin.noting(note))
    check_limits(scene.name, (len(scene.bands), grid.rows, grid.cols))
    scene = regridded(scene, grid)
    return replace(scene, masks=(*scene.masks, *(Mask(PolygonReader(outlines, grid)) for outlines in shapes)))


def regridded(scene: Scene, grid: Grid) -> Scene:
    """Coarser bands and masks are repeated, and finer bands averaged. A pixel is masked if any finer one in it is."""
    reader, masks = onto(scene.reader, grid, scene.bands), scene.masks
    if reader.dtypes != scene.reader.dtypes or (grid.pixel_area > scene.grid.pixel_area * 1.01):
        masks += _masks_before_averaging(scene)
    bands = tuple(replace(band, dtype=dtype) for band, dtype in zip(scene.bands, reader.dtypes, strict=True))
    gaps = scene.gaps and onto(scene.gaps, grid, "any")
    return with_masks_in_place(replace(scene, bands=bands, reader=reader, gaps=gaps, masks=masks))


def with_masks_in_place(scene: Scene) -> Scene:
    """With each mask on the scene's grid, which a named one must cover."""
    for mask in (mask for mask in scene.masks if mask.name and scene.grid.difference(mask.reader.grid)):
        own = mask.reader.grid
        left, top, right, bottom = own.extent_of(scene.grid)
        # Warping leaves such a sliver, and so does a last row that --res has filled.
        slack = max(0.5, (right - left) / scene.grid.cols)
        if not (min(left, top) >= -slack and right <= own.cols + slack and bottom <= own.rows + slack):
            raise InputError(f"{mask.name} does not cover all of {scene.name}: crop the scene with --bounds or --aoi")
    masks = tuple(Mask(onto(mask.reader, scene.grid, "all"), mask.meaning) for mask in scene.masks)
    return replace(scene, masks=masks) if masks else scene


def _masks_before_averaging(scene: Scene) -> tuple[Mask, ...]:
    """Undeclared fill must be found first, or it would blend into the pixels at its edge."""
    if not scene.finds_fill or any(band.nodata is not None for band in scene.bands):
        return ()
    spectral = StackReader([(scene.reader, band) for band in scene.chosen or default_bands(scene.bands)], scene.grid)
    return (Mask(ComputedReader(spectral, _is_measured)),)


def _is_measured(cube: Array) -> Array:
    return ~looks_like_fill(cube)


def _cropped(grid: Grid, outlines: Outlines) -> Grid | None:
    """To the pixels whose centers lie within the polygons' extent. None if there are none."""
    boxes = outlines.boxes_on(grid).clip(0, [grid.cols, grid.rows] * 2)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    corners = [*boxes[:, :2].min(axis=0, initial=grid.size), *boxes[:, 2:].max(axis=0, initial=0)]
    left, top, right, bottom = (math.ceil(corner - 0.5) for corner in corners)
    return grid.cropped(range(top, bottom), range(left, right)) if left < right and top < bottom else None


def _why_not_in_bounds(scene: Scene, box: Outlines) -> InputError:
    """A batch passes over a scene that is outside, so a mistake that would put it there must be another error."""
    crs = scene.grid.georeference.crs
    if _any_within(box, scene.grid):
        return InputError(f"--bounds is too small to hold the center of a pixel of {scene.name}")
    is_projected, may_be_degrees = crs and not crs.is_geographic, (abs(box.points) <= (180, 90)).all()
    if is_projected and may_be_degrees:
        return InputError(
            f"--bounds seems to be in degrees, but {_extent_of(scene)}: give it in that CRS, or use --aoi"
        )
    return OutsideError(f"--bounds holds no pixel: {_extent_of(scene)}")


def _why_not_in_area(scene: Scene, area: "Vectors", met: Outlines) -> InputError:
    """As `_why_not_in_bounds`. `met` are the area's polygons that touch the scene."""
    from kmr.sources.vectors.placing import crs_on, meeting, placed, with_axes_swapped

    if _any_within(met, scene.grid):
        return InputError(f"{area.name} is too small to hold the center of a pixel of {scene.name}")
    crs, is_apart = crs_on(area, scene.grid), not len(met.points)
    if is_apart and not crs and scene.grid.georeference.crs:
        return InputError(f"{area.name} states no CRS, and holds no pixel if taken in the scene's: {_extent_of(scene)}")
    swapped = with_axes_swapped(area) if is_apart and crs and crs.is_geographic else None
    if swapped and meeting(placed(swapped, scene.grid, scene.name).polygons, scene.grid).any():
        return InputError(f"{area.name} meets {scene.name} only with longitude and latitude swapped: correct it")
    return OutsideError(f"{area.name} holds no pixel: {_extent_of(scene)}")


def _any_within(outlines: Outlines, grid: Grid) -> bool:
    boxes = outlines.boxes_on(grid)
    return bool(((boxes > 0) & (boxes < [grid.cols, grid.rows] * 2)).all(axis=1).any())


def _extent_of(scene: Scene) -> str:
    return f"the bounds of {scene.name} in its own CRS are " + " ".join(f"{value:.10g}" for value in scene.grid.bounds)
