"""`--min-size` and `--merge`."""

from unittest import mock

import merge_oracle
import numpy as np
import oracle
import pytest
import rasterio
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import from_origin
from scipy import ndimage
from support import (
    SAMPLES,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    make_cube,
    read_map,
    room_for,
    small_blocks,
    write_raster,
)

import kmr
from kmr import kernels
from kmr.engine.store import SpillingStore


def is_nested(fine, coarse):
    return len(set(zip(fine.flat, coarse.flat, strict=True))) == len(np.unique(fine))


@given(
    seed=st.integers(0, 999),
    merging=st.sampled_from(
        [
            {"min_size": 2},
            {"min_size": 11},
            {"min_size": 9999},
            {"merge": "auto"},
            {"merge": 7},
            {"merge": 150},
            {"merge": "auto", "min_size": 5},
        ]
    ),
    connectivity=st.sampled_from([4, 8]),
    keep_rejects=st.booleans(),
    holes=st.sampled_from([0, 0.35]),
    block=st.sampled_from([1, 200, 9999]),
)
def test_what_every_merge_promises(seed, merging, connectivity, keep_rejects, holes, block):
    cube = make_cube(3, 30, 40, "float32", seed)
    cube[:, np.random.default_rng(seed).random((30, 40)) < holes] = np.nan
    with small_blocks(block):
        plain = kmr.segment(cube, k=8, connectivity=connectivity)
        merged = kmr.segment(cube, k=8, connectivity=connectivity, keep_rejects=keep_rejects, **merging)
    # Connected, in raster order, and but for `auto` made of whole regions.
    np.testing.assert_array_equal(merged.regions, oracle.regions(merged.regions, connectivity))
    np.testing.assert_array_equal(merged.regions == 0, plain.regions == 0)
    assert merging.get("merge") == "auto" or is_nested(plain.regions, merged.regions)

    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    is_spared = (plain.classes == 9) & keep_rejects
    islands, island_count = ndimage.label((plain.classes > 0) & ~is_spared, structure)
    for region in range(1, merged.summary["regions"] + 1):
        inside = merged.regions == region
        assert (merged.classes[inside] == np.bincount(plain.classes[inside]).argmax()).all()
        if is_spared[inside].any():
            assert np.array_equal(inside, plain.regions == plain.regions[inside][0])
        elif inside.sum() < merging.get("min_size", 1):
            assert (islands == islands[inside][0]).sum() == inside.sum()
    if isinstance(merging.get("merge"), int):
        least = island_count + len(np.unique(plain.regions[is_spared]))
        assert merged.summary["regions"] == max(least, min(merging["merge"], plain.summary["regions"]))


@pytest.mark.parametrize(("speck", "joins"), [(45, 0), (55, 9)])
@pytest.mark.parametrize("projected", [False, True])
def test_a_speck_joins_its_spectrally_nearest_neighbour_not_its_largest(speck, joins, projected):
    image = np.repeat([[10] * 7 + [90] * 3], 8, axis=0)
    image[4, 6] = speck
    cube = (1e6 + image * np.ones((20, 1, 1))).astype("float32")
    with mock.patch("kmr.method.merge.small._MOST_MEAN_VALUES", 0 if projected else 1 << 24):
        regions = kmr.segment(cube, k=3, init="kmeans++", min_size=2).regions
    assert regions.max() == 2 and regions[4, 6] == regions[0, joins]


@pytest.mark.parametrize("scene", ["farm.tif", "farm_cube.hdr"])
def test_auto_finds_the_fields_of_the_sample(scene):
    plain, merged = (kmr.segment(SAMPLES / scene, k=11, **options) for options in ({}, {"merge": "auto"}))
    edges = SAMPLES / "farm_edges.tif"
    assert kmr.disparity(merged.regions, edges) < 0.6 * kmr.disparity(plain.regions, edges)
    assert_same_maps(kmr.apply(plain.model, SAMPLES / scene, merge="auto"), merged)


def test_auto_ignores_units_and_follows_its_scale():
    cube = make_cube(3, 80, 90, "float64")
    merged = kmr.segment(cube, merge="auto")
    assert_same_maps(kmr.segment(cube * 2.0**-60, merge="auto"), merged)
    finer, coarser = (kmr.segment(cube, merge="auto", merge_scale=scale).summary["regions"] for scale in (0.05, 20))
    assert finer > merged.summary["regions"] > coarser


@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 1, 40), (3, 40, 1)])
def test_degenerate_scenes(shape, recwarn):
    assert kmr.segment(np.ones(shape), merge="auto").summary["regions"] == 1
    assert kmr.segment(make_cube(*shape), merge=1).summary["regions"] == 1
    assert not recwarn


def test_a_graph_that_cannot_fit_is_refused(cube):
    tight = mock.patch("kmr.pipeline.job.SpillingStore", lambda limit, *_: SpillingStore(limit, 0, 2000))
    with tight, pytest.raises(kmr.UsageError, match=r"merging \d+ regions needs --memory"):
        kmr.segment(cube, min_size=5)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("scale", [0.5, 1, 4])
def test_auto_equals_the_plain_oracle(seed, scale):
    cube = make_cube(5, 30, 44, "float64", seed)
    cube[:, 8 : 8 + 2 * seed, 10:21] = np.nan
    result = kmr.segment(cube, merge="auto", merge_scale=scale)
    np.testing.assert_array_equal(result.regions, merge_oracle.merge_auto(cube, result.model.centers, scale))


def patchwork(width, rows=120, cols=120):
    """Square fields with noise, and their labels."""
    random = np.random.default_rng(width)
    fields = np.arange(rows * cols // width**2).reshape(rows // width, -1).repeat(width, 0).repeat(width, 1)
    return random.uniform(20, 200, (4, fields.max() + 1))[:, fields] + random.normal(0, 3, (4, rows, cols)), fields + 1


@pytest.mark.parametrize("width", [5, 12, 40])
@pytest.mark.parametrize("block", [1300, 99999])
def test_auto_finds_fields_of_any_width_whatever_the_band_count(width, block):
    cube, fields = patchwork(width)
    with small_blocks(block):
        few, many = (kmr.segment(each, merge="auto").regions for each in (cube, cube.repeat(16, axis=0)))
    assert kmr.evaluate(few, labels=fields)["objects_found"] > 0.9
    assert kmr.evaluate(many, labels=few)["covering"] > 0.99


def test_auto_hardly_depends_on_the_area_in_view():
    cube = patchwork(20, 240, 600)[0]
    whole, part = (kmr.segment(each, merge="auto").regions for each in (cube, cube[:, :100, :120]))
    assert kmr.evaluate(part, labels=whole[:100, :120])["covering"] > 0.95


def test_threads_and_memory_change_nothing(scene):
    with small_blocks():
        expected = kmr.segment(scene, merge="auto", threads=1)
        with room_for(9000):
            assert_same_maps(kmr.segment(scene, merge="auto", threads=3), expected)


@pytest.mark.parametrize("options", [{}, {"min_size": 9, "keep_rejects": True}, {"format": "COG"}, {"format": "ENVI"}])
def test_levels_nest_and_the_table_has_the_parents(scene, out, options):
    with small_blocks(600):
        result = kmr.segment(scene, out, levels="3,0.3,1", table=True, polygons=True, **options)
        alone = [kmr.segment(scene, merge="auto", merge_scale=scale, **options).regions for scale in (0.3, 1, 3)]
    with rasterio.open(out / "scene_levels.tif") as file:
        levels = file.read()
        assert (file.nodata, file.transform, file.descriptions[2]) == (0, result.transform, "region at merge scale 3")
    assert is_nested(*levels[:2]) and is_nested(*levels[1:]) and levels[0].max() > levels[1].max() > levels[2].max()
    count = 1 if "min_size" in options else 3
    np.testing.assert_array_equal([result.regions, *levels[:count]], [alone[0], *alone[:count]])
    table = np.genfromtxt(out / "scene_regions.csv", delimiter=",", names=True)
    np.testing.assert_array_equal([table[name][result.regions - 1] for name in ("parent", "level_3")], levels[1:])


def test_a_batch_knows_its_levels(scene):
    command = scene.parent, "-o", scene.parent, "--levels", "1,2"
    assert [batch(*command), batch(*command)] == [{"scene.tif": "done"}, {"scene.tif": "skipped"}]
    assert_refused(invoke("segment", scene, "--levels", "1,2", "--merge", 4), 2, "--levels")


@pytest.mark.parametrize(
    ("area", "grid", "pixels"),
    [
        ("0.9ha", {}, 10),
        ("9001 m2", {}, 11),
        ("0.009KM²", {}, 10),
        ("0.1ha", {"crs": "EPSG:2263"}, 12),  # In feet.
        ("6ha", {"crs": "EPSG:4326", "transform": from_origin(10, 60, 0.001, 0.001)}, 10),
    ],
)
def test_min_size_on_the_ground(tmp_path, cube, out, area, grid, pixels):
    assert (
        invoke("segment", write_raster(tmp_path / "a.tif", cube, **grid), "--min-size", area, "-o", out).exit_code == 0
    )
    np.testing.assert_array_equal(read_map(out / "a_regions.tif"), kmr.segment(cube, min_size=pixels).regions)
    with pytest.raises(kmr.InputError, match="no CRS"):
        kmr.segment(cube, min_size=area)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "options", [{"merge": "auto", "min_size": 9}, {"merge": 12, "keep_rejects": True}, {"merge": 30, "connectivity": 8}]
)
def test_a_graph_in_parts_merges_as_the_whole_graph_does(seed, options):
    cube = make_cube(4, 150, 60, "float64", seed)
    cube[:, 40:52, 10 * seed :] = np.nan
    spy = mock.patch.object(kernels, "take_shared", wraps=kernels.take_shared)
    with small_blocks(500):
        whole = kmr.segment(cube, threads=1, **options)
        with mock.patch("kmr.method.merge.seeds._PART_CONTACTS", 150), spy as in_parts:
            assert_same_maps(kmr.segment(cube, threads=4, **options), whole)
    assert in_parts.call_count > 10
