"""Projections, and `--mnf`."""

import numpy as np
import oracle
import pytest
from support import assert_same_maps, make_cube

import kmr
from kmr.method.linear import Linear
from kmr.method.projection import Projection


@pytest.mark.parametrize("axes", [1, 3, 4, 7])
@pytest.mark.parametrize("dtype", ["uint8", "float32", "float64"])
@pytest.mark.parametrize("is_interleaved", [False, True])
def test_log_spectra_are_projected_as_numpy_does(axes, dtype, is_interleaved):
    random, cube = np.random.default_rng(axes), make_cube(9, 13, 45, dtype)
    cube = np.ascontiguousarray(cube.transpose(1, 2, 0)).transpose(2, 0, 1) if is_interleaved else cube
    origin, weights, gains = random.normal(size=9), random.normal(size=(axes, 9)), 10.0 ** np.arange(-3, 6)
    found = Projection(origin, weights, Linear.of(gains, [0.15] * 9)).apply(cube, tuple(range(9)), np.float32)
    logs = np.log(np.maximum(cube.T * gains + 0.15, 0.2))
    np.testing.assert_allclose(found, ((logs - origin) @ weights.T).T, atol=2e-5)


@pytest.mark.parametrize("settings", [{}, {"blur_bands": 5}, {"standardize": True}])
def test_mnf_equals_the_oracle(settings):
    cube, valid = make_cube(12), np.random.default_rng(0).random((40, 50)) > 0.1
    prepared = oracle.preprocess(oracle.spectra(cube), **settings).T.reshape(-1, 40, 50)
    pixels = oracle.mnf(prepared, valid, 3)
    result = kmr.segment(cube, mnf=3, mask=valid, **settings)
    np.testing.assert_array_equal(result.classes[valid], oracle.classify(pixels, oracle.informed(pixels, 5)).classes)
    assert result.model.centers.shape == (5, 3)


def test_mnf_sees_through_a_noisy_band():
    random = np.random.default_rng(0)
    truth = np.arange(60)[:, None] // 20 + np.zeros(50, int)
    cube = np.array([truth + random.normal(0, spread, truth.shape) for spread in (0.05, 40, 0.1)])
    np.testing.assert_array_equal(kmr.segment(cube, k=3, mnf=1, reject=False).classes, truth + 1)


def test_mnf_keeps_no_more_components_than_vary(cube):
    assert kmr.segment(np.concatenate([cube[:2], cube[:2] * 2]), mnf=10).model.centers.shape == (5, 2)
    assert kmr.segment(np.full((3, 1, 1), 7), mnf=2).classes.tolist() == [[1]]


@pytest.mark.parametrize("settings", [{}, {"distance": "angle"}])
def test_a_saved_mnf_model_gives_the_same_maps(cube, tmp_path, many_blocks, settings):
    result = kmr.segment(cube, mnf=2, **settings)
    result.model.save(tmp_path / "model.json")
    assert_same_maps(kmr.apply(tmp_path / "model.json", cube), result)


def test_mnf_states_its_limit():
    with pytest.raises(kmr.InputError, match="2,000 bands"):
        kmr.segment(np.random.default_rng(0).random((2001, 3, 3)), mnf=2)
