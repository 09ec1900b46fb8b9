"""The user's parcels with what was measured in them, as a table and as a GeoPackage. It needs the `polygons` extra."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import shapely

from kmr.arrays import Array
from kmr.measures.regions import is_whole
from kmr.model.legend import Legend
from kmr.model.palette import as_hex
from kmr.sources.vectors.vectors import Vectors

STATUSES = "mapped", "clouded or nodata", "too small", "outside", "overlapped", "no polygon"
MAPPED, CLOUDED, TOO_SMALL, OUTSIDE, OVERLAPPED, NO_POLYGON = range(len(STATUSES))
_RESERVED = "fid", "geom", "geometry"
_KINDS: dict[tuple[int, ...], str] = {
    (3,): "Polygon",
    (6,): "MultiPolygon",
    (1003,): "Polygon Z",
    (1006,): "MultiPolygon Z",
}
"""A layer's type, by the numbers in WKB of all that it holds."""


@dataclass(frozen=True)
class Parcels:
    """Everything has a row for each feature of the user's file."""

    vectors: Vectors
    crs: Any
    status: Array
    measures: Array
    """The columns of the regions' table, with NaN where there is no value."""
    purity: Array
    clear_share: Array

    def describe(self) -> str:
        counts = zip(np.bincount(self.status, minlength=len(STATUSES)).tolist(), STATUSES, strict=True)
        return "parcels: " + ", ".join(f"{count:,} {status}" for count, status in counts if count)

    def as_table(self, names: list[str], legend: Legend, field: str | None) -> Any:
        """kmr's columns, and then the user's. `names` are those of `measures`."""
        rows = self.vectors.attributes
        ours = {"parcel": rows[field] if field else pyarrow.array(np.arange(1, len(self.status) + 1))}
        for name, values in zip(names, self.measures.T, strict=True):
            ours[name] = _with_nulls(values, is_whole(name))
        ours |= {"purity": _with_nulls(self.purity), "clear_share": _with_nulls(self.clear_share)}
        ours["status"] = pyarrow.array(STATUSES).take(self.status)
        if legend.is_named:
            texts = {"name": legend.names, "color": list(map(as_hex, legend.colours))}
            ours |= {name: pyarrow.array(values).take(ours["class"]) for name, values in texts.items()}
        taken = {name.lower() for name in (*ours, *_RESERVED)}
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            while name.lower() in taken:
                name = f"parcel_{name}"
            ours[name] = column
            taken.add(name.lower())
        return pyarrow.table(ours)

    def as_layer(self, table: Any) -> tuple[Any, str, int]:
        """The table with a column `geom`, the type of its geometries, and how many rows have one."""
        shapes = self.vectors.shapes[~(shapely.is_missing(self.vectors.shapes) | shapely.is_empty(self.vectors.shapes))]
        kinds = tuple(np.unique(shapely.get_type_id(shapes) + 1000 * shapely.has_z(shapes)).tolist())
        table = table.append_column("geom", pyarrow.array(shapely.to_wkb(self.vectors.shapes), pyarrow.large_binary()))
        return table, _KINDS.get(kinds, "Unknown"), len(shapes)


def _with_nulls(values: Array, is_integer: bool = False) -> Any:
    return pyarrow.array(np.nan_to_num(values).astype(np.int64 if is_integer else np.float64), mask=np.isnan(values))


def write_csv(path: Path, table: Any) -> None:
    """As `csv_text` would, but many times faster."""
    from pyarrow import compute, csv

    def as_text(column: Any) -> Any:
        if pyarrow.types.is_integer(column.type) or pyarrow.types.is_floating(column.type):
            return column
        if not (pyarrow.types.is_string(column.type) or pyarrow.types.is_large_string(column.type)):
            column = pyarrow.array(
                [None if each is None else str(each) for each in column.to_pylist()], pyarrow.string()
            )
        return compute.replace_substring_regex(column, r"^(\s*[=+@-])", r"'\1")

    names = as_text(pyarrow.array(table.column_names)).to_pylist()
    with path.open("wb") as file:
        csv.write_csv(pyarrow.table(list(map(as_text, table.columns)), names), file)
