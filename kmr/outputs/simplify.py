"""`--simplify`: drop vertices from all outlines together, so that neighbours keep one border."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow
import shapely
from rasterio import Affine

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
    # Where three regions meet, each needs a vertex, even one whose side runs straight on.
    polygons = shapely.segmentize(np.concatenate(parts), 1)
    del parts
    polygons = shapely.transform(polygons, lambda points: np.column_stack(Affine(*transform) * points.round().T))
    polygons = shapely.coverage_simplify(polygons, distance, simplify_boundary=False)
    # The outer edge keeps its shape, and loses only the vertices within its straight stretches.
    polygons = shapely.coverage_simplify(polygons, 1e-2 * abs(Affine(*transform).determinant) ** 0.5)
    return pyarrow.array(shapely.to_wkb(polygons).tolist(), pyarrow.large_binary())
