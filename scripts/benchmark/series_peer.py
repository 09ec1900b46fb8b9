"""The same job as `kmr segment --series`, as a competent script on NumPy and oneDAL.

Usage: series_peer.py FOLDER KMR_SUMMARY OUT_DIR

It is handed kmr's initial centers and iteration count. It does not look for clouds that the masks missed.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import peer
import rasterio
from rasterio.windows import Window

ROWS, HIDDEN = 256, np.uint16(65535)


def median(paths, window):
    """Hidden values sort last. On so few dates, swapping planes is far faster than `np.sort` or `np.nanmedian`."""
    planes, count = [], 0
    for path in paths:
        with rasterio.open(path) as file, rasterio.open(str(path).replace(".tif", "_clear.tif")) as mask:
            clear = mask.read(1, window=window) != 0
            values, count = file.read(window=window) | (HIDDEN * ~clear), count + clear.view(np.uint8)
        for place, other in enumerate(planes):
            planes[place], values = np.minimum(other, values), np.maximum(other, values)
        planes.append(values)
    low, high = planes[0].copy(), planes[0]
    for place, plane in enumerate(planes[1 : len(planes) // 2 + 1], 1):
        np.copyto(low, plane, where=count > 2 * place)
        np.copyto(high, plane, where=count >= 2 * place)
    return ((low.astype(np.float32) + high) / 2).reshape(len(low), -1).T, count.ravel() > 0


def fill(values, known):
    """`values` are (pixels, months, bands), and `known` is (months, pixels)."""
    months = np.arange(len(known), dtype=np.int8)[:, None]
    before = np.maximum.accumulate(np.where(known, months, np.int8(-1)))
    after = np.minimum.accumulate(np.where(known, months, np.int8(99))[::-1])[::-1]
    month, pixel = np.nonzero(~known & known.any(axis=0))
    first, last = before[month, pixel], after[month, pixel]
    first, last = np.where(first < 0, last, first), np.where(last == 99, first, last)
    weight = ((month - first) / np.maximum(last - first, 1)).astype(np.float32)[:, None]
    values[pixel, month] = values[pixel, first] * (1 - weight) + values[pixel, last] * weight


def read_season(folder, _bands, threads):
    paths = sorted(path for path in Path(folder).glob("*.tif") if "_clear" not in path.name)
    months = [
        [path for path in paths if path.stem[-10:-3] == month] for month in sorted({p.stem[-10:-3] for p in paths})
    ]
    with rasterio.open(paths[0]) as file:
        profile, bands = {key: file.profile[key] for key in ("width", "height", "crs", "transform")}, file.count
    rows, cols = profile["height"], profile["width"]
    pixels, valid = np.empty((rows * cols, len(months), bands), np.float32), np.empty(rows * cols, bool)

    def strip(top):
        window, own = Window(0, top, cols, min(ROWS, rows - top)), slice(top * cols, (top + ROWS) * cols)
        known = np.empty((len(months), len(valid[own])), bool)
        for index, month in enumerate(months):
            pixels[own, index], known[index] = median(month, window)
        fill(pixels[own], known)
        valid[own] = known.any(axis=0)

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(strip, range(0, rows, ROWS)))
    pixels = pixels.reshape(len(pixels), -1)
    return (pixels, slice(None), profile) if valid.all() else (pixels[valid], valid, profile)


if __name__ == "__main__":
    peer.read_pixels = read_season
    print(peer.segment("onedal", sys.argv[1], json.loads(Path(sys.argv[2]).read_text()), sys.argv[3]))
