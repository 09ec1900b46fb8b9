"""A grid of pixels and where it lies: read from the input, written to every output, and compared."""

import contextlib
import math
import os
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.files import names
from kmr.files.gdal import gdal_session
from kmr.files.standins import Location
from kmr.platform.libgdal import libgdal

_GRID_TOLERANCE = 0.01
"""Pixels by which two grids' corners may differ, since headers round their numbers."""
_X_THEN_Y = 0
"""GDAL's OAMS_TRADITIONAL_GIS_ORDER."""
_UNEVEN = 0.05
"""The share of a pixel by which coordinates may stray from even steps, as those in float32 do."""


@dataclass(frozen=True)
class Georeference:
    crs: Any = None
    transform: Affine | None = None
    gcps: list[Any] = field(default_factory=list)
    gcp_crs: Any = None
    rpcs: dict[str, str] = field(default_factory=dict)
    geolocation: dict[str, str] = field(default_factory=dict)
    is_point: bool = False
    coordinates: tuple[tuple[Any, Array], ...] = field(default=(), compare=False)
    """The name and the values of an xarray object's rows and columns, so that results line up with it exactly."""

    @classmethod
    def of(cls, dataset: Any) -> "Georeference":
        gcps, gcp_crs = dataset.gcps
        return cls(
            crs=dataset.crs or None,
            transform=None if dataset.transform == Affine.identity() else dataset.transform,
            gcps=gcps,
            gcp_crs=gcp_crs or None,
            rpcs=dataset.tags(ns="RPC"),
            geolocation=dataset.tags(ns="GEOLOCATION"),
            is_point=dataset.tags().get("AREA_OR_POINT", "").lower() == "point",
        )

    @property
    def is_known(self) -> bool:
        return self.transform is not None or bool(self.gcps or self.rpcs)

    def relocated(self, location: Location) -> "Georeference":
        """With the geolocation arrays of the raster at `location` named so that they open from any folder."""
        tags, folder = dict(self.geolocation), os.path.dirname(names.file_of(location.name))
        for key in tags.keys() & {"X_DATASET", "Y_DATASET"}:
            name = location.original(tags[key])
            file, is_relative = names.file_of(name), tags.pop(f"{key}_RELATIVE_TO_SOURCE", "").upper() == "YES"
            if is_relative or (not os.path.exists(file) and os.path.exists(os.path.join(folder, file))):
                name = names.with_part(name, file, os.path.join(folder, file))
            tags[key] = names.shown(names.absolute(name)).encode(errors="backslashreplace").decode()
        return replace(self, geolocation=tags)

    def write_to(self, dataset: Any) -> None:
        if self.is_point:
            dataset.update_tags(AREA_OR_POINT="Point")
        if self.gcps and self.transform is None:
            dataset.gcps = self.gcps, self.gcp_crs or CRS()
        elif self.crs:
            dataset.crs = self.crs
        if self.transform is not None:
            dataset.transform = self.transform
        for namespace, tags in (("RPC", self.rpcs), ("GEOLOCATION", self.geolocation)):
            if tags:
                dataset.update_tags(ns=namespace, **tags)

    def describe(self) -> dict[str, Any]:
        crs = self.crs or self.gcp_crs
        return {
            "crs": crs.to_string() if crs else None,
            "transform": None if self.transform is None else list(self.transform)[:6],
            "gcps": len(self.gcps),
            "rpcs": bool(self.rpcs),
            "pixel_is_point": self.is_point,
        }

    def difference(
        self, other: "Georeference", shape: tuple[int, ...], tolerance: float = _GRID_TOLERANCE
    ) -> str | None:
        """How the two grids differ, as far as both are known."""
        if self.crs and other.crs and not same_crs(self.crs, other.crs):
            return f"CRS {other.crs.to_string()[:60]} against {self.crs.to_string()[:60]}"
        if self.transform is None or other.transform is None or self.transform.is_degenerate:
            return None
        rows, cols = shape[-2:]
        corners = np.array([[0, cols, 0, cols], [0, 0, rows, rows], [1, 1, 1, 1]])
        ours, theirs = (np.reshape(tuple(each), (3, 3)) for each in (self.transform, other.transform))
        shift = np.hypot(*np.linalg.solve(ours, theirs @ corners)[:2] - corners[:2]).max()
        return f"corners up to {shift:.3g} pixels apart" if shift > tolerance else None

    def lost_in(self, copy: "Georeference", shape: tuple[int, ...]) -> str | None:
        """What a written copy fails to keep."""
        if self.transform is not None and (copy.transform is None or self.difference(copy, shape, 1e-4)):
            return "CRS" if self.crs and copy.crs and not same_crs(self.crs, copy.crs) else "transform"
        if self.transform is None and self.gcps and (len(copy.gcps) != len(self.gcps) or copy.gcp_crs != self.gcp_crs):
            return "ground control points"
        if self.crs and self.transform is not None and not copy.crs:
            return "CRS"
        return "RPCs" if self.rpcs and not copy.rpcs else None


@dataclass(frozen=True)
class Grid:
    rows: int
    cols: int
    georeference: Georeference = field(default_factory=Georeference)

    @property
    def size(self) -> int:
        return self.rows * self.cols

    def difference(self, other: "Grid") -> str | None:
        """How the two grids differ, as far as both are known."""
        if (other.rows, other.cols) != (self.rows, self.cols):
            return f"{other.rows} x {other.cols} pixels against {self.rows} x {self.cols}"
        return self.georeference.difference(other.georeference, (self.rows, self.cols))

    @property
    def pixel_area(self) -> float:
        return abs(self._transform.determinant) or 1.0

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east and north."""
        xs, ys = self._outline(2)
        return xs.min(), ys.min(), xs.max(), ys.max()

    def rim(self) -> Array:
        """A closed ring of (x, y) around it, with enough points to keep its shape in another CRS."""
        xs, ys = (values.reshape(65, 65) for values in self._outline(65))
        return np.column_stack(
            [np.concatenate([each[0], each[:, -1], each[-1, ::-1], each[::-1, 0]]) for each in (xs, ys)]
        )

    def lattice(self, side: int) -> Array:
        """Rows of (x, y) for so many points a side, spread evenly from corner to corner."""
        return np.column_stack(self._outline(side))

    def to_pixels(self, points: Array) -> Array:
        """From rows of (x, y) to rows of (column, row)."""
        return np.column_stack(_applied(~self._transform, *points.T))

    def to_points(self, pixels: Array) -> Array:
        """The other way."""
        return np.column_stack(_applied(self._transform, *pixels.T))

    def cropped(self, rows: range, cols: range) -> "Grid":
        """The ranges may reach beyond the grid."""
        return self._moved(len(rows), len(cols), Affine.translation(cols.start, rows.start))

    def resized(self, size: float) -> "Grid":
        """With square pixels of that size, from the same corner and over the same ground."""
        a, b, _, d, e, _ = tuple(self._transform)[:6]
        across, down = size / math.hypot(a, d), size / math.hypot(b, e)
        rows, cols = (
            math.ceil(count / step - _GRID_TOLERANCE) for count, step in ((self.rows, down), (self.cols, across))
        )
        return self._moved(max(1, rows), max(1, cols), Affine.scale(across, down))

    def placement_of(self, other: "Grid") -> Affine | None:
        """From the other's columns and rows to ours, if that is only a shift and a stretch."""
        ours, theirs = self.georeference, other.georeference
        if ours.transform is None or theirs.transform is None or ours.transform.is_degenerate:
            return None
        place = _composed(~ours.transform, theirs.transform)
        is_upright = (
            min(place.a, place.e) > 0 and abs(place.b) * other.rows + abs(place.d) * other.cols < _GRID_TOLERANCE
        )
        return place if is_upright and not (ours.crs and theirs.crs and not same_crs(ours.crs, theirs.crs)) else None

    def extent_of(self, other: "Grid") -> tuple[float, float, float, float]:
        """The left, top, right and bottom that the other spans, in our pixels."""
        points, ours, theirs = other.lattice(21), self.georeference.crs, other.georeference.crs
        pixels = self.to_pixels(
            reprojected(points, theirs, ours) if ours and theirs and not same_crs(ours, theirs) else points
        )
        if not len(pixels := pixels[np.isfinite(pixels).all(axis=1)]):
            raise InputError(f"a grid in {theirs.to_string()[:60]} lies beyond what {ours.to_string()[:60]} can show")
        return *pixels.min(axis=0).tolist(), *pixels.max(axis=0).tolist()

    def window_of(self, other: "Grid") -> tuple[range, range]:
        """The rows and columns of our lattice whose centers lie within the other's extent. They may reach beyond us."""
        left, top, right, bottom = (math.ceil(edge - 0.5 - 1e-6) for edge in self.extent_of(other))
        return range(top, bottom), range(left, right)

    @property
    def _transform(self) -> Affine:
        return Affine.identity() if self.georeference.transform is None else self.georeference.transform

    def _outline(self, points: int) -> tuple[Array, Array]:
        cols, rows = np.meshgrid(np.linspace(0, self.cols, points), np.linspace(0, self.rows, points))
        return _applied(self._transform, cols.ravel(), rows.ravel())

    def _moved(self, rows: int, cols: int, change: Affine) -> "Grid":
        """Control points and RPCs count the old pixels, so they are dropped."""
        where = self.georeference
        return Grid(rows, cols, Georeference(where.crs, _composed(self._transform, change), is_point=where.is_point))


def _applied(transform: Affine, xs: Array, ys: Array) -> tuple[Array, Array]:
    return transform.a * xs + transform.b * ys + transform.c, transform.d * xs + transform.e * ys + transform.f


def _composed(outer: Affine, inner: Affine) -> Affine:
    """Releases of affine disagree on the operator for this."""
    return Affine(*(np.reshape(tuple(outer), (3, 3)) @ np.reshape(tuple(inner), (3, 3)))[:2].ravel().tolist())


def even_steps(centers: Array, stored: np.dtype | None = None) -> tuple[float, float] | None:
    """For the coordinates of two or more pixels: the first and the step, if they are even in the `stored` type."""
    values, is_single = centers.astype(np.float64), (stored or centers.dtype).itemsize == 4
    step = float(values[-1] - values[0]) / (len(values) - 1)
    slack = _UNEVEN * abs(step) + np.abs(values).max() * 2.0**-23 * is_single
    is_even = step and np.abs(values - values[0] - step * np.arange(len(values))).max() <= slack
    return (float(values[0]), step) if is_even else None


def reprojected(points: Array, source: Any, target: Any) -> Array:
    """Rows of (x, y) in another CRS, with NaN for a point that has no place there.

    rasterio's `transform` fails as a whole on one such point, and makes Python objects of all the others.
    """
    library, (xs, ys) = libgdal(), np.array(points, np.float64).T.copy()
    with gdal_session("cannot change the CRS"), contextlib.ExitStack() as stack:
        systems = [library.OSRNewSpatialReference(crs.to_wkt(version="WKT2_2019").encode()) for crs in (source, target)]
        for system in systems:
            stack.callback(library.OSRRelease, system)
            library.OSRSetAxisMappingStrategy(system, _X_THEN_Y)
        if not (change := library.OCTNewCoordinateTransformation(*systems)):
            raise InputError(f"GDAL knows no way from {source.to_string()[:60]} to {target.to_string()[:60]}")
        stack.callback(library.OCTDestroyCoordinateTransformation, change)
        is_placed = np.zeros(len(xs), np.intc)
        library.OCTTransformEx(change, len(xs), xs.ctypes.data, ys.ctypes.data, None, is_placed.ctypes.data)
    xs[is_placed == 0] = ys[is_placed == 0] = np.nan
    return np.column_stack([xs, ys])


def same_crs(first: Any, second: Any) -> bool:
    """Formats spell one CRS in different ways, and differ on the order of its axes, which rasters ignore."""
    return bool(first == second or (first.to_dict() and first.to_dict() == second.to_dict()))
