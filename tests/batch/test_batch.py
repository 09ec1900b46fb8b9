"""Batches, with real processes."""

import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from support import (
    IS_WINDOWS,
    KMR,
    assert_refused,
    batch,
    invoke,
    make_cube,
    posix_only,
    read_map,
    run,
    settled,
    wait_until,
    write_envi,
    write_raster,
)

import kmr


@pytest.fixture
def inbox(tmp_path):
    for seed in range(12):
        write_raster(tmp_path / f"in/s{seed:02}.tif", make_cube(seed=seed))
    return tmp_path / "in"


def assert_complete(inbox, out):
    scenes = list(inbox.glob("s*.tif"))
    for scene in scenes:
        np.testing.assert_array_equal(read_map(out / f"{scene.stem}_regions.tif"), kmr.segment(scene).regions)
    assert len(os.listdir(out)) == 5 * len(scenes)


def start(*arguments, **options):
    return subprocess.Popen([*KMR, "batch", *map(str, arguments), "-q"], stderr=subprocess.PIPE, text=True, **options)


def test_each_scene_is_found_once_and_mirrored(tmp_path, cube):
    root = tmp_path / "in"
    write_raster(root / "a.tif", cube)
    write_envi(root / "a.img", cube[:3])
    write_envi(root / "plain", cube)
    write_raster(root / "2020/a.TIF", cube[:2], driver="GTiff")
    write_raster(root / "soil_classes.tif", cube)
    for name in ("notes.txt", "a.tif.ovr", ".b.tif.Xy12", "c.tif.part", "log.dat"):
        (root / name).write_text("no scene")
    if not IS_WINDOWS:
        (root / "2020/loop").symlink_to(root)
    for expected in ("done", "skipped"):
        result = invoke("batch", root, *root.glob("a.*"), "-r", "-o", root, "--json")
        scenes = json.loads(result.stdout)["scenes"]
        assert {scene["status"] for scene in scenes} == {expected}
        assert [Path(s["output"]).relative_to(root).as_posix() for s in scenes] == [
            "2020/a",
            "a_img",
            "a_tif",
            "plain",
            "soil_classes",
        ]


def test_globs_and_lists(inbox, out, tmp_path):
    assert list(batch(inbox / "s0[12].tif", "-o", out, "--dry-run")) == ["s01.tif", "s02.tif"]
    listing = tmp_path / "list.txt"
    listing.write_bytes(f'\ufeff# scenes\r\n\r\n in/s03.tif \r\n"{inbox}/s04.tif"\r\nin/s1*.tif'.encode())
    assert batch("--list", listing, "-o", out, "--dry-run") == {f"s{n:02}.tif": "pending" for n in (3, 4, 10, 11)}
    assert_refused(invoke("batch", listing, "-o", out), 2, "--list")
    assert not out.exists()


def test_a_rerun_does_only_what_is_needed(inbox, out):
    result = run("batch", inbox, "-o", out, "-q")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    write_raster(inbox / "s01.tif", make_cube(seed=99))
    (out / "s02_regions.tif").unlink()
    (out / "s03_summary.json").write_text("{")
    statuses = batch(inbox, "-o", out)
    assert [name for name, status in statuses.items() if status != "skipped"] == ["s01.tif", "s02.tif", "s03.tif"]
    assert_complete(inbox, out)
    assert set(batch(shutil.move(inbox, inbox.with_name("moved")), "-o", out).values()) == {"skipped"}


def test_other_options_are_reported_and_kept(scene, out):
    batch(scene, "-o", out)
    assert_refused(invoke("batch", scene, "-o", out, "-k", 3, "-q"), 1, "-k", "--overwrite")
    assert read_map(out / "scene_classes.tif").max() == 6
    assert batch(scene, "-o", out, "-k", 5, "--threads", 1) == {"scene.tif": "skipped"}
    assert batch(scene, "-o", out, "--table") == {"scene.tif": "done"}
    assert batch(scene, "-o", out, "-k", 3, "--overwrite") == {"scene.tif": "done"}
    assert read_map(out / "scene_classes.tif").max() == 4


def test_no_other_scenes_results_or_users_files_are_replaced(tmp_path, cube, out):
    batch(write_raster(tmp_path / "may/a.tif", cube), "-o", out)
    (tmp_path / "may/a.tif").unlink()
    before = (out / "a_classes.tif").read_bytes()
    assert batch(write_raster(tmp_path / "june/a.tif", cube[:2]), "-o", out) == {"a.tif": "done"}
    assert (out / "a_classes.tif").read_bytes() == before and (out / "a_tif_classes.tif").exists()
    (out / "b_classes.tif").write_text("ground truth")
    assert batch(write_raster(tmp_path / "b.tif", cube), "-o", out, status=1) == {"b.tif": "failed"}


def test_a_broken_scene_stops_no_other(inbox, out):
    (inbox / "bad.tif").write_bytes((inbox / "s00.tif").read_bytes()[:9000])
    settled(inbox / "bad.tif")
    statuses = batch(inbox, inbox / "absent.tif", "-o", out, status=1)
    assert [name for name, status in statuses.items() if status != "done"] == ["absent.tif", "bad.tif"]
    assert_complete(inbox, out)


CRASH_ON_OPEN = """
import ctypes, sys
def hook(event, details):
    if event == "open" and str(details[0]).endswith("crash.tif"):
        ctypes.string_at(0)
sys.addaudithook(hook)
"""


@posix_only
def test_a_native_crash_costs_one_scene(inbox, out, tmp_path):
    shutil.copy2(inbox / "s00.tif", inbox / "crash.tif")
    (tmp_path / "sitecustomize.py").write_text(CRASH_ON_OPEN)
    result = run("batch", inbox, "-o", out, "-q", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert_refused(result, 1, "crash.tif", "Segmentation fault")
    assert_complete(inbox, out)


@pytest.mark.parametrize("stalls", [False, True])
def test_a_scene_that_is_still_being_copied_is_not_recorded(tmp_path, cube, out, stalls):
    data = tmp_path / "a.img"
    write_envi(data, cube)
    process = None
    with data.open("r+b", buffering=0) as copy:
        process = start(data, "-o", out)
        while process.poll() is None:
            if not stalls:
                copy.seek(0)
                copy.write(cube.tobytes()[:2])
            time.sleep(0.05)
    assert process.returncode == 0 and not os.listdir(out)
    assert batch(settled(data), "-o", out) == {"a.img": "done"}


def test_shards_have_no_gap_or_overlap_while_files_arrive(inbox, out):
    def shards():
        return [set(batch(inbox, "-o", out, "--dry-run", "--shard", f"{index}/3")) for index in (1, 2, 3)]

    before = shards()
    assert sorted(name for shard in before for name in shard) == sorted(os.listdir(inbox))
    shutil.copy(inbox / "s00.tif", inbox / "a_new.tif")
    assert [shard - {"a_new.tif"} for shard in shards()] == before
    for text in ("0/3", "4/3", "undefined/3", "/3"):
        assert_refused(invoke("batch", inbox, "-o", out, "--shard", text), 2, "from 1")


def test_concurrent_cold_shards(inbox, out, tmp_path):
    environment = os.environ | {"KMR_CACHE_DIR": str(tmp_path / "cold")}
    processes = [start(inbox, "-o", out, "--shard", f"{n}/3", "--threads", 1, env=environment) for n in (1, 2, 3)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert_complete(inbox, out)


def test_overlapping_runs(inbox, out):
    processes = [start(inbox, "-o", out) for _ in range(3)]
    assert [(process.communicate()[1], process.returncode) for process in processes] == [("", 0)] * 3
    assert_complete(inbox, out)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_kill_and_resume(inbox, out, stop):
    for seed in range(12, 60):
        write_raster(inbox / f"s{seed}.tif", make_cube(seed=seed))
    process = start(inbox, "-o", out)
    wait_until(lambda: any(out.glob("*_summary.json")))
    getattr(process, stop)()
    process.communicate()
    assert set(batch(inbox, "-o", out).values()) == {"done", "skipped"}
    assert_complete(inbox, out)


def test_stacks_are_grouped_by_name_and_redone_when_a_band_arrives(tmp_path, cube, out):
    def deliver(name, band):
        return write_raster(tmp_path / "in" / name, cube[band])

    files = [deliver(f"LC08_{day}_SR_B{band}.tif", band) for day in (1, 2) for band in (2, 3)]
    deliver("LC08_1_QA_PIXEL.tif", 0), deliver("s2/T33_B8A_20m.tif", 4), deliver("s2/T33_B11_20m.tif", 5)
    assert len(batch(tmp_path / "in", "-r", "--stack", "-o", out)) == 3
    assert (out / "s2/T33_20m_classes.tif").exists()
    first = deliver("LC08_1_SR_B1.tif", 1)
    assert list(batch(tmp_path / "in", "-r", "--stack", "-o", out).values()) == ["done", "skipped", "skipped"]
    np.testing.assert_array_equal(read_map(out / "LC08_1_SR_classes.tif"), kmr.segment([first, *files[:2]]).classes)
