"""Real Dask processes on loopback."""

import json
import logging
import os
import socket
import subprocess
import sys

import h5py
import numpy as np
import pytest
from distributed import LocalCluster
from hypothesis import given, settings
from hypothesis import strategies as st
from products import sentinel2
from seasons import MASK, season, write_season
from support import (
    assert_refused,
    assert_same_maps,
    invoke,
    make_cube,
    make_mixtures,
    read_map,
    run,
    sketching,
    small_blocks,
    wait_until,
    write_area,
    write_envi,
    write_raster,
)

import kmr
from kmr.engine.dask_client import ClosedByHand


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """(address, a function that starts one more worker)"""
    folder, processes = tmp_path_factory.mktemp("dask"), []

    def start(*arguments):
        command = [sys.executable, "-m", "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        return processes[-1]

    def add_worker():
        with ClosedByHand(address) as client:
            count = len(client.nthreads())
            worker = start("worker", address, "--nthreads", "1", "--no-nanny", "--memory-limit", "2GB")
            client.wait_for_workers(count + 1, timeout=120)
        return worker

    try:
        start("scheduler", "--port", "0", "--scheduler-file", "s.json")
        wait_until(lambda: (folder / "s.json").exists() and (folder / "s.json").read_text("utf-8").endswith("}"))
        address = json.loads((folder / "s.json").read_text("utf-8"))["address"]
        add_worker(), add_worker()
        yield address, add_worker
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_labelled_pixels(cluster, scene, cube):
    labels = np.where(np.random.default_rng(0).random((40, 50)) < 0.03, cube[0] // 40 + 1, 0)
    with small_blocks():
        local = kmr.segment(scene, reference=labels, unlabelled=0)
        assert_same_maps(kmr.segment(scene, reference=labels, unlabelled=0, scheduler=cluster[0]), local)


def test_a_season(cluster, tmp_path):
    options = {"series": True, "mask": MASK, "method": "spatial", "merge": "auto"}
    folder = write_season(tmp_path, *season())
    with small_blocks():
        assert_same_maps(kmr.segment(folder, scheduler=cluster[0], **options), kmr.segment(folder, **options))


@settings(max_examples=8)
@given(
    seed=st.integers(0, 999),
    dtype=st.sampled_from(["int16", "float32"]),
    options=st.sampled_from([{}, {"init": "kmeans++", "standardize": True}, {"levels": [1, 2]}, {"min_size": 5}]),
    is_raw=st.booleans(),
)
def test_workers_change_nothing(cluster, tmp_path_factory, seed, dtype, options, is_raw):
    cube, folder = make_cube(7, dtype=dtype, seed=seed), tmp_path_factory.mktemp("scene")
    cube[:, 5:20, :9] = 0
    path = write_envi(folder / "a.img", cube) if is_raw else write_raster(folder / "a.tif", cube, compress="deflate")
    with small_blocks():
        result, expected = kmr.segment(path, scheduler=cluster[0], **options), kmr.segment(cube, **options)
    assert_same_maps(result, expected)
    assert result.model.digest() == expected.model.digest()


@pytest.mark.parametrize("options", [{"method": "spatial"}, {"mnf": 3}])
def test_components_on_workers(cluster, scene, many_blocks, options):
    assert_same_maps(kmr.segment(scene, scheduler=cluster[0], **options), kmr.segment(scene, **options))


def test_products_cubes_areas_and_collars_on_workers(cluster, tmp_path, cube):
    safe, area = sentinel2(tmp_path), write_area(tmp_path / "a.geojson", [(1, 1), (18, 2), (3, 15)])
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("cube", data=cube.transpose(1, 2, 0), compression="gzip")
    cube[:, :, :9] = 900
    tiles = [write_raster(tmp_path / "a.tif", cube)] * 2
    runs = [
        (safe, {"aoi": area, "res": 20}),
        (safe, {"model": kmr.fit(sentinel2(tmp_path, offset=0, day=6))}),
        (tmp_path / "a.h5", {"axes": "y,x,band"}),
        (tiles, {"mosaic": True, "mask": f"{write_raster(tmp_path / 'm.tif', cube[0] % 3)}:0,1"}),
    ]
    with small_blocks():
        for source, options in runs:
            assert_same_maps(kmr.segment(source, scheduler=cluster[0], **options), kmr.segment(source, **options))


@pytest.mark.parametrize("blocks", [2, 1000])
def test_sketches_on_workers(cluster, tmp_path, blocks):
    cube = (make_mixtures() * 900).astype("int16")
    path = write_envi(tmp_path / "a.img", cube, "bil")
    with small_blocks(1000):
        expected = kmr.segment(cube, convergence=1)
        with sketching(blocks) as sketched:
            result = kmr.segment(path, convergence=1, scheduler=cluster[0])
    assert sketched[-1] and result.model.digest() == expected.model.digest()
    assert_same_maps(result, expected)


@pytest.mark.parametrize("stage", ["iteration 2", "regions"])
def test_a_lost_worker_changes_nothing(cluster, scene, stage):
    doomed = cluster[1]()
    with small_blocks():
        result = kmr.segment(scene, scheduler=cluster[0], progress=lambda now, *_: now == stage and doomed.kill())
        assert_same_maps(result, kmr.segment(scene))
    assert doomed.wait(30) == -9


def test_commands_with_relative_paths(cluster, tmp_path):
    cubes = [make_cube(seed=seed) for seed in range(3)]
    for index, cube in enumerate(cubes):
        write_raster(tmp_path / f"in/{index}.tif", cube)
    (tmp_path / "in/bad.tif").write_text("no")
    options = ["-q", "--scheduler", cluster[0], "--table", "--preview"]
    single = run("segment", "in/0.tif", "-o", "one", *options, cwd=tmp_path)
    assert (single.returncode, single.stderr) == (0, "")
    assert_refused(run("batch", "in", "-o", "many", *options, cwd=tmp_path), 1, "bad.tif")
    assert (tmp_path / "one/0_regions.csv").read_text("utf-8") == (tmp_path / "many/0_regions.csv").read_text("utf-8")
    for index, cube in enumerate(cubes):
        np.testing.assert_array_equal(read_map(tmp_path / f"many/{index}_regions.tif"), kmr.segment(cube).regions)


def test_an_unreachable_scheduler(scene, out):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        assert_refused(run("segment", scene, "-o", out, "--scheduler", address), 1, "cannot reach", address)


def test_an_adaptive_cluster_with_no_worker_yet(scene):
    level = logging.getLogger("distributed").level
    with LocalCluster(n_workers=0, threads_per_worker=1, dashboard_address=None, host="127.0.0.1") as local:
        local.adapt(minimum=0, maximum=1, interval="100ms", wait_count=100)
        assert_same_maps(kmr.segment(scene, scheduler=local.scheduler_address), kmr.segment(scene))
    assert logging.getLogger("distributed").level == level


def test_workers_that_cannot_see_the_scene(cluster, scene, out):
    with scene.open("rb") as file:
        ours_alone = f"/proc/self/fd/{os.dup2(file.fileno(), 900)}"
        try:
            assert_refused(
                invoke("segment", ours_alone, "-o", out, "--scheduler", cluster[0]), 1, "worker", "cannot see"
            )
            assert_refused(invoke("batch", ours_alone, "-o", out, "--scheduler", cluster[0], "-q"), 1, "cannot see")
        finally:
            os.close(900)


def test_another_version_of_dask_and_missing_tls_settings(cluster, scene, out, monkeypatch):
    monkeypatch.setattr("distributed.__version__", "2025.1.0")
    assert_refused(invoke("segment", scene, "-o", out, "--scheduler", cluster[0]), 1, "runs distributed", "2025.1.0")
    secure = cluster[0].replace("tcp", "tls")
    assert_refused(invoke("segment", scene, "-o", out, "--scheduler", secure), 1, "TLS settings")


def test_workers_compress_tiles_that_span_their_parts(cluster, tmp_path):
    scene = write_raster(tmp_path / "a.tif", make_cube(2, 1400, 520))
    with small_blocks(3000):
        assert_same_maps(kmr.segment(scene, tmp_path / "out", scheduler=cluster[0]), kmr.segment(scene))


def test_a_large_graph_is_no_cause_for_a_warning(cluster, scene, out):
    environment = os.environ | {"DASK_DISTRIBUTED__ADMIN__LARGE_GRAPH_WARNING_THRESHOLD": "100B"}
    result = run("segment", scene, "-o", out, "-q", "--scheduler", cluster[0], env=environment)
    assert (result.returncode, result.stderr) == (0, "")
