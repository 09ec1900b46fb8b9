"""A result as the objects that notebooks work with. Each function loads only the libraries that it needs."""

import os
from html import escape
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import ArraySource, Block, Blocks, cut
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads
from kmr.errors import require_extra
from kmr.measures.ground import ground_of
from kmr.measures.regions import FORM_COLUMNS, SHAPE_COLUMNS, Measurements
from kmr.method.classifier import CLASSES
from kmr.method.confidence import NO_CONFIDENCE
from kmr.method.grow import grow
from kmr.method.linear import Linear
from kmr.model.palette import as_hex
from kmr.options import Options
from kmr.pipeline.maps import Maps
from kmr.platform.limits import available_threads

_REGIONS = "region map"
_MOST_SHOWN = 24
_PLOT_PIXELS = 2000
_UNLIMITED = 1 << 62


def as_dataset(result: Maps) -> Any:
    require_extra("notebook", "to_xarray")
    import xarray

    where, legend, (rows, cols) = result.grid.georeference, result.legend, result.classes.shape
    transform, coords = where.transform, dict[Any, Any](where.coordinates)
    dims = tuple(coords) or ("y", "x")
    if not coords and transform is not None and not (transform.b or transform.d):
        coords = {
            "y": transform.f + transform.e * (np.arange(rows) + 0.5),
            "x": transform.c + transform.a * (np.arange(cols) + 0.5),
        }
    mapping = dict.fromkeys(["crs_wkt", "spatial_ref"], where.crs.to_wkt()) if where.crs else {}
    mapping |= {} if transform is None else {"GeoTransform": " ".join(map(repr, transform.to_gdal()))}
    coords |= {"spatial_ref": ((), 0, mapping)} if mapping else {}
    described = {
        "flag_values": list(range(1, len(legend.names))),
        "flag_meanings": " ".join(name.replace(" ", "_") for name in legend.names[1:]),
        "class_names": list(legend.names[1:]),
        "class_colors": [as_hex(colour) for colour in legend.colours[1:]],
    }
    encoding = {"grid_mapping": "spatial_ref"} if mapping else {}
    maps = {
        "classes": xarray.Variable(dims, result.classes, {"nodata": 0, **described}, encoding),
        "regions": xarray.Variable(dims, result.regions, {"nodata": 0}, encoding),
    }
    if result.confidence is not None:
        maps["confidence"] = xarray.Variable(dims, result.confidence, {"nodata": NO_CONFIDENCE}, encoding)
    return xarray.Dataset(maps, coords)


def as_frame(result: Maps, held: dict[str, Any]) -> Any:
    """The blocks are gone by now, so the regions are grown again from their own map.

    `held` has any parcels, and any band statistics: the table's columns by name, or its file.
    """
    require_extra("notebook", "to_geopandas")
    import geopandas
    import pandas
    import pyarrow

    from kmr.outputs.geopackage import region_features

    if parcels := held["parcels"]:
        table = parcels[0].as_table(*parcels[1:])
        return geopandas.GeoDataFrame(table.to_pandas(), geometry=parcels[0].vectors.shapes, crs=parcels[0].crs)
    where, store, threads = (
        result.grid.georeference,
        SpillingStore(_UNLIMITED, _UNLIMITED),
        Threads(available_threads()),
    )
    options = Options(**{name: result.record.options[name] for name in ("connectivity", "simplify")})
    try:
        blocks = Blocks(cut([(ArraySource(result.regions[None]), (1, *result.regions.shape))], store), threads)
        blocks.apply(_put_maps, result.classes, result.regions)
        regions = grow(blocks, options.connectivity, name=_REGIONS)
        shapes = Measurements(regions, ground_of(where.transform, where.crs), (), Linear.identity(0), 1, store)
        schema, batches = region_features(
            regions, shapes, [*SHAPE_COLUMNS, *FORM_COLUMNS], result.legend, options, store
        )
        frame = pyarrow.Table.from_batches(batches, schema).to_pandas()
    finally:
        threads.close()
    if result.record.options["band_stats"] and len(frame):
        measured = held["band_stats"]
        table = pandas.read_csv(measured) if isinstance(measured, Path) else pandas.DataFrame(measured)
        frame = frame.join(table.filter(regex="^(mean|std)_"))
    frame["name"] = np.array(result.legend.names, object)[frame["class"].to_numpy()]
    crs = where.crs.to_wkt() if where.crs and where.transform is not None else None
    return geopandas.GeoDataFrame(frame, geometry=geopandas.GeoSeries.from_wkb(frame.pop("geom"), crs=crs))


def _put_maps(block: Block, classes: Array, regions: Array) -> None:
    block.put(CLASSES, classes[block.start : block.stop].ravel())
    block.put(_REGIONS, regions[block.start : block.stop].ravel())


def plot_classes(result: Maps, axes: Any) -> Any:
    require_extra("plot", "plot")
    from kmr.outputs.map_figure import MapPanels, add_legend

    if axes is None:
        from matplotlib import pyplot

        axes = pyplot.figure(figsize=(9, 6), layout="constrained").subplots()
    step = -(-max(result.classes.shape) // _PLOT_PIXELS)
    picture, title = result.legend.rgba[result.classes[::step, ::step]], os.path.basename(result.record.scene)
    MapPanels(result.grid).show(axes, picture, result.grid.cols, title)
    add_legend(axes, result.legend, result.record.class_pixels)
    return axes


def as_text(result: Maps) -> str:
    heading, rows = _overview(result)
    width = max(len(row[1]) for row in rows)
    return "\n".join(
        [
            heading,
            *(f"{number:>5}  {name:{width}}  {pixels:>13}  {share:>6}" for number, name, pixels, share, _ in rows),
        ]
    )


def as_html(result: Maps) -> str:
    heading, rows = _overview(result)
    lines = (
        f'<tr><td style="background:{colour}">&emsp;</td>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        + "</tr>"
        for *cells, colour in rows
    )
    columns = "".join(f"<th>{name}</th>" for name in ("", "class", "name", "pixels", "share"))
    return f"<p>{escape(heading)}</p><table><tr>{columns}</tr>{''.join(lines)}</table>"


def _overview(result: Maps) -> tuple[str, list[list[str]]]:
    """A line, and for the first classes and reject: the number, name, pixels, share and colour."""
    summary, legend = result.record, result.legend
    heading = (
        f"kmr.Result of {summary.scene}: {summary.rows:,} x {summary.cols:,} pixels, "
        f"{legend.classes:,} classes, {summary.regions:,} regions, "
        + (result.crs.to_string()[:40] if result.crs else "no CRS")
    )
    values, pixels = (
        [*range(1, min(legend.classes, _MOST_SHOWN) + 1), legend.classes + 1],
        [0, *summary.class_pixels],
    )
    return heading, [
        [str(n), legend.names[n], f"{pixels[n]:,}", f"{pixels[n] / max(1, sum(pixels)):.1%}", as_hex(legend.colours[n])]
        for n in values
    ]
