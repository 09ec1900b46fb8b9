"""Points and polygons with their labels, whatever they were read from."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from kmr.arrays import Array


@dataclass(frozen=True, eq=False)
class Vectors:
    """Features count from 0. One may have several parts, or none."""

    name: str
    crs: Any
    """None if it is not stated."""
    points: Array
    """Rows of (x, y)."""
    point_features: Array
    polygons: Array
    """Of shapely's Polygons, which need not be valid."""
    polygon_features: Array
    codes: Array
    """For each feature, the place of its label in `values`."""
    values: list[Any]
    files: tuple[str, ...] = ()
    memory: int = 0
    """The bytes that it may take."""
    attributes: Any = None
    """If asked for, an Arrow table with a row for each feature."""
    shapes: Any = None
    """With those, each feature's own geometry."""

    def digest(self) -> str:
        """The same for equal polygons in one CRS."""
        return (
            "sha256:" + hashlib.sha256(b"".join([str(self.crs).encode(), *shapely.to_wkb(self.polygons)])).hexdigest()
        )


def _whole_features(parts: list[Vectors]) -> dict[str, Any]:
    if parts[0].attributes is None:
        return {}
    import pyarrow

    attributes = pyarrow.concat_tables([part.attributes for part in parts], promote_options="permissive")
    return {"attributes": attributes, "shapes": np.concatenate([part.shapes for part in parts])}


def joined(name: str, parts: list[Vectors]) -> Vectors:
    """The features of each in turn. They have one CRS."""
    firsts = np.cumsum([0, *(len(part.codes) for part in parts)])
    first_codes = np.cumsum([0, *(len(part.values) for part in parts)])
    return Vectors(
        name,
        parts[0].crs,
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.point_features + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.polygons for part in parts]),
        np.concatenate([part.polygon_features + first for part, first in zip(parts, firsts, strict=False)]),
        np.concatenate([part.codes + first for part, first in zip(parts, first_codes, strict=False)]),
        [value for part in parts for value in part.values],
        **_whole_features(parts),
    )
