"""Mean disparity of kmr, Felzenszwalb and SLIC against reference boundaries. Needs the benchmark extra.

Usage: python scripts/quality.py [--no-peers] FOLDER...

A folder holds NAME.jpg with NAME_edges*.png, or one scene with NAME_labels.tif or NAME_gt.tif. Each peer is given
its best setting for each folder; kmr keeps its defaults.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import rasterio

import kmr
from kmr.batch.discovery import find_scenes

KMR_SETTINGS = {
    "KMR, K=5": {},
    "--min-size 50": {"min_size": 50},
    "--merge 20": {"merge": 20},
    "--merge auto": {"merge": "auto"},
}


def cases(folder):
    for scene in (Path(found.path) for found in find_scenes([str(folder)], recursive=False)):
        edges = sorted(folder.glob(f"{scene.stem}_edges*"))
        labels = [*folder.glob(f"{scene.stem}_labels.tif"), *folder.glob(f"{scene.stem}_gt.tif")]
        if edges or labels:
            yield scene, {"edges": edges} if edges else {"labels": labels[0]}


def picture(scene):
    """Three bands as they are, or the first three principal components of more."""
    with rasterio.open(scene) as file:
        image = file.read(kmr.info(scene)["bands_used"], masked=True).filled(0).transpose(1, 2, 0)
    if image.shape[2] == 3:
        return image
    flat = image.reshape(-1, image.shape[2]) - image.mean(axis=(0, 1))
    components = flat @ np.linalg.svd(flat, full_matrices=False)[2][:3].T
    return ((components - components.min()) / np.ptp(components)).reshape(*image.shape[:2], 3)


def peer_scores(found):
    from skimage.segmentation import felzenszwalb, slic

    peers = {
        "Felzenszwalb": [
            lambda image, scale=scale, size=size: felzenszwalb(image, scale, 0.8, size)
            for scale, size in [(30, 5), (100, 20), (200, 100), (300, 200), (500, 200), (300, 800), (800, 500)]
        ],
        "SLIC": [lambda image, count=count: slic(image, count) for count in (20, 50, 100, 250, 600)],
    }
    images = [(picture(scene), reference) for scene, reference in found]
    for name, settings in peers.items():
        means = [
            np.mean([kmr.disparity(run(image) + 1, **reference) for image, reference in images]) for run in settings
        ]
        yield f"{name}, best of {len(settings)}", min(means)


def main(folders, with_peers):
    table = {}
    for folder in folders:
        found = list(cases(folder))
        for name, settings in KMR_SETTINGS.items():
            scores = [kmr.disparity(kmr.segment(scene, **settings).regions, **reference) for scene, reference in found]
            table.setdefault(name, []).append(np.mean(scores))
        for name, score in peer_scores(found) if with_peers else ():
            table.setdefault(name, []).append(score)
    print("| Method | " + " | ".join(folder.name for folder in folders) + " |\n|---" + "|---" * len(folders) + "|")
    for name, scores in table.items():
        print(f"| {name} | " + " | ".join(f"{score:.3f}" for score in scores) + " |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    main([Path(name) for name in sys.argv[1:] if name != "--no-peers"], "--no-peers" not in sys.argv)
