"""What every system must get right, though each has its own traps."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import products
import pytest
from support import KMR, batch, make_cube, read_json, read_map, run, wait_until, write_area, write_envi, write_raster

import kmr
from kmr.files.publish import BusyError, publishing, single_file
from kmr.platform.system import is_open_for_writing

ODD = "Поле é 田 [1] & 100%!;x"


def test_bytes_that_text_mode_would_alter_are_published_whole(tmp_path):
    with single_file(tmp_path / "a.img", False) as draft:
        draft.write_bytes(content := b"\r\n\n\x1a")
    assert (tmp_path / "a.img").read_bytes() == content


def test_names_outside_ascii(tmp_path, cube):
    scene = write_raster(tmp_path / ODD / f"{ODD}.tif", cube)
    area, out = write_area(tmp_path / ODD / "área.geojson", [(0, 0), (30, 0), (30, 30)]), tmp_path / f"out {ODD}"
    done = run("segment", scene, "-o", out, "--aoi", area, "--polygons", "--format", "ENVI", "-q")
    assert done.returncode == 0, done.stderr
    np.testing.assert_array_equal(read_map(out / f"{ODD}_classes.img"), kmr.segment(scene, aoi=area).classes)
    named = run("legend", out / f"{ODD}_model.json", "-o", out / "named.json", "--name", "1=水", errors="replace")
    assert named.returncode == 0 and kmr.Model.load(out / "named.json").names[0] == "水"


def test_a_lock_goes_with_its_holder(out):
    code = (
        "import sys, pathlib, kmr.files.publish as p\nwith p.publishing(pathlib.Path(sys.argv[1]), 'a'): input('held')"
    )
    with subprocess.Popen([sys.executable, "-uc", code, out], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.read(4) == b"held"
        with pytest.raises(BusyError), publishing(out, "a"):
            pass
        holder.kill()
        holder.stdout.read()
    with publishing(out, "a"):
        pass
    assert not os.listdir(out)


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS does not tell")
def test_a_stalled_copy_is_seen(scene):
    with open(scene, "ab"):
        assert is_open_for_writing(str(scene))
    with open(scene, "rb"):
        assert not is_open_for_writing(str(scene))


def test_children_end_with_their_parent(tmp_path, out):
    write_raster(tmp_path / "in/a.tif", make_cube(6, 600, 600))
    command = [*KMR, "batch", tmp_path / "in", "-o", out, "--restarts", "1000", "--convergence", "0"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as parent:
        wait_until(lambda: any(path.is_dir() for path in out.glob(".kmr*/*")))
        parent.kill()
    wait_until(lambda: batch(tmp_path / "in", "-o", out) == {"a.tif": "done"})


@pytest.mark.parametrize(
    ("there", "clock_step"), [("/mnt/elsewhere", 1), ("Q:/Users/Someone", 100), ("//nas/share", 10**7)]
)
def test_a_batch_made_on_another_system_is_finished(tmp_path, cube, out, there, clock_step):
    root = tmp_path / "in"
    write_raster(root / "2020/a.tif", cube), write_envi(root / "b.img", cube)
    products.all_settled(products.landsat(root))
    area = write_area(tmp_path / "area.json", [(0, 0), (30, 0), (30, 30)])
    arguments = root, "-r", "-o", out, "--aoi", area
    assert set(batch(*arguments).values()) == {"done"}
    for path in out.rglob("*_summary.json"):
        summary = json.loads(path.read_text("utf-8").replace(tmp_path.as_posix(), there))
        assert summary["options"]["aoi"].startswith(there) and summary["inputs"][0]["path"].startswith(there)
        for stamp in summary["inputs"]:
            stamp["mtime_ns"] -= stamp["mtime_ns"] % clock_step
        path.write_text(json.dumps(summary))
    assert set(batch(*arguments).values()) == {"skipped"}
    write_raster(root / "2020/a.tif", cube[::-1])
    assert batch(*arguments, "--dry-run")["a.tif"] == "pending"


def test_another_area_of_the_same_name_is_no_moved_one(tmp_path, scene, out):
    area = write_area(tmp_path / "area.json", [(0, 0), (30, 0), (30, 30)])
    batch(scene, "-o", out, "--aoi", area)
    (tmp_path / "other").mkdir()
    other = shutil.copy(area, tmp_path / "other")
    assert batch(scene, "-o", out, "--aoi", other, status=1) == {"scene.tif": "other-options"}
    assert read_json(out / "scene_summary.json")["options"]["aoi"] == area.as_posix()
