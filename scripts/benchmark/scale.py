"""Scenes larger than the memory limit, and on a Dask cluster: peak memory, time, network traffic and equal maps.

The part named `huge` instead runs one generated scene of more than 2^32 pixels, and checks its counts.
"""

import hashlib
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import rasterio
from harness import arguments, best, heading, row, segment
from scenes import Recipe

LIMIT = "768MB"
SCENES = [
    Recipe("hyper", 1400, 1400, 224, "int16", "bip"),
    Recipe("hyper", 2120, 2120, 224, "int16", "bil"),
    Recipe("hyper", 2120, 2120, 224, "int16", "bsq"),
    Recipe("hyper", 2120, 2120, 224, "int16", "deflate"),
    Recipe("hyper", 4430, 4430, 224, "int16", "bip"),
    Recipe("multi", 6500, 6500, 10, "int16", "tif"),
    Recipe("multi", 20550, 20550, 10, "int16", "tif"),
]


def digest(folder, scene):
    content = hashlib.sha256()
    for kind in ("classes", "regions"):
        with rasterio.open(folder / f"{scene.stem}_{kind}.tif") as file:
            for top in range(0, file.height, 1024):
                content.update(file.read(1, window=((top, min(top + 1024, file.height)), (0, file.width))))
    return content.digest()


def loopback_bytes():
    return int(Path("/sys/class/net/lo/statistics/tx_bytes").read_text())


def on_cluster(scene, out, address):
    """The run's time, and the bytes per iteration: the difference that five more iterations make."""
    traffic = []
    for iterations in (2, 7):
        before = loopback_bytes()
        command = [sys.executable, "-m", "kmr", "fit", scene, "-o", out / "model.json", "--overwrite", "-q"]
        subprocess.check_call([*command, "--scheduler", address, "--convergence", "0", "--max-iter", str(iterations)])
        traffic.append(loopback_bytes() - before)
    return segment(scene, out, "--scheduler", address).seconds, (traffic[1] - traffic[0]) / 5


def compare(settings):
    from distributed import LocalCluster

    out = settings.work / "kmr"
    heading(
        "Scene",
        "In memory",
        f"`--memory {LIMIT}`",
        "Peak",
        "Per iteration",
        "2 workers",
        "Network per iteration",
        "Same maps",
    )
    for number, recipe in enumerate(SCENES, 1):
        if settings.only and str(number) not in settings.only:
            continue
        scene = recipe.build(settings.data, settings.work)
        whole = best(settings.repeats, lambda scene=scene: segment(scene, out))
        digests = {digest(out, scene)}
        runs = [segment(scene, out, "--memory", LIMIT) for _ in range(settings.repeats)]
        digests.add(digest(out, scene))
        with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
            seconds, traffic = on_cluster(scene, out, cluster.scheduler_address)
        digests.add(digest(out, scene))
        limited, peak = min(runs), max(run.peak_mb for run in runs)
        iteration = limited.summary["timings"]["cluster"] / limited.summary["iterations"]
        cells = [
            f"{recipe}, {recipe.nbytes / 1e9:.1f} GB",
            f"{whole.seconds:.1f} s",
            f"{limited.seconds / whole.seconds:.2f}x",
        ]
        row(
            *cells,
            f"{peak:.0f} MB",
            f"{iteration:.2f} s",
            f"{seconds:.1f} s",
            f"{traffic / 1e6:.1f} MB",
            len(digests) == 1,
        )


def huge(settings):
    """Stripes of two values, crossed by one bar of the first: one region has more than 2^32 pixels."""
    rows, cols, scene = 70_000, 66_000, settings.work / "huge.img"
    line = np.where(np.arange(cols) % 1000 < 950, 200, 20).astype("uint8")
    with scene.open("wb") as file:
        for index in range(rows):
            file.write(np.full(cols, 200, "uint8") if index == rows - 2 else line)
    header = f"ENVI\nsamples = {cols}\nlines = {rows}\nbands = 1\ndata type = 1\ninterleave = bsq\nbyte order = 0\n"
    scene.with_suffix(".hdr").write_text(header)
    began, run = time.perf_counter(), segment(scene, settings.work / "kmr", "-k", 2, "--memory", LIMIT)
    dark = (rows - 1) * 50 * 66
    assert (run.summary["class_pixels"], run.summary["regions"]) == ([dark, rows * cols - dark, 0], 1 + 2 * 66)
    with rasterio.open(settings.work / "kmr/huge_regions.tif") as file:
        assert file.read(1, window=((rows - 1, rows), (cols - 60, cols)))[0, [0, -1]].tolist() == [1, 133]
    print(f"{rows * cols:,} pixels: right counts in {time.perf_counter() - began:.0f} s, peak {run.peak_mb:.0f} MB")
    scene.unlink()


if __name__ == "__main__":
    settings = arguments(__doc__)
    (huge if settings.only == ["huge"] else compare)(settings)
