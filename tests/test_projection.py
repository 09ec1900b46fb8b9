"""Projections, and `--mnf`."""

import numpy as np
import pytest
from support import make_cube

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
