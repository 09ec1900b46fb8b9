"""Reference data that says what is on the ground: labelled points, labelled polygons, or a raster of labels."""

import functools
import re
import unicodedata
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError, UsageError
from kmr.options import Resources
from kmr.reference.categories import category_names
from kmr.reference.labels import NO_LABEL, LabelReader
from kmr.sources.bands import to_number
from kmr.sources.grid import Grid, reprojected
from kmr.sources.opening import open_raster
from kmr.sources.readers.polygons import Outlines, PolygonReader
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.readers.warp import Warped
from kmr.sources.source import Raster
from kmr.sources.tables import IS_MISSING
from kmr.sources.vectors.kinds import holds_vectors
from kmr.sources.vectors.opening import LIBRARIES, open_vectors

if TYPE_CHECKING:
    from kmr.sources.vectors.vectors import Vectors

_LIKELY_FIELDS = (
    r"class[_ ]?name",
    r"class|label|(land[_ ]?)?cover",
    r"name",
    r"(?!(f?id|objectid|ogc_fid|shape_(leng(th)?|area)|system:index|unnamed: 0)$).+",
)
"""The first of these that any field matches must be matched by one field alone."""
_BYTES_PER_PIXEL = 16
_NO_CLASS = ("nodata", "no data", "unclassified", "unlabelled", "unlabeled")


class Truth(ABC):
    """References on one grid. Each has a code, which stands for a label. A sample is a point, or a pixel."""

    name: str
    files: tuple[str, ...]
    reader: Reader | None = None
    """What gives each pixel its code. None if there are only points."""
    memory = Need()
    """Besides that of the reader."""

    def __init__(self, name: str, files: tuple[str, ...]) -> None:
        self.name, self.files = name, files

    @abstractmethod
    def label(self, code: int) -> str | None:
        """None if the references with that code have no label."""

    def sites(self, places: Array, codes: Array) -> Array:
        """For some samples in raster order: a polygon's own number, 0 for a point, or -1 for a pixel beside another."""
        touches = np.diff(places) == 1
        return -(np.append(touches, False) | np.append(False, touches)).astype(np.int64)

    def samples(self, rows: range, handles: Handles) -> tuple[Array, Array]:
        """Those in some whole rows: their flat places there, which may be a mask, and their codes."""
        assert self.reader
        codes = self.reader.fetch(Window((0,), rows, self.reader.whole.cols), handles).ravel()
        return (is_labelled := codes != NO_LABEL), codes[is_labelled]

    @abstractmethod
    def left_out(self, seen: Array, handles: Handles) -> dict[str, int]:
        """How many references there are, and how many gave no sample and why. `seen` has the codes of all samples."""


def read_truth(
    source: Any, field: str | None, unlabelled: float | None, like: Raster, resources: Resources, taken: Need
) -> Truth:
    """`like` is the scene or the map that the references are to lie on. `taken` is the memory that the caller needs."""
    return truth_on(open_reference(source, field, resources, taken), unlabelled, like)


def open_reference(source: Any, field: str | None, resources: Resources, taken: Need) -> "Vectors | Raster":
    if holds_vectors(source):
        return open_vectors(source, "--reference", resources, taken, functools.partial(choose_field, field))
    if field is not None:
        raise UsageError("--field names a column of points or polygons, but the reference is a raster")
    return open_raster(source)


def truth_on(reference: "Vectors | Raster", unlabelled: float | None, like: Raster) -> Truth:
    return (
        _Raster(reference, unlabelled, like)
        if isinstance(reference, Raster)
        else _Features(reference, unlabelled, like)
    )


def choose_field(wanted: str | None, fields: list[str], path: str) -> str:
    if wanted is not None:
        found = [wanted] if wanted in fields else [each for each in fields if each.lower() == wanted.strip().lower()]
    else:
        tiers = ([each for each in fields if re.fullmatch(names, each, re.IGNORECASE)] for names in _LIKELY_FIELDS)
        found = next(filter(None, tiers), [])
    if len(found) != 1:
        problem = "does not show which field holds the labels" if wanted is None else f"has no one field {wanted!r}"
        raise InputError(
            f"{path} {problem}: give --field one of {', '.join(fields[:30]) or 'its fields, but it has none'}"
        )
    return found[0]


def _as_label(value: Any, unlabelled: float | None) -> str | None:
    text = re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFC", str(value)).split()))
    return None if value is None or IS_MISSING.fullmatch(text) or to_number(text) == unlabelled else text


class _Features(Truth):
    """A point's code is that of its label, and a polygon's follows those. Where polygons overlap, the later counts."""

    def __init__(self, found: "Vectors", unlabelled: float | None, like: Raster) -> None:
        from kmr.sources.vectors.placing import as_outlines, meeting, placed

        super().__init__(found.name, found.files)
        self.memory = LIBRARIES + Need(resident=found.memory)
        grid, here = like.grid, placed(found, like.grid, like.name)
        self._labels, self._label_of = [_as_label(value, unlabelled) for value in found.values], found.codes
        cols, rows = np.floor(grid.to_pixels(here.points)).T
        inside = np.flatnonzero(_is_within(cols, rows, grid))
        places = rows[inside].astype(np.int64) * grid.cols + cols[inside].astype(np.int64)
        order = np.argsort(places, kind="stable")
        self._cols, self._places, self._codes = (
            grid.cols,
            places[order],
            found.codes[here.point_features[inside[order]]],
        )
        self._is_located, self._is_sampled, self._is_on_map = np.zeros((3, len(found.codes)), bool)
        self._is_located[found.point_features] = self._is_located[found.polygon_features] = True
        self._is_sampled[here.point_features[inside]] = True
        if len(here.polygons):
            codes = here.polygon_features + len(self._labels)
            self.reader = PolygonReader(as_outlines(here.polygons), grid, values=codes, background=NO_LABEL)
            self._is_on_map[here.polygon_features[meeting(here.polygons, grid)]] = True

    def label(self, code: int) -> str | None:
        return self._labels[code if code < len(self._labels) else self._label_of[code - len(self._labels)]]

    def sites(self, places: Array, codes: Array) -> Array:
        return np.where(codes < len(self._labels), 0, codes)

    def samples(self, rows: range, handles: Handles) -> tuple[Array, Array]:
        own = slice(*np.searchsorted(self._places, [rows.start * self._cols, rows.stop * self._cols]))
        places, codes = self._places[own] - rows.start * self._cols, self._codes[own]
        if not self.reader:
            return places, codes
        is_covered, more = super().samples(rows, handles)
        return np.append(places, np.flatnonzero(is_covered)), np.append(codes, more)

    def left_out(self, seen: Array, handles: Handles) -> dict[str, int]:
        has_label = np.array([label is not None for label in self._labels], bool)[self._label_of]
        missed = has_label & self._is_located & ~self._is_sampled
        missed[seen[seen >= len(self._labels)] - len(self._labels)] = False
        kinds = {
            "outside": missed & ~self._is_on_map,
            "too_small": missed & self._is_on_map,
            "unlabelled": ~has_label,
            "unlocated": has_label & ~self._is_located,
        }
        return {"references": len(has_label)} | {kind: int(found.sum()) for kind, found in kinds.items()}


def _is_within(cols: Array, rows: Array, grid: Grid) -> Array:
    return (cols >= 0) & (cols < grid.cols) & (rows >= 0) & (rows < grid.rows)


class _Raster(Truth):
    """A code is a stored value. On another grid, each pixel takes the label under its center."""

    def __init__(self, scene: Raster, unlabelled: float | None, like: Raster) -> None:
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
        outline = reprojected(grid.rim(), ours, theirs) if ours and theirs else grid.rim()
        outline = outline[np.isfinite(outline[:, 0])]
        outline = np.vstack([outline, outline[:1]])
        return PolygonReader(Outlines.of([[outline]]), self._own.grid, 0, background=1)
