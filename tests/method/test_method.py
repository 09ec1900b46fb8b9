"""Steps 1 to 5 against the oracle."""

from pathlib import Path
from unittest import mock

import numpy as np
import oracle
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from support import assert_same_maps, make_cube, make_mixtures, sketching, small_blocks

import kmr
from kmr.method.nearest.screen import Centers
from kmr.method.preprocess import Features

DTYPES = ["uint8", "int8", "uint16", "int16", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64"]


def interleaved(cube, layout):
    axes = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[layout]
    return np.ascontiguousarray(cube.transpose(axes)).transpose(np.argsort(axes))


def assert_matches_oracle(cube, centers=None, k=5, preprocessing=None, bands=None, **stopping):
    pixels = oracle.preprocess(oracle.spectra(cube), **preprocessing or {})
    expected = oracle.classify(pixels, oracle.informed(pixels, k) if centers is None else centers, **stopping)
    if stopping.get("reject_sigma", 0) is None:
        stopping |= {"reject_sigma": 3, "reject": False}
    start = {"k": k} if centers is None else {"centers": centers}
    result = kmr.segment(cube, nodata="none", bands=bands, **start, **stopping, **preprocessing or {})
    np.testing.assert_array_equal(result.classes.ravel(), expected.classes)
    assert (result.summary["iterations"], result.summary["converged"]) == (expected.iterations, expected.converged)
    assert result.summary["sum_of_squares"] == pytest.approx(expected.sum_of_squares, rel=1e-6)
    return result


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(dtype):
    for layout in ("bsq", "bil", "bip"):
        result = assert_matches_oracle(interleaved(make_cube(11, dtype=dtype), layout))
    assert result.summary["class_pixels"][-1] > 0


@given(
    bands=st.integers(1, 40),
    rows=st.integers(5, 30),
    cols=st.integers(1, 70),
    k=st.integers(1, 12),
    seed=st.integers(0, 999),
    dtype=st.sampled_from(["uint8", "int16", "float32", "float64"]),
    layout=st.sampled_from(["bsq", "bil", "bip"]),
    convergence=st.sampled_from([0, 0.5, 2, 100]),
    max_iter=st.sampled_from([1, 2, 50]),
    reject_sigma=st.sampled_from([None, 1.5, 3]),
)
def test_any_shape_and_setting(bands, rows, cols, k, seed, dtype, layout, **stopping):
    try:
        with small_blocks():
            assert_matches_oracle(interleaved(make_cube(bands, rows, cols, dtype, seed), layout), k=k, **stopping)
    except oracle.EmptyClass:
        assume(False)


@given(seed=st.integers(0, 9999), bands=st.integers(1, 3), k=st.integers(2, 4))
def test_ties_go_to_the_lower_class(seed, bands, k):
    random = np.random.default_rng(seed)
    cube = random.integers(0, 5, (bands, 6, 8)).astype("uint8")
    centers = random.integers(0, 5, (k, bands)).astype(float)
    try:
        result = assert_matches_oracle(cube, centers, max_iter=2, reject_sigma=None)
    except oracle.EmptyClass:
        assume(False)
    assert_same_maps(kmr.apply(result.model, cube), result)


def test_a_pixel_exactly_on_the_reject_radius_stays():
    cube = np.array([[[9, 10, 11]]], "uint8")
    assert kmr.segment(cube, k=1, reject_sigma=1).classes.tolist() == [[1, 1, 1]]
    assert kmr.segment(cube, k=1, reject_sigma=0.999).classes.tolist() == [[2, 1, 2]]


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [
        ("float32", 1, 1e7),
        ("int32", 1, 2e9),
        ("float64", 1e-3, 1e9),
        ("uint16", 1, 65400),
        ("int16", 540, -32700),
        ("float32", 2e36, 0),
        ("float32", 1e-35, 0),
        ("float64", 1e120, 0),
        ("float64", 1e-120, 0),
    ],
)
def test_large_offsets_and_extreme_values(dtype, scale, offset):
    assert_matches_oracle((make_cube(dtype="float64") * scale + offset).astype(dtype), convergence=0)


@pytest.mark.parametrize("spike", [1e12, 3e38])
@pytest.mark.parametrize("where", [(0, 0), (17, 23)])
def test_a_spike_leaves_no_trace_in_the_class_that_it_passed_through(spike, where):
    cube = make_cube(dtype="float32")
    centers = oracle.informed(oracle.spectra(cube), 5)
    cube[(slice(None), *where)] = spike
    assert assert_matches_oracle(cube, centers, max_iter=1).classes[where] == 6


def test_values_beyond_float64_are_refused():
    with pytest.raises(kmr.InputError, match="too large"):
        kmr.segment(make_cube(dtype="float64") * 1e200)


def test_a_thousand_bands_and_a_thousand_classes():
    assert_matches_oracle(make_cube(1100, 12, 15))
    cube = make_cube(4, 80, 90, "float32")
    result = assert_matches_oracle(cube, oracle.spectra(cube)[:1000], max_iter=3)
    assert result.classes.dtype == np.uint16


@pytest.mark.parametrize("layout", ["bsq", "bip"])
def test_screening_on_axes_equals_the_plain_search(layout):
    random = np.random.default_rng(1)
    cube = (random.random((60, 70, 4)) @ random.random((4, 150)) * 900 + random.normal(0, 4, (60, 70, 150))).T
    cube[:, 5, 5] = random.random(150) * 3000
    cube = interleaved(cube.astype("int16"), layout)
    result = assert_matches_oracle(cube, oracle.spectra(cube)[:60], reject_sigma=1.5)
    assert Centers(result.model.centers).screen(np.dtype("float32")).record.axes


@pytest.mark.parametrize(
    "preprocessing",
    [
        {"blur_bands": 4},
        {"standardize": True},
        {"distance": "angle"},
        {"blur_bands": 3, "standardize": True, "distance": "angle"},
    ],
)
def test_preprocessing(preprocessing):
    cube = make_cube(14)
    cube[2] = 7
    with small_blocks():
        result = assert_matches_oracle(interleaved(cube, "bip"), k=3, preprocessing=preprocessing, bands="1-14")
        assert_same_maps(kmr.apply(result.model, cube), result)


@pytest.mark.parametrize("layout", ["bsq", "bip"])
def test_band_selection_keeps_the_order_given(layout):
    cube = interleaved(make_cube(20), layout)
    result = kmr.segment(cube, bands="18,3..5,9-10")
    assert result.summary["bands_used"] == [18, 3, 4, 5, 9, 10]
    np.testing.assert_array_equal(result.classes, oracle.class_map(cube[[17, 2, 3, 4, 8, 9]]))


@pytest.mark.parametrize("clip", [0, 0.5, 10])
def test_informed_centers(cube, clip):
    found = kmr.segment(cube, init_clip=clip).summary["initial_centers"]
    np.testing.assert_array_equal(found, oracle.informed(oracle.spectra(cube), 5, clip))


@pytest.mark.parametrize("init", ["random", "kmeans++"])
def test_drawn_centers_are_distinct_pixels_that_follow_the_seed(cube, init):
    cube[:, :35] = 9
    first, again, other = (kmr.segment(cube, init=init, seed=seed).summary["initial_centers"] for seed in (1, 1, 2))
    assert first == again != other
    assert len({tuple(center) for center in first} & set(map(tuple, oracle.spectra(cube).tolist()))) == 5


def test_restarts_keep_the_least_sum_of_squares(cube):
    results = [kmr.segment(cube, k=12, init="random", seed=1, restarts=restarts) for restarts in (1, 3, 8)]
    sums = [result.summary["sum_of_squares"] for result in results]
    assert sums[0] >= sums[1] >= sums[2] and sums[0] > sums[2]
    assert_same_maps(kmr.segment(cube, centers=results[2].summary["initial_centers"]), results[2])


def test_a_large_scene_is_seeded_from_all_over_it():
    cube = make_cube(3, 600, 500, "float32")
    cube[:, :300] += 200
    cube[:, :40] = np.nan
    valid = np.isfinite(cube[0])
    result = kmr.segment(cube, k=2)
    np.testing.assert_allclose(
        result.summary["initial_centers"], oracle.informed(oracle.spectra(cube, valid), 2), rtol=0.02
    )
    expected = oracle.classify(oracle.spectra(cube, valid), np.array(result.summary["initial_centers"]))
    np.testing.assert_array_equal(result.classes[valid], expected.classes)


@given(
    seed=st.integers(0, 999),
    distinct=st.integers(1, 9),
    k=st.integers(1, 9),
    init=st.sampled_from(["informed", "random", "kmeans++"]),
)
def test_as_many_classes_as_the_spectra_allow_even_with_equal_energies(seed, distinct, k, init):
    picks = np.random.default_rng(seed).permutation(np.append(np.arange(distinct).repeat(3), [0] * (60 - 3 * distinct)))
    cube = np.array([0.1 + picks, 20.1 - picks]).reshape(2, 6, 10)
    summary = kmr.segment(cube, k=k, init=init).summary
    assert len(summary["class_pixels"]) == min(k, distinct) + 1
    assert all(summary["class_pixels"][:-1])
    assert any("distinct spectra" in note for note in summary["notes"]) == (distinct < k)


def test_given_centers_that_win_no_pixel_are_repaired(cube):
    assert all(kmr.segment(cube, centers=[[50] * 6, [50] * 6, [9000] * 6]).summary["class_pixels"][:3])


@pytest.mark.parametrize("blobs", [2, 4, 7])
def test_auto_finds_well_separated_materials(blobs):
    random = np.random.default_rng(blobs)
    cube = (random.random((blobs, 8)) * 1000)[random.integers(0, blobs, (40, 40))] + random.normal(100, 5, (40, 40, 8))
    assert kmr.segment(cube.T, k="auto").model.k == blobs


REAL_SCENES = Path(__file__).parents[3] / "shared/data/scenes"


@pytest.mark.skipif(not REAL_SCENES.exists(), reason="the reference scenes are not distributed with kmr")
@pytest.mark.parametrize(
    ("name", "iterations", "pixels", "regions"),
    [
        ("indian_pines/indian_pines.hdr", 8, [1849, 6247, 5089, 5157, 2662, 21], (802, 551)),
        ("jasper_ridge/jasper_ridge.hdr", 3, [3285, 424, 2113, 2410, 1661, 107], (443, 256)),
        ("abu_urban2/abu_urban2.tif", 4, [1776, 6292, 1722, 159, 25, 26], (244, 143)),
        ("aviris_224/aviris_224.hdr", 9, [314, 3295, 2240, 1298, 952, 1], (996, 516)),
        ("landsat7_olinda/L7_ETMs.tif", 6, [20006, 36524, 35757, 27669, 2504, 388], (7460, 4065)),
    ],
)
def test_known_answers(name, iterations, pixels, regions):
    for connectivity, count in zip((4, 8), regions, strict=True):
        summary = kmr.segment(REAL_SCENES / name, connectivity=connectivity).summary
        assert (summary["iterations"], summary["class_pixels"], summary["regions"]) == (iterations, pixels, count)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset", "layout", "k", "preprocessing"),
    [
        ("int16", 900, 0, "bsq", 3, None),
        ("int16", 900, 0, "bil", 25, None),
        ("float32", 1e-3, 0, "bip", 6, None),
        ("float32", 900, 1e6, "bsq", 6, None),
        ("float64", 1, 1e3, "bip", 6, None),
        ("uint16", 900, 50, "bip", 6, {"standardize": True}),
        ("uint16", 900, 50, "bil", 6, {"distance": "angle"}),
    ],
)
def test_sketches_leave_settled_pixels_unread_and_change_nothing(dtype, scale, offset, layout, k, preprocessing):
    cube = interleaved((make_mixtures(rows=61, cols=70, seed=k) * scale + offset).astype(dtype), layout)
    with small_blocks(1000):
        plain = kmr.segment(cube, k=k, convergence=0.1, nodata="none", **preprocessing or {})
        spy = mock.patch.object(Features, "cube_at", autospec=True, side_effect=Features.cube_at)
        with sketching(), spy as picked:
            centers = None if k < 25 else np.array(plain.summary["initial_centers"])
            result = assert_matches_oracle(cube, centers, k, preprocessing, convergence=0.1)
    assert result.model.digest() == plain.model.digest()
    assert picked.call_count > 2 * result.summary["iterations"]


@pytest.mark.parametrize(
    "settings", [{"init": "random"}, {"init": "kmeans++", "seed": 3}, {"centers": np.full((6, 6), 500.0)}]
)
def test_draws_do_not_depend_on_how_finely_a_scene_is_cut(settings):
    cube = make_cube(rows=64)
    cube[:, 20:31] = 0
    with small_blocks(1000):
        coarse = kmr.segment(cube, **settings)
        with mock.patch.multiple("kmr.engine.blocks", _SMALL_SCENE_VALUES=0, _LEAST_BLOCK_VALUES=900):
            assert_same_maps(kmr.segment(cube, **settings), coarse)
