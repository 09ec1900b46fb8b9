"""`kmr sample`, and accuracies and areas from points."""

import csv
import json
from unittest import mock

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import from_origin
from support import GRID, assert_refused, invoke, write_raster

import kmr
from kmr.measures.accuracy import accuracy
from kmr.measures.estimates import allocate


def estimate(counts, areas):
    """`counts` has a row for each class of the map, as papers print it."""
    names = list("abcdefgh"[: len(areas)])
    return accuracy(np.transpose(counts), names, names, {n: n for n in range(len(areas))}, np.array(areas, float))


def margins(intervals):
    return [round((high - low) / 2, 2) for low, high in intervals]


def test_the_worked_example_of_olofsson_and_others_2014(tmp_path):
    counts, rows = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]], [4, 3, 64, 129]
    classes = np.repeat(np.arange(1, 5, dtype="uint8"), rows)[:, None].repeat(500, axis=1)
    path = write_raster(tmp_path / "map.tif", classes, transform=from_origin(450000, 4000000, 300, 300))
    tops, labels = np.cumsum([0, *rows]), [np.repeat(list("abcd"), own) for own in counts]
    lines = [
        f"{450150 + 300 * n},{3999850 - 300 * top},{label}"
        for top, own in zip(tops, labels, strict=False)
        for n, label in enumerate(own)
    ]
    (tmp_path / "a.csv").write_text("\n".join(["x,y,label", *lines]))
    scores = kmr.evaluate(path, reference=tmp_path / "a.csv")
    areas, intervals = scores["areas"].values(), scores["intervals"]
    assert [round(each["hectares"]) for each in areas] == [21_158, 11_686, 285_770, 581_386]
    assert [round(each["high"] - each["hectares"]) for each in areas] == [6158, 3756, 15_510, 16_282]
    assert [round(each, 2) for each in scores["users_accuracy"].values()] == [0.88, 0.73, 0.93, 0.96]
    assert [round(each, 2) for each in scores["producers_accuracy"].values()] == [0.75, 0.85, 0.93, 0.96]
    assert margins([intervals["overall_accuracy"], *intervals["users_accuracy"].values()]) == [
        0.02,
        0.07,
        0.1,
        0.04,
        0.02,
    ]
    assert margins(intervals["producers_accuracy"][name] for name in "ac") == [0.21, 0.03]
    assert scores["confusion"] == np.transpose(counts).tolist() and not scores["thin"]
    assert "565,104.5 to 597,667.8" in invoke("evaluate", path, "--reference", tmp_path / "a.csv").stdout


def test_an_interval_holds_the_truth_about_95_times_in_100():
    chances, sizes = np.array([[0.8, 0.1, 0.1], [0.05, 0.85, 0.1], [0.03, 0.07, 0.9]]), np.array([5, 35, 60]) * 10_000
    truths, random, points = (
        [*sizes @ chances, sizes @ chances.diagonal() / sizes.sum()],
        np.random.default_rng(0),
        allocate(500, sizes),
    )
    held = []
    for _ in range(600):
        scores = estimate(random.multinomial(points, chances), sizes)
        ends = [
            *((each["low"], each["high"]) for each in scores["areas"].values()),
            scores["intervals"]["overall_accuracy"],
        ]
        held.append([low <= truth <= high for truth, (low, high) in zip(truths, ends, strict=True)])
    assert np.mean(held, axis=0) == pytest.approx([0.95] * 4, abs=0.03)


def test_a_faultless_or_thin_sample_claims_no_certainty():
    scores = estimate([[30, 0], [0, 5]], [900, 100])
    assert scores["intervals"]["users_accuracy"]["a"] == pytest.approx([0.905, 1], abs=1e-3)
    assert scores["areas"]["b"]["low"] < 100 < scores["areas"]["b"]["high"] and scores["thin"] == ["b"]
    assert estimate([[99, 1], [0, 50]], [990, 10])["thin"] == estimate([[100, 0], [0, 50]], [990, 10])["thin"] == ["b"]


@given(st.lists(st.integers(1, 12).map(lambda power: 7**power // 5), min_size=1, max_size=12), st.integers(24, 3000))
def test_allocation(sizes, count):
    sizes, count = np.array(sizes), min(count, sum(sizes))
    shares = allocate(count, sizes)
    assert shares.sum() == count and (shares <= sizes).all()
    assert (shares >= np.minimum(sizes, min(50, 2 * count // 3 // len(sizes)))).all()


@pytest.fixture
def classes():
    values = np.random.default_rng(0).choice(4, (120, 100), p=[0.1, 0.75, 0.14, 0.01])
    return values.astype("uint8")


@pytest.mark.parametrize("suffix", ["csv", "gpkg"])
def test_from_a_sample_to_areas(tmp_path, classes, suffix):
    path, out = write_raster(tmp_path / "map.tif", classes), tmp_path / f"points.{suffix}"
    result = json.loads(invoke("sample", path, "-n", 300, "-o", out, "--json").stdout)
    assert [each["points"] for each in result["strata"]] == [200, 50, 50]
    assert_refused(invoke("evaluate", path, "--reference", out), 1, "no label")
    frame = geopandas.read_file(out)
    x, y, lon, lat, strata = (frame[name].astype(float).to_numpy() for name in ("x", "y", "lon", "lat", "stratum"))
    assert (classes[((4000000 - y) // 30).astype(int), ((x - 500000) // 30).astype(int)] == strata).all()
    placed = geopandas.GeoSeries(shapely.points(lon, lat), crs=4326).to_crs(GRID["crs"])
    assert placed.distance(geopandas.GeoSeries(shapely.points(x, y), crs=GRID["crs"])).max() < 0.01
    assert len(set(zip(x, y, strict=True))) == 300 and len(set(strata[:30])) == 3
    frame["label"] = [f"kind {value:.0f}" for value in strata]
    frame.to_csv(out, index=False) if suffix == "csv" else frame.to_file(out, layer="points")
    areas = kmr.evaluate(path, reference=out)["areas"]
    assert [each["hectares"] for each in areas.values()] == pytest.approx(0.09 * np.bincount(classes.ravel())[1:])
    assert_refused(invoke("sample", path, "-o", out), 1, "--overwrite")


def test_a_seed_gives_one_sample_and_every_pixel_has_its_chance(tmp_path, classes):
    path = write_raster(tmp_path / "map.tif", classes)
    with mock.patch("kmr.pipeline.map_reading._MOST_STRIP_PIXELS", 350):
        first = kmr.sample(path, n=3000, threads=3)
    assert first == kmr.sample(path, n=3000, threads=1) != kmr.sample(path, n=3000, seed=1)
    rows = [(4000000 - each["y"]) // 900 for each in first["points"]]
    assert np.bincount(np.array(rows, int)) == pytest.approx([750] * 4, rel=0.1)


def test_a_map_with_no_crs_and_a_class_with_no_point(tmp_path, classes):
    path = write_raster(tmp_path / "map.tif", classes, crs=None)
    assert "-n 90" in kmr.sample(path, tmp_path / "a.csv", n=30)["notes"][0]
    rows = [row for row in csv.DictReader((tmp_path / "a.csv").open(encoding="utf-8")) if row["stratum"] != "3"]
    (tmp_path / "b.csv").write_text("\n".join(["x,y,label", *("{x},{y},k{stratum}".format(**row) for row in rows)]))
    scores = kmr.evaluate(path, reference=tmp_path / "b.csv")
    assert scores["areas"]["k1"]["hectares"] is None and "no point lies in class 3" in " ".join(scores["notes"])
    assert "too thin" in invoke("evaluate", path, "--reference", tmp_path / "b.csv").stdout


def test_what_cannot_be_sampled(tmp_path, classes):
    path = write_raster(tmp_path / "map.tif", classes)
    assert_refused(invoke("sample", path, "-o", tmp_path / "a.shp"), 2, ".gpkg")
    for count, status in ((5, 1), (20_000, 1), (0, 2), (10**9, 2)):
        assert_refused(invoke("sample", path, "-o", tmp_path / "a.csv", "-n", count), status, "-n")
    for cube in (np.zeros_like(classes), np.arange(12_000, dtype="int32").reshape(120, 100)):
        assert_refused(invoke("sample", write_raster(path, cube), "-o", tmp_path / "a.csv"), 1, "map.tif")
    assert not (tmp_path / "a.csv").exists()
