"""Benchmark scenes of any size: patchworks of real ones, since noise and clean blobs both mislead."""

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import rasterio
from harness import HERE, IS_TINY
from rasterio.transform import from_origin

SOURCES = {
    "pines": ["indian_pines/*.bsq"],
    "aviris": ["aviris_224/*.dat"],
    "hyper": ["indian_pines/*.bsq", "jasper_ridge/*.bil", "abu_urban2/abu_urban2.tif", "aviris_224/*.dat"],
    "olinda": ["landsat7_olinda/*.tif"],
    "multi": ["landsat7_olinda/*.tif", "naip/*.tif", "muufl_gulfport/*.bip", "jasper_ridge/*.bil"],
}
FORMATS = {
    "bsq": {"driver": "ENVI", "interleave": "bsq"},
    "bil": {"driver": "ENVI", "interleave": "bil"},
    "bip": {"driver": "ENVI", "interleave": "bip"},
    "tif": {"driver": "GTiff"},
    "tiled": {"driver": "GTiff", "tiled": True},
    "deflate": {"driver": "GTiff", "tiled": True, "compress": "deflate", "zlevel": 1, "num_threads": "all_cpus"},
    "lzw-band": {"driver": "GTiff", "interleave": "band", "compress": "lzw", "blockysize": 64},
}
_FULL_SCALE = {"uint8": 250, "int16": 9000, "float32": 1.0}
_NODATA = {"uint8": 0, "int16": -9999, "float32": -9999}


@dataclass(frozen=True)
class Recipe:
    source: str
    rows: int
    cols: int
    bands: int
    dtype: str
    format: str
    nodata: bool = False
    seed: int = 0

    def __post_init__(self):
        for side in ("rows", "cols") if IS_TINY else ():
            object.__setattr__(self, side, min(getattr(self, side), 300))

    @property
    def nbytes(self):
        return self.rows * self.cols * self.bands * np.dtype(self.dtype).itemsize

    def __str__(self):
        return f"{self.rows} x {self.cols} x {self.bands} {self.dtype} {self.format}" + ", nodata" * self.nodata

    def build(self, data: Path, folder: Path) -> Path:
        """Write the scene into `folder`, unless it is there. `data` holds the real scenes."""
        suffix = "img" if FORMATS[self.format]["driver"] == "ENVI" else "tif"
        path = folder / f"{'-'.join(map(str, vars(self).values()))}.{suffix}"
        if path.exists():
            return path
        folder.mkdir(parents=True, exist_ok=True)
        profile = {"width": self.cols, "height": self.rows, "count": self.bands, "dtype": self.dtype}
        profile |= {"crs": "EPSG:32633", "transform": from_origin(3e5, 6e6, 30, 30)}
        profile |= {"nodata": _NODATA[self.dtype]} if self.nodata else {}
        profile |= {"bigtiff": "if_safer", "photometric": "minisblack"} if suffix == "tif" else {}
        patches, random = _patches(data, self.source, self.bands), np.random.default_rng(self.seed)
        with rasterio.open(path, "w", **profile, **FORMATS[self.format]) as file:
            top = 0
            while top < self.rows:
                strip = self._strip(patches[random.integers(len(patches))], top, random)
                file.write(strip, window=((top, top + strip.shape[1]), (0, self.cols)))
                top += strip.shape[1]
        return path

    def _strip(self, patch, top, random):
        strip = np.empty((self.bands, min(patch.shape[1], self.rows - top), self.cols), self.dtype)
        for left in range(0, self.cols, patch.shape[2]):
            target = strip[:, :, left : left + patch.shape[2]]
            piece = patch[:, :: random.choice([-1, 1]), :: random.choice([-1, 1])][
                :, : target.shape[1], : target.shape[2]
            ]
            target[:] = piece * np.float32(_FULL_SCALE[self.dtype] * random.uniform(0.9, 1)) + (self.dtype != "float32")
        if self.nodata:  # A slanted footprint, as of a satellite's path.
            slant = np.arange(self.cols) - 0.2 * self.cols * (
                1 - np.arange(top, top + strip.shape[1])[:, None] / self.rows
            )
            strip[:, (slant < 0) | (slant > 0.8 * self.cols)] = _NODATA[self.dtype]
        return strip


@functools.cache
def _patches(data, source, bands):
    """Each real scene, interpolated to this many bands and scaled to 0..1."""
    patches = []
    for pattern in SOURCES[source]:
        with rasterio.open(HERE / "../../sample_data/farm_cube.img" if IS_TINY else next(data.glob(pattern))) as file:
            cube = file.read().astype("float32")
        at = (
            np.linspace(0, len(cube) - 1, bands) if bands >= len(cube) / 2 else np.linspace(0.1, 0.8, bands) * len(cube)
        )
        share = (at % 1).astype("float32")[:, None, None]
        cube = cube[at.astype(int)] * (1 - share) + cube[np.ceil(at).astype(int)] * share
        patches.append((cube / np.percentile(cube, 99.99)).clip(1e-4, 1))
    return patches
