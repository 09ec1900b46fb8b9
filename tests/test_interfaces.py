"""The command line's manners, and the Python API's."""

import inspect
import json
import os
import pydoc
import re
import subprocess
import sys
import typing
from pathlib import Path

import click
import numpy as np
import pytest
from support import KMR, SAMPLES, assert_refused, assert_same_maps, invoke, posix_only, read_json, run, write_raster

import kmr
import kmr.cli
from kmr.options import FIELDS


def test_help_loads_no_heavy_library():
    code = (
        "import sys; from kmr.cli import main; main(['--help'], standalone_mode=False); "
        "assert not {'numpy', 'numba', 'rasterio', 'llvmlite'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_a_run_under_cron(tmp_path):
    result = run("segment", SAMPLES / "farm_cube.hdr", "--json", cwd=tmp_path)
    assert json.loads(result.stdout) == read_json(tmp_path / "farm_cube_summary.json")
    assert [line.split()[0] for line in result.stderr.splitlines()] == [
        "note:",
        f"{SAMPLES / 'farm_cube.img'}:",
        "wrote",
    ]
    assert result.stderr.endswith(" s: farm_cube_{classes.tif,model.json,regions.tif,summary.json}\n")
    quiet = run("segment", SAMPLES / "farm.tif", "-q", cwd=tmp_path)
    assert (quiet.returncode, quiet.stdout, quiet.stderr) == (0, "", "")


@posix_only
def test_progress_on_a_terminal(scene, out):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    code = "import kmr.cli.console as console; console._SECONDS_BEFORE_BAR = 0; import kmr.cli; kmr.cli.run()"
    subprocess.run(
        [sys.executable, "-c", code, "segment", scene, "-o", out, "--max-iter", "2"], stderr=theirs, check=True
    )
    assert b"iteration 2" in os.read(ours, 65536)


@pytest.mark.parametrize(
    "options",
    [
        "-k 0",
        "-k many",
        "-k 10001",
        "--convergence nan",
        "--reject-sigma -1",
        "--connectivity 6",
        "--bands 5..2",
        "--bands 0",
        "--bands 1-99999999999",
        "--nodata x",
        "--memory lots",
        "--threads 0",
        "--merge 0",
        "--init best",
        "--format PNG",
        "--keep-rejects",
        "--model m.json -k 3",
        "--no-such-option",
    ],
)
def test_wrong_usage(scene, out, options):
    assert_refused(invoke("segment", scene, "-o", out, *options.split()), 2, options.split()[0])
    assert not out.exists()


@posix_only
def test_names_cannot_drive_the_terminal(tmp_path, cube, out):
    result = invoke("segment", write_raster(tmp_path / "a\x1b[2J\n.tif", cube), "-o", out)
    assert result.exit_code == 0 and "\x1b" not in result.stderr and len(result.stderr.splitlines()) == 2


def test_the_api_is_silent_and_changes_nothing(cube, scene, capfd, recwarn):
    frozen = cube.copy()
    frozen.flags.writeable = False
    result = kmr.segment(frozen, standardize=True)
    assert_same_maps(result, kmr.segment(scene, standardize=True))
    np.testing.assert_array_equal(frozen, cube)
    assert capfd.readouterr() == ("", "") and not recwarn and os.listdir(scene.parent) == ["scene.tif"]


def test_arrays_of_any_stride_and_byte_order(cube):
    for view in (
        cube[::-1, ::2, ::-3],
        cube.astype(">u2"),
        np.asfortranarray(cube),
        cube[0],
        cube[:, :, :1],
        cube[:, :1],
    ):
        assert_same_maps(kmr.segment(view), kmr.segment(np.ascontiguousarray(view, "uint16")))


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"classes": 3}, kmr.UsageError),
        ({"table": True}, kmr.UsageError),
        ({"k": 2.5}, kmr.UsageError),
        ({"bands": [7]}, kmr.InputError),
    ],
)
def test_api_errors(cube, arguments, error):
    with pytest.raises(error):
        kmr.segment(cube, **arguments)


def test_info_refuses_what_would_have_no_effect(cube):
    with pytest.raises(kmr.UsageError, match="-k has no effect"):
        kmr.info(cube, k=3)


@pytest.mark.skipif(not Path(sys.executable).with_name("rio").exists(), reason="rio is not installed beside Python")
def test_rio_plugin(scene, out):
    rio = Path(sys.executable).with_name("rio")
    subprocess.run([rio, "kmr", "segment", scene, "-o", out, "-q"], check=True)
    assert read_json(out / "scene_summary.json")["regions"] == kmr.segment(scene).summary["regions"]


def test_shell_completion():
    words = {"_KMR_COMPLETE": "bash_complete", "COMP_WORDS": "kmr segment --conn", "COMP_CWORD": "2"}
    assert subprocess.check_output(KMR, env=os.environ | words, text=True) == "plain,--connectivity\n"


def test_compiling_ahead_leaves_a_run_nothing_to_compile(tmp_path, scene, out):
    environment = os.environ | {"KMR_CACHE_DIR": str(tmp_path / "cache")}
    assert run("compile", "--dtype", "uint16", env=environment).returncode == 0
    before = sorted(os.listdir(tmp_path / "cache"))
    options = [
        "--standardize",
        "--init",
        "kmeans++",
        "--nodata",
        50,
        "--merge",
        "auto",
        "--band-stats",
        "--table",
        "--polygons",
    ]
    assert run("segment", scene, "-o", out, *options, env=environment).returncode == 0
    assert sorted(os.listdir(tmp_path / "cache")) == before


def test_help_and_editors_see_every_option():
    parameters = inspect.signature(kmr.segment).parameters
    assert parameters.keys() == {"scene", "out_dir", "overwrite", "progress", *FIELDS}
    assert (parameters["max_iter"].default, parameters["max_iter"].annotation) == (50, int)
    assert "max_iter: Stop after" in pydoc.render_doc(kmr.fit) and "table" not in inspect.signature(kmr.fit).parameters
    for function in (kmr.apply, kmr.fit, kmr.info, kmr.evaluate, kmr.disparity):
        for parameter in inspect.signature(function).parameters.values():
            assert parameter.annotation not in (parameter.empty, typing.Any)


@pytest.mark.parametrize("name", ["segment", "batch", "fit", "sweep", "legend", "info"])
def test_help_lists_each_option_once_and_the_common_ones_first(name):
    text = run(name, "--help").stdout
    listed = re.findall(r"^  (?:-\w, )?(--[a-z-]+)", text, re.MULTILINE)
    options = [each for each in kmr.cli.main.get_command(None, name).params if isinstance(each, click.Option)]
    assert sorted(listed) == sorted(["--help", *(max(each.opts, key=len) for each in options)])
    assert listed[-1] == "--help" and not re.search(r"^  [A-Z]\S*$", text, re.MULTILINE)
    assert text.index("Common options:") < text.index("--aoi") < text.index("--nodata") < text.index("--threads")


def test_no_command_has_its_summary_cut_short():
    assert "..." not in run("--help").stdout.partition("Commands:")[2]
