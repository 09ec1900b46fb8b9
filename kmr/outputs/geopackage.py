"""Outline the regions, and write them with their measures as a GeoPackage. It needs the `polygons` extra."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyogrio
from pyogrio.errors import DataLayerError, DataSourceError

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.memory import MEGABYTE
from kmr.engine.store import SpillingStore
from kmr.errors import OutputError
from kmr.kernels.records import Drawing
from kmr.measures.regions import ByHome, Measurements, is_whole, runs_by_region
from kmr.method.grow import Regions
from kmr.model.legend import Legend
from kmr.model.palette import as_hex
from kmr.options import Options
from kmr.outputs.output import Segmentation
from kmr.outputs.qgis_style import add_style
from kmr.outputs.simplify import kept_corners
from kmr.platform.host import SharedSetting, ignoring_warnings

_WKB_BYTES_PER_RUN = 102
"""At most: four corners, and a ring and a polygon of its own."""
_TRACING_BYTES_PER_RUN = 130
_WRITING_BYTES_PER_RUN = 130
"""The copies that GDAL and SQLite make of one feature."""
_COUNTED_BYTES = 48 * MEGABYTE
"""Already in the budget, for one block's regions."""
_INDEX_BYTES = 64 * MEGABYTE
_INDEX_OPTION = "OGR_GPKG_MAX_RAM_USAGE_RTREE"
_index_memory = SharedSetting(
    lambda: pyogrio.get_gdal_config_option(_INDEX_OPTION),
    lambda size: pyogrio.set_gdal_config_options({_INDEX_OPTION: size}),
)


def region_features(
    regions: Regions, table: Measurements, names: list[str], legend: Legend, options: Options, store: SpillingStore
) -> tuple[Any, Iterator[Any]]:
    """An Arrow schema, and batches with a row for each region. Its last column, `geom`, holds WKB."""
    kinds, labels = [np.int64 if is_whole(name) else np.float64 for name in names], _labels(legend)
    fields = zip(names, map(pyarrow.from_numpy_dtype, kinds), strict=True)
    schema = pyarrow.schema([*fields, *((name, pyarrow.string()) for name in labels), ("geom", pyarrow.large_binary())])
    runs, is_multi = ByHome(regions, regions.blocks.map(runs_by_region), store), options.connectivity == 8

    transform, kept = table.ground.transform, np.zeros((0, 0), np.uint8)
    if options.simplify:
        pixel = abs(transform[0] * transform[4] - transform[1] * transform[3])
        kept = kept_corners(regions, options.simplify**2 / pixel, store.require)
    drawing, corners = Drawing(np.array(transform), kept, kept.shape[1]), int(np.count_nonzero(kept))

    def batches() -> Iterator[Any]:
        chunks = iter(table)
        for shares in runs:
            ids, ys, xs = map(np.concatenate, zip(*shares, strict=True))
            traced = _trace(ids, ys, xs, drawing, corners, is_multi, store)
            del ids, ys, xs
            while len(traced):
                rows = next(chunks)
                columns = [_as_arrow(column.astype(kind)) for column, kind in zip(rows.T, kinds, strict=True)]
                columns += [texts.take(columns[1]) for texts in labels.values()]
                yield pyarrow.record_batch([*columns, traced[: len(rows)]], schema=schema)
                traced = traced[len(rows) :]

    return schema, batches()


def write_geopackage(path: Path, result: Segmentation, names: list[str]) -> None:
    regions, where, is_multi = result.regions, result.scene.grid.georeference, result.options.connectivity == 8
    schema, features = region_features(regions, result.measurements, names, result.legend, result.options, result.store)
    crs, kind = where.crs if where.transform is not None else None, "MultiPolygon" if is_multi else "Polygon"
    write_layer(path, "regions", schema, features, kind, crs, (regions.count, regions.count), result.legend)


def write_points(path: Path, columns: dict[str, list], crs: Any) -> None:
    """The columns include `x` and `y`, and an empty `label`."""
    import shapely

    shapes = shapely.to_wkb(shapely.points(columns["x"], columns["y"]))
    table = pyarrow.table(columns | {"label": pyarrow.array(columns["label"], pyarrow.string()), "geom": shapes})
    write_layer(path, "points", table.schema, table.to_batches(), "Point", crs, (len(table), len(table)))


def write_layer(
    path: Path,
    layer: str,
    schema: Any,
    features: Iterable[Any],
    kind: str,
    crs: Any,
    counts: tuple[int, int],
    legend: Legend | None = None,
) -> None:
    """Arrow batches whose column `geom` holds WKB. `counts` are of the features, and of those that have a geometry."""
    failures: list[BaseException] = []

    def batches() -> Iterator[Any]:
        try:
            yield from features
        except BaseException as error:  # It would not survive the trip through GDAL.
            failures.append(error)

    try:
        with _index_memory.set_to(_INDEX_BYTES), ignoring_warnings():
            pyogrio.write_arrow(
                pyarrow.RecordBatchReader.from_batches(schema, batches()),
                str(path.absolute()),
                layer=layer,
                driver="GPKG",
                geometry_name="geom",
                geometry_type=kind,
                crs=crs.to_wkt() if crs else None,
                dataset_options={"VERSION": "1.3"},
            )
        if failures:
            raise failures[0]
        _require_complete(path, layer, counts)
        if legend and legend.is_named:
            add_style(path, legend)
    except (DataLayerError, DataSourceError, sqlite3.Error) as error:
        raise OutputError(f"cannot write {path.name} (is the disk full?): {error}") from error


def _labels(legend: Legend) -> dict[str, Any]:
    """A named legend's further columns, by class."""
    texts = {"name": legend.names, "color": list(map(as_hex, legend.colours))} if legend.is_named else {}
    return {name: pyarrow.array(values, pyarrow.string()) for name, values in texts.items()}


def _require_complete(path: Path, layer: str, counts: tuple[int, int]) -> None:
    """GDAL builds the spatial index as the file closes, when it can no longer report a failure."""
    with contextlib.closing(sqlite3.connect(path)) as database:
        features = database.execute(f"SELECT max(fid) FROM {layer}").fetchone()[0]
        indexed = database.execute(f"SELECT count(*) FROM rtree_{layer}_geom_rowid").fetchone()[0]
    if (features or 0, indexed) != counts:
        raise DataLayerError("some features, or their spatial index, are missing")


def _as_arrow(column: Array) -> Any:
    """`pyarrow.array` would import pandas, where that is installed."""
    return pyarrow.Array.from_buffers(
        pyarrow.from_numpy_dtype(column.dtype), len(column), [None, pyarrow.py_buffer(column)]
    )


def _trace(ids: Array, ys: Array, xs: Array, drawing: Drawing, corners: int, multi: bool, store: SpillingStore) -> Any:
    """`corners` counts those that the drawing keeps."""
    order = np.argsort(ids, kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount((ids - ids.min()).astype(np.intp))))
    needed = len(ids) * _TRACING_BYTES_PER_RUN + int(np.diff(bounds).max()) * _WRITING_BYTES_PER_RUN
    # A simplified outline also has the corners where its neighbours meet. Each is in four rings at most.
    junctions = min(4 * corners, 2 * int(np.diff(xs).sum()))
    store.require(needed + drawing.kept.size - _COUNTED_BYTES, "outlining the largest regions")
    scratch = tuple(np.empty(size * len(ids), np.int64) for size in (1, 1, 2))
    wkb, offsets = np.empty(len(ids) * _WKB_BYTES_PER_RUN + 16 * junctions, np.uint8), np.empty(len(bounds), np.int64)
    kernels.trace_regions(ys[order], xs[order], bounds, drawing, multi, scratch, wkb, offsets)
    buffers = [None, pyarrow.py_buffer(offsets), pyarrow.py_buffer(wkb)]
    return pyarrow.Array.from_buffers(pyarrow.large_binary(), len(bounds) - 1, buffers)
