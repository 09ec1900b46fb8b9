"""The same job as `kmr segment`, as a competent script on another library's k-means.

Usage: peer.py sklearn|elkan|onedal|faiss SCENE KMR_SUMMARY OUT_DIR

It is handed kmr's bands, initial centers and iteration count, and prints the seconds that its k-means took.
"""

import json
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cc3d
import numpy as np
import rasterio

THREADS = len(os.sched_getaffinity(0))


def scikit_learn(pixels, centers, updates, library):
    if library == "onedal":
        from sklearnex.cluster import KMeans
    else:
        from sklearn.cluster import KMeans
    algorithm = "elkan" if library == "elkan" else "lloyd"
    model = KMeans(len(centers), init=centers, n_init=1, max_iter=updates, tol=0, copy_x=False, algorithm=algorithm)
    began = time.perf_counter()
    model.fit(pixels)

    def predict(final):
        model.cluster_centers_ = final
        if library == "onedal":
            model._onedal_estimator.cluster_centers_ = final
        return model.predict(pixels)

    return model.cluster_centers_, model.labels_, time.perf_counter() - began, predict


def faiss_kmeans(pixels, centers, updates, _):
    import faiss

    model = faiss.Kmeans(
        pixels.shape[1], len(centers), niter=updates, max_points_per_centroid=2**31 // len(centers) - 1
    )
    began = time.perf_counter()
    model.train(pixels, init_centroids=centers)

    def predict(final):
        return faiss.knn(pixels, final, 1)[1].ravel()

    labels = predict(model.centroids)
    return model.centroids, labels, time.perf_counter() - began, predict


def in_chunks(function, pixels, threads):
    step = max(1024, (1 << 18) // pixels.shape[1])
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, (slice(start, start + step) for start in range(0, len(pixels), step))))


def read_pixels(scene, bands, threads):
    """Valid pixels as float32 rows, through a buffer in the file's own interleave."""
    with (
        rasterio.Env(GDAL_NUM_THREADS=threads, GDAL_ONE_BIG_READ=True, GTIFF_DIRECT_IO=True),
        rasterio.open(scene) as file,
    ):
        if file.interleaving.name == "pixel":
            stored = np.empty((*file.shape, len(bands)), file.dtypes[0])
            file.read(bands, out=stored.transpose(2, 0, 1))
            stored = stored.reshape(-1, len(bands))
        else:
            stored = file.read(bands).reshape(len(bands), -1).T
        nodata, profile = file.nodata, {key: file.profile[key] for key in ("width", "height", "crs", "transform")}
    valid = slice(None)
    if nodata is not None:
        valid = np.concatenate(in_chunks(lambda rows: (stored[rows] != nodata).all(axis=1), stored, threads))
        stored = stored[valid]
    if stored.dtype == np.float32 and stored.flags.c_contiguous:
        return stored, valid, profile
    pixels = np.empty(stored.shape, np.float32)
    in_chunks(lambda rows: np.copyto(pixels[rows], stored[rows]), stored, threads)
    return pixels, valid, profile


def segment(library, scene, summary, folder, threads=THREADS):
    pixels, valid, profile = read_pixels(scene, summary["bands_used"], threads)
    centers, count = np.array(summary["initial_centers"], np.float32), summary["k"]
    cluster = faiss_kmeans if library == "faiss" else scikit_learn
    centers, labels, seconds, predict = cluster(pixels, centers, summary["iterations"] - 1, library)

    def squared_distances(rows):
        offsets = pixels[rows] - centers.take(labels[rows], axis=0)
        return np.einsum("ij,ij->i", offsets, offsets)

    squared = np.concatenate(in_chunks(squared_distances, pixels, threads))
    variances = np.bincount(labels, squared, count) / np.maximum(np.bincount(labels, minlength=count) - 1, 1)
    labels[squared > (9 * variances).astype(np.float32).take(labels)] = count
    one_hot = np.eye(count + 1, count, dtype=np.float32)
    sums = in_chunks(lambda rows: one_hot.take(labels[rows], axis=0).T @ pixels[rows], pixels, 1)
    final = (
        np.sum(sums, axis=0, dtype=float) / np.maximum(np.bincount(labels, minlength=count)[:count, None], 1)
    ).astype("f4")
    found = (np.argsort(np.argsort(final.mean(axis=1))) + 1).astype(np.uint8).take(predict(final))
    found[labels == count] = count + 1

    classes = np.zeros((profile["height"], profile["width"]), np.uint8)
    classes.reshape(-1)[valid] = found
    regions = cc3d.connected_components(classes, connectivity=4, out_dtype=np.uint32)
    profile |= {"count": 1, "nodata": 0, "compress": "deflate", "zlevel": 1, "tiled": True, "num_threads": threads}
    for name, values in (("classes", classes), ("regions", regions)):
        with rasterio.open(Path(folder, f"{Path(scene).stem}_{name}.tif"), "w", dtype=values.dtype, **profile) as file:
            file.write(values[None])
    return seconds


if __name__ == "__main__":
    print(segment(sys.argv[1], sys.argv[2], json.loads(Path(sys.argv[3]).read_text()), sys.argv[4]))
