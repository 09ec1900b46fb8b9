"""Race `kmr segment --series` against a script on NumPy and oneDAL, and see how it scales within 2 GB."""

import functools
import os
import sys

import numpy as np
import rasterio
from harness import HERE, IS_TINY, arguments, best, heading, row, segment, timed
from rasterio.transform import from_origin

MASK = "--mask", "{dir}/{stem}_clear.tif"
STORAGE = {"plain": {}, "deflate": {"compress": "deflate", "zlevel": 1}}


def build(folder, dates, side, bands, storage, distinct):
    """A year of fields with their own courses, each date 40% clouded. Beyond `distinct` dates, files are links."""
    if folder.exists():
        return folder
    folder.mkdir(parents=True)
    random, cells = np.random.default_rng(0), -(-side // 32)
    crops = random.integers(0, 12, (cells, cells)).repeat(32, 0).repeat(32, 1)[:side, :side]
    levels, phases = random.uniform(500, 3000, (bands, 12)), random.uniform(0, 6.3, 12)
    noise = random.integers(0, 300, side * side + dates * bands * 1009, np.uint16)
    grid = {"crs": "EPSG:32633", "transform": from_origin(500000, 4000000, 10, 10), "width": side, "height": side}
    grid |= {"tiled": True, "blockxsize": 256, "blockysize": 256, "interleave": "band"}
    stems = [folder / f"s_{np.datetime64('2023-01-03') + 360 * date // dates}" for date in range(dates)]
    for date, stem in enumerate(stems):
        if date >= distinct:
            for suffix in (".tif", "_clear.tif"):
                os.link(f"{stems[date % distinct]}{suffix}", f"{stem}{suffix}")
            continue
        clear = (random.random((side // 100 + 1,) * 2) > 0.4).repeat(100, 0).repeat(100, 1)[:side, :side]
        with rasterio.open(f"{stem}_clear.tif", "w", count=1, dtype="uint8", compress="deflate", **grid) as file:
            file.write(clear.view("uint8"), 1)
        courses = (levels * (1 + 0.4 * np.sin(phases + 6.3 * date / dates))).astype("uint16")
        with rasterio.open(f"{stem}.tif", "w", count=bands, dtype="uint16", **grid, **STORAGE[storage]) as file:
            for band in range(bands):
                own = noise[(date * bands + band) * 1009 :][: side * side].reshape(side, side)
                file.write(np.where(clear, courses[band][crops], np.uint16(7000)) + own, band + 1)
    return folder


def race(settings):
    heading("36 dates, 2M pixels, 6 bands", "kmr, s", "Peak, MB", "The script, s", "Ratio", "Same class")
    for storage in STORAGE:
        folder, out = (
            build(settings.work / f"season-{storage}", 36, 200 if IS_TINY else 1414, 6, storage, 36),
            settings.work / "kmr",
        )
        ours = best(settings.repeats, functools.partial(segment, folder, out, "--series", "-k", 8, *MASK))
        command = sys.executable, HERE / "series_peer.py", folder, out / f"{folder.name}_summary.json", settings.work
        theirs = best(settings.repeats, functools.partial(timed, *command))
        maps = [rasterio.open(each / f"{folder.name}_classes.tif").read() for each in (out, settings.work)]
        ratio, same = f"{theirs.seconds / ours.seconds:.1f}x", f"{np.mean(maps[0] == maps[1]):.1%}"
        row(storage, f"{ours.seconds:.2f}", f"{ours.peak_mb:.0f}", f"{theirs.seconds:.2f}", ratio, same)


def scale(settings):
    heading("Dates of 30M pixels and 10 bands", "Seconds", "Of which compositing", "Peak, MB")
    for dates in (15, 30):
        folder = build(settings.work / f"tile-{dates}", dates, 200 if IS_TINY else 5490, 10, "plain", 5)
        run = segment(folder, settings.work / "kmr", "--series", "--memory", "2GB", *MASK)
        row(dates, f"{run.seconds:.0f}", f"{run.summary['timings']['read']:.0f}", f"{run.peak_mb:.0f}")


if __name__ == "__main__":
    given = arguments(__doc__)
    for part in (race, scale):
        if not given.only or part.__name__ in given.only:
            part(given)
