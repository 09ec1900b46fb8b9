"""Four kinds of ground on two dates, in unlike light."""

import numpy as np
from scipy import ndimage

SPECTRA = {
    "water": (40, 35, 25, 12),
    "forest": (35, 50, 35, 150),
    "crop": (45, 80, 55, 210),
    "bare": (120, 135, 150, 160),
}
WATER, FOREST, CROP, BARE = range(4)


def ground(seed=0):
    return np.random.default_rng(seed).integers(0, 4, (10, 12)).repeat(8, 0).repeat(8, 1)


def seen(cover, seed=0, is_later=False, shift=0):
    """A later date has other gains, and haze that thickens to the east."""
    cube = np.array(list(SPECTRA.values()), float)[cover].transpose(2, 0, 1) * 10
    cube = ndimage.shift(cube, (0, shift, -shift), order=1, mode="nearest")
    if is_later:
        haze = np.array([500, 300, 200, 50])[:, None, None] * np.linspace(0.9, 1.1, cover.shape[1])
        cube = cube * np.array([0.7, 0.8, 1.2, 0.75])[:, None, None] + haze
    return (cube + np.random.default_rng(seed + is_later).normal(0, 15, cube.shape)).astype("uint16")


def cleared(cover):
    """In the north forest becomes bare, and in the south-west crop is flooded."""
    later = cover.copy()
    later[:24][cover[:24] == FOREST] = BARE
    later[56:, :48][cover[56:, :48] == CROP] = WATER
    return later
