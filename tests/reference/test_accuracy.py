"""`evaluate --reference`, against scikit-learn and geopandas."""

import json
from unittest import mock

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.transform import from_origin
from rasterio.warp import Resampling, calculate_default_transform, reproject
from scipy.optimize import linear_sum_assignment
from sklearn import metrics
from support import GRID, assert_refused, invoke, legend_file, named, write_raster

import kmr

NAMES = np.array(["nodata", "water", "bare soil", "crop", "wood", "town", "reject"])


@pytest.fixture(autouse=True)
def many_strips():
    with mock.patch("kmr.pipeline.map_reading._MOST_STRIP_PIXELS", 350):
        yield


@pytest.fixture
def mapped(scene, tmp_path, out):
    """A named map whose first five rows are nodata."""
    legend = legend_file(tmp_path / "legend.json", kmr.fit(scene), named(*NAMES[1:6]))
    return kmr.apply(legend, scene, out, mask=np.indices((40, 50))[0] >= 5)


def noisy(classes, seed=0):
    random = np.random.default_rng(seed)
    return np.where(
        (random.random(classes.shape) < 0.3) | (classes % 6 == 0), random.integers(1, 6, classes.shape), classes
    )


def by_area(classes, sampled):
    """The pixels that each point stands for."""
    return np.bincount(classes.ravel())[sampled] / np.bincount(sampled)[sampled]


def assert_like_scikit_learn(scores, truth, found, weights=None):
    labels, weighed = scores["labels"], {"sample_weight": weights}
    assert scores["confusion"] == metrics.confusion_matrix(truth, found, labels=labels).tolist()
    assert scores["compared"] == np.sum(scores["confusion"]) == len(truth)
    assert scores["overall_accuracy"] == pytest.approx(metrics.accuracy_score(truth, found, **weighed))
    assert scores["kappa"] == pytest.approx(metrics.cohen_kappa_score(truth, found, **weighed))
    assert scores["normalized_mutual_information"] == pytest.approx(metrics.normalized_mutual_info_score(truth, found))
    expected = metrics.precision_recall_fscore_support(truth, found, labels=labels, zero_division=np.nan, **weighed)[:2]
    ours = [np.array(list(scores[key].values()), float) for key in ("users_accuracy", "producers_accuracy")]
    np.testing.assert_allclose(ours, expected)


def points(classes, count=300):
    """Rows, columns, labels and coordinates. Some lie beyond the map."""
    random = np.random.default_rng(1)
    rows, cols = random.uniform(-3, 43, count), random.uniform(-3, 53, count)
    inside = (rows >= 0) & (rows < 40) & (cols >= 0) & (cols < 50)
    at = rows.astype(int).clip(0, 39), cols.astype(int).clip(0, 49)
    return inside, classes[at], NAMES[noisy(classes)[at]], GRID["transform"] * (cols, rows)


@pytest.mark.parametrize(("crs", "suffix"), [("EPSG:32633", "gpkg"), ("EPSG:4326", "geojson"), ("EPSG:3857", "shp")])
def test_points_in_any_crs(mapped, tmp_path, crs, suffix):
    inside, found, labels, (xs, ys) = points(mapped.classes)
    frame = geopandas.GeoDataFrame(
        {"id": range(300), "Cover": labels}, geometry=shapely.points(xs, ys), crs=GRID["crs"]
    )
    frame.to_crs(crs).to_file(path := tmp_path / f"points.{suffix}")
    scores = json.loads(invoke("evaluate", mapped.files[0], "--reference", path, "--json").stdout)
    used = inside & (found > 0)
    assert_like_scikit_learn(scores, labels[used], NAMES[found[used]], by_area(mapped.classes, found[used]))
    assert [scores[key] for key in ("references", "outside", "on_nodata")] == [300, sum(~inside), sum(inside & ~used)]
    assert scores == kmr.evaluate(mapped, reference=path, field="cover", threads=1)


@pytest.mark.parametrize(
    ("heading", "row"),
    [
        ("x,y,class", "{x:.2f},{y:.2f},{label}"),
        ("x,y,notes,class", '{x:.2f},{y:.2f},"wet, 5"" deep\nsee map",{label}.'),
        ("\ufeffField notes;;\r\n\r\nLabel;Easting (m);Northing (m)\r", "{upper};{comma_x};{comma_y}\r"),
        ("id\tLAT\tLon\tkind", "1\t{lat:.8f}\t{lon:.8f}\t {under} "),
    ],
)
def test_points_in_a_csv(mapped, tmp_path, heading, row):
    inside, found, labels, (xs, ys) = points(mapped.classes)
    lines = [heading]
    for x, y, lon, lat, label in zip(
        xs, ys, *rasterio.warp.transform(GRID["crs"], "EPSG:4326", xs, ys), labels, strict=True
    ):
        commas = {"comma_x": f"{x:.2f}".replace(".", ","), "comma_y": f"{y:.2f}".replace(".", ",")}
        spellings = {"label": label, "upper": label.upper(), "under": label.replace(" ", "_")}
        lines.append(row.format(x=x, y=y, lon=lon, lat=lat, **commas, **spellings))
    (tmp_path / "a.csv").write_text("\n".join(lines), encoding="utf-8")
    used, scores = inside & (found > 0), kmr.evaluate(mapped, reference=tmp_path / "a.csv")
    weights = by_area(mapped.classes, found[used])
    assert scores["kappa"] == pytest.approx(
        metrics.cohen_kappa_score(labels[used], NAMES[found[used]], sample_weight=weights)
    )


def test_polygons_count_their_pixels(mapped, tmp_path):
    boxes = [(2, 2, 20, 12), (25, 20, 60, 33), (70, 0, 80, 9), (5.1, 30.1, 5.3, 30.3), (5, 20, 9, 24)]
    shapes = [shapely.box(*GRID["transform"] * box[:2], *GRID["transform"] * box[2:]) for box in boxes]
    frame = geopandas.GeoDataFrame({"class": ["crop", "wood", "crop", "town", None]}, geometry=shapes, crs=GRID["crs"])
    frame.to_crs(4326).to_file(tmp_path / "a.gpkg")
    scores = kmr.evaluate(mapped.files[0], reference=tmp_path / "a.gpkg")
    found = [mapped.classes[5:12, 2:20].ravel(), mapped.classes[20:33, 25:].ravel()]
    assert_like_scikit_learn(scores, np.repeat(["crop", "wood"], list(map(len, found))), NAMES[np.concatenate(found)])
    assert [scores[key] for key in ("outside", "too_small", "unlabelled", "on_nodata")] == [1, 1, 1, 3 * 18]


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(2, 7), st.integers(2, 7), st.sampled_from([1, -40_000, 10**7]))
def test_unnamed_classes_get_the_best_one_to_one_matching(seed, classes, labels, scale):
    random = np.random.default_rng(seed)
    found = random.integers(0, classes + 1, (30, 20))
    truth = (
        np.where(random.random(found.shape) < 0.5, found * 3 % labels, random.integers(0, labels, found.shape)) * scale
    )
    scores = kmr.evaluate(found, reference=truth)
    table = metrics.cluster.contingency_matrix(truth[found > 0], found[found > 0])
    assert scores["overall_accuracy"] == pytest.approx(table[linear_sum_assignment(-table)].sum() / table.sum())
    renamed = [scores["matching"].get(f"class {value}", f"class {value}") for value in found[found > 0]]
    assert_like_scikit_learn(scores, truth[found > 0].astype(str), renamed)


def test_a_raster_on_another_grid(mapped, tmp_path):
    truth = noisy(mapped.classes).astype("uint8")
    wider = np.pad(truth, ((2, 0), (0, 3)), constant_values=2).repeat(3, axis=0).repeat(3, axis=1)
    finer = write_raster(tmp_path / "fine.tif", wider, transform=from_origin(500000, 4000060, 10, 10))
    same, scores = (kmr.evaluate(mapped, reference=each) for each in (truth, finer))
    assert scores["confusion"] == same["confusion"] and scores["outside"] == wider.size - 9 * truth.size
    where, cols, rows = calculate_default_transform(GRID["crs"], 4326, 159, 126, 500000, 3998800, 501590, 4000060)
    with rasterio.open(finer) as file:
        warped = np.zeros((rows, cols), "uint8")
        reproject(rasterio.band(file, 1), warped, dst_transform=where, dst_crs=4326, resampling=Resampling.nearest)
    path = write_raster(tmp_path / "degrees.tif", warped, transform=where, crs="EPSG:4326", nodata=0)
    assert kmr.evaluate(mapped, reference=path)["confusion"] == same["confusion"]


def test_names_are_found_without_the_sidecar_and_in_envi(mapped, scene, tmp_path, out):
    other = kmr.apply(mapped.model, scene, tmp_path / "envi", format="ENVI")
    (out / "scene_classes.tif.aux.xml").unlink()
    scores = kmr.evaluate(out / "scene_classes.tif", reference=tmp_path / "envi/scene_classes.img")
    assert scores["overall_accuracy"] == 1 - np.mean(other.classes[5:] == 6) and not scores["matching"]


def test_names_are_not_matched_for_a_better_score(mapped, tmp_path):
    _, found, _, (xs, ys) = points(mapped.classes)
    rows = (f"{x},{y},{NAMES[1 + value % 5]}" for x, y, value in zip(xs, ys, found, strict=True))
    (tmp_path / "a.csv").write_text("\n".join(["x,y,class", *rows]))
    printed = invoke("evaluate", mapped.files[0], "--reference", tmp_path / "a.csv")
    assert "overall accuracy: 0.0000" in printed.stdout and "outside the map" in printed.stderr


@pytest.mark.parametrize(
    ("text", "options", "status", "words"),
    [
        ("x,y,a,b\n500100,3999100,crop,c", [], 1, "--field one of a, b"),
        ("x,y,a\n500100,3999100,crop", ["--field", "z"], 1, "no one field 'z'"),
        ("x,y,a\n15.1,36.1,crop", [], 1, "check its CRS"),
        ("lon,lat,a\n500100,3999100,crop", [], 1, "line 2"),
        ("x,y,a\n500100,3999100,Acker", [], 1, "has the name of a label"),
        ("x,y,a\n500100,,crop", [], 1, "line 2 lacks a value"),
        ("x,y,a\n500100,3999100,crop,wet", [], 1, "more cells"),
        ("a,b\n1,2", [], 1, "needs a heading"),
        ("x,y,a\n", [], 1, "no point"),
        ("x,y,a\n500100,3999100,crop", ["--memory", "20MB"], 2, "--memory"),
        ("", ["--labels", "a.tif"], 2, "--reference"),
    ],
)
def test_bad_references(mapped, tmp_path, text, options, status, words):
    (tmp_path / "a.csv").write_text(text)
    assert_refused(invoke("evaluate", mapped.files[0], "--reference", tmp_path / "a.csv", *options), status, words)


def test_rasters_that_hold_no_classes():
    ids = np.arange(1, 2001).reshape(40, 50)
    for found, truth, words in [
        (ids, ids % 3, "over 1,000"),
        (ids % 3, ids, "over 1,000"),
        (ids % 3, ids / 7, "whole"),
    ]:
        with pytest.raises(kmr.InputError, match=words):
            kmr.evaluate(found, reference=truth)
