"""Fill the kernel cache ahead of a job, by running every stage on a tiny scene."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from kmr.api import change, segment
from kmr.errors import OutputError, has_extra
from kmr.files.gdal import gdal_session, open_dataset
from kmr.kernels.toolchain.cache import cache_directory, make_cache_directory
from kmr.sources.grid import Grid
from kmr.sources.readers.polygons import Outlines, PolygonReader


def precompile(dtypes: Iterable[str]) -> Iterator[str]:
    """Yield each type once its kernels are stored."""
    folder = cache_directory()
    if folder:
        make_cache_directory(folder)
    if not folder or not os.access(folder, os.W_OK):
        raise OutputError(f"cannot write to the kernel cache ({folder or 'no home folder'}): set KMR_CACHE_DIR")
    values = np.random.default_rng(0).integers(1, 100, (3, 24, 24))
    sketched = _sketched_scene()
    triangle = Outlines.of([[np.array([(0, 0), (2, 0), (0, 2), (0, 0)])]])
    for value in (1, np.ones(1, int)):
        (reader := PolygonReader(triangle, Grid(2, 2), value)).read_once(reader.whole)
    segment(np.tile(values, (40, 40)).astype(np.uint8), merge=2)  # Only so many regions are merged in parts.
    for dtype in dtypes:
        # Above 254 classes, labels take a wider type.
        for k, standardize in itertools.product((5, 255), (False, True)):
            settings: dict[str, Any] = {
                "k": k,
                "standardize": standardize,
                "init": "kmeans++",
                "max_iter": 2,
                "nodata": 1,
            }
            with tempfile.TemporaryDirectory() as scratch:
                extras: dict[str, Any] = {
                    "confidence": True,
                    "band_stats": True,
                    "simplify": 2 if has_extra("polygons") else None,
                }
                segment(values.astype(dtype), scratch, merge=3, **settings, **extras)
            segment(values.astype(dtype), merge="auto", min_size=2, **settings)
            settings["init"] = "informed"
            segment(values.astype(dtype), **settings)
        for standardize in (False, True):
            with tempfile.TemporaryDirectory() as scratch:
                segment(values.astype(dtype), scratch, method="spatial", standardize=standardize, confidence=True)
            if has_extra("learn"):
                segment(values.astype(dtype), reference=values[0] // 50, standardize=standardize)
            segment(values.astype(dtype), mnf=2, standardize=standardize)
        with tempfile.TemporaryDirectory() as scratch:
            segment(_season(values.astype(dtype), scratch), series=True)
        for k in (5, 255):
            change(
                values.astype(dtype),
                np.where(values[:1] > 70, values[::-1] // 4, values).astype(dtype),
                k=k,
                min_size=2,
            )
        # Only a larger scene of many bands is sketched.
        for k in (5, 255):
            segment(sketched.astype(dtype), k=k, init="random", max_iter=2, min_size=2)
        yield dtype


def _season(values: np.ndarray, folder: str) -> str:
    """A folder with two dates."""
    bands, rows, cols = values.shape
    for month in (1, 2):
        path = os.path.join(folder, f"2020-0{month}-01.tif")
        with (
            gdal_session("cannot write a scene"),
            open_dataset(
                path, "w", driver="GTiff", width=cols, height=rows, count=bands, dtype=values.dtype
            ) as dataset,
        ):
            dataset.write(values)
    return folder


def _sketched_scene() -> np.ndarray:
    random = np.random.default_rng(0)
    return (random.random((300, 4)) @ random.random((4, 240 * 240)) * 30 + 2).reshape(300, 240, 240)
