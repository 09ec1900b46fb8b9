"""Put points and polygons on a grid: in its CRS, across the antimeridian, and without those that lie far away."""

from dataclasses import replace
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.sources.grid import Grid, reprojected, same_crs
from kmr.sources.readers.polygons import Outlines
from kmr.sources.vectors.vectors import Vectors

Box = tuple[float, float, float, float]
"""West, south, east and north."""
_DEGREES = CRS.from_epsg(4326)
_SIDES_PER_SPAN = 64
"""Long sides are cut up before they change CRS, in which they may be curves."""
_MARGIN = 0.05
_TURNS = (0, -360, 360)


def placed(vectors: Vectors, grid: Grid, scene: str) -> Vectors:
    """In the grid's CRS. Polygons are valid and cut to its surroundings. A point with no place there is NaN."""
    if grid.georeference.transform is None:
        raise InputError(f"{scene} has no geotransform, so {vectors.name} cannot be placed on it")
    ours, theirs = grid.georeference.crs, crs_on(vectors, grid)
    if theirs and not ours:
        raise InputError(f"{scene} has no CRS, so {vectors.name} cannot be placed on it")
    if theirs and not same_crs(theirs, ours):
        vectors = _reprojected(replace(vectors, crs=theirs), grid, scene)
    points, is_in_degrees = vectors.points, bool(ours and ours.is_geographic)
    if is_in_degrees:
        points = points - [360, 0] * np.floor((points[:, :1] - grid.bounds[0]) / 360)
    return replace(_clipped(vectors, [_widened(grid.bounds)], is_in_degrees), points=points, crs=ours)


def crs_on(vectors: Vectors, grid: Grid) -> Any:
    """The CRS of the coordinates. None if nothing shows it, and they can only be taken to be in the grid's."""
    corners = np.vstack([vectors.points, shapely.bounds(vectors.polygons).reshape(-1, 2)])
    may_be_degrees = not (abs(corners) > (360.01, 90.01)).any()
    if vectors.crs:  # GDAL takes any GeoJSON that states no CRS to be in degrees.
        return vectors.crs if may_be_degrees or not vectors.crs.is_geographic else None
    ours, (west, south, east, north) = grid.georeference.crs, grid.bounds
    meets_grid = (corners.min(axis=0) < (east, north)).all() and (corners.max(axis=0) > (west, south)).all()
    if not (ours and may_be_degrees):
        return None
    return ours if ours.is_geographic or meets_grid else _DEGREES


def meeting(polygons: Array, grid: Grid) -> Array:
    """For polygons that have been placed: whether each covers some of the grid's ground."""
    ground = shapely.Polygon(grid.rim())
    shapely.prepare(ground)
    return shapely.intersects(ground, polygons) & ~shapely.touches(ground, polygons)


def with_axes_swapped(vectors: Vectors) -> Vectors:
    return replace(vectors, polygons=shapely.transform(vectors.polygons, lambda points: points[:, ::-1]))


def as_outlines(polygons: Array) -> Outlines:
    if not len(polygons):
        return Outlines.of([])
    _, points, starts = shapely.to_ragged_array(polygons, include_z=False, include_m=False)
    return Outlines(points, *starts)


def _reprojected(vectors: Vectors, grid: Grid, scene: str) -> Vectors:
    """Polygons are first cut to the grid's surroundings, since a projection may be wrong or undefined far away."""
    ours, theirs = grid.georeference.crs, vectors.crs
    vectors = replace(vectors, points=reprojected(vectors.points, theirs, ours))
    if not len(vectors.polygons):
        return vectors
    boxes, is_whole = _footprint(grid, theirs)
    vectors = _clipped(vectors, boxes, theirs.is_geographic, cuts=is_whole)
    if not len(vectors.polygons):
        return vectors
    span = np.ptp(shapely.total_bounds(vectors.polygons).reshape(2, 2), axis=0).max()
    polygons = shapely.segmentize(vectors.polygons, span / _SIDES_PER_SPAN)
    points = reprojected(shapely.get_coordinates(polygons), theirs, ours)
    if np.isnan(points).any():
        raise InputError(f"{vectors.name} reaches beyond the part of the Earth that the CRS of {scene} can show")
    return replace(vectors, polygons=shapely.set_coordinates(shapely.force_2d(polygons), points))


def _footprint(grid: Grid, crs: Any) -> tuple[list[Box], bool]:
    """Boxes around the grid in another CRS, and whether they are sure to hold all of it."""
    ours, rim = grid.georeference.crs, grid.rim()
    there = reprojected(rim, ours, crs)
    slips = grid.to_pixels(reprojected(there, crs, ours)) - grid.to_pixels(rim)
    if not (np.isfinite(there).all() and (crs.is_geographic or (abs(slips) < 1).all())):
        # It is too large or too far away for that CRS, or its corners are off the Earth.
        there = reprojected(grid.lattice(65), ours, crs)
        there = there[np.isfinite(there).all(axis=1)]
        return [_widened((*there.min(axis=0), *there.max(axis=0)))] if len(there) else [], False
    if not crs.is_geographic:
        return [_widened((*there.min(axis=0), *there.max(axis=0)))], True
    there[:, 0] = np.unwrap(there[:, 0], period=360)
    west, south, east, north = _widened((*there.min(axis=0), *there.max(axis=0)))
    if abs(there[-1, 0] - there[0, 0]) > 180:  # The rim runs around a pole.
        return [(-180, south, 180, 90) if south + north > 0 else (-180, -90, 180, north)], True
    # A projection may have its seam at the antimeridian, so no part of a polygon is left to cross that.
    turns = [turn for turn in _TURNS if west + turn < 180 and east + turn > -180]
    return [(max(west + turn, -180), max(south, -90), min(east + turn, 180), min(north, 90)) for turn in turns], True


def _widened(box: Box) -> Box:
    west, south, east, north = box
    across, down = _MARGIN * (east - west), _MARGIN * (north - south)
    return west - across, south - down, east + across, north + down


def _clipped(vectors: Vectors, boxes: list[Box], is_in_degrees: bool, cuts: bool = True) -> Vectors:
    """With only the polygons that meet a box: made valid, moved by whole turns of longitude, and cut to that box."""
    polygons = _unwrapped(vectors.polygons) if is_in_degrees else vectors.polygons
    bounds, kept, owners = shapely.bounds(polygons), [polygons[:0]], [vectors.polygon_features[:0]]
    for box, turn in ((box, turn) for box in boxes for turn in (_TURNS if is_in_degrees else _TURNS[:1])):
        own = bounds + np.array([turn, 0, turn, 0])
        is_near = (own[:, :2] < box[2:]).all(axis=1) & (own[:, 2:] > box[:2]).all(axis=1)
        near, own = polygons[is_near], own[is_near]
        if turn:
            near = shapely.transform(near, lambda points, turn=turn: points + np.array([turn, 0]))
        is_invalid = ~shapely.is_valid(near)
        near[is_invalid] = shapely.make_valid(near[is_invalid], method="structure", keep_collapsed=False)
        juts_out = cuts & ((own[:, :2] < box[:2]) | (own[:, 2:] > box[2:])).any(axis=1)
        near[juts_out] = shapely.intersection(near[juts_out], shapely.box(*box))
        parts, places = shapely.get_parts(near, return_index=True)
        is_area = shapely.area(parts) > 0
        kept.append(parts[is_area])
        owners.append(vectors.polygon_features[is_near][places[is_area]])
    order = np.argsort(np.concatenate(owners), kind="stable")  # Where features overlap, the later one counts.
    return replace(vectors, polygons=np.concatenate(kept)[order], polygon_features=np.concatenate(owners)[order])


def _unwrapped(polygons: Array) -> Array:
    """A ring that jumps from 179 to -179 degrees crosses the antimeridian, unless it spans most of the Earth."""
    polygons, bounds = polygons.copy(), shapely.bounds(polygons)
    for index in np.flatnonzero(bounds[:, 2] - bounds[:, 0] > 300):
        ring = shapely.get_coordinates(polygons[index].exterior)
        east = np.unwrap(ring[:, 0], period=360, discont=300)
        width, height, middle = np.ptp(east), np.ptp(ring[:, 1]), (east.min() + east.max()) / 2
        if abs(east[-1] - east[0]) < 180 and 0 < width < 300 and height <= min(60, max(5, 3 * width)):
            polygons[index] = shapely.transform(
                polygons[index], lambda points, at=middle: points - [360, 0] * np.round((points[:, :1] - at) / 360)
            )
    return polygons
