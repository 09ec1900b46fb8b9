"""`--min-size` and `--merge`."""

from unittest import mock

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from support import SAMPLES, assert_same_maps, make_cube, small_blocks

import kmr
from kmr.engine.store import SpillingStore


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
    # Connected, in raster order, and made of whole regions.
    np.testing.assert_array_equal(merged.regions, oracle.regions(merged.regions, connectivity))
    np.testing.assert_array_equal(merged.regions == 0, plain.regions == 0)
    assert len(set(zip(plain.regions.flat, merged.regions.flat, strict=True))) == len(np.unique(plain.regions))

    structure = ndimage.generate_binary_structure(2, connectivity // 4)
    is_spared = (plain.classes == 9) & keep_rejects
    islands, island_count = ndimage.label((plain.classes > 0) & ~is_spared, structure)
    for region in range(1, merged.summary["regions"] + 1):
        inside = merged.regions == region
        assert (merged.classes[inside] == np.bincount(plain.classes[inside]).argmax()).all()
        if is_spared[inside].any():
            assert len(np.unique(plain.regions[inside])) == 1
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
    with mock.patch("kmr.method.merge.merging._MOST_MEAN_VALUES", 0 if projected else 1 << 24):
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
