"""Scenes and files for tests, and ways to run the command."""

import contextlib
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import numpy as np
import oracle
import pytest
import rasterio
from click.testing import CliRunner
from rasterio.transform import from_origin
from rasterio.warp import transform

import kmr
from kmr.cli import main

SAMPLES = Path(__file__).parent.parent / "sample_data"
GRID = {"crs": "EPSG:32633", "transform": from_origin(500000, 4000000, 30, 30)}
KMR = [sys.executable, "-m", "kmr"]
IS_WINDOWS = sys.platform == "win32"
posix_only = pytest.mark.skipif(IS_WINDOWS, reason="it is about POSIX itself")
_ENVI_TYPES = {"uint8": 1, "int16": 2, "int32": 3, "float32": 4, "float64": 5, "uint16": 12}


def make_cube(bands=6, rows=40, cols=50, dtype="uint16", seed=0):
    """Patches of overlapping materials with heavy-tailed noise, between 1 and 120, so that some pixels are rejected."""
    random = np.random.default_rng(seed)
    patches = random.integers(0, 8, (rows // 5 + 1, cols // 7 + 1)).repeat(5, axis=0).repeat(7, axis=1)[:rows, :cols]
    materials = np.linspace(20, 95, 8)[:, None] + random.normal(0, 6, (8, bands))
    noise = random.standard_t(3, (rows, cols, 1)) * 3 + random.normal(0, 2, (rows, cols, bands))
    return np.ascontiguousarray((materials[patches] + noise).clip(1, 120).transpose(2, 0, 1)).astype(dtype)


def make_mixtures(bands=60, rows=70, cols=61, seed=0):
    """Mixtures of a few materials, from 0 to about 2. They lie near a few axes, so they are worth sketching."""
    random = np.random.default_rng(seed)
    spectra = random.random((cols, rows, 7)) ** 3 @ (random.random((7, bands)) * 0.5 ** np.arange(7)[:, None])
    spectra[random.random((cols, rows)) < 0.01] += random.random(bands)
    return (spectra + random.normal(0, 0.004, spectra.shape)).T


@contextlib.contextmanager
def sketching(blocks=1000):
    """Sketch a small scene, but only so many of its blocks. Yields a list that gets the numbers of those sketched."""
    from kmr.method.nearest.sketch import plan_sketches

    counts = []

    def plan(*arguments):
        basis, count = plan_sketches(*arguments)
        counts.append(min(count, blocks))
        return basis, counts[-1]

    with (
        mock.patch("kmr.method.nearest.sketch._FEWEST_VALUES", 0),
        mock.patch("kmr.method.partition.plan_sketches", plan),
    ):
        yield counts


def settled(path):
    """Backdate a file, so that a batch does not wait to see if it is still being written."""
    os.utime(path, (time.time() - 600,) * 2)
    return path


def write_raster(path, cube, edit=None, **profile):
    cube = cube[None] if cube.ndim == 2 else cube
    path.parent.mkdir(parents=True, exist_ok=True)
    size = {"count": len(cube), "height": cube.shape[1], "width": cube.shape[2], "dtype": cube.dtype}
    plain = {"photometric": "minisblack"} if path.suffix == ".tif" else {}
    with rasterio.open(path, "w", **(GRID | size | plain | profile)) as dataset:
        if edit:
            edit(dataset)
        dataset.write(cube)
    return settled(path)


def write_envi(data, cube, interleave="bsq", big_endian=False, offset=0, extra="", header=None):
    """Returns the header."""
    axes = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave]
    data.write_bytes(
        b"\xff" * offset + cube.transpose(axes).astype(cube.dtype.newbyteorder(">" if big_endian else "<")).tobytes()
    )
    header = header or data.with_suffix(".hdr")
    header.write_text(
        f"ENVI\nsamples = {cube.shape[2]}\nlines = {cube.shape[1]}\nbands = {len(cube)}\nheader offset = {offset}\n"
        f"file type = ENVI Standard\ndata type = {_ENVI_TYPES[cube.dtype.name]}\ninterleave = {interleave}\n"
        f"byte order = {int(big_endian)}\nmap info = {{UTM, 1, 1, 500000, 4000000, 30, 30, 33, North, WGS-84}}\n{extra}"
    )
    settled(data)
    return settled(header)


def write_area(path, *rings):
    """In longitude and latitude, from rings in the scene's columns and rows."""
    placed = [GRID["transform"] * np.array(ring, float).T for ring in rings]
    degrees = [np.transpose(transform(GRID["crs"], "EPSG:4326", *ring)).tolist() for ring in placed]
    path.write_text(json.dumps({"type": "Polygon", "coordinates": [[*ring, ring[0]] for ring in degrees]}))
    return path


def read_map(path):
    with rasterio.open(path) as dataset:
        return dataset.read(1)


def read_json(path):
    return json.loads(Path(path).read_bytes())


def assert_same_maps(first, second):
    np.testing.assert_array_equal(first.classes, second.classes)
    np.testing.assert_array_equal(first.regions, second.regions)


def assert_classifies(source, cube, valid=None, **settings):
    """The source gives the oracle's maps of that cube."""
    result = kmr.segment(source, **settings)
    np.testing.assert_array_equal(result.classes, oracle.class_map(cube, valid))
    np.testing.assert_array_equal(result.regions, oracle.regions(result.classes))
    return result


def invoke(*arguments):
    """Run the command in this process."""
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def batch(*arguments, status=0):
    """Each scene's status, by file name."""
    result = invoke("batch", *arguments, "--json")
    assert result.exit_code == status, result.stderr
    return {Path(scene["scene"]).name: scene["status"] for scene in json.loads(result.stdout)["scenes"]}


def run(*arguments, **options):
    """Run the command in a process of its own."""
    return subprocess.run([*KMR, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)


def limited(kind, size):
    """For `preexec_fn`: set one of POSIX's resource limits, such as `FSIZE`."""
    import resource

    return lambda: resource.setrlimit(getattr(resource, f"RLIMIT_{kind}"), (size, size))


def assert_refused(result, status, *words):
    assert (result.exit_code if hasattr(result, "exit_code") else result.returncode) == status, result.stderr
    assert len(result.stderr.splitlines()) == 1, result.stderr
    assert "unexpected" not in result.stderr
    for word in words:
        assert word in result.stderr


@contextlib.contextmanager
def small_blocks(pixels=200):
    """Give a small scene many seams."""
    with mock.patch("kmr.engine.blocks.BLOCK_PIXELS", pixels):
        yield


@contextlib.contextmanager
def room_for(size):
    """Leave a run only this many bytes for pixels and labels, so that a small scene is streamed."""
    from kmr.engine.store import SpillingStore

    with mock.patch("kmr.pipeline.job.SpillingStore", lambda limit, room, *rest: SpillingStore(limit, size, *rest)):
        yield


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def legend_file(path, model, entries, **more):
    path.write_text(json.dumps(model.to_dict() | {"legend": entries} | more, ensure_ascii=False), encoding="utf-8-sig")
    return path


def named(*names):
    return [{"name": name, "clusters": [number]} for number, name in enumerate(names, 1)]
