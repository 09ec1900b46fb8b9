"""`--reference`: labelled pixels guide the map."""

import json
from unittest import mock

import geopandas
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import BARE, SPECTRA, ground, seen
from seasons import MASK, season, write_season
from sklearn.ensemble import ExtraTreesClassifier
from support import (
    GRID,
    SAMPLES,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    room_for,
    settled,
    small_blocks,
    write_raster,
)

import kmr
from kmr.method.spatial import learning, objects
from kmr.method.spatial.forest import vote_shares

NAMES = np.array(list(SPECTRA))


def noisy(cover, seed=0):
    """So that no pixel alone can be sure of its class."""
    return (seen(cover, seed) + np.random.default_rng(seed).normal(0, 220, (4, *cover.shape)) + 1000).astype("uint16")


def points_on(cover, each=8, seed=0):
    random = np.random.default_rng(seed)
    places = np.vstack([random.permutation(np.argwhere(cover == value))[:each] for value in np.unique(cover)])
    geometry = shapely.points(places[:, ::-1] * (30, -30) + (500015, 3999985))
    return geopandas.GeoDataFrame({"cover": NAMES[cover[*places.T]]}, geometry=geometry, crs=GRID["crs"])


def named(result):
    return np.array(result.legend.names)[result.classes]


@pytest.fixture
def farm(tmp_path):
    return write_raster(tmp_path / "in/farm.tif", noisy(ground().repeat(2, 0).repeat(2, 1)))


@pytest.fixture
def cover():
    return ground().repeat(2, 0).repeat(2, 1)


@settings(max_examples=20)
@given(st.integers(0, 99), st.integers(1, 6), st.integers(2, 5), st.integers(1, 70))
def test_votes_equal_those_of_scikit_learn(seed, features, classes, count):
    random = np.random.default_rng(seed)
    values, labels = random.normal(size=(150, features)).astype("float32"), 2 * random.integers(0, classes, 150)
    others = np.vstack([values, random.normal(size=(count, features))]).astype("float32")
    theirs = ExtraTreesClassifier(7, random_state=seed).fit(values, labels)
    votes = vote_shares(learning._grow(values, labels, 7, "sqrt", seed), others.T, 2 * classes)
    np.testing.assert_allclose(votes[theirs.classes_].T, theirs.predict_proba(others), 1e-6)


def test_points_name_a_noisy_map_and_the_model_serves_another_scene(farm, cover, tmp_path, out):
    points_on(cover).to_crs(4326).to_file(tmp_path / "points.gpkg")
    run = invoke("segment", farm, "--reference", tmp_path / "points.gpkg", "--confidence", "-o", out, "--json")
    summary = json.loads(run.stdout)
    assert {each["name"] for each in summary["classes"]} == set(NAMES) and "cross-validated accuracy" in run.stderr
    assert summary["cross_validation"]["accuracy"] > 0.8 and summary["cross_validation"]["sites"] == 32
    again = kmr.apply(out / "farm_model.json", farm, confidence=True)
    is_right = named(again) == NAMES[cover]
    assert is_right.mean() > 0.93 and again.summary["classes"] == summary["classes"]
    assert again.confidence[is_right].mean() > again.confidence[~is_right].mean()
    other = ground(5).repeat(2, 0).repeat(2, 1)
    assert (named(kmr.apply(again.model, noisy(other, 5))) == NAMES[other]).mean() > 0.92
    assert kmr.fit(farm, reference=tmp_path / "points.gpkg").digest() == again.model.digest()


def test_threads_memory_and_blocks_change_nothing(farm, cover):
    with small_blocks(3000), mock.patch.object(objects, "SIDE", 70):
        first = kmr.segment(farm, reference=points_on(cover), threads=1)
        with room_for(0):
            assert_same_maps(kmr.segment(farm, reference=points_on(cover), threads=3), first)
    assert (named(first) == NAMES[cover]).mean() > 0.9


def test_where_pixels_are_mixed_the_trees_see_the_pixel(tmp_path):
    cover = np.random.default_rng(0).integers(0, 4, (60, 60))
    result = kmr.segment(write_raster(tmp_path / "a.tif", seen(cover)), reference=points_on(cover, 15))
    assert (named(result) == NAMES[cover]).mean() > 0.995


@pytest.mark.parametrize("side", [1, 6])
def test_a_rare_class_with_three_points_is_on_the_map(tmp_path, cover, side):
    cover = np.where(cover == BARE, 1, cover)
    for corner in (20, 70, 120):
        cover[corner : corner + side, corner : corner + side] = BARE
    points = points_on(cover, 40)[:123]
    result = kmr.segment(write_raster(tmp_path / "a.tif", seen(cover)), reference=points)
    assert (named(result)[cover == BARE] == "bare").mean() > 0.9


def test_polygons_are_left_out_whole(farm, cover):
    """Labels that are drawn by lot cannot be foretold, unless a polygon's own pixels teach them."""
    corners = np.argwhere(np.ones((10, 12))) * 16 * 30
    boxes = [shapely.box(500060 + x, 3999580 - y, 500420 + x, 3999940 - y) for y, x in corners]
    frame = geopandas.GeoDataFrame(
        {"label": np.random.default_rng(7).choice(list("abcd"), 120)}, geometry=boxes, crs=GRID["crs"]
    )
    with mock.patch("kmr.pipeline.guiding.MOST_SAMPLES", 600), small_blocks(3000):
        scores = kmr.segment(farm, reference=frame).summary["cross_validation"]
    assert scores["accuracy"] < 0.45 and scores["samples"] == 600 and 110 < scores["sites"] <= 120


def test_a_raster_of_labels_and_a_season(tmp_path):
    cubes, clear = season()
    cubes[4:, :, :, 25:] += 900
    labels = np.zeros((40, 50), "uint8")
    labels[10:30:3, 5:20:7], labels[10:30:3, 30:48:7] = 4, 7
    folder = write_season(tmp_path / "season", cubes, clear)
    result = kmr.segment(folder, series=True, mask=MASK, reference=labels, unlabelled=0)
    assert (named(result) == np.where(np.arange(50) < 25, "4", "7"))[result.classes > 0].mean() > 0.95


def test_two_dates_a_legend_and_a_batch(farm, cover, tmp_path, out):
    points_on(cover).to_file(path := tmp_path / "points.gpkg")
    later = write_raster(tmp_path / "in/later.tif", noisy(cover, 1)[:, :100])
    report = json.loads(invoke("fit", farm, later, "--reference", settled(path), "-o", out / "m.json", "--json").stdout)
    assert report["cross_validation"]["sites"] == 32 < report["cross_validation"]["samples"]
    legend = kmr.legend(out / "m.json", join={("forest", "crop"): "green"}, split={"water": 2}, scene=farm)
    assert (named(kmr.apply(legend, farm, min_size=5)) == "green")[(cover == 1) | (cover == 2)].mean() > 0.95
    for status in ("done", "skipped"):
        assert set(batch(tmp_path / "in", "--reference", path, "-o", out).values()) == {status}


def test_what_cannot_guide_is_named(farm, cover, tmp_path, out):
    points, path = points_on(cover), tmp_path / "points.gpkg"
    for frame, words in [
        (points[:8], "only the label water"),
        (points.set_geometry(points.translate(1e5)), "no label"),
        (points.assign(cover=["reject", "a"] * 16), "choose another"),
    ]:
        frame.to_file(path)
        assert_refused(invoke("segment", farm, "--reference", path, "-o", out), 1, "points.gpkg", words)
    for options in (["-k", 3], ["--model", "m.json"], ["--init", "random"]):
        assert_refused(invoke("segment", farm, "--reference", path, *options, "-o", out), 2, options[0])
    points.loc[0, ["cover", "geometry"]] = "snow", shapely.Point(0, 0)
    notes = " ".join(kmr.segment(farm, reference=points[:25]).summary["notes"])
    assert "no valid pixel has the label snow" in notes and "bare cannot be cross-validated" in notes


@pytest.mark.parametrize("tests", [[(0, 0, 1, -1)], [(99, 0, -1, -2)], [(0, 0, -9, -1)], [(0, 0, 0, -1)], []])
def test_a_damaged_forest_is_refused(farm, cover, tmp_path, tests):
    model = kmr.fit(farm, reference=points_on(cover, 2)).to_dict()
    model["forest"]["object_trees"] = model["forest"]["pixel_trees"] = {
        key: [own[n] for own in tests] for n, key in enumerate(["features", "limits", "lowers", "uppers"])
    }
    (tmp_path / "m.json").write_text(json.dumps(model))
    assert_refused(invoke("segment", farm, "--model", tmp_path / "m.json", "-o", tmp_path), 1, "damaged model")


def test_tied_votes_fall_alike_in_the_fit_and_under_its_model(out):
    result = kmr.segment(SAMPLES / "farm.tif", out, reference=SAMPLES / "farm_points.csv")
    assert_same_maps(kmr.apply(out / "farm_model.json", SAMPLES / "farm.tif"), result)
