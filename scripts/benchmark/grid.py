"""Race `kmr segment` against scripts on scikit-learn, oneDAL and faiss, as whole processes, on a grid of scenes."""

import statistics
import sys

from harness import HERE, arguments, best, heading, read_map, row, segment, timed
from scenes import FORMATS, Recipe

# (scene, K, convergence)
CELLS = [
    (Recipe("pines", 1015, 1015, 200, "int16", "tif"), 5, 2),
    (Recipe("olinda", 5280, 5235, 6, "uint8", "tif"), 5, 2),
    (Recipe("hyper", 1400, 1400, 224, "int16", "bsq"), 5, 2),
    (Recipe("aviris", 1400, 1400, 224, "int16", "bil", nodata=True), 12, 0.1),
    (Recipe("hyper", 1400, 1400, 224, "int16", "bip"), 2, 2),
    (Recipe("hyper", 1400, 1400, 224, "int16", "bip"), 60, 2),
    (Recipe("pines", 1024, 1024, 200, "float32", "bsq"), 2, 0.1),
    (Recipe("pines", 1700, 600, 425, "float32", "bip"), 5, 2),
    (Recipe("hyper", 1700, 600, 425, "float32", "bil", nodata=True), 60, 2),
    (Recipe("hyper", 2100, 2000, 50, "float32", "tif"), 12, 2),
    (Recipe("multi", 6500, 6500, 10, "int16", "tiled", nodata=True), 5, 2),
    (Recipe("multi", 3000, 3000, 10, "int16", "bsq"), 60, 2),
    (Recipe("multi", 4000, 4000, 3, "uint8", "tif"), 12, 0.1),
    (Recipe("olinda", 4000, 4000, 4, "float32", "bil"), 2, 2),
    (Recipe("hyper", 1400, 1400, 224, "int16", "deflate"), 5, 2),
    (Recipe("aviris", 1024, 1024, 224, "int16", "lzw-band"), 12, 2),
    (Recipe("multi", 6500, 6500, 10, "int16", "deflate", nodata=True), 5, 2),
    (Recipe("hyper", 3000, 3000, 224, "int16", "bil"), 5, 2),
    (Recipe("hyper", 100, 100, 198, "int16", "bil"), 5, 2),
]
_MOST_ELKAN_BOUNDS = 600e6
"""Elkan's method keeps a bound per pixel and class."""


def race(recipe, k, convergence, settings):
    scene, ours, theirs = recipe.build(settings.data, settings.work), settings.work / "kmr", settings.work / "peer"
    theirs.mkdir(exist_ok=True)
    options = ["-k", k, "--convergence", convergence]
    spatial = best(settings.repeats + 1, lambda: segment(scene, ours, "-k", k, "--method", "spatial"))
    segment(scene, ours, *options)  # Warms the kernel cache and the page cache.
    runs = [segment(scene, ours, *options) for _ in range(settings.repeats)]
    own, clustering = min(runs), min(run.summary["timings"]["cluster"] for run in runs)

    def peer(library):
        return timed(sys.executable, HERE / "peer.py", library, scene, ours / f"{scene.stem}_summary.json", theirs)

    libraries = ["sklearn", "onedal", "faiss"] + ["elkan"] * (
        k > 2 and recipe.rows * recipe.cols * k < _MOST_ELKAN_BOUNDS
    )
    peers, agreement = {}, []
    for library in libraries:
        peers[library] = [peer(library)]
        agreement.append((read_map(ours, scene, "classes") == read_map(theirs, scene, "classes")).mean())
    fastest = min(peers, key=lambda library: peers[library][0].seconds)
    quickest = min(peers, key=lambda library: float(peers[library][0].stdout))
    for library in {fastest, quickest}:
        peers[library] += [peer(library) for _ in range(settings.repeats - 1)]
    if max(agreement) < 0.99:
        raise SystemExit(f"the maps of {recipe} disagree: {agreement}")

    whole, alone = min(peers[fastest]).seconds, min(float(run.stdout) for run in peers[quickest])
    # The floor is start-up, one read (which the mask stage completes for a mapped file) and one write.
    timings = own.summary["timings"]
    floor = own.seconds - timings["total"] + timings["read"] + timings["mask"] + timings["write"]
    allowed = (recipe.nbytes + 8 * recipe.rows * recipe.cols) / 2**20 + 300
    cells = [
        f"{recipe}, {recipe.nbytes / 1e6:,.0f} MB",
        k,
        convergence,
        own.summary["iterations"],
        f"{own.seconds:.2f}",
    ]
    cells += [
        f"{whole / own.seconds:.1f}x {fastest}",
        f"{alone / clustering:.1f}x {quickest}",
        f"{whole / spatial.seconds:.1f}x",
        f"{own.seconds / floor:.1f}x",
    ]
    return [*cells, f"{own.peak_mb:.0f} / {allowed:.0f}", f"{min(agreement):.2%}"], (
        whole / own.seconds,
        alone / clustering,
    )


def main():
    settings, whole, alone = arguments(__doc__), [], []
    names = "kmr, s", "Whole run", "Clustering", "Spatial", "Over floor", "Peak MB", "Agree"
    heading("", "Scene", "K", "Conv.", "Iter.", *names)
    for number, (recipe, *options) in enumerate(CELLS, 1):
        if str(number) in settings.only or not settings.only:
            cells, leads = race(recipe, *options, settings)
            row(number, *cells)
            if recipe.rows * recipe.cols >= 1e6:
                whole += leads[:1] * ("compress" not in FORMATS[recipe.format])
                alone += leads[1:]
    heading("Lead, over cells of 1M pixels or more", "Geometric mean", "Worst")
    for name, leads in ("Whole run, uncompressed", whole), ("Clustering", alone):
        if leads:
            row(name, f"{statistics.geometric_mean(leads):.1f}x", f"{min(leads):.1f}x")


if __name__ == "__main__":
    main()
