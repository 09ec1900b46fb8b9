"""The same maps within any resources, and defaults that follow the job's grant."""

import json
import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import (
    SAMPLES,
    assert_refused,
    assert_same_maps,
    invoke,
    limited,
    make_cube,
    make_mixtures,
    posix_only,
    room_for,
    run,
    sketching,
    small_blocks,
    write_envi,
    write_raster,
)

import kmr
from kmr.method.tally import Tally
from kmr.platform import limits
from kmr.sources.formats.raw import Layout
from kmr.sources.readers.tiff import TiffReader
from kmr.validity.loading import _FileSource

LAYOUTS = {
    "bsq": None,
    "bil": None,
    "bip": None,
    "pixel": {},
    "tiled": {"tiled": True, "blockxsize": 16, "blockysize": 16, "compress": "deflate"},
    "banded": {"interleave": "band", "blockysize": 7, "compress": "zstd"},
}


def write_as(layout, folder, cube):
    if LAYOUTS[layout] is None:
        return write_envi(folder / "a.img", cube, layout)
    return write_raster(folder / "a.tif", cube, **LAYOUTS[layout])


@given(
    seed=st.integers(0, 999),
    bands=st.sampled_from([1, 5, 19]),
    dtype=st.sampled_from(["int16", "float32", "float64"]),
    layout=st.sampled_from(list(LAYOUTS)),
    threads=st.integers(1, 5),
    room=st.sampled_from([0, 9_000, 40_000, 10**9]),
    window=st.sampled_from([1_000, 6_000, 10**8]),
    settings=st.sampled_from(
        [
            {},
            {"init": "kmeans++", "connectivity": 8},
            {"standardize": True},
            {"min_size": 6},
            {"merge": "auto"},
            {"bands": [1]},
        ]
    ),
)
def test_resources_and_layout_change_nothing(
    tmp_path_factory, seed, bands, dtype, layout, threads, room, window, settings
):
    cube = make_cube(bands, 45, 41, dtype, seed)
    cube[:, 10:22, :30] = np.nan if cube.dtype.kind == "f" else 0
    path = write_as(layout, tmp_path_factory.mktemp("scene"), cube)
    with small_blocks():
        expected = kmr.segment(cube, threads=1, **settings)
        with (
            room_for(room),
            mock.patch("kmr.sources.readers.reader.WINDOW_BYTES", window),
            mock.patch("kmr.validity.loading._SMALLEST_MAPPED", window),
        ):
            result = kmr.segment(path, threads=threads, **settings)
    assert_same_maps(result, expected)
    assert result.model.digest() == expected.model.digest()


@pytest.mark.parametrize("layout", ["bsq", "bip", "tiled"])
@pytest.mark.parametrize(("room", "blocks"), [(0, 1000), (30_000, 1000), (300_000, 2)])
def test_sketches_out_of_core(tmp_path, layout, room, blocks):
    cube = (make_mixtures() * 900).astype("int16")
    with small_blocks(1000):
        expected = kmr.segment(cube, convergence=0.1)
        with room_for(room), sketching(blocks) as sketched:
            result = kmr.segment(write_as(layout, tmp_path, cube), convergence=0.1)
    assert sketched[-1] and result.summary["resources"]["storage"] != "memory"
    assert_same_maps(result, expected)
    assert result.model.digest() == expected.model.digest()


def test_streamed_rows_last_as_long_as_any_view_of_them(tmp_path):
    cube = make_cube(20)
    cube.tofile(tmp_path / "a.img")
    source = _FileSource(Layout(0, cube.dtype, cube.shape, "bsq"), str(tmp_path / "a.img"), kept_until=0)
    held = [source.cube(row, row + 4, (7, 2))[0][1, 1:] for row in range(0, 40, 4)]
    np.testing.assert_array_equal(held, cube[2].reshape(10, 4, -1)[:, 1:])


def test_a_compressed_scene_is_decoded_once_into_scratch(tmp_path, cube, monkeypatch):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    path = write_as("tiled", tmp_path, cube)
    with (
        small_blocks(),
        room_for(0),
        mock.patch.object(TiffReader, "read", autospec=True, side_effect=TiffReader.read) as read,
    ):
        assert kmr.segment(path).summary["resources"]["storage"] == "scratch"
        assert sum(call.args[2].size for call in read.call_args_list) == cube.size
        assert not os.listdir(scratch)
        with (
            mock.patch("shutil.disk_usage", return_value=mock.Mock(free=100)),
            pytest.raises(kmr.OutputError, match="TMPDIR"),
        ):
            kmr.segment(path)


def test_too_small_a_limit_names_the_least_that_would_do(scene, out):
    refusal = invoke("segment", scene, "-o", out, "--memory", "50MB")
    assert_refused(refusal, 2, "at least --memory")
    least = int(re.search(r"--memory (\d+)MB", refusal.stderr)[1])
    assert invoke("segment", scene, "-o", out, "--memory", f"{least - 1}MB").exit_code == 2
    assert invoke("segment", scene, "-o", out, "--memory", f"{least}MB").exit_code == 0


def test_counts_and_sums_hold_beyond_32_bits():
    total, part = Tally.about(np.zeros((1, 1))), Tally.about(np.full((1, 1), 65_000.0))
    part.counts[0], part.sums[0, 0], part.squares[0, 0] = 2**31, 2**31, 2**32
    for _ in range(5):
        total.absorb(part)
    assert (total.counts[0], total.means()[0, 0], total.deviations()[0, 0]) == (5 * 2**31, 65_001, 1)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """A node of 64 cores, and a way to lay out its /proc and /sys."""
    for name in [name for name in os.environ if name.startswith(("SLURM", "PBS", "NCPUS", "NSLOTS", "LSB"))]:
        monkeypatch.delenv(name)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return limits.available_threads(tmp_path), limits.available_memory(tmp_path)

    return lay_out


def test_cgroup_v2_limits_on_an_ancestor(machine):
    files = {
        "job/cpu.max": "250000 100000",
        "job/memory.max": "900000000",
        "job/task/cpu.max": "max 100000",
        "job/task/memory.max": "max",
    }
    assert machine({"proc/self/cgroup": "0::/job/task\n"} | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}) == (
        3,
        900_000_000,
    )


def test_cgroup_v1(machine):
    files = {"cpu/j/cpu.cfs_quota_us": "400000", "cpu/j/cpu.cfs_period_us": "100000", "cpu/cpu.cfs_quota_us": "-1"}
    files |= {"cpu/cpu.cfs_period_us": "100000", "memory/j/memory.limit_in_bytes": "800000000"}
    groups = {"proc/self/cgroup": "4:memory:/j\n2:cpu,cpuacct:/j\n"}
    assert machine(groups | {f"sys/fs/cgroup/{k}": v for k, v in files.items()}) == (4, 800_000_000)


def test_slurm(machine, monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "200")
    assert machine({}) == (3, 600 << 20)
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "700")
    assert machine({}) == (3, 700 << 20)


def test_the_tasks_of_an_srun_share_their_node(machine, monkeypatch):
    job = {"SLURM_MEM_PER_NODE": "1200", "SLURM_CPUS_ON_NODE": "8", "SLURM_TASKS_PER_NODE": "4"}
    steps = [({}, 1), ({"SLURM_STEP_ID": "0"}, 4), ({"SLURM_STEP_TASKS_PER_NODE": "4(x2),2", "SLURM_NODEID": "2"}, 2)]
    for step, tasks in steps:
        for name, value in (job | step).items():
            monkeypatch.setenv(name, value)
        assert machine({}) == (8 // tasks, (1200 << 20) // tasks)


@posix_only
def test_the_pbs_script_finds_the_submitters_kmr_and_folder(tmp_path, cube):
    for number in range(2):
        write_raster(tmp_path / f"in/{number}.tif", cube)
    script = SAMPLES.parent / "scripts/hpc/pbs.sh"
    job = {"PATH": "/usr/bin:/bin", "PBS_O_PATH": os.path.dirname(sys.executable), "PBS_O_WORKDIR": str(tmp_path)}
    job |= {"SCENES": "in", "OUT": "out", "PBS_ARRAY_INDEX": "1"}
    assert subprocess.run(["/bin/sh", script], env=os.environ | job, cwd="/", capture_output=True).returncode == 0


@pytest.mark.parametrize("options", [["--memory", "500MB"], [], ["--table", "--polygons", "--preview", "--threads", 8]])
@posix_only
def test_a_file_larger_than_the_address_space(tmp_path, out, options):
    header = write_envi(tmp_path / "a.img", make_cube(4, 40, 9000, "float64"))
    header.write_text(header.read_text("utf-8").replace("lines = 40", "lines = 5000"))
    os.truncate(tmp_path / "a.img", 4 * 5000 * 9000 * 8)
    limit = (1700 if "--polygons" in options else 1100) << 20
    result = run("segment", header, "-o", out, "--json", "-q", "-k", 2, *options, preexec_fn=limited("AS", limit))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["valid_pixels"] == 160 * 9000


def test_a_warm_run_never_imports_numba(scene):
    kmr.segment(scene)
    code = "import sys, kmr; kmr.segment(sys.argv[1]); assert 'numba' not in sys.modules"
    assert subprocess.call([sys.executable, "-c", code, scene]) == 0


@pytest.mark.parametrize(
    "shape", [(200, 1000, 1000), (425, 400, 600), (4, 5000, 5000), (6, 8200, 8200), (50, 1000, 2000)]
)
def test_a_scene_of_400_mb_has_blocks_for_64_cores(shape):
    from kmr.engine.blocks import row_ranges

    assert 64 <= len(row_ranges(shape)) <= 140
