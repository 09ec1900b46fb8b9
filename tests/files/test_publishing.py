"""No failure leaves a partial file under a final name, or a mix that looks finished."""

import os
import signal
import subprocess
import sys

import pytest
from support import (
    IS_WINDOWS,
    KMR,
    assert_refused,
    invoke,
    limited,
    make_cube,
    posix_only,
    read_json,
    read_map,
    run,
    wait_until,
    write_raster,
)

import kmr
from kmr.files.publish import publishing


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_existing_outputs_are_kept(scene, out):
    kmr.segment(scene, out)
    before = contents(out)
    assert_refused(invoke("segment", scene, "-o", out, "-k", 3), 1, "--overwrite")
    assert contents(out) == before


def test_overwrite_leaves_nothing_stale_and_spares_other_files(scene, out):
    kmr.segment(scene, out, table=True, format="ENVI")
    for name in ("scene_regions.tif.ovr", "scene_regions.tif.aux.xml", "scene_preview.png", "scene_classes.qml"):
        (out / name).write_text("not from this run")
    result = kmr.segment(scene, out, overwrite=True)
    assert set(contents(out)) == {path.name for path in result.files} | {"scene_preview.png", "scene_classes.qml"}


def test_an_input_is_never_replaced(tmp_path, scene, cube):
    mask = write_raster(tmp_path / "scene_classes.tif", cube[0])
    assert_refused(invoke("segment", scene, "-o", tmp_path, "--mask", mask, "--overwrite"), 1, "is an input")
    assert_refused(invoke("fit", scene, "-o", scene, "--overwrite"), 1, "is an input")


def test_the_destination_is_checked_first(scene, out):
    assert_refused(invoke("segment", scene, "-o", scene), 1, "cannot write to")
    with publishing(out, "scene"):
        assert_refused(invoke("segment", scene, "-o", out), 1, "another kmr run")


@pytest.mark.parametrize(
    ("limit", "options"),
    [
        (300, []),
        (20_000, []),
        (150_000, []),
        (150_000, ["--format", "COG"]),
        (500_000, ["--format", "ENVI"]),
        (900_000, ["--table"]),
        (900_000, ["--polygons"]),
    ],
)
@posix_only
def test_a_full_disk_changes_nothing(tmp_path, out, limit, options):
    scene = write_raster(tmp_path / "a.tif", make_cube(2, 600, 600))
    kmr.segment(scene, out, k=2)
    before = contents(out)
    result = run(
        "segment",
        scene,
        "-o",
        out,
        "--overwrite",
        *options,
        preexec_fn=limited("FSIZE", limit),
    )
    assert_refused(result, 1, "writ")
    assert contents(out) == before


KILL_AT_STEP = """
import os, sys, kmr
steps = iter(range(int(sys.argv[3]), -1, -1))
def dying(call):
    return lambda *arguments, **options: call(*arguments, **options) if next(steps) else os.kill(os.getpid(), 9)
os.replace, os.unlink = dying(os.replace), dying(os.unlink)
kmr.segment(sys.argv[1], sys.argv[2], k=3, overwrite=True)
"""


def test_a_kill_at_any_step_of_publishing(scene, out):
    for step in range(100):
        kmr.segment(scene, out, k=5, overwrite=True)
        status = subprocess.call([sys.executable, "-c", KILL_AT_STEP, scene, out, str(step)])
        if (out / "scene_summary.json").exists():
            summary = read_json(out / "scene_summary.json")
            assert (
                read_map(out / "scene_classes.tif").max()
                == summary["k"] + 1
                == read_json(out / "scene_model.json")["k"] + 1
            )
            assert read_map(out / "scene_regions.tif").max() == summary["regions"]
        else:
            assert {path.name for path in kmr.segment(scene, out).files} == set(os.listdir(out))
        if status == 0:
            break
    assert 5 < step < 99


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@posix_only
def test_signals_leave_nothing(tmp_path, out, number):
    scene = write_raster(tmp_path / "a.tif", make_cube(6, 900, 900))
    command = [*KMR, "segment", scene, "-o", out, "--restarts", "1000", "--convergence", "0"]
    process = subprocess.Popen(
        command, stderr=subprocess.PIPE, text=True, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    wait_until(lambda: any(path.is_dir() for path in out.glob(".kmr*/*")))
    process.send_signal(number)
    assert process.communicate(timeout=120)[1] == "kmr: error: interrupted\n"
    assert process.returncode == 128 + number and not os.listdir(out)


def test_an_input_that_changes_meanwhile_is_not_published(scene, out):
    with pytest.raises(kmr.InputError, match="changed while"):
        kmr.segment(scene, out, progress=lambda *_: os.utime(scene))
    assert not os.listdir(out)


ODD_NAMES = ["new!field", "site;a", "a#c $x^$ {0} %s"]
ODD_ON_POSIX = ["a?b#c", "a\tb", "x.zip!y", "caf\udce9"]


@pytest.mark.parametrize("name", ODD_NAMES if IS_WINDOWS else ODD_NAMES + ODD_ON_POSIX)
@pytest.mark.parametrize("options", [{"polygons": True, "preview": True, "format": "COG"}, {"format": "ENVI"}])
def test_only_the_reported_names_are_written(tmp_path, scene, monkeypatch, name, options):
    monkeypatch.chdir(tmp_path)
    path = scene.rename(f"{name}.tif")
    (tmp_path / "field_regions.gpkg").write_text("the user's own")
    before = set(tmp_path.iterdir())
    result = kmr.segment(path, name, **options)
    assert set(tmp_path.rglob("*")) == before | {tmp_path / name} | {tmp_path / file for file in result.files}
    assert all(file.name.startswith(f"{name}_") for file in result.files)
    assert (tmp_path / "field_regions.gpkg").read_text("utf-8") == "the user's own"
    assert result.regions.max() == result.summary["regions"]


def test_stale_sidecars_are_set_aside_and_never_lost(scene, out):
    out.mkdir()
    for name in ("scene_regions.tif.ovr", "scene_regions.tif.ovr.old"):
        (out / name).write_text(name)
    assert "now named scene_regions.tif.ovr.old1" in kmr.segment(scene, out).summary["notes"][0]
    assert {name: text for name, text in contents(out).items() if ".ovr" in name} == {
        "scene_regions.tif.ovr.old": b"scene_regions.tif.ovr.old",
        "scene_regions.tif.ovr.old1": b"scene_regions.tif.ovr",
    }


@posix_only
def test_each_step_is_on_the_disk_before_the_next(scene, out, monkeypatch):
    kmr.segment(scene, out, table=True)
    events = []

    def record(name, describe):
        real = getattr(os, name)
        monkeypatch.setattr(os, name, lambda *given, **more: events.append(describe(*given)) or real(*given, **more))

    record("fsync", lambda descriptor: ("flush", os.fstat(descriptor).st_ino))
    record("replace", lambda old, new: ("place", os.stat(old).st_ino))
    record("unlink", lambda path: ("remove", os.path.basename(path)))
    *others, summary = (path.stat().st_ino for path in kmr.segment(scene, out, table=True, overwrite=True).files)
    folder_flushes = [index for index, event in enumerate(events) if event == ("flush", out.stat().st_ino)]
    placed = [events.index(("place", inode)) for inode in others]
    assert max(events.index(("flush", inode)) for inode in (*others, summary)) < min(placed)
    assert events.index(("remove", "scene_summary.json")) < folder_flushes[0] < min(placed)
    assert max(placed) < folder_flushes[1] < events.index(("place", summary))


@posix_only
def test_polygons_are_never_published_without_their_index(tmp_path, out):
    scene = write_raster(tmp_path / "a.tif", make_cube(2, 200, 200))
    size = kmr.segment(scene, tmp_path / "whole", polygons=True).files[3].stat().st_size
    for limit in (size - 4096, size - 60_000):
        assert_refused(run("segment", scene, "-o", out, "--polygons", preexec_fn=limited("FSIZE", limit)), 1, "gpkg")
        assert not os.listdir(out)


def test_band_statistics_always_come_with_a_table(scene, out):
    assert out / "scene_regions.csv" in kmr.segment(scene, out, band_stats=True, polygons=True).files
