"""The marking of change in plain NumPy, given how the dates agree. It shares no code with kmr."""

import numpy as np


def around(planes, valid):
    """The 3 x 3 about each pixel on a first axis. The pixel stands in for a neighbour that is not valid."""
    rows, cols = valid.shape
    wide, known = np.pad(planes, [(0, 0)] * (planes.ndim - 2) + [(1, 1)] * 2), np.pad(valid, 1)
    views = [np.s_[row : row + rows, col : col + cols] for row in range(3) for col in range(3)]
    return np.array([np.where(known[view], wide[..., *view], planes) for view in views])


def moved(cube, valid, down, right, blur_down, blur_right):
    """Three taps on each axis, with the given mean and variance."""
    taps = [
        np.linalg.solve(np.vander([-1, 0, 1], increasing=True).T, [1, mean, 0.25 + blur + mean**2])
        for mean, blur in ((down, blur_down), (right, blur_right))
    ]
    return np.tensordot(np.outer(*taps).ravel(), around(cube.astype(float), valid), 1)


def marks(before, after, valid, found):
    """The map, and where a pixel is too near a limit for float32 to settle."""
    expected = found.gains[:, None, None] * moved(after, valid, *found.misfit / 2) + found.offsets[:, None, None]
    errors = (
        moved(before, valid, *found.misfit / -2) - expected - np.tensordot(found.slopes, np.indices(valid.shape), 1)
    )
    lengths = np.linalg.norm(np.tensordot(found.whitening, errors, 1), axis=0)
    near = around(lengths, valid)
    margins = np.array([0.4 * lengths + 0.6 * near.mean(axis=0) - found.usual - 1.6, lengths - 0.42 * near.max(axis=0)])
    return valid * (1 + (margins > 0).all(axis=0)), (abs(margins) < 1e-3).any(axis=0)
