"""Score kmr, Felzenszwalb and SLIC against reference objects and boundaries. Needs the benchmark extra.

Usage: python scripts/quality.py REAL_DATA

Each peer is given its best setting for each set of scenes; kmr keeps one setting throughout.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from skimage.segmentation import felzenszwalb, slic

import kmr

KMR_SETTINGS = {
    "No merging": {},
    "`--min-size 50`": {"min_size": 50},
    "`--merge 20`": {"merge": 20},
    "`--merge auto`": {"merge": "auto"},
    "`--merge auto --merge-scale 8`": {"merge": "auto", "merge_scale": 8},
}
FELZENSZWALB = [(30, 5), (100, 20), (200, 100), (300, 200), (500, 200), (300, 800), (800, 500)]
SLIC = [20, 50, 100, 250, 600]
FIELDS = ["naip_fields", "sentinel2_fields"]
LABELLED = {
    "landsat7_nc_bands": ("lsat7_*.tif", "strata.tif"),
    "indian_pines": ("*.bsq", "indian_pines_gt.tif"),
    "jasper_ridge": ("*.bil", "jasper_ridge_labels.tif"),
    "enmap_potsdam": ("*dam.tif", "enmap_potsdam_labels.tif"),
}


def cases(data):
    """Each set's name, and its scenes' files with their references."""
    for name in FIELDS:
        labels = sorted(data.glob(f"objects/{name}/*_labels.tif"))
        yield name, [([file.with_name(file.name.replace("_labels", ""))], {"labels": file}) for file in labels]
    for name in ("bsds500", "dubai"):
        images = sorted(data.glob(f"edges/{name}/*.jpg"))
        yield name, [([file], {"edges": sorted(file.parent.glob(f"{file.stem}_edges*"))}) for file in images]
    for name, (bands, labels) in LABELLED.items():
        yield name, [(sorted(data.glob(f"scenes/{name}/{bands}")), {"labels": data / "scenes" / name / labels})]


def picture(files):
    """Three bands as they are, or the first three principal components of more."""
    cube = np.concatenate([rasterio.open(file).read(masked=True).filled(0) for file in files])
    image = cube[np.array(kmr.info(files)["bands_used"]) - 1].transpose(1, 2, 0)
    if image.shape[2] == 3:
        return image
    flat = image.reshape(-1, image.shape[2]) - image.mean(axis=(0, 1))
    components = flat @ np.linalg.svd(flat, full_matrices=False)[2][:3].T
    return ((components - components.min()) / np.ptp(components)).reshape(*image.shape[:2], 3)


def scores_of(name, files, reference):
    """A row for each of kmr's settings, and then for each of the peers'."""
    image = picture(files)
    maps = [kmr.segment(files, threads=1, **settings).regions for settings in KMR_SETTINGS.values()]
    valid = maps[0] > 0
    maps += [(felzenszwalb(image, scale, 0.8, size) + 1) * valid for scale, size in FELZENSZWALB]
    maps += [slic(image, count) * valid for count in SLIC]
    keys = ["covering", "objects_found"] if name in FIELDS else ["disparity"]
    return [[scores[key] for key in keys] for scores in (kmr.evaluate(each, **reference) for each in maps)]


def column(scores):
    """The mean scores of kmr's settings, and of each peer at its best."""
    ours, *peers = np.split(np.mean(scores, axis=0), np.cumsum([len(KMR_SETTINGS), len(FELZENSZWALB)]))
    best = max if ours.shape[1] > 1 else min
    return [", ".join(f"{score:.3f}" for score in row) for row in (*ours, *(best(peer, key=sum) for peer in peers))]


def print_table(columns):
    print("\n| Method | " + " | ".join(columns) + " |\n|---" + "|---" * len(columns) + "|")
    methods = [*KMR_SETTINGS, f"Felzenszwalb, best of {len(FELZENSZWALB)}", f"SLIC, best of {len(SLIC)}"]
    for row in zip(methods, *columns.values(), strict=True):
        print("| " + " | ".join(row) + " |")


def main(data):
    objects, edges = {}, {}
    with ProcessPoolExecutor() as pool:
        for name, found in cases(data):
            scores = list(pool.map(scores_of, [name] * len(found), *zip(*found, strict=True)))
            table = objects if name in FIELDS else edges
            table[name] = column(scores)
            if name in (*FIELDS, "bsds500"):  # kmr's constants were chosen on the even scenes.
                table[f"{name}, held out"] = column(scores[1::2])
    print_table(objects)
    print_table(edges)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    main(Path(sys.argv[1]))
