"""Cloudy seasons for tests."""

import numpy as np
from support import make_cube, write_raster

DAYS = ["01-05", "01-20", "01-28", "02-11", "04-02", "04-17", "05-30", "06-01"]
MONTHS = [int(day[:2]) - 1 for day in DAYS]
MASK = "{dir}/{stem}_clear.tif"


def season(seed=0, dates=8, bands=4, dtype="uint16"):
    random, ground = np.random.default_rng(seed), make_cube(bands, dtype="float64") * 20
    cubes = ground * random.uniform(0.9, 1.1, (dates, bands, 1, 1)) + random.integers(0, 40, (dates, *ground.shape))
    clear = random.random((dates, 8, 10)).repeat(5, axis=1).repeat(5, axis=2) > 0.4
    clear[:, :3, :4] = False
    return cubes.astype(dtype), clear


def write_season(folder, cubes, clear, year=2022, days=DAYS, **profile):
    for day, cube, own in zip(days, cubes, clear, strict=True):
        write_raster(folder / f"s_{year}-{day}.tif", np.where(own, cube, 9000).astype(cube.dtype), **profile)
        write_raster(folder / f"s_{year}-{day}_clear.tif", own.astype("uint8"))
    return folder
