"""Test the paper's conclusions on real scenes, from the CSV files that `kmr sweep` wrote for them.

Usage: python scripts/paper_claims.py STEM_sweep.csv...
"""

import csv
import sys
from pathlib import Path
from statistics import mean


def average(rows, column, **settings):
    return mean(float(row[column]) for row in rows if all(row[name] == str(value) for name, value in settings.items()))


def findings(rows):
    sizes, ks = (sorted({int(row[name]) for row in rows}) for name in ("bands", "k"))
    full = [row for row in rows if int(row["bands"]) == sizes[-1]]
    usual = {"init": "informed", "convergence": 2.0}

    def by_init(column, form, **settings):
        return " / ".join(format(average(full, column, init=init, **settings), form) for init in ("informed", "random"))

    yield by_init("iterations", ".1f", convergence=2.0)
    yield " / ".join(f"{average(full, 'iterations', init='informed', convergence=c):.1f}" for c in (0.5, 3.0))
    if "disparity" not in rows[0]:
        yield from "----"
        return
    yield by_init("disparity", ".3f", convergence=2.0)
    yield " / ".join(f"{average(full, 'disparity', init='informed', convergence=c):.3f}" for c in (0.5, 3.0))
    yield " / ".join(f"{average(rows, 'disparity', bands=size, **usual):.3f}" for size in (sizes[-1], sizes[0]))
    yield str(min(ks, key=lambda k: average(full, "disparity", k=k, **usual)))


if __name__ == "__main__":
    print(
        "| Scene | Iterations, informed / random | Iterations, 0.5% / 3% | Disparity, informed / random "
        "| Disparity, 0.5% / 3% | Disparity, all / fewest bands | Best K |\n" + "|---" * 7 + "|"
    )
    for path in map(Path, sys.argv[1:]):
        with path.open() as file:
            print(f"| {path.stem.removesuffix('_sweep')} | {' | '.join(findings(list(csv.DictReader(file))))} |")
