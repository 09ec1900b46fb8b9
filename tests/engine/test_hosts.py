"""kmr inside another program: on its threads, after its forks, and with its settings left alone."""

import logging
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pyogrio
import pytest
from rasterio.env import get_gdal_config
from support import assert_same_maps, make_cube, posix_only, write_raster

import kmr
from kmr.platform.host import ignoring_warnings


def host_settings():
    return (
        list(warnings.filters),
        [get_gdal_config(name) for name in ("GDAL_CACHEMAX", "GDAL_NUM_THREADS", "GDAL_ONE_BIG_READ")],
        pyogrio.get_gdal_config_option("OGR_GPKG_MAX_RAM_USAGE_RTREE"),
        {name: value for name, value in dict.items(matplotlib.rcParams) if name != "backend"},
        (logging.getLogger("rasterio").level, list(logging.getLogger("rasterio").handlers)),
    )


def test_calls_on_many_threads_leave_the_host_as_it_was(tmp_path):
    cubes = [make_cube(seed=seed) for seed in range(12)]
    paths = [
        write_raster(tmp_path / f"{n}.tif", cube, compress="lzw", crs=None, transform=None)
        for n, cube in enumerate(cubes)
    ]

    def segment(path):
        return kmr.segment(path, tmp_path / "out", polygons=True, preview=path.stem in "123", overwrite=True)

    segment(paths[1])  # Libraries add filters of their own when they are imported.
    before = host_settings()
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(segment, paths))
    assert host_settings() == before
    for result, cube in zip(results, cubes, strict=True):
        assert_same_maps(result, kmr.segment(cube))


def test_the_hosts_other_threads_still_warn():
    with pytest.warns(UserWarning) as heard, ignoring_warnings(), ThreadPoolExecutor(1) as pool:
        warnings.warn("ours", stacklevel=1)
        pool.submit(warnings.warn, "theirs").result()
    assert [str(warning.message) for warning in heard] == ["theirs"]


FORK = """
import multiprocessing, sys, kmr
def count():
    return kmr.segment(sys.argv[1], sys.argv[2], overwrite=True, threads=2).summary["regions"]
first = count()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert pool.apply_async(count).get(60) == first == count()
"""


@pytest.mark.parametrize("is_remote", [False, True])
@posix_only
def test_a_forked_child_can_segment(server, out, is_remote):
    path = write_raster(server.folder / "a.tif", make_cube(3, 600, 600), compress="lzw", tiled=True)
    subprocess.run([sys.executable, "-c", FORK, f"{server.url}/a.tif" if is_remote else path, out], check=True)
