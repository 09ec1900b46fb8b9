"""From a file or a GeoDataFrame to its points, polygons and labels."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.engine.memory import Require
from kmr.errors import InputError, UsageError
from kmr.files.documents import decoded
from kmr.sources.vectors.kinds import SPREADSHEETS, TEXT_TABLES, holds_vectors, split_layer
from kmr.sources.vectors.layers import Layer, Member, files_of, layers_of, members_of
from kmr.sources.vectors.sheets import NO_HEADING, Sheet, text_layer
from kmr.sources.vectors.vectors import Vectors, joined

FOLDER = "folder"
"""A further field of a KML file: the name of the folder that holds each placemark."""
_ONE_DOCUMENT = (".kml", ".kmz", ".gpx")
"""Their layers are only the folders of one drawing, so all of them count."""
_GROWTH = dict.fromkeys([".geojson", ".json", ".geojsonl", ".kml", ".kmz", ".gml", ".gpx"], 14)
_GROWTH |= dict.fromkeys(TEXT_TABLES, 8) | dict.fromkeys(SPREADSHEETS, 5) | {".gdb": 50}
_USUAL_GROWTH = 14
"""Measured: the most bytes of memory for each byte of a file, while it is read, placed and rasterised."""
_COUNTED = (".gpkg", ".shp", ".fgb", ".gdb")
"""Formats that state their number of features, by which points are judged more closely."""
_BYTES_PER_POINT = 170
_WIDEST_GAP = 0.05
"""Between the ends of a line that outlines an area, as a share of its length."""
ChooseField = Callable[[list[str], str], str]
"""From a layer's fields and the file's name to the field that holds the labels. It raises InputError if none does."""


@dataclass(frozen=True)
class _Candidate:
    """A layer that may hold what is wanted."""

    title: str
    fields: list[str]
    crs: Any
    read: Callable[[str | None], Iterator[tuple[Array, list]]]
    """Given a field, yields some features at a time: their geometries, and their values in that field."""
    attributes: Callable[[], dict[str, Any]]


def read_vectors(
    source: Any, require: Require, choose_field: ChooseField | None = None, keeps_features: bool = False
) -> Vectors:
    """`source` is a file's name, a GeoDataFrame or a geometry. Without `choose_field`, only polygons are wanted."""
    if not isinstance(source, str | os.PathLike):
        return _of_frame(source, choose_field, keeps_features)
    name = os.fspath(source)
    path, layer = split_layer(name)
    with members_of(path) as members, contextlib.ExitStack() as stack:
        memory = sum(map(_memory_for, members))
        require(memory, f"reading {name}")
        candidates = [each for member in members for each in _candidates(member, len(members) > 1, stack)]
        if not candidates and any(member.suffix in TEXT_TABLES + SPREADSHEETS for member in members):
            raise InputError(f"{path} {NO_HEADING}")
        found = _read_layers(name, _named(candidates, layer, path), choose_field, keeps_features)
    if len(found) > 1 and not (len(members) == 1 and members[0].suffix in _ONE_DOCUMENT):
        raise InputError(f"{path} has several layers ({', '.join(found)}): name one, as {path}:{next(iter(found))}")
    return replace(joined(name, list(found.values())), files=files_of(path), memory=memory)


def _memory_for(member: Member) -> int:
    layers = [layer.describe() for layer in layers_of(member)] if member.suffix in _COUNTED else []
    if layers and all(about["geometry_type"].startswith("Point") for about in layers):
        return _BYTES_PER_POINT * sum(about["features"] for about in layers)
    return member.size * _GROWTH.get(member.suffix, _USUAL_GROWTH)


def _candidates(member: Member, is_one_of_several: bool, stack: contextlib.ExitStack) -> Iterator[_Candidate]:
    if member.suffix in TEXT_TABLES:
        with member.open() as file:
            layers = list(filter(None, [text_layer(decoded(file, member.name), stack)]))
    else:
        layers = layers_of(member)
    for layer in layers:
        stem = os.path.splitext(member.name)[0]
        title = stem if not layer.name or (is_one_of_several and len(layers) == 1) else layer.name
        if member.suffix not in TEXT_TABLES + SPREADSHEETS:
            yield _of_layer(layer, title, has_folders=member.suffix in (".kml", ".kmz"))
        elif sheet := Sheet.of(layer):
            yield _Candidate(
                title, sheet.fields, sheet.crs, functools.partial(sheet.read, member.name), sheet.attributes
            )


def _of_layer(layer: Layer, title: str, has_folders: bool) -> _Candidate:
    about = layer.describe()

    def read(field: str | None) -> Iterator[tuple[Array, list]]:
        columns, count = [field] if field and field in about["fields"] else [], 0
        for *values, geometries in layer.batches(columns):
            count += len(geometries)
            shapes = shapely.from_wkb(np.array(geometries.to_pylist(), object), on_invalid="fix")
            yield shapes, values[0].to_pylist() if values else [title] * len(shapes)
        if count < about["features"]:
            raise ValueError(f"it is truncated or damaged after {count:,} of its {about['features']:,} features")

    return _Candidate(
        title, [*about["fields"], *([FOLDER] if has_folders else [])], about["crs"], read, layer.attributes
    )


def _named(candidates: list[_Candidate], layer: str | None, path: str) -> list[_Candidate]:
    chosen = [each for each in candidates if layer is None or each.title.casefold() == layer.casefold()]
    if layer and not chosen:
        raise InputError(f"{path} has no layer {layer}: it has {', '.join(each.title for each in candidates)}")
    return chosen


def _read_layers(
    name: str, candidates: list[_Candidate], choose_field: ChooseField | None, keeps_features: bool
) -> dict[str, Vectors]:
    """By title, the layers that have what is wanted: polygons, or else features with labels."""

    def gathered(layer: _Candidate, batches: Iterable[tuple[Array, list]]) -> Vectors:
        if not keeps_features:
            return _gathered(name, layer.crs, batches, wants_points=bool(choose_field))
        import pyarrow

        batches = list(batches)
        shapes, attributes = np.concatenate([[], *(own for own, _ in batches)]), pyarrow.table(layer.attributes())
        return replace(_gathered(name, layer.crs, batches, False), attributes=attributes, shapes=shapes)

    found: dict[str, Vectors] = {}
    refusals = []
    for each in candidates:
        try:
            field = choose_field(each.fields, name) if choose_field else None
        except InputError as refusal:
            refusals.append(refusal)
            continue
        title = each.title if each.title not in found else f"{each.title} ({len(found) + 1})"
        found[title] = gathered(each, each.read(field))
    if not choose_field and not any(len(each.polygons) for each in found.values()):
        found = {each.title: gathered(each, map(_enclosed, each.read(None))) for each in candidates}
    found = {title: each for title, each in found.items() if len(each.points) or len(each.polygons)}
    if not found:
        raise (refusals or [InputError(f"{name} holds no {'point and no ' if choose_field else ''}polygon")])[0]
    return found


def _enclosed(batch: tuple[Array, list]) -> tuple[Array, list]:
    """With polygons in place of lines that end about where they start, as a boundary walked with a GPS does."""
    lines = shapely.line_merge(batch[0])
    gaps = shapely.distance(shapely.get_point(lines, 0), shapely.get_point(lines, -1))
    is_closed, shapes = gaps < _WIDEST_GAP * shapely.length(lines), np.full(len(lines), None)
    shapes[is_closed] = [shapely.Polygon(shapely.get_coordinates(line)) for line in lines[is_closed]]
    return shapes, batch[1]


def _of_frame(frame: Any, choose_field: ChooseField | None, keeps_features: bool) -> Vectors:
    name = f"the {type(frame).__name__}"
    if not holds_vectors(frame):
        raise UsageError(f"expected a path, a GeoDataFrame or a geometry, not {type(frame).__name__}")
    if isinstance(frame, shapely.Geometry):
        shapes, crs, fields = np.array([frame]), None, []
    elif hasattr(frame, "to_wkb"):
        shapes, crs = np.array(frame.geometry.values, object), frame.crs and frame.crs.to_wkt()
        fields = [str(column) for column in getattr(frame, "columns", ()) if column != frame.geometry.name]
    else:
        with contextlib.ExitStack() as stack:
            layer = text_layer(frame.to_csv(index=False), stack)
            if not (sheet := layer and Sheet.of(layer)):
                raise InputError(f"{name} {NO_HEADING}")
            plain = _Candidate(name, sheet.fields, sheet.crs, functools.partial(sheet.read, name), sheet.attributes)
            return _read_layers(name, [plain], choose_field, keeps_features)[name]

    def read(field: str | None) -> Iterator[tuple[Array, list]]:
        yield shapes, frame.rename(columns=str)[field].tolist() if field else [None] * len(shapes)

    def attributes() -> dict[str, Any]:
        return {field: _as_column(frame.rename(columns=str)[field]) for field in fields}

    return _read_layers(name, [_Candidate(name, fields, crs, read, attributes)], choose_field, keeps_features)[name]


def _as_column(series: Any) -> Any:
    import pyarrow

    try:
        return pyarrow.array(series)
    except pyarrow.ArrowException:  # Its values are of several types.
        return pyarrow.array(series.astype("string"))


def _gathered(name: str, crs: Any, batches: Iterable[tuple[Array, list]], wants_points: bool) -> Vectors:
    """Points are kept as bare coordinates, and labels as codes, so that a million take little memory."""
    crs, parts = CRS.from_user_input(crs) if crs else None, []
    for shapes, values in batches:
        pieces, owners = shapely.get_parts(shapes, return_index=True)
        while (shapely.get_type_id(pieces) >= shapely.GeometryType.MULTIPOINT).any():  # Collections may be nested.
            pieces, inner = shapely.get_parts(pieces, return_index=True)
            owners = owners[inner]
        kinds = np.where(shapely.is_empty(pieces), -1, shapely.get_type_id(pieces))
        is_point, is_area = (kinds == shapely.GeometryType.POINT) & wants_points, kinds == shapely.GeometryType.POLYGON
        places: dict[Any, int] = {}
        codes = [places.setdefault(str(each) if isinstance(each, list) else each, len(places)) for each in values]
        points, polygons = shapely.get_coordinates(pieces[is_point]), pieces[is_area]
        parts.append(
            Vectors(name, crs, points, owners[is_point], polygons, owners[is_area], np.array(codes, int), list(places))
        )
    nothing = np.zeros(0, int)
    return joined(name, parts or [Vectors(name, crs, np.zeros((0, 2)), nothing, nothing, nothing, nothing, [])])
