"""Read the points and polygons of a vector file. It needs the `polygons` extra."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kmr.errors import InputError, require_extra
from kmr.files.sidecars import files_behind
from kmr.files.standins import literal_folder
from kmr.inputs.readers.polygons import Polygon
from kmr.kernels.records import Array
from kmr.platform.host import ignoring_warnings

VECTOR_SUFFIXES = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".kml", ".gml")
_SIDES_PER_SPAN = 64
"""Long sides are cut up before they change CRS, in which they may be curves."""


@dataclass(frozen=True)
class Vectors:
    """Features count from 0, and one may have several parts."""

    points: Array
    """Rows of (x, y)."""
    point_features: Array
    polygons: list[Polygon]
    polygon_features: Array
    values: Sequence[Any]
    """For each feature, its value in the field that was chosen."""
    crs: Any
    files: tuple[str, ...]


def read_vectors(path: str, option: str, choose_field: Callable[[list[str]], str] | None = None) -> Vectors:
    """Without `choose_field`, only polygons are wanted, so layers of points are passed over."""
    require_extra("polygons", option)
    import pyogrio
    import shapely

    file = Path(path).absolute()
    if not file.exists():
        raise InputError(f"cannot read {path}: No such file or directory")
    try:
        with literal_folder(file.parent) as folder, ignoring_warnings():
            listed = pyogrio.list_layers(folder / file.name)
            layers = [name for name, kind in listed if kind and (choose_field or "Point" not in kind)]
            if len(layers) > 1:
                raise InputError(f"{path} has several layers ({', '.join(layers)}): save the one that you mean")
            fields = (
                [choose_field(list(pyogrio.read_info(folder / file.name, *layers)["fields"]))] if choose_field else []
            )
            about, _, geometries, columns = pyogrio.raw.read(folder / file.name, *layers, columns=fields, force_2d=True)
        shapes = shapely.from_wkb([] if geometries is None else geometries, on_invalid="fix")
        members, features = shapely.get_parts(shapes, return_index=True)
        parts, owners = shapely.get_parts(members, return_index=True)
    except (RuntimeError, UnicodeError, shapely.errors.ShapelyError) as error:
        raise InputError(f"cannot read {path} as {'features' if choose_field else 'polygons'}: {error}") from error
    features, kinds = features[owners], shapely.get_type_id(parts)
    is_point = (kinds == shapely.GeometryType.POINT) & ~shapely.is_empty(parts)
    is_area = (kinds == shapely.GeometryType.POLYGON) & (shapely.area(parts) > 0)
    areas = parts[is_area]
    if len(areas):
        span = np.ptp(shapely.total_bounds(areas).reshape(2, 2), axis=0).max()
        areas = shapely.segmentize(areas, span / _SIDES_PER_SPAN)
    return Vectors(
        shapely.get_coordinates(parts[is_point]),
        features[is_point],
        [list(map(shapely.get_coordinates, shapely.get_rings(part))) for part in areas],
        features[is_area],
        columns[0].tolist() if fields else (),
        about["crs"],
        tuple(files_behind(str(file))),
    )
