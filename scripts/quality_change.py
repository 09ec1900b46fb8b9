"""Score `kmr change`, and IR-MAD beside it: on labelled change, on close dates, and on change that is put in.

Usage: python scripts/quality_change.py REAL_DATA

It needs the benchmark extra.
"""

import datetime
import itertools
import sys
from pathlib import Path

import numpy as np
import rasterio
from quality_series import clear_dates
from scipy import linalg, ndimage, stats
from sklearn.cluster import KMeans
from sklearn.metrics import cohen_kappa_score, f1_score

import kmr

HELD_OUT_SCENES = "scenes/landsat7_olinda/L7_ETMs.tif", "classes/aerial/dubai_2_007.tif", "scenes/naip/*.tif"


def read(path):
    return rasterio.open(path).read().astype(np.float32)


def ours(before, after):
    return kmr.change(before, after).classes > 1


def irmad(before, after):
    """Iteratively reweighted multivariate alteration detection, with the distances split in two by k-means."""
    bands, both = len(before), np.vstack([before, after]).reshape(2 * len(before), -1).astype(float)
    weights = np.ones(both.shape[1])
    for _ in range(20):
        centered, scatter = both - np.average(both, 1, weights)[:, None], np.cov(both, aweights=weights)
        own = [linalg.inv(linalg.cholesky(scatter[part, part], lower=True)) for part in np.s_[:bands, bands:]]
        left, correlations, right = linalg.svd(own[0] @ scatter[:bands, bands:] @ own[1].T)
        variates = left.T @ own[0] @ centered[:bands] - right @ own[1] @ centered[bands:]
        squares = (variates**2 / (2 - 2 * correlations.clip(max=1 - 1e-9)[:, None])).sum(axis=0)
        weights = stats.chi2.sf(squares, bands) + 1e-9
    split = KMeans(2, n_init=2, random_state=0).fit(np.sqrt(squares)[:, None])
    return (split.labels_ == split.cluster_centers_.argmax()).reshape(before.shape[1:])


def with_change(before, share, random):
    """Patches take unlike ground from elsewhere. Then come a shift of half a pixel, a gain, sloping haze and noise."""
    after, changed, spread = before.copy(), np.zeros(before.shape[1:], bool), before.std(axis=(1, 2), keepdims=True)
    while changed.mean() < share:
        size = random.integers(8, 24, 2)
        corners = random.integers(0, changed.shape - size, (2, 2))
        here, there = (tuple(map(slice, corner, corner + size)) for corner in corners)
        if (np.sqrt((((before[:, *there] - before[:, *here]) / spread) ** 2).mean(axis=0)) > 0.7).mean() > 0.9:
            after[:, *here], changed[here] = before[:, *there], True
    haze = spread * np.linspace(1.5, 0.2, len(before))[:, None, None] * np.linspace(0.7, 1.3, changed.shape[1])
    after = ndimage.shift(after, (0, 0.5, 0.5), order=1, mode="nearest") * random.uniform(0.7, 1.3, spread.shape)
    return after + haze + random.normal(0, 0.05, after.shape) * spread, changed


def rows(data):
    """Yield each measure's name, and the scores of IR-MAD and of kmr."""
    for path in sorted(data.glob("change/*/*_labels.tif")):
        pair, labels = list(map(read, sorted(path.parent.glob("*[0-9].tif")))), read(path)[0]
        is_south = np.arange(len(labels))[:, None] >= len(labels) // 2
        for name, known in (("", labels > 0), (", southern half (held out)", (labels > 0) & is_south)):
            scores = [cohen_kappa_score(method(*pair)[known], labels[known] == 2) for method in (irmad, ours)]
            yield f"Kappa on {path.parent.name}{name}", [f"{each:.3f}" for each in scores]
    for name in ("flanders2018", "flanders2019"):
        dates = clear_dates(sorted(data.glob(f"series/crops/{name}/*[0-9].tif")))
        days = {date: datetime.date.fromisoformat(date.stem[-8:]) for date in dates}
        pairs = [(read(a), read(b)) for a, b in itertools.pairwise(dates) if (days[b] - days[a]).days <= 10]
        marked = np.array([[method(*pair).mean() for pair in pairs] for method in (irmad, ours)])
        print(name, np.round(100 * marked[1], 1), file=sys.stderr)
        cells = [f"{np.median(each):.1%}, {each.mean():.1%}" for each in marked]
        yield f"Marked in {len(pairs)} close pairs of {name}: median, mean", cells
    scenes, random = [read(next(data.glob(name))) for name in HELD_OUT_SCENES], np.random.default_rng(0)
    for share in (0, 0.01, 0.4):
        cases = [(scene, *with_change(scene, share, random)) for scene in scenes]
        found = [[(method(*pair).ravel(), truth.ravel()) for *pair, truth in cases] for method in (irmad, ours)]
        if share:
            yield f"Worst F1 with {share:.0%} changed", [f"{min(f1_score(*f) for f in own):.3f}" for own in found]
        else:
            yield "Most marked with none changed", [f"{max(f[0].mean() for f in own):.2%}" for own in found]


if __name__ == "__main__":
    print("| Measure | IR-MAD | kmr |\n|---|---|---|")
    for title, cells in rows(Path(sys.argv[1])):
        print("| " + " | ".join([title, *cells]) + " |")
