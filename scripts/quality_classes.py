"""Score kmr's class maps, and scikit-learn's k-means, Gaussian mixture and random forest, against published land cover.

Usage: python scripts/quality_classes.py REAL_DATA

It needs the benchmark extra. K is the number of labels, and every valid pixel is clustered.
"""

import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import rasterio
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import balanced_accuracy_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

import kmr

KMR_SETTINGS = {
    "`paper`": {},
    "`--distance angle`": {"distance": "angle"},
    "`--mnf 10`": {"mnf": 10},
    "`spatial`": {"method": "spatial"},
    "`spatial`, `-k auto`": {"method": "spatial", "k": "auto"},
}
OTHER_SEEDS = range(1, 9)
# The bands, the labels, and the label that means unlabelled.
LABELLED = {
    "indian_pines": ("*.bsq", "indian_pines_gt.tif", 0),
    "jasper_ridge": ("*.bil", "jasper_ridge_labels.tif", None),
    "enmap_potsdam": ("*dam.tif", "enmap_potsdam_labels.tif", 0),
    "landsat7_nc_bands": ("lsat7_*.tif", "strata.tif", None),
}
FIRST_EIGHT = ("dubai_1", "isprs", "flair_105", "flair_606", "flair_942", "indian_pines", "jasper", "enmap")
"""How the names start of the scenes that chose the constants of the spatial method's first seven steps."""
POINTS, DRAWS = 100, 3
MOST_FITTED = 50_000


def cases(data):
    for labels in sorted(data.glob("classes/*/*_labels.tif")):
        scene = labels.with_name(labels.name.replace("_labels", ""))
        yield scene.stem, [scene], labels, None
    for name, (bands, labels, unlabelled) in LABELLED.items():
        yield name, sorted(data.glob(f"scenes/{name}/{bands}")), data / "scenes" / name / labels, unlabelled


def peer_maps(files, plain, k):
    """K-means on the bands, and a mixture with full covariances on up to 10 principal components."""
    valid = plain.classes > 0
    cube = np.concatenate([rasterio.open(file).read() for file in files])[np.array(plain.summary["bands_used"]) - 1]
    pixels = cube[:, valid].T.astype(np.float64)
    components = PCA(min(10, len(cube)), random_state=0).fit_transform(pixels)
    sample = np.random.default_rng(0).permutation(len(pixels))[:MOST_FITTED]
    for model, values in (
        (KMeans(k, n_init=4, random_state=0), pixels),
        (GaussianMixture(k, random_state=0), components),
    ):
        classes = np.zeros(valid.shape, int)
        classes[valid] = model.fit(values[sample]).predict(values) + 1
        yield classes


def score(classes, labels):
    """Normalised mutual information, and accuracy under the best one-to-one matching."""
    known = ~np.ma.getmaskarray(labels) & (classes > 0)
    table = contingency_matrix(classes[known], labels.data[known])
    accuracy = table[linear_sum_assignment(-table)].sum() / table.sum()
    return normalized_mutual_info_score(classes[known], labels.data[known]), accuracy


def point_scores(files, plain, labels, seed):
    """From 100 random pixels, on all the others: accuracy and its mean by label, for a random forest and for kmr."""
    known = np.flatnonzero(~np.ma.getmaskarray(labels) & (plain.classes > 0))
    given, others = np.split(np.random.default_rng([26, seed]).permutation(known), [POINTS])
    cube = np.concatenate([rasterio.open(file).read() for file in files])[np.array(plain.summary["bands_used"]) - 1]
    pixels, truth = cube.reshape(len(cube), -1).T, labels.data.ravel().astype(int)
    sparse = np.full(labels.size, -1)
    sparse[given] = truth[given]
    result = kmr.segment(files, reference=sparse.reshape(labels.shape), unlabelled=-1, threads=1)
    ours = np.array([-1, *map(int, result.model.names)])[result.classes.ravel()[others]]
    theirs = RandomForestClassifier(random_state=0).fit(pixels[given], truth[given]).predict(pixels[others])
    return [(np.mean(each == truth[others]), balanced_accuracy_score(truth[others], each)) for each in (theirs, ours)]


def scores_of(name, files, path, unlabelled):
    labels = rasterio.open(path).read(1, masked=True)
    labels = labels if unlabelled is None else np.ma.masked_equal(labels, unlabelled)
    k = len(np.unique(labels.compressed()))
    with threadpool_limits(1):
        results = [kmr.segment(files, threads=1, **({"k": k} | settings)) for settings in KMR_SETTINGS.values()]
        maps = [*peer_maps(files, results[0], k), *(result.classes for result in results)]
        maps += [kmr.segment(files, threads=1, k=k, method="spatial", seed=seed).classes for seed in OTHER_SEEDS]
        guided = np.mean([point_scores(files, results[0], labels, seed) for seed in range(DRAWS)], axis=0)
    return name, f"{k}, {results[-1].summary['k']}", guided, [score(classes, labels) for classes in maps]


def print_row(name, ks, scores):
    cells = (f"{nmi:.3f}, {accuracy:.3f}" for nmi, accuracy in scores[: -len(OTHER_SEEDS)])
    print("| " + " | ".join([name, ks, *cells]) + " |")


def main(data):
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(scores_of, *zip(*cases(data), strict=True)))
    columns = ["Scene", "K, auto", "k-means", "Mixture", *KMR_SETTINGS]
    print("| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for name, ks, _, scores in rows:
        print_row(name + ("" if name.startswith(FIRST_EIGHT) else " *"), ks, scores)
    print_row("**Mean**", "", means := np.mean([scores for *_, scores in rows], axis=0))
    later = np.mean([scores for name, *_, scores in rows if not name.startswith(FIRST_EIGHT)], axis=0)
    print_row("**Mean of those with \\***", "", later)
    for name, scores in (("Mean", means), ("Mean of those with *", later)):
        others = scores[-len(OTHER_SEEDS) :]
        print(f"{name}, spatial with other seeds: from {others.min(axis=0).round(3)} to {others.max(axis=0).round(3)}")
    print("\n| Scene | A random forest | `--reference` |\n|---|---|---|")
    for name, _, guided, _ in [*rows, ("**Mean**", "", np.mean([row[2] for row in rows], axis=0), "")]:
        print("| " + " | ".join([name, *(f"{overall:.3f}, {by_label:.3f}" for overall, by_label in guided)]) + " |")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    main(Path(sys.argv[1]))
