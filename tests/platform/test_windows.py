"""What only Windows does."""

import json
import os
import subprocess
import sys

import pytest
import rasterio
from support import IS_WINDOWS, KMR, assert_refused, batch, invoke, make_cube, run, write_raster

import kmr

pytestmark = pytest.mark.skipif(not IS_WINDOWS, reason="it is about Windows itself")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("held", ["scene_regions.tif", "scene_regions.csv", "scene_summary.json"])
def test_an_old_output_that_is_open_stops_the_run_before_anything_is_removed(scene, out, held):
    kmr.segment(scene, out, table=True)
    before = contents(out)
    with (rasterio.open if held.endswith(".tif") else open)(out / held):
        assert_refused(invoke("segment", scene, "-o", out, "-k", 3, "--overwrite"), 1, held, "close it")
    assert contents(out) == before


def test_a_map_that_is_opened_during_the_run(scene, out):
    kmr.segment(scene, out)
    before, held = contents(out), []
    with pytest.raises(kmr.OutputError, match=r"scene_classes\.tif is open"):
        kmr.segment(
            scene,
            out,
            k=3,
            overwrite=True,
            progress=lambda *_: held or held.append((out / "scene_classes.tif").open(encoding="utf-8")),
        )
    held[0].close()
    assert contents(out) == before


def test_a_read_only_output(scene, out):
    kmr.segment(scene, out).files[0].chmod(0o444)
    assert_refused(invoke("segment", scene, "-o", out, "--overwrite"), 1, "read-only")


def test_wildcards_and_backslashes(tmp_path, cube, out):
    for band in (1, 2, 3):
        write_raster(tmp_path / f"in [a]/deep/x_B{band}.tif", cube[band])
    done = run("segment", "--stack", r"in [a]\deep\x_B?.tif", "-o", out, "--json", cwd=tmp_path)
    assert json.loads(done.stdout)["stacked_files"] == 3
    assert len(batch(rf"{tmp_path}\**\*.tif", "-o", out / "each", "--dry-run")) == 3


def test_an_item_id_cannot_lead_out_of_the_folder():
    from kmr.sources.drivers.product import safe_stem

    assert safe_stem(r"..\..\C:a?") == "_.._C_a_"


CTRL_C = """
import ctypes, pathlib, signal, subprocess, sys, time
ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # A test runner may have switched Ctrl-C off.
signal.signal(signal.SIGINT, lambda *_: None)
process = subprocess.Popen(sys.argv[2:], stderr=subprocess.PIPE)
while process.poll() is None and not any(path.is_dir() for path in pathlib.Path(sys.argv[1]).glob(".kmr*/*")):
    time.sleep(0.05)
ctypes.windll.kernel32.GenerateConsoleCtrlEvent(0, 0)
try:
    print(process.communicate(timeout=60)[1].decode().strip(), process.returncode)
finally:
    process.kill()
"""


@pytest.mark.parametrize("command", ["segment", "batch"])
def test_ctrl_c_leaves_nothing(tmp_path, out, command):
    """In a console of its own, since every process of a console gets the key."""
    scene = write_raster(tmp_path / "a.tif", make_cube(6, 900, 900))
    words = [
        sys.executable,
        "-c",
        CTRL_C,
        out,
        *KMR,
        command,
        scene,
        "-o",
        out,
        "--restarts",
        "1000",
        "--convergence",
        "0",
    ]
    done = subprocess.run(words, capture_output=True, text=True, creationflags=subprocess.CREATE_NO_WINDOW, timeout=200)
    assert done.stdout.strip() == "kmr: error: interrupted 130", done.stderr
    assert not os.listdir(out)
