"""Check that every output keeps to --memory, at the least limit that kmr accepts and at twice that.

The scenes are noise, where nearly every pixel is a region: the worst case for all that grows with the regions. The
exit status is 1 if any peak is over its limit.
"""

import re
import subprocess
import sys

import numpy as np
import rasterio
from harness import IS_TINY, KMR, arguments, heading, row, timed

SCENES = {"tiny": (4, 90, 90)} if IS_TINY else {"cube": (200, 600, 600), "wide": (4, 2000, 2000)}
OPTIONS = ["", "--format COG", "--format ENVI", "--table", "--band-stats", "--polygons", "--band-stats --polygons"]
OPTIONS += ["--preview", "--min-size 20", "--merge auto", "--merge 50", "--levels 0.3,1,3", "--standardize"]
OPTIONS += ["--mnf 8", "--method spatial", "--method spatial --confidence -k 100", "--confidence"]
OPTIONS += ["--reference {labels}"]
CHANGE_OPTIONS = ["", "--min-size 20", "--band-stats --preview"]
EVALUATED_SIDE, STATED_BYTES_PER_PIXEL, START_MB = 100 if IS_TINY else 3200, 40, 130


def write(path, cube):
    shape = dict(zip(("count", "height", "width"), cube.shape, strict=True))
    with rasterio.open(path, "w", dtype=cube.dtype, photometric="minisblack", **shape) as file:
        file.write(cube)
    return path


def least_limit(command):
    """Each refusal names a limit that would get past it."""
    limit = 1
    while (run := subprocess.run([*command, "--memory", f"{limit}MB"], capture_output=True, text=True)).returncode:
        limit = int(re.search(r"--memory (\d+)MB", run.stderr)[1])
    return limit


def check(command, shape, title):
    """The peak and the limit of two runs."""
    least = least_limit(command)
    pair = [(timed(*command, "--memory", f"{limit}MB").peak_mb, limit) for limit in (least, 2 * least)]
    row(" x ".join(map(str, shape)), f"`{title}`" if title else "", *(f"{a:.0f} / {b}" for a, b in pair))
    return pair


def with_change(cube, random):
    cube[:, : cube.shape[1] // 3] = random.integers(9000, 30000, cube[:, : cube.shape[1] // 3].shape)
    return cube


def main():
    settings, random, peaks = arguments(__doc__), np.random.default_rng(0), []
    heading("Scene", "Options", "Peak / least limit, MB", "Peak / twice that")
    for name, shape in SCENES.items():
        scene = write(settings.work / f"noise-{name}.tif", random.integers(1, 9000, shape, np.int16))
        write(settings.work / f"labels-{name}.tif", random.integers(0, 12, (1, *shape[1:]), np.uint8))
        for options in (each for each in OPTIONS if not settings.only or set(each.split()) & set(settings.only)):
            options = options.format(labels=settings.work / f"labels-{name}.tif")
            command = [KMR, "segment", scene, "-o", settings.work / "kmr", "--overwrite", "-q"]
            command += [] if "--reference" in options else ["--max-iter", "3"]
            peaks += check(command + options.split(), shape, options)
        if not settings.only or "change" in settings.only:
            later = write(settings.work / f"later-{name}.tif", with_change(rasterio.open(scene).read(), random))
            for options in CHANGE_OPTIONS:
                command = [KMR, "change", scene, later, "-o", settings.work / "kmr", "--overwrite", "-q"]
                peaks += check(command + options.split(), shape, f"change {options}")

    shape = 1, EVALUATED_SIDE, EVALUATED_SIDE
    regions = write(settings.work / "noise-regions.tif", random.permutation(shape[1] ** 2).astype("u4").reshape(shape))
    labels = write(settings.work / "noise-labels.tif", random.integers(0, 200, shape, np.uint8))
    command = KMR, "evaluate", regions, "--labels", labels, "--picture", settings.work / "a.png", "--overwrite", "-q"
    peaks.append((timed(*command).peak_mb, START_MB + STATED_BYTES_PER_PIXEL * shape[1] ** 2 / 2**20))
    row(f"{shape[1]} x {shape[2]}", "`evaluate --labels --picture`", "{:.0f} / {:.0f}".format(*peaks[-1]), "")
    return not IS_TINY and any(peak > limit for peak, limit in peaks)


if __name__ == "__main__":
    sys.exit(main())
