"""`kmr sample`: draw points at random within each class of a map, for someone to label."""

import contextlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.crs import CRS

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.engine.threads import Threads
from kmr.errors import InputError, UsageError, require_extra
from kmr.files.publish import single_file
from kmr.measures.estimates import FEWEST_POINTS, MOST_FOR_FLOORS, allocate
from kmr.options import Resources
from kmr.outputs.csv_text import as_csv
from kmr.pipeline.map_reading import Census, open_classes, reading, strips_of
from kmr.reference.labels import LabelReader
from kmr.sources.grid import Grid, reprojected
from kmr.sources.readers.reader import Handles, Reader
from kmr.sources.vectors.opening import LIBRARIES

_BYTES_PER_POINT = 1000


def draw_sample(classes: Any, out: Path | None, count: int, seed: int, resources: Resources, overwrite: bool) -> dict:
    is_layer = out is not None and out.suffix.lower() != ".csv"
    if out and is_layer:
        if out.suffix.lower() != ".gpkg":
            raise UsageError(f"a sample is written as .csv or .gpkg, not as {out.name}")
        require_extra("polygons", "a GeoPackage of points")
    scene, names = open_classes(classes)
    if scene.grid.georeference.transform is None:
        raise InputError(f"{scene.name} has no geotransform, so points on it would have no coordinates")
    reader, need = (
        LabelReader(scene, None),
        Need(resident=_BYTES_PER_POINT * count) + (LIBRARIES if is_layer else Need()),
    )
    with contextlib.ExitStack() as stack:
        draft = out and stack.enter_context(single_file(out, overwrite, scene.files))
        threads, random = (
            stack.enter_context(reading([reader], resources, scene.name, need)),
            np.random.default_rng(seed),
        )
        census = Census.of(reader, threads, scene.name)
        sizes, least = census.pixels.sum(axis=0), 2 * len(census.values)
        if not min(least, sizes.sum()) <= count <= sizes.sum():
            raise InputError(
                f"{scene.name} has {len(sizes):,} classes in {sizes.sum():,} pixels, so it cannot give {count:,} "
                "points: -n must allow 2 for each class, and a pixel for each point"
            )
        shares = allocate(count, sizes)
        # In a random order, so that a list which is only partly labelled is still a random sample.
        places = random.permutation(_draw(reader, census, shares, random, threads))
        table = _table(scene.grid, places)
        if draft and is_layer:
            from kmr.outputs.geopackage import write_points

            write_points(draft, table, scene.grid.georeference.crs)
        elif draft:
            draft.write_bytes(as_csv([list(table), *zip(*table.values(), strict=True)]))
    strata = [
        {"class": value, "name": names.get(value, f"class {value}"), "pixels": size, "points": share}
        for value, size, share in zip(census.values.tolist(), sizes.tolist(), shares.tolist(), strict=True)
    ]
    is_thin = (shares < np.minimum(sizes, FEWEST_POINTS)).any()
    enough = round(FEWEST_POINTS * len(sizes) / MOST_FOR_FLOORS)
    return {
        "strata": strata,
        "points": [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)],
        "notes": [f"some classes get under {FEWEST_POINTS} points, which is too thin: use -n {enough}"]
        if is_thin
        else [],
        "output": out and str(out),
    }


def _draw(reader: Reader, census: Census, shares: Array, random: np.random.Generator, threads: Threads) -> Array:
    """Rows of (column, row, class). Each class's pixels are counted in raster order, so strips do not matter."""
    firsts = np.vstack([np.zeros_like(shares), census.pixels.cumsum(axis=0)])
    ranks = [np.sort(random.choice(size, share, replace=False)) for size, share in zip(firsts[-1], shares, strict=True)]

    def wanted_in(strip: int) -> dict[int, Array]:
        spans = zip(census.values.tolist(), ranks, firsts[strip], firsts[strip + 1], strict=True)
        found = {value: own[slice(*own.searchsorted([first, stop]))] - first for value, own, first, stop in spans}
        return {value: own for value, own in found.items() if len(own)}

    with contextlib.closing(Handles()) as handles:
        calls = ((*strip, wanted, handles) for n, strip in enumerate(strips_of(reader)) if (wanted := wanted_in(n)))
        return np.concatenate(list(threads.starmap(_locate, calls)))


def _locate(rows: range, read: Callable[[Handles], Array], wanted: dict[int, Array], handles: Handles) -> Array:
    strip = read(handles)[0]
    indexes = np.sort(np.concatenate([np.flatnonzero(strip == value)[ranks] for value, ranks in wanted.items()]))
    down, across = np.divmod(indexes, strip.shape[1])
    return np.column_stack([across, down + rows.start, strip[down, across]])


def _table(grid: Grid, places: Array) -> dict[str, list]:
    """At the middles of the pixels. A class is given by its number, so that it does not sway the labelling."""
    crs, points = grid.georeference.crs, grid.to_points(places[:, :2] + 0.5)
    table = {"id": list(range(1, len(places) + 1)), "x": points[:, 0].tolist(), "y": points[:, 1].tolist()}
    with contextlib.suppress(InputError):  # A local CRS, or one of another planet.
        if crs and np.isfinite(degrees := reprojected(points, crs, CRS.from_epsg(4326)).round(9)).all():
            table |= {"lon": degrees[:, 0].tolist(), "lat": degrees[:, 1].tolist()}
    return table | {"stratum": places[:, 2].tolist(), "label": [None] * len(places)}
