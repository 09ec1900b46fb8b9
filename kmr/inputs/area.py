"""Where to look: the grid that `--res`, `--bounds` and `--aoi` ask for."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.files.gdal import gdal_session
from kmr.files.stamps import stamp_file
from kmr.inputs.fill import looks_like_fill
from kmr.inputs.grid import Grid, same_crs
from kmr.inputs.readers.derived import FlagReader
from kmr.inputs.readers.polygons import Polygon, PolygonReader
from kmr.inputs.readers.regrid import onto
from kmr.inputs.readers.stack import StackReader
from kmr.inputs.scene import Scene, check_limits
from kmr.inputs.vectors import read_vectors
from kmr.kernels.records import Array


class OutsideError(InputError):
    """The area and the scene do not meet."""


@dataclass(frozen=True, eq=False)
class Area:
    """The polygons of `--aoi`, or reference objects."""

    name: str
    polygons: list[Polygon]
    features: list[int]
    """For each polygon, the number of the feature that it is a part of."""
    crs: Any
    files: tuple[str, ...]

    @classmethod
    def read(cls, path: str, option: str = "--aoi") -> "Area":
        found = read_vectors(path, option)
        if not found.polygons:
            raise InputError(f"{path} holds no polygon")
        return cls(path, found.polygons, found.polygon_features.tolist(), found.crs, found.files)

    def placed_in(self, crs: Any, scene: str) -> "Area":
        if not self.crs or not self.polygons:
            return self
        rings = [ring for polygon in self.polygons for ring in polygon]
        points = placed_points(np.concatenate(rings), self.crs, crs, self.name, scene)
        moved = iter(np.split(points, np.cumsum([len(ring) for ring in rings])))
        polygons: list[Polygon] = [[next(moved) for _ in polygon] for polygon in self.polygons]
        kept = [index for index, polygon in enumerate(polygons) if np.isfinite(polygon[0]).all()]
        return replace(self, polygons=[polygons[n] for n in kept], features=[self.features[n] for n in kept], crs=crs)


def placed_points(points: Array, theirs: Any, ours: Any, name: str, scene: str) -> Array:
    """Rows of (x, y) in the scene's CRS. Points with no CRS of their own are taken to be in it already."""
    from rasterio.crs import CRS
    from rasterio.warp import transform

    if not theirs or not len(points) or (ours and same_crs(CRS.from_user_input(theirs), ours)):
        return points
    if not ours:
        raise InputError(f"{scene} has no CRS, so {name} cannot be placed on it")
    with gdal_session(f"cannot place {name} on {scene}", OutsideError):
        return np.column_stack(transform(theirs, ours, *points.T))


def look_at(scene: Scene, res: float | None, bounds: tuple[float, ...] | None, area: Area | None) -> Scene:
    """The scene at that pixel size, cropped to the pixels whose centers lie within the bounds and the area."""
    if not (res or bounds or area):
        return scene
    where = scene.grid.georeference
    if where.transform is None:
        raise InputError(f"{scene.name} has no geotransform, which --res, --bounds and --aoi need")
    grid = scene.grid.resized(res) if res else scene.grid
    shapes: list[list[Polygon]] = []
    if bounds:
        west, south, east, north = bounds
        box: list[Polygon] = [[np.array([(west, south), (east, south), (east, north), (west, north), (west, south)])]]
        grid = _cropped(grid, box, "--bounds", scene)
        shapes += [box] * bool(where.transform.b or where.transform.d)
    if area:
        shapes.append(area.placed_in(where.crs, scene.name).polygons)
        grid = _cropped(grid, shapes[-1], area.name, scene)
        scene = replace(scene, files=scene.files + area.files, stamps=[*scene.stamps, *map(stamp_file, area.files)])
    check_limits(scene.name, (len(scene.bands), grid.rows, grid.cols))
    scene = regridded(scene, grid)
    return replace(scene, masks=(*scene.masks, *(PolygonReader(polygons, grid) for polygons in shapes)))


def regridded(scene: Scene, grid: Grid) -> Scene:
    """Coarser bands and masks are repeated, and finer bands averaged. A pixel is masked if any finer one in it is."""
    reader, masks = onto(scene.reader, grid, scene.bands), scene.masks
    if reader.dtypes != scene.reader.dtypes or (grid.pixel_area > scene.grid.pixel_area * 1.01):
        masks += _masks_before_averaging(scene)
    return replace(
        scene,
        bands=tuple(replace(band, dtype=dtype) for band, dtype in zip(scene.bands, reader.dtypes, strict=True)),
        reader=reader,
        gaps=scene.gaps and onto(scene.gaps, grid, "any"),
        masks=tuple(onto(mask, grid, "all") for mask in masks),
    )


def _masks_before_averaging(scene: Scene) -> tuple[FlagReader, ...]:
    """Undeclared fill must be found first, or it would blend into the pixels at its edge."""
    if not scene.finds_fill or any(band.nodata is not None for band in scene.bands):
        return ()
    spectral = [n for n in scene.chosen or scene.reader.whole.bands if not scene.bands[n].is_quality]
    return (FlagReader(StackReader([(scene.reader, band) for band in spectral], scene.grid), _is_measured),)


def _is_measured(cube: Array) -> Array:
    return ~looks_like_fill(cube)


def _cropped(grid: Grid, polygons: list[Polygon], name: str, scene: Scene) -> Grid:
    boxes = np.array(
        [[*pixels.min(axis=0), *pixels.max(axis=0)] for pixels in (grid.to_pixels(p[0]) for p in polygons)]
    )
    boxes = boxes.reshape(-1, 4).clip(0, [grid.cols, grid.rows] * 2)
    boxes = boxes[(boxes[:, 2:] > boxes[:, :2]).all(axis=1)]
    corners = [*boxes[:, :2].min(axis=0, initial=grid.size), *boxes[:, 2:].max(axis=0, initial=0)]
    left, top, right, bottom = (math.ceil(corner - 0.5) for corner in corners)
    if left >= right or top >= bottom:
        extent = " ".join(f"{value:.10g}" for value in scene.grid.bounds)
        raise OutsideError(f"{name} holds no pixel of {scene.name}, whose bounds in its own CRS are {extent}")
    return grid.cropped(range(top, bottom), range(left, right))
