"""Time a full-size Sentinel-2 L2A product against decoding its bands, under several kinds of cloud."""

import os
import shutil
import sys

import numpy as np
import rasterio
from harness import IS_TINY, KMR, arguments, best, heading, row, segment, timed
from scipy import ndimage

SIDE = 120 if IS_TINY else 10980
LAYERS = {"10m": "B02 B03 B04 B08", "20m": "B05 B06 B07 B8A B11 B12 SCL"}
LIMIT = "--memory", "2GB"
DECODE = "import sys, rasterio\nfor name in sys.argv[1:]: rasterio.open(name).read()"


def band_files(safe):
    return [
        next(safe.glob(f"GRANULE/*/IMG_DATA/R{size}/*_{name}_{size}.jp2"))
        for size, names in LAYERS.items()
        for name in names.split()
    ]


def build(miniature, work):
    """Mirrored copies with sensor noise, in lossless JPEG 2000 tiled as ESA's is."""
    safe, random = work / miniature.name, np.random.default_rng(0)
    if (safe / "MTD_MSIL2A.xml").exists():
        return safe
    for file in band_files(miniature):
        with rasterio.open(file) as source:
            small, crs, transform = source.read(1), source.crs, source.transform
        side, target = round(SIDE * 10 / transform.a), safe / file.relative_to(miniature)
        values = np.pad(small, [(0, max(0, side - own)) for own in small.shape], "symmetric")[:side, :side]
        if "SCL" not in file.name:
            values += random.integers(0, 32, values.shape, np.uint16) * (values > 0)
        target.parent.mkdir(parents=True, exist_ok=True)
        tile = 1024 if side == SIDE else 640
        coding = {"quality": 100, "reversible": True, "blockxsize": tile, "blockysize": tile}
        with rasterio.open(target, "w", "JP2OpenJPEG", side, side, 1, crs, transform, values.dtype, **coding) as out:
            out.write(values, 1)
    shutil.copyfile(miniature / "MTD_MSIL2A.xml", safe / "MTD_MSIL2A.xml")
    return safe


def with_cloud_banks(safe, work):
    """The same bands, with 70% of the tile under banks of cloud that are some tens of kilometres across."""
    banked = work / "banks" / safe.name
    if not banked.exists():
        shutil.copytree(safe, banked, copy_function=os.link)
        with rasterio.open(scl := band_files(banked)[-1]) as file:
            profile = file.profile | {"quality": 100, "reversible": True}
        field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(110, 110)), 10, mode="wrap")
        field = ndimage.zoom(field, profile["width"] / 110, order=1)
        scl.unlink()
        with rasterio.open(scl, "w", **profile) as file:
            file.write(np.where(field > np.quantile(field, 0.3), 9, 4).astype("uint8"), 1)
    return banked


def main():
    settings = arguments(__doc__)
    safe, out = build(next(settings.data.glob("products/S2*L2A*.SAFE")), settings.work), settings.work / "kmr-tile"
    with rasterio.open(band_files(safe)[0]) as file:
        west, north = file.xy(SIDE * 0.39, SIDE * 0.39)
    box = f"{west} {north - SIDE} {west + SIDE} {north}"
    decoding = best(settings.repeats, lambda: timed(sys.executable, "-c", DECODE, *band_files(safe)))
    heading("Run", "Seconds", "Times decoding", "Peak MB")
    row("rasterio decodes the bands and SCL", f"{decoding.seconds:.1f}", 1, f"{decoding.peak_mb:.0f}")
    runs = {
        "banks": ("70% cloud, in large banks", lambda: segment(with_cloud_banks(safe, settings.work), out, *LIMIT)),
        "area": ("`--bounds`, 1% of the area", lambda: segment(safe, out, *LIMIT, "--bounds", box, "--clouds", "keep")),
        "patches": ("72% cloud, in small patches", lambda: segment(safe, out, *LIMIT)),
        "keep": ("`--clouds keep -k 20`", lambda: segment(safe, out, *LIMIT, "--clouds", "keep", "-k", 20)),
        "view": ("`view` of that result", lambda: timed(KMR, "view", out, "--overwrite", "-q")),
    }
    for title, call in map(runs.get, settings.only or runs):
        run = best(settings.repeats, call)
        row(title, f"{run.seconds:.1f}", f"{run.seconds / decoding.seconds:.2f}", f"{run.peak_mb:.0f}")


if __name__ == "__main__":
    main()
