"""Time every command and option, as a process and as a call in Python, on scenes that no other benchmark uses.

Name parts of rows to run only those.
"""

import functools
import shutil
import subprocess
import time

import geopandas
import numpy as np
import rasterio
import shapely
from harness import IS_TINY, KMR, arguments, best, heading, row, seconds_of, timed
from scenes import Recipe

import kmr

SCENES = [
    Recipe("multi", 300, 300, 8, "int16", "tif", seed=17),
    Recipe("hyper", 900, 1200, 180, "int16", "bil", nodata=True, seed=17),
    Recipe("multi", 5000, 6000, 8, "int16", "tif", nodata=True, seed=17),
]
SETTINGS = [
    {},
    {"k": "auto"},
    {"k": 30},
    {"init": "kmeans++", "restarts": 3},
    {"bands": "1..4"},
    {"blur_bands": 4},
    {"standardize": True},
    {"distance": "angle"},
    {"mnf": 4},
    {"method": "spatial"},
    {"method": "spatial", "k": "auto"},
    {"res": 60},
    {"connectivity": 8},
    {"min_size": 50},
    {"merge": 1000},
    {"merge": "auto"},
    {"levels": "0.3,1,3"},
    {"confidence": True},
    {"table": True},
    {"band_stats": True},
    {"polygons": True},
    {"merge": "auto", "simplify": 45},
    {"preview": True},
    {"format": "COG"},
    {"format": "ENVI"},
    {"co": "COMPRESS=LZW"},
]
_REFERENCES, _PARCELS_A_SIDE = 10_000, 316


def flags(settings):
    names = {"k": "-k"} | {name: f"--{name.replace('_', '-')}" for name in settings if name != "k"}
    return [str(word) for name, value in settings.items() for word in [names[name], value] if word is not True]


def prepare(scene, work):
    """A model, its maps of the scene on three dates, a later date, and points, an area and parcels."""
    series, model = work / "series", work / "model.json"
    shutil.rmtree(work, ignore_errors=True)
    series.mkdir(parents=True)
    for day in "123":
        for file in scene.parent.glob(f"{scene.stem}.*"):
            (series / file.name.replace(scene.stem, f"scene_2024060{day}")).symlink_to(file)
    kmr.fit(scene).save(model)
    time.sleep(2)  # A batch waits for files that were written moments ago.
    subprocess.check_call([KMR, "batch", series, "--model", model, "-o", work / "maps", "-q"])
    with rasterio.open(scene) as file:
        box, crs = file.bounds, file.crs
    random = np.random.default_rng(0)
    points = shapely.points(random.uniform(box[:2], box[2:], (_REFERENCES, 2)))
    labels = {"cover": random.choice(["water", "crop", "wood"], _REFERENCES)}
    geopandas.GeoDataFrame(labels, geometry=points, crs=crs).to_crs(4326).to_file(work / "points.gpkg")
    write_labels(work / "maps/scene_20240601_classes.tif", work / "labels.csv")
    disc = shapely.box(*box).centroid.buffer((box.top - box.bottom) / 2)
    geopandas.GeoDataFrame(geometry=[disc], crs=crs).to_file(work / "area.gpkg")
    write_parcels(work / "parcels.gpkg", box, crs, min(_PARCELS_A_SIDE, file.height // 10), random)
    write_later(scene, work / f"later{scene.suffix}", random)


def write_labels(classes, path):
    """100 points, labelled by the classes that they lie in."""
    points = kmr.sample(classes, n=100)["points"]
    path.write_text("x,y,label\n" + "".join("{x},{y},kind {stratum}\n".format(**point) for point in points))


def write_parcels(path, box, crs, side, random):
    """A lattice with its corners moved at random."""
    steps = np.stack(np.meshgrid(*[np.arange(side + 1)] * 2), axis=2) + random.uniform(
        -0.3, 0.3, (side + 1, side + 1, 2)
    )
    corners = box[:2] + steps / side * np.subtract(box[2:], box[:2])
    rings = np.stack([corners[:-1, :-1], corners[1:, :-1], corners[1:, 1:], corners[:-1, 1:]], axis=2)
    shapes = shapely.polygons(rings.reshape(-1, 4, 2))
    geopandas.GeoDataFrame({"code": [f"P{n}" for n in range(side**2)]}, geometry=shapes, crs=crs).to_file(path)


def write_later(scene, path, random):
    """In other light, and with a tenth of its ground taken from elsewhere."""
    with rasterio.open(scene) as file:
        cube, profile = file.read(masked=True), file.profile
    is_changed = (random.random(np.floor_divide(cube.shape[1:], 20) + 1) < 0.1).repeat(20, 0).repeat(20, 1)
    later = np.ma.where(is_changed[: cube.shape[1], : cube.shape[2]], np.roll(cube, 50, axis=2), cube) // 4 * 3 + 300
    with rasterio.open(path, "w", **profile) as file:
        file.write(later.filled(profile["nodata"] or 0))


def cases(scene, work):
    """Each is a title, the command's arguments, and the same in Python. Either may be None."""
    out, model, points, maps = work / "out", work / "model.json", work / "points.gpkg", work / "maps"
    classes, regions = (maps / f"scene_20240601_{kind}.tif" for kind in ("classes", "regions"))

    def segment(title, **settings):
        command = ["segment", scene, "-o", out, "--overwrite", *flags(settings)]
        return title, command, lambda: kmr.segment(scene, out, overwrite=True, **settings)

    def legend(title, **settings):
        command = ["legend", model, "-o", work / "legend.json", "--overwrite", *flags(settings)]
        listed = {name: [value] if name in ("name", "split") else value for name, value in settings.items()}
        return f"`legend {title}`", command, lambda: kmr.legend(model, **listed)

    def evaluate(title, path, **settings):
        return f"`evaluate {title}`", ["evaluate", path, *flags(settings)], lambda: kmr.evaluate(path, **settings)

    yield from (segment(f"`{' '.join(flags(each)) or 'segment'}`", **each) for each in SETTINGS)
    yield segment("`--model`", model=model)
    yield segment("`--reference`", reference=work / "labels.csv")
    yield segment("`--aoi`", aoi=work / "area.gpkg")
    yield segment("`--mask`", mask=f"{classes}:1,2,3")
    yield segment("`--parcels --table`", parcels=work / "parcels.gpkg", table=True)
    yield segment("`--parcels`", parcels=work / "parcels.gpkg")
    later = work / f"later{scene.suffix}"
    for title, settings in {"": {}, " --model": {"model": model}, " --min-size 50": {"min_size": 50}}.items():
        command = ["change", scene, later, "-o", out, "--overwrite", *flags(settings)]
        yield f"`change{title}`", command, functools.partial(kmr.change, scene, later, out, overwrite=True, **settings)
    yield "`sample`", ["sample", classes, "-o", work / "sample.csv", "--overwrite"], lambda: kmr.sample(classes)
    yield "`info`", ["info", scene], lambda: kmr.info(scene)
    yield "`fit`", ["fit", scene, "-o", work / "fitted.json", "--overwrite"], lambda: kmr.fit(scene)
    yield "`sweep -k 4..6`", ["sweep", scene, "-o", out, "--overwrite", "-k", "4..6", "--seeds", 1], None
    yield legend("--name", name="1=water")
    yield legend("--split", scene=scene, split="3:4")
    yield legend("--reference", scene=scene, reference=points, field="cover")
    yield evaluate("--reference", classes, reference=points, field="cover")
    yield evaluate("--labels", regions, labels=classes)
    summary = maps / "scene_20240601_summary.json"
    yield "`view`", ["view", summary, "--overwrite"], lambda: kmr.view(summary, overwrite=True)
    command = ["report", maps, "-o", out, "--overwrite"]
    yield "`report` of 3 dates", command, lambda: kmr.report(maps, out, overwrite=True)
    yield "No files, `to_xarray()`", None, lambda: kmr.segment(scene).to_xarray()
    yield "No files, `to_geopandas()`", None, lambda: kmr.segment(scene).to_geopandas()


def time_case(command, call, repeats):
    quiet = [] if command and command[0] == "info" else ["-q"]
    process = command and best(repeats, lambda: timed(KMR, *command, *quiet)).seconds
    return " / ".join(f"{each:.2f}" if each else "-" for each in (process, call and seconds_of(repeats, call)))


def main():
    settings, columns = arguments(__doc__), []
    for number, recipe in enumerate(SCENES[:1] if IS_TINY else SCENES):
        scene, work = recipe.build(settings.data, settings.work), settings.work / f"commands-{number}"
        prepare(scene, work)
        columns.append(cases(scene, work))
    heading("Seconds: command / call", *SCENES)
    for line in zip(*columns, strict=True):
        if any(part in line[0][0] for part in settings.only or [""]):
            row(line[0][0], *(time_case(*case, settings.repeats) for _, *case in line))


if __name__ == "__main__":
    main()
