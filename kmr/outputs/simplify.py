"""`--simplify`: drop vertices from all outlines together, so that neighbours keep one border."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow
import shapely
from rasterio import Affine

from kmr.arrays import Array
from kmr.engine.memory import Require

_BYTES_PER_VERTEX, _BYTES_PER_POLYGON = 200, 1500


def simplified(outlines: Iterable[Any], transform: tuple[float, ...], distance: float, require: Require) -> Any:
    """From arrays of WKB in columns and rows to one in the scene's CRS. All of it is held at once."""
    parts, need = [], 0
    for outline in outlines:
        parts.append(shapely.from_wkb(outline.to_pylist()))
        need += _BYTES_PER_VERTEX * int(shapely.length(parts[-1]).sum()) + _BYTES_PER_POLYGON * len(outline)
        require(need, "simplifying the polygons")
    if not parts:
        return pyarrow.array([], pyarrow.large_binary())
    kind, points, offsets = _with_junctions(np.concatenate(parts))
    del parts
    polygons = shapely.from_ragged_array(kind, np.column_stack(Affine(*transform) * points.T), offsets)
    polygons = shapely.coverage_simplify(polygons, distance, simplify_boundary=False)
    return pyarrow.array(shapely.to_wkb(polygons).tolist(), pyarrow.large_binary())


def _with_junctions(polygons: Array) -> tuple[Any, Array, tuple[Array, ...]]:
    """Where three regions meet, each needs a vertex, even one whose side runs straight on. Returns a ragged array."""
    corners = shapely.get_coordinates(polygons).astype(np.int64)
    kind, points, (rings, *outer) = shapely.to_ragged_array(shapely.segmentize(polygons, 1))
    points, place = points.round().astype(np.int64), (1, corners[:, 0].max() + 1)
    kept = np.flatnonzero(np.isin(points @ place, corners @ place))
    return kind, points[kept], (np.searchsorted(kept, rings), *outer)
