"""`--polygons`: a GeoPackage with a feature per region."""

from collections.abc import Callable
from pathlib import Path

from kmr.engine.blocks import block_pixels
from kmr.engine.memory import MEGABYTE, Need
from kmr.errors import UsageError
from kmr.measures.regions import measuring_need
from kmr.options import Options
from kmr.outputs.output import Output, Segmentation
from kmr.outputs.table import column_names, parcel_table
from kmr.scene.scene import Scene

_MOST_BANDS = 990
"""SQLite allows 2,000 columns."""
_LIBRARIES = Need(resident=190 * MEGABYTE, address_space=400 * MEGABYTE)
"""Arrow, a second GDAL, and SQLite's spatial index."""
_BYTES_PER_BLOCK_PIXEL = 180
"""Outlines, if each of a block's pixels is a region."""
_RUN_BYTES_PER_PIXEL = 100
"""To trace a region that spans the scene, or to simplify all."""


class Polygons(Output):
    option = extra = stage = "polygons"

    def suffixes(self, options: Options) -> list[str]:
        return ["_regions.gpkg"]

    def memory(self, scene: Scene, options: Options) -> Need:
        if options.parcels is not None:
            return _LIBRARIES + measuring_need(scene.shape, options.band_stats)
        growing = _RUN_BYTES_PER_PIXEL * scene.grid.size
        tracing = Need(shared=_BYTES_PER_BLOCK_PIXEL * block_pixels(scene.shape), growing=growing)
        return _LIBRARIES + measuring_need(scene.shape, options.band_stats) + tracing

    def check(self, scene: Scene, options: Options, bands: int, scratch: Path) -> None:
        if options.band_stats and bands + len(options.levels or ()) // 2 > _MOST_BANDS:
            raise UsageError(f"a GeoPackage has room for --band-stats of {_MOST_BANDS} bands: choose with --bands")

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        from kmr.outputs.geopackage import write_geopackage, write_layer

        path = path_of(*self.suffixes(result.options))
        if not result.parcels:
            write_geopackage(path, result, column_names(result))
            return
        table, kind, placed = result.parcels.as_layer(parcel_table(result))
        counts = len(table), placed
        write_layer(path, "regions", table.schema, table.to_batches(), kind, result.parcels.crs, counts, result.legend)
