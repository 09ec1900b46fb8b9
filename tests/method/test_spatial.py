"""`--method spatial`: its steps against the oracle, its maps against known fields, and its place in the product."""

import csv
import json
from pathlib import Path
from unittest import mock

import numpy as np
import oracle
import pytest
import spatial_oracle
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage
from scipy.optimize import linear_sum_assignment
from support import (
    SAMPLES,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    make_cube,
    read_json,
    read_map,
    room_for,
    small_blocks,
    write_envi,
)

import kmr
from kmr.method.spatial import objects, smoothing
from kmr.method.spatial.mixture import Mixture

SPATIAL = {"method": "spatial"}


def make_fields(bands=8, materials=4, noise=0.02, side=24, seed=0):
    """Square fields of like brightness, under shade that varies more than they do. Returns the cube and the truth."""
    random = np.random.default_rng(seed)
    truth = (random.permutation(16) % materials).reshape(4, 4).repeat(side, axis=0).repeat(side, axis=1)
    spectra = random.uniform(0.7, 1.3, (materials, bands))
    spectra /= spectra.mean(axis=1, keepdims=True)
    lit = spectra[truth] * random.uniform(0.7, 1.3, (*truth.shape, 1)) + random.normal(0, noise, (*truth.shape, bands))
    return (lit.transpose(2, 0, 1) * 1000).clip(1).astype("int16"), truth


def accuracy(classes, truth):
    table = np.zeros((classes.max() + 1, truth.max() + 1))
    np.add.at(table, (classes, truth), 1)
    return table[linear_sum_assignment(-table)].sum() / truth.size


def holes(shape, seed=0):
    valid = np.random.default_rng(seed).random(shape) > 0.05
    valid[5:9] = False
    return valid


@pytest.mark.parametrize(("bands", "count"), [(3, None), (20, None), (20, 4)])
def test_components_equal_the_oracle(bands, count):
    cube, valid = make_cube(bands), holes((40, 50))
    found = kmr.fit(cube, mask=valid, mnf=count, **SPATIAL).classifier.spatial.smoothing
    planes, limit = spatial_oracle.components(cube, valid, count or 12)
    np.testing.assert_allclose(found.projection.apply(cube, tuple(range(bands)))[:, valid], planes[:, valid], atol=0.02)
    assert found.limit == pytest.approx(limit, rel=1e-5)


@settings(max_examples=25)
@given(
    st.integers(1, 4),
    st.integers(1, 70),
    st.integers(1, 70),
    st.sampled_from([(128, 320), (9, 21)]),
    st.integers(0, 99),
)
def test_smoothing_equals_the_oracle_wherever_it_is_cut(count, rows, cols, tile, seed):
    random = np.random.default_rng(seed)
    valid = random.random((rows, cols)) > 0.1
    planes = np.where(valid, make_cube(count, rows, cols, "int16", seed) * 3, -32768).astype("int16")
    whole = smoothing.smooth(planes, planes[:, :0], planes[:, :0], 120.0)
    np.testing.assert_allclose(whole[:, valid], spatial_oracle.smooth(planes, valid, 120.0)[:, valid], atol=0.51)
    top, bottom = sorted(random.choice(rows + 1, 2, replace=False))
    with mock.patch.object(smoothing, "TILE", tile):
        part = smoothing.smooth(planes[:, top:bottom], planes[:, :top][:, -31:], planes[:, bottom:][:, :31], 120.0)
    np.testing.assert_array_equal(part, whole[:, top:bottom])


def test_the_mixture_equals_the_oracle_and_its_nearest_center_is_the_likeliest():
    points = oracle.spectra(make_cube(4)) * 4
    points -= points.mean(axis=0)
    labels, brightening = oracle.nearest(points, points[[0, 500, 1300]])[0], np.array([90.0, 40, 10, -5])
    found, expected = Mixture.fit(points.T, labels, brightening), spatial_oracle.mixture(points, labels, brightening)
    for ours, theirs in zip((found.means, found.covariance, found.shares), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7)
    space, centers = found.as_centers(np.zeros(4))
    likeliest = spatial_oracle.log_probabilities(points, *expected).argmax(axis=1)
    np.testing.assert_array_equal(oracle.nearest(points @ space.axes.T, centers)[0], likeliest)


@pytest.mark.parametrize("pixels", [200, 10_000])
def test_the_maps_follow_from_the_model(pixels):
    cube, valid = make_cube(6, 70, 50), holes((70, 50))
    levels, find = [], objects.Tile.objects

    def spy(tile):
        finest, parents = found = find(tile)
        levels[:] = (each[finest] for each in parents)
        return found

    with small_blocks(pixels), mock.patch.object(objects.Tile, "objects", spy):
        result = kmr.segment(cube, mask=valid, reject_sigma=1.5, **SPATIAL)
    assert [np.array_equal(level > 0, valid) for level in levels] == [True] * 5
    # A component that float32 rounds the other way can tip a close call.
    assert np.mean(result.classes != spatial_oracle.apply(result.model.to_dict(), cube, valid, levels)) < 0.001
    np.testing.assert_array_equal(result.regions, oracle.regions(result.classes))
    assert result.summary["class_pixels"] == np.bincount(result.classes.ravel())[1:].tolist()
    assert result.summary["class_pixels"][-1] == sum(entry["rejects"] for entry in result.summary["classes"]) > 0
    means = np.array([cube[:, result.classes == number].mean(axis=1) for number in range(1, 6)])
    np.testing.assert_allclose(result.model.centers, means)
    assert (np.diff(means.mean(axis=1)) > 0).all()


@pytest.mark.parametrize(("bands", "noise"), [(4, 0.02), (8, 0.12), (40, 0.3)])
def test_it_finds_materials_through_shade_and_noise(bands, noise):
    cube, truth = make_fields(bands, noise=noise)
    assert accuracy(kmr.segment(cube, k=4, **SPATIAL).classes, truth) > 0.95
    assert accuracy(kmr.segment(cube, k=4).classes, truth) < 0.8


def test_a_class_may_be_several_materials():
    """Roofs and their shadows are one class, though a shadow is more like water than like a roof.

    Without the objects' step, 86% are right. With little noise a shadow is clearly distinct, and would keep apart.
    """
    random, kinds = np.random.default_rng(0), np.arange(3).repeat(48)[:, None].repeat(96, axis=1)
    materials = np.where(kinds == 2, random.choice([2, 3], kinds.shape, p=[0.6, 0.4]), kinds)
    spectra = np.array([[30, 40, 50], [60, 110, 50], [120, 110, 105], [44, 48, 58]])[materials].transpose(2, 0, 1)
    cube = spectra * random.uniform(0.8, 1.2, kinds.shape) + random.normal(0, 8, spectra.shape)
    assert accuracy(kmr.segment(cube, k=3, **SPATIAL).classes, kinds) > 0.97


def test_many_classes_share_a_scene_of_few_materials():
    random = np.random.default_rng(0)
    cube = 100 + ndimage.gaussian_filter(random.standard_t(3, (4, 150, 150)), (0, 2, 2)) * 30
    shares = np.array(kmr.segment(cube, k=20, **SPATIAL).summary["class_pixels"][:-1]) / cube[0].size
    assert shares.max() < 0.2 and np.count_nonzero(shares < 0.01) <= 5


@pytest.mark.parametrize(("shift", "is_logged"), [(0, True), (-1000, False), (-5000, False)])
def test_only_amounts_of_light_take_a_logarithm(shift, is_logged):
    cube = make_fields()[0] + shift
    assert all(kmr.fit(cube, **SPATIAL).to_dict()["spatial"]["gains"]) == is_logged
    both = kmr.fit(np.vstack([make_fields()[0], cube[:2] - 5000]), **SPATIAL).to_dict()["spatial"]["gains"]
    assert np.flatnonzero(both).tolist() == list(range(8))


def test_tiles_leave_no_trace_on_clear_fields_whatever_the_blocks():
    cube, truth = make_fields()
    with mock.patch.object(objects, "SIDE", 40), mock.patch.object(objects, "MARGIN", 7):
        with small_blocks(300):
            result = kmr.segment(cube, k=4, threads=3, **SPATIAL)
        assert_same_maps(kmr.apply(result.model, cube), result)
    assert accuracy(result.classes, truth) > 0.99


@pytest.mark.parametrize("side", [2, 5, 24])
def test_clean_patches_of_any_size_keep_their_edges(side):
    truth = np.random.default_rng(side).integers(0, 4, (12, 12)).repeat(side, axis=0).repeat(side, axis=1)
    cube = np.array([[20, 30, 90], [60, 50, 40], [90, 120, 70], [200, 180, 190]], "uint8")[truth].transpose(2, 0, 1)
    np.testing.assert_array_equal(kmr.segment(cube, k=4, **SPATIAL).classes, truth + 1)


def test_the_sample_scenes_blue_roofs_are_rejected():
    classes = kmr.segment(SAMPLES / "farm_cube.hdr", k=6, **SPATIAL).classes
    assert (classes[44:46, 88:90] == 7).all() and np.mean(classes == 7) < 0.02
    assert kmr.segment(SAMPLES / "farm_cube.hdr", k=6, reject=False, **SPATIAL).classes.max() == 6


@pytest.mark.parametrize(
    "change", [lambda x: x * 1e-9, lambda x: 10 * np.log10(x / 1e4), lambda x: x + 1e12, lambda x: x - 1000]
)
def test_units_do_not_matter(change):
    cube, truth = make_fields()
    assert accuracy(kmr.segment(change(cube.astype(float)), k=4, **SPATIAL).classes, truth) > 0.98


def test_a_declared_offset_is_taken_off_before_the_logarithm():
    cube = make_fields()[0]
    first, second = kmr.segment(cube, **SPATIAL), kmr.segment(cube + 1000, scale=1e-4, offset=-0.1, **SPATIAL)
    assert np.mean(first.classes != second.classes) < 0.002


@settings(max_examples=40)
@given(
    st.integers(1, 4), st.integers(1, 12), st.integers(1, 12), st.integers(1, 9), st.integers(1, 30), st.integers(0, 99)
)
def test_any_small_scene_is_classified(bands, rows, cols, k, levels, seed):
    cube = np.random.default_rng(seed).integers(0, levels, (bands, rows, cols)).astype("uint8")
    result = kmr.segment(cube, k=k, nodata="none", reject=False, **SPATIAL)
    assert np.unique(result.classes).tolist() == list(range(1, result.summary["k"] + 1))
    assert result.summary["k"] >= min(k, 2, len(np.unique(oracle.spectra(cube), axis=0)))
    json.dumps(result.summary, allow_nan=False)


def test_layout_threads_and_memory_change_nothing(tmp_path, many_blocks):
    cube = make_cube(7, 60, 50, "int16")
    cube[:, 8:30, :] = 0
    expected = kmr.segment(cube, threads=1, **SPATIAL)
    for interleave in ("bsq", "bil", "bip"):
        with room_for(3000):
            assert_same_maps(
                kmr.segment(write_envi(tmp_path / "a.img", cube, interleave), threads=3, **SPATIAL), expected
            )


@pytest.mark.parametrize(
    "more", [{}, {"distance": "angle"}, {"standardize": True}, {"blur_bands": 3}, {"mnf": 2}, {"init": "random"}]
)
def test_a_saved_model_gives_the_same_maps(tmp_path, scene, many_blocks, more):
    result = kmr.segment(scene, **SPATIAL, **more)
    result.model.save(tmp_path / "model.json")
    again = kmr.apply(tmp_path / "model.json", scene)
    assert_same_maps(again, result)
    assert again.model.digest() == result.model.digest() and again.summary["classes"] == result.summary["classes"]


def test_one_model_serves_other_scenes(many_blocks):
    cube, truth = make_fields()
    model = kmr.fit([cube[:, :30], cube[:, 30:60, :70]], k=4, **SPATIAL)
    assert accuracy(kmr.apply(model, cube[:, ::-1]).classes, truth[::-1]) > 0.98
    with pytest.raises(kmr.InputError, match="the model rejects"):
        kmr.apply(model, cube[::-1] * np.arange(1, 9)[:, None, None])


def test_a_fit_does_not_smooth_across_scenes(many_blocks):
    from kmr.api import fit_and_report

    scenes = [make_cube(seed=0), make_cube(seed=0)[:, ::-1] + 1]
    model, report = fit_and_report(scenes, **SPATIAL)
    assert report["class_pixels"] == sum(np.array(kmr.apply(model, s).summary["class_pixels"]) for s in scenes).tolist()


@pytest.mark.parametrize(("bands", "materials"), [(4, 3), (8, 8), (30, 12)])
def test_auto_counts_the_materials(bands, materials):
    cube = make_fields(bands, materials)[0]
    result = kmr.segment(cube, k="auto", **SPATIAL)
    assert result.summary["k"] == materials
    assert_same_maps(result, kmr.segment(cube, k=materials, **SPATIAL))


def test_given_centers_set_the_classes():
    cube, truth = make_fields()
    centers = [cube[:, truth == material].mean(axis=1) for material in range(4)]
    assert accuracy(kmr.segment(cube, centers=centers, **SPATIAL).classes, truth) > 0.99


@pytest.mark.parametrize("merging", [["--min-size", 20], ["--levels", "1,3"]])
def test_every_output_in_a_batch(tmp_path, scene, out, merging):
    options = ["--method", "spatial", "--band-stats", "--polygons", "--preview", *merging]
    assert batch(scene, "-o", out, *options) == {"scene.tif": "done"}
    assert batch(scene, "-o", out, *options) == {"scene.tif": "skipped"}
    assert batch(scene, "-o", out, *options[2:], status=1) == {"scene.tif": "other-options"}
    rows = list(csv.DictReader((out / "scene_regions.csv").open(encoding="utf-8")))
    assert [int(row["pixels"]) for row in rows] == np.bincount(read_map(out / "scene_regions.tif").ravel())[1:].tolist()


def test_each_row_of_a_sweep_is_what_segment_gives(scene, out):
    grid = ["-k", "3,4", "--seeds", 1, "--convergence", "1,5", "--blur-bands", "all,3"]
    rows = json.loads(invoke("sweep", scene, "-o", out, "--method", "spatial", *grid, "--json").stdout)["rows"]
    assert len(rows) == 16
    for row in rows:
        own = {name: row[name] for name in ("k", "init", "convergence")}
        summary = kmr.segment(scene, blur_bands=row["bands"], **own, **SPATIAL).summary
        assert all(row[name] == summary[name] for name in ("regions", "iterations", "sum_of_squares"))


@pytest.mark.parametrize("damage", [{"limit": 0}, {"gains": [1]}, {"centers": [[0]] * 5}, {"whitening": None}])
def test_a_damaged_spatial_section_is_refused(tmp_path, scene, damage):
    model = kmr.fit(scene, **SPATIAL).to_dict()
    (tmp_path / "m.json").write_text(json.dumps(model | {"spatial": model["spatial"] | damage}))
    assert_refused(invoke("segment", scene, "--model", tmp_path / "m.json", "-o", tmp_path), 1, "damaged model")


@pytest.mark.parametrize(
    "damage", [{"weights": [[0] * 5]}, {"is_open": [1]}, {"coordinates": {"origin": [0] * 6, "axes": [[1] * 6] * 5}}]
)
def test_a_damaged_voting_section_is_refused(tmp_path, scene, damage):
    model = kmr.fit(scene, **SPATIAL).to_dict()
    (tmp_path / "m.json").write_text(json.dumps(model | {"voting": model["voting"] | damage}))
    assert_refused(invoke("segment", scene, "--model", tmp_path / "m.json", "-o", tmp_path), 1, "damaged model")


def test_its_limit_on_classes(scene, out):
    assert_refused(invoke("segment", scene, "--method", "spatial", "-k", 251, "-o", out), 2, "250")


@pytest.mark.parametrize(
    ("name", "counts"),
    [("spatial", [1139, 3324, 3811, 4245, 3558, 288, 19]), ("mnf", [1137, 3331, 3802, 4237, 3553, 288, 36])],
)
def test_format_3_models_still_open(name, counts):
    """As first written. Never regenerate them."""
    stored = Path(__file__).parents[1] / f"stored/farm_{name}_model_3.json"
    assert json.loads(kmr.Model.load(stored).to_bytes())[name] == read_json(stored)[name]
    assert kmr.apply(stored, SAMPLES / "farm.tif").summary["class_pixels"] == counts


@pytest.mark.parametrize(
    ("name", "counts"),
    [("voting", [1139, 3324, 3811, 4245, 3558, 288, 19]), ("forest", [1145, 3338, 3808, 4235, 3538, 320, 0])],
)
def test_format_7_models_still_open(name, counts):
    """As first written. Never regenerate them."""
    stored = Path(__file__).parents[1] / f"stored/farm_{name}_model_7.json"
    assert json.loads(kmr.Model.load(stored).to_bytes())[name] == read_json(stored)[name]
    assert kmr.apply(stored, SAMPLES / "farm.tif").summary["class_pixels"] == counts
