"""Time a full-size Sentinel-2 L2A product against decoding its bands, and an area of 1% against the whole."""

import shutil
import sys

import numpy as np
import rasterio
from harness import KMR, arguments, best, heading, row, segment, timed

SIDE = 10980
LAYERS = {"10m": "B02 B03 B04 B08", "20m": "B05 B06 B07 B8A B11 B12 SCL"}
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
        values = np.pad(small, (0, side - len(small)), "symmetric")
        if "SCL" not in file.name:
            values += random.integers(0, 32, values.shape, np.uint16) * (values > 0)
        target.parent.mkdir(parents=True, exist_ok=True)
        tile = 1024 if side == SIDE else 640
        coding = {"quality": 100, "reversible": True, "blockxsize": tile, "blockysize": tile}
        with rasterio.open(target, "w", "JP2OpenJPEG", side, side, 1, crs, transform, values.dtype, **coding) as out:
            out.write(values, 1)
    shutil.copyfile(miniature / "MTD_MSIL2A.xml", safe / "MTD_MSIL2A.xml")
    return safe


def main():
    settings = arguments(__doc__)
    safe = build(next(settings.data.glob("products/S2*L2A*.SAFE")), settings.work)
    with rasterio.open(band_files(safe)[0]) as file:
        west, _, _, north = file.bounds
    box = f"{west + 43000} {north - 43000 - SIDE} {west + 43000 + SIDE} {north - 43000}"
    decoding = best(settings.repeats, lambda: timed(sys.executable, "-c", DECODE, *band_files(safe)))
    heading("Run", "Seconds", "Times decoding", "Peak MB")
    row("rasterio decodes the bands and SCL", f"{decoding.seconds:.1f}", 1, f"{decoding.peak_mb:.0f}")
    for name, options in {
        "`--memory 2GB`": [],
        "`--memory 2GB --clouds keep`": ["--clouds", "keep"],
        "`--bounds`, 1% of the area": ["--bounds", box],
    }.items():
        run = best(
            settings.repeats, lambda more=options: segment(safe, settings.work / "kmr", "--memory", "2GB", *more)
        )
        row(name, f"{run.seconds:.1f}", f"{run.seconds / decoding.seconds:.2f}", f"{run.peak_mb:.0f}")
    segment(safe, settings.work / "kmr-view", "-k", 20, "--clouds", "keep")
    run = best(settings.repeats, lambda: timed(KMR, "view", settings.work / "kmr-view", "--overwrite", "-q", "--json"))
    title = f"`view` of 20 classes: a page of {run.summary['bytes'] / 1e6:.0f} MB"
    row(title, f"{run.seconds:.1f}", f"{run.seconds / decoding.seconds:.2f}", f"{run.peak_mb:.0f}")


if __name__ == "__main__":
    main()
