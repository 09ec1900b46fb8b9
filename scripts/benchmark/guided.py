"""Race `--method spatial` against a k-means script, and `--reference` against one on a random forest."""

import functools
import sys

from commands import write_labels
from harness import HERE, IS_TINY, arguments, best, heading, row, segment, timed
from scenes import Recipe

SCENES = [
    Recipe("olinda", 5500, 5500, 6, "uint8", "tif", seed=26),
    Recipe("multi", 5500, 5500, 10, "int16", "tiled", seed=26),
]


def main():
    settings = arguments(__doc__)
    out, points, patches = (settings.work / name for name in ("kmr", "pixels.csv", "patches.csv"))
    heading("Scene", "Options", "kmr, s", "Peak, MB", "Against", "Its time, s", "Ratio")
    for recipe in SCENES[:1] if IS_TINY else SCENES:
        scene = recipe.build(settings.data, settings.work)
        (summary := settings.work / "plain.json").write_text(segment(scene, out).stdout)
        write_labels(out / f"{scene.stem}_classes.tif", points)
        segment(scene, out, "--merge", "auto", "--merge-scale", 3)
        write_labels(out / f"{scene.stem}_classes.tif", patches)
        races = {
            "k-means on oneDAL": (["--method", "spatial"], ["peer.py", "onedal", scene, summary], settings.repeats),
            "A forest, on labels of pixels": (["--reference", points], ["forest_peer.py", scene, points], 1),
            "A forest, on labels of objects": (["--reference", patches], ["forest_peer.py", scene, patches], 1),
        }
        for name, (options, (script, *given), repeats) in races.items():
            ours = best(settings.repeats, functools.partial(segment, scene, out, *options))
            theirs = best(repeats, functools.partial(timed, sys.executable, HERE / script, *given, settings.work))
            times = f"{ours.seconds:.1f}", f"{ours.peak_mb:.0f}", name, f"{theirs.seconds:.1f}"
            row(recipe, f"`{options[0]}`", *times, f"{theirs.seconds / ours.seconds:.1f}x")


if __name__ == "__main__":
    main()
