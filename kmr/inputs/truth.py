"""Reference data that says what is on the ground: labelled points, labelled polygons, or a raster of labels."""

import os
from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from kmr.errors import InputError, UsageError
from kmr.inputs.area import Area, placed_points
from kmr.inputs.categories import category_names
from kmr.inputs.grid import Grid
from kmr.inputs.opening import describe_map
from kmr.inputs.point_table import read_points
from kmr.inputs.readers.handles import Handles
from kmr.inputs.readers.labels import NO_LABEL, LabelReader
from kmr.inputs.readers.polygons import PolygonReader
from kmr.inputs.readers.reader import Reader, Window
from kmr.inputs.readers.warp import Warped
from kmr.inputs.scene import Scene
from kmr.inputs.vectors import VECTOR_SUFFIXES, Vectors, read_vectors
from kmr.kernels.records import Array

_USUAL_FIELDS = ("class", "class_name", "classname", "label", "landcover", "land_cover", "cover", "name")
_ID_FIELDS = ("id", "fid", "objectid", "ogc_fid", "")
_BYTES_PER_PIXEL = 16
_NO_CLASS = ("nodata", "no data", "unclassified", "unlabelled", "unlabeled")


class Truth(ABC):
    """References on one grid. Each has a code, which stands for a label. A sample is a point, or a pixel."""

    name: str
    files: tuple[str, ...]
    reader: Reader | None = None
    """What gives each pixel its code."""

    def __init__(self, name: str, files: tuple[str, ...]) -> None:
        self.name, self.files = name, files

    @abstractmethod
    def label(self, code: int) -> str | None:
        """None if the references with that code have no label."""

    def samples(self, rows: range, handles: Handles) -> tuple[Array, Array]:
        """Those in some whole rows: their flat places there, which may be a mask, and their codes."""
        assert self.reader
        codes = self.reader.fetch(Window((0,), rows, self.reader.whole.cols), handles).ravel()
        return (is_labelled := codes != NO_LABEL), codes[is_labelled]

    @abstractmethod
    def left_out(self, seen: Array, handles: Handles) -> dict[str, int]:
        """How many references there are, and how many gave no sample and why. `seen` has the codes of all samples."""


def read_truth(source: Any, field: str | None, unlabelled: float | None, like: Scene) -> Truth:
    """`like` is the scene or the map that the references are to lie on."""
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else ""

    def choose(fields: list[str]) -> str:
        return _choose_field(fields, field, path)

    if path.lower().endswith((".csv", ".tsv", ".txt")):
        return _Features(path, read_points(path, choose), unlabelled, like)
    if path.lower().endswith(VECTOR_SUFFIXES):
        return _Features(path, read_vectors(path, "--reference", choose), unlabelled, like)
    if field is not None:
        raise UsageError("--field names a column of points or polygons, but the reference is a raster")
    return _Raster(describe_map(source), unlabelled, like)


def _choose_field(fields: list[str], wanted: str | None, path: str) -> str:
    if wanted is not None:
        found = [wanted] if wanted in fields else [each for each in fields if each.lower() == wanted.strip().lower()]
    else:
        found = [each for each in fields if each.lower() not in _ID_FIELDS]
        found = [each for each in found if each.lower() in _USUAL_FIELDS] or found
    if len(found) != 1:
        problem = "does not show which field holds the labels" if wanted is None else f"has no one field {wanted!r}"
        raise InputError(
            f"{path} {problem}: give --field one of {', '.join(fields[:30]) or 'its fields, but it has none'}"
        )
    return found[0]


def _as_label(value: Any, unlabelled: float | None) -> str | None:
    if value is None or value != value:
        return None
    text = str(int(value)) if isinstance(value, float) and value.is_integer() else " ".join(str(value).split())
    return None if not text or (unlabelled is not None and text == f"{unlabelled:g}") else text


class _Features(Truth):
    """A code is a feature's number. Where polygons overlap, the later counts."""

    def __init__(self, name: str, found: Vectors, unlabelled: float | None, like: Scene) -> None:
        super().__init__(name, found.files)
        grid, crs = like.grid, like.grid.georeference.crs
        if not len(found.points) and not found.polygons:
            raise InputError(f"{name} holds no point and no polygon")
        if grid.georeference.transform is None:
            raise InputError(f"{like.name} has no geotransform, so {name} cannot be placed on it")
        self._labels = [_as_label(value, unlabelled) for value in found.values]
        with np.errstate(invalid="ignore"):
            cols, rows = np.floor(grid.to_pixels(placed_points(found.points, found.crs, crs, name, like.name))).T
        inside = np.flatnonzero(_is_within(cols, rows, grid))
        inside = inside[np.argsort(rows[inside], kind="stable")]
        self._cols, self._codes = grid.cols, found.point_features[inside]
        self._rows, self._places = (
            rows[inside],
            rows[inside].astype(np.int64) * grid.cols + cols[inside].astype(np.int64),
        )
        self._on_grid = np.zeros(len(self._labels), bool)
        if found.polygons:
            area = Area(name, found.polygons, found.polygon_features.tolist(), found.crs, ()).placed_in(crs, like.name)
            self.reader = PolygonReader(area.polygons, grid, values=area.features, background=NO_LABEL)
            corners = grid.to_pixels(np.array([polygon[0][0] for polygon in area.polygons]).reshape(-1, 2))
            self._on_grid[np.array(area.features, np.int64)[_is_within(corners[:, 0], corners[:, 1], grid)]] = True

    def label(self, code: int) -> str | None:
        return self._labels[code]

    def samples(self, rows: range, handles: Handles) -> tuple[Array, Array]:
        own = slice(*np.searchsorted(self._rows, [rows.start, rows.stop]))
        places, codes = self._places[own] - rows.start * self._cols, self._codes[own]
        if not self.reader:
            return places, codes
        is_covered, more = super().samples(rows, handles)
        return np.append(places, np.flatnonzero(is_covered)), np.append(codes, more)

    def left_out(self, seen: Array, handles: Handles) -> dict[str, int]:
        has_label = np.array([label is not None for label in self._labels], bool)
        missed = has_label.copy()
        missed[seen] = False
        kinds = {"outside": missed & ~self._on_grid, "too_small": missed & self._on_grid, "unlabelled": ~has_label}
        return {"references": len(has_label)} | {kind: int(found.sum()) for kind, found in kinds.items()}


def _is_within(cols: Array, rows: Array, grid: Grid) -> Array:
    return (cols >= 0) & (cols < grid.cols) & (rows >= 0) & (rows < grid.rows)


class _Raster(Truth):
    """A code is a stored value. On another grid, each pixel takes the label under its center."""

    def __init__(self, scene: Scene, unlabelled: float | None, like: Scene) -> None:
        super().__init__(scene.name, scene.files)
        self._names, self._like = category_names(scene), like
        idle = [value for value, name in self._names.items() if name.lower() in _NO_CLASS]
        self.reader = self._own = LabelReader(scene, unlabelled, idle)
        if like.grid.difference(scene.grid):
            if None in (like.grid.georeference.transform, scene.grid.georeference.transform):
                like.require_same_grid(scene)
            self.reader = Warped(self._own, like.grid, NO_LABEL)

    def label(self, code: int) -> str:
        return self._names.get(code, str(code))

    def left_out(self, seen: Array, handles: Handles) -> dict[str, int]:
        """In the reference's own pixels."""
        if self.reader is self._own:
            return {"outside": 0}
        footprint, counts = self._footprint(), {"references": 0, "outside": 0}
        for window in self._own.split(self._own.whole, _BYTES_PER_PIXEL):
            is_labelled = self._own.fetch(window, handles) != NO_LABEL
            counts["references"] += int(np.count_nonzero(is_labelled))
            counts["outside"] += int(np.count_nonzero(is_labelled & footprint.fetch(window, handles).view(bool)))
        return counts

    def _footprint(self) -> Reader:
        """Keeps the reference's pixels that lie beyond the map."""
        grid = self._like.grid
        ours, theirs = grid.georeference.crs, self._own.grid.georeference.crs
        outline = placed_points(grid.rim(), ours, theirs or ours, self._like.name, self.name)
        return PolygonReader([[outline]], self._own.grid, keeps_outside=True)
