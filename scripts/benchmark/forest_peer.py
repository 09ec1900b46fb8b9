"""The usual way to map from points: a random forest on each pixel's bands, with a thread for each core.

Usage: forest_peer.py SCENE POINTS_CSV OUT_DIR

It writes the class map alone, and grows no regions.
"""

import csv
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from sklearn.ensemble import RandomForestClassifier

PIXELS_AT_ONCE = 1 << 15

if __name__ == "__main__":
    scene, points, out = map(Path, sys.argv[1:])
    rows = list(csv.DictReader(points.open()))
    with rasterio.open(scene) as file:
        cube, profile = file.read(), file.profile
        down, across = np.transpose([file.index(float(row["x"]), float(row["y"])) for row in rows])
    labels = np.unique([row["label"] for row in rows], return_inverse=True)[1] + 1
    forest = RandomForestClassifier(random_state=0).fit(cube[:, down, across].T, labels)
    pixels = cube.reshape(len(cube), -1).T
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = pool.map(forest.predict, np.array_split(pixels, len(pixels) // PIXELS_AT_ONCE + 1))
        classes = np.concatenate([part.astype("uint8") for part in parts]).reshape(cube.shape[1:])
    profile |= {"count": 1, "dtype": "uint8", "nodata": 0, "compress": "deflate", "zlevel": 1, "tiled": True}
    with rasterio.open(out / "forest_classes.tif", "w", **profile | {"blockxsize": 256, "blockysize": 256}) as file:
        file.write(classes, 1)
