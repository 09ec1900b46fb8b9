"""What the benchmarks share: their arguments, and timing whole processes."""

import argparse
import compileall
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import rasterio

KMR = Path(sys.executable).with_name("kmr")
HERE = Path(__file__).parent
IS_TINY = "--tiny" in sys.argv


class Timed(NamedTuple):
    seconds: float
    peak_mb: float
    stdout: str

    @property
    def summary(self):
        return json.loads(self.stdout)


def arguments(description):
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    # As pip does on installing. An editable install may otherwise compile its sources in every run.
    compileall.compile_dir(Path(importlib.util.find_spec("kmr").origin).parent, quiet=1)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder of real scenes: see SOURCES in scenes.py")
    parser.add_argument("work", type=Path, help="folder for the generated scenes and the outputs")
    parser.add_argument("only", nargs="*", help="the cells or parts to run (default: all)")
    parser.add_argument("--repeats", type=int, default=1 if IS_TINY else 3)
    parser.add_argument("--tiny", action="store_true", help="only check that the script runs: its figures mean nothing")
    settings = parser.parse_intermixed_args()
    settings.work.mkdir(parents=True, exist_ok=True)
    return settings


def timed(*command, **options):
    """Peak memory comes from GNU time."""
    with tempfile.NamedTemporaryFile("r") as report:
        began = time.perf_counter()
        stdout = subprocess.check_output(
            ["/usr/bin/time", "-f%M", "-o", report.name, *map(str, command)], text=True, **options
        )
        return Timed(time.perf_counter() - began, int(report.read()) / 1024, stdout)


def segment(scene, out, *options, **process):
    return timed(KMR, "segment", scene, "-o", out, "--overwrite", "-q", "--json", *options, **process)


def best(repeats, run):
    return min((run() for _ in range(repeats)), key=lambda result: result.seconds)


def seconds_of(repeats, call):
    times = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def read_map(folder, scene, kind):
    with rasterio.open(folder / f"{scene.stem}_{kind}.tif") as file:
        return file.read(1)


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*names):
    print()
    row(*names)
    print("|---" * len(names) + "|")
