"""Score the classes and fields of real seasons against published crop labels.

Usage: python scripts/quality_series.py REAL_DATA

It needs the benchmark extra. K is the number of labels.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from quality_classes import peer_maps, score
from skimage.measure import label

import kmr

SEEDS = range(4)


def clear_dates(dates):
    masks = [date.with_name(f"{date.stem}_clear.tif") for date in dates]
    return [date for date, mask in zip(dates, masks, strict=True) if (rasterio.open(mask).read() > 0).mean() > 0.97]


def scores_of(path):
    labels, dates = rasterio.open(path).read(1, masked=True), sorted(path.parent.glob("*[0-9].tif"))
    k, has_masks = len(np.unique(labels.compressed())), any(path.parent.glob("*_clear.tif"))
    series = {"series": True, "k": k, "mask": "{dir}/{stem}_clear.tif" if has_masks else None}
    with tempfile.TemporaryDirectory() as out:
        plain = kmr.segment(dates, out, composite=True, **series)
        maps = [next(peer_maps(list(Path(out).glob("*_composite.tif")), plain, k)), plain.classes]
    maps += [kmr.segment(dates, method="spatial", seed=seed, **series).classes for seed in SEEDS]
    found = [score(classes, labels)[0] for classes in maps]
    if has_masks and (clear := clear_dates(dates)):
        fields, settings = label(labels.filled(0)), {"merge": "auto", "method": "spatial"}
        results = [kmr.segment(dates, **series, **settings), *(kmr.segment(each, k=k, **settings) for each in clear)]
        season, *single = (kmr.evaluate(each.regions, labels=fields, unlabelled=0)["covering"] for each in results)
        print(f"{path.parent.name}: covering {season:.2f}; one date {np.mean(single):.2f}, at best {max(single):.2f}")
    return [*found[:3], np.mean(found[2:])]


def main(data):
    rows = {path.parent.name: scores_of(path) for path in sorted(data.glob("series/crops/*/*_labels.tif"))}
    rows["**Mean**"] = np.mean(list(rows.values()), axis=0)
    rows |= {path.parent.name: scores_of(path) for path in data.glob("series/radar/*/*_labels.tif")}
    print("| Season | k-means | `paper` | `spatial` | `spatial`, mean of 4 seeds |\n" + "|---" * 5 + "|")
    for name, scores in rows.items():
        print("| " + " | ".join([name, *(f"{each:.3f}" for each in scores)]) + " |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
