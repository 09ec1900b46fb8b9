"""`kmr change`."""

import csv
import json
from unittest import mock

import change_oracle
import numpy as np
import oracle
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st
from landscape import BARE, FOREST, SPECTRA, WATER, cleared, ground, seen
from products import S2_CLEAR, sentinel2
from rasterio.transform import from_origin
from seasons import DAYS, MASK, season, write_season
from support import assert_refused, assert_same_maps, invoke, read_map, room_for, small_blocks, write_raster

import kmr
from kmr.method.change import comparison


@pytest.fixture
def pair(tmp_path):
    before = write_raster(tmp_path / "in/farm_2020.tif", seen(ground()))
    return before, write_raster(tmp_path / "in/farm_2023.tif", seen(cleared(ground()), is_later=True))


@settings(max_examples=25)
@given(st.integers(0, 99), st.sampled_from([30, 200, 1000, 10**6]), st.sampled_from(["uint16", "float32", "float64"]))
def test_marks_follow_the_oracle(seed, block_pixels, dtype):
    random, bands, cols = np.random.default_rng(seed), 1 + seed % 4, 30 + seed % 40
    dates = seen(ground(seed)), seen(cleared(ground(seed)), is_later=True, shift=0.3)
    dates = [(each[:bands, :, :cols] + random.gamma(0.2, 900, (80, cols))).astype(dtype) for each in dates]
    hidden = random.random((2, 80, cols)) < 0.05
    masked = [
        np.ma.masked_array(each, np.broadcast_to(own, each.shape)) for each, own in zip(dates, hidden, strict=True)
    ]
    with (
        small_blocks(block_pixels),
        mock.patch.object(comparison.Comparison, "mark", autospec=True, side_effect=comparison.Comparison.mark) as mark,
        mock.patch.object(comparison, "_PIXELS_AT_ONCE", 1),
    ):
        result = kmr.change(*masked)
    expected, is_close = change_oracle.marks(*dates, ~hidden.any(axis=0), mark.call_args.args[0].agreement)
    np.testing.assert_array_equal(result.classes.clip(max=2)[~is_close], expected[~is_close])
    np.testing.assert_array_equal(result.regions, oracle.regions(result.classes))


@pytest.mark.parametrize("shift", [0, 0.5, 0.9])
def test_light_and_a_small_shift_are_not_change(shift):
    result = kmr.change(seen(ground()), seen(ground(), is_later=True, shift=shift))
    assert (result.classes[1:-1, 1:-1] == 1).all()
    np.testing.assert_allclose(result.summary["change"]["shift"], [shift, -shift], atol=0.05)
    np.testing.assert_allclose(result.summary["change"]["gains"], 1 / np.array([0.7, 0.8, 1.2, 0.75]), rtol=0.04)


def test_one_scene_twice_and_flat_scenes(out, pair):
    assert kmr.change(pair[0], pair[0], out, table=True, polygons=True, preview=True).summary["k"] == 1
    flat = np.full((2, 30, 30), 50.0)
    later = flat + 5
    later[:, 4:12, 4:12] = 90
    np.testing.assert_array_equal(kmr.change(flat, later, bands=[1, 2]).classes > 1, later[0] == 90)


@pytest.mark.parametrize("share", [0.01, 0.4])
def test_little_or_much_change_is_found(share):
    cover = ground().repeat(2, 0).repeat(2, 1)
    later = cover.copy()
    rows, cols = (round(side * share**0.5) for side in cover.shape)
    later[:rows, :cols] = np.array([BARE, BARE, WATER, FOREST])[cover[:rows, :cols]]
    marked, truth = kmr.change(seen(cover), seen(later, is_later=True, shift=0.5)).classes > 1, later != cover
    assert 2 * (marked & truth).sum() / (marked.sum() + truth.sum()) > 0.93


def test_a_coast_and_many_bands():
    cover = np.where(np.arange(96) < 72, WATER, ground())
    mixing = np.random.default_rng(0).dirichlet([0.3] * 4, 40)
    dates = (np.tensordot(mixing, each, 1) for each in (seen(cover), seen(cleared(cover), is_later=True)))
    assert ((kmr.change(*dates).classes > 1) == (cleared(cover) != cover)).mean() > 0.995


def test_the_files_and_the_kinds(pair, out):
    run = invoke("change", *pair, "-o", out, "-k", 2, "--band-stats", "--polygons", "--preview", "--json")
    summary, cover = json.loads(run.stdout), ground()
    endings = "change.tif change.tif.aux.xml classes.csv preview.png regions.csv regions.gpkg regions.tif summary.json"
    assert sorted(path.name for path in out.iterdir()) == [f"farm_2020_to_2023_{each}" for each in endings.split()]
    kinds, later = read_map(out / "farm_2020_to_2023_change.tif"), cleared(cover)
    felled, flooded = (later != cover) & (later == BARE), (later != cover) & (later == WATER)
    expected = 1 + (felled + 2 * flooded if felled.sum() >= flooded.sum() else 2 * felled + flooded)
    assert (kinds == expected).mean() > 0.995
    assert summary["change"]["hectares"] == pytest.approx(0.09 * (kinds > 1).sum())
    rows = list(csv.DictReader((out / "farm_2020_to_2023_regions.csv").open(encoding="utf-8")))
    assert len(rows) == summary["regions"] and {"mean_before_b1", "mean_after_b4", "name"} <= rows[0].keys()
    assert_refused(invoke("change", *pair, "-o", out), 1, "--overwrite")


@pytest.mark.parametrize("method", ["paper", "spatial"])
@pytest.mark.parametrize("fitted_on", [0, 1])
def test_under_a_model_the_kinds_are_pairs_of_its_classes(pair, method, fitted_on):
    model = kmr.fit(pair[fitted_on], k=4, method=method, init="kmeans++", restarts=3)
    cover, classes = [ground(), cleared(ground())][fitted_on], kmr.apply(model, pair[fitted_on]).classes
    names = {int(np.median(classes[cover == value])): name for value, name in enumerate(SPECTRA)}
    result = kmr.change(*pair, model=kmr.legend(model, name=names), min_size=10)
    found = np.array(result.legend.names)[result.classes]
    moves = np.array([[f"{old} to {new}" if old != new else "unchanged" for new in SPECTRA] for old in SPECTRA])
    assert (found == moves[ground(), cleared(ground())]).mean() > 0.99


def test_min_size_drops_small_patches_but_not_one_of_several_small_kinds():
    cover = np.tile([[WATER, FOREST], [FOREST, WATER]], (10, 10)).repeat(4, 0).repeat(4, 1)
    later = cover.copy()
    later[8:24, 8:24] = later[50:54, 50:54] = BARE
    result = kmr.change(seen(cover), seen(later, is_later=True), min_size=40)
    assert (result.classes[9:23, 9:23] > 1).all() and (result.classes[30:] == 1).all()
    assert np.bincount(result.regions.ravel())[1:].min() >= 40


def test_threads_and_memory_do_not_matter(pair):
    with small_blocks(500):
        alone = kmr.change(*pair, threads=1)
        with room_for(0):
            assert_same_maps(kmr.change(*pair, threads=3), alone)


def test_other_extents_pixel_sizes_and_masks(pair, tmp_path):
    later, truth = seen(cleared(ground()), is_later=True), cleared(ground()) != ground()
    finer = later[:, 8:, 16:].repeat(2, 1).repeat(2, 2)
    finer[:, :4] = 0
    after = write_raster(tmp_path / "fine.tif", finer, transform=from_origin(500480, 3999760, 15, 15))
    result = kmr.change(pair[0], after)
    assert result.transform == from_origin(500480, 3999760, 30, 30) and not result.classes[:2].any()
    assert ((result.classes[2:] > 1) == truth[10:, 16:]).mean() > 0.995
    kept = np.arange(96) < np.full((80, 1), 60)
    np.testing.assert_array_equal(kmr.change(*pair, mask=kept).classes > 0, kept)


def test_products_with_another_offset(tmp_path, out):
    dates = sentinel2(tmp_path, day=5), sentinel2(tmp_path, day=9, offset=0, satellite="B")
    result = kmr.change(*dates, out, preview=True)
    np.testing.assert_array_equal(result.classes, S2_CLEAR)
    np.testing.assert_allclose(*np.split(np.array(result.summary["classes"][0]["mean"]), 2))


@pytest.mark.parametrize("days", [DAYS, [f"{int(day[:2]) + 6:02}-{day[3:5]}" for day in DAYS]])
def test_two_seasons(tmp_path, out, days):
    cubes, clear = season()
    write_season(tmp_path / "2021", cubes, clear, 2021)
    cubes[:, :, 20:30, 20:35] += 2000
    write_season(tmp_path / "2022", cubes[..., :45], clear[..., :45], 2022, days)
    assert invoke("change", "--series", tmp_path / "2021", tmp_path / "2022", "--mask", MASK, "-o", out).exit_code == 0
    with rasterio.open(out / "2021_to_2022_change.tif") as file:
        marked = file.read(1) > 1
    assert marked[20:30, 20:35].mean() > 0.95 and marked.sum() < 160


def test_what_cannot_be_compared_is_named(pair, tmp_path, out):
    far = write_raster(tmp_path / "far.tif", seen(ground()), transform=from_origin(600000, 4000000, 30, 30))
    assert_refused(invoke("change", pair[0], far, "-o", out), 1, "far.tif", "no ground")
    fewer = write_raster(tmp_path / "fewer.tif", seen(ground())[:3])
    assert_refused(invoke("change", pair[0], fewer, "-o", out), 1, "fewer.tif", "3 bands")
    assert_refused(invoke("change", *pair, "--bounds", "500000 3999900 500100 4000000", "-o", out), 1, "clear pixels")
    assert_refused(invoke("change", *pair, "-k", "auto", "-o", out), 2, "-k")
    assert not list(out.glob("*"))
