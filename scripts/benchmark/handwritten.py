"""What kmr's hand-written plumbing buys: whole runs with each part, and with a library call in its place."""

import functools
import sys

import geopandas
import numpy as np
import rasterio
import shapely
from harness import arguments, best, heading, row, timed
from scenes import Recipe

REPLACEMENTS = {
    "GDAL's TIFF reader": """
from kmr.sources.formats.tiff import TiffImage
TiffImage.chunks = lambda *arguments: None
""",
    "`zlib.decompress`": """
import zlib, numpy, kmr.sources.readers.tiff as tiff
def inflate(file, places, targets):
    for (offset, size), target in zip(places.tolist(), targets):
        values = zlib.decompress(file.read_at(offset, size), bufsize=len(target))
        target[: len(values)] = numpy.frombuffer(values, "u1")
        yield len(values)
tiff._inflate = lambda *arguments: list(inflate(*arguments))
""",
    "GDAL's writer": """
import sys; sys.argv += ["--co", "ZLEVEL=1"]
""",
    "GDAL's rasteriser": """
import itertools, numpy, rasterio.features
from kmr.sources.readers.polygons import PolygonReader
def start(self, outlines, grid):
    rings = numpy.split(grid.to_pixels(outlines.points), outlines.ring_starts[1:-1])
    self.polygons = [rings[first:stop] for first, stop in itertools.pairwise(outlines.polygon_starts)]
    self.grid, self.dtypes, self.chunk = grid, ("uint8",), (1, 1)
def read(self, window, out, handles):
    shapes = [{"type": "Polygon", "coordinates": polygon} for polygon in self.polygons]
    corner = rasterio.Affine.translation(window.cols.start, window.rows.start)
    out[0] = rasterio.features.rasterize(shapes, window.shape[1:], transform=corner, dtype="uint8")
PolygonReader.__init__, PolygonReader.read = start, read
""",
    "`numpy.savetxt`": """
import io, numpy, kmr.outputs.table as table
def as_text(rows, digits, endings):
    numpy.savetxt(text := io.BytesIO(), rows, [f"%.{count}g" for count in digits], ",")
    return numpy.frombuffer(text.getvalue(), "u1")
table._as_text = as_text
""",
    "`pyarrow.csv`": """
import numpy, pyarrow.csv, kmr.outputs.table as table
def as_text(rows, digits, endings):
    buffers = map(pyarrow.py_buffer, rows.T.copy())
    columns = [pyarrow.Array.from_buffers(pyarrow.float64(), len(rows), [None, buffer]) for buffer in buffers]
    batch, text = pyarrow.record_batch(columns, [""] * len(columns)), pyarrow.BufferOutputStream()
    pyarrow.csv.write_csv(batch, text, pyarrow.csv.WriteOptions(include_header=False))
    return numpy.frombuffer(text.getvalue(), "u1")
table._as_text = as_text
""",
}
START = "import os; os.environ['OPENBLAS_NUM_THREADS'] = '1'\n%s\nimport kmr.cli; kmr.cli.run()"
TILED, DEFLATED = (Recipe("multi", 6500, 6500, 10, "int16", kind, nodata=True) for kind in ("tiled", "deflate"))
TILED_CUBE, CUBE = (Recipe("hyper", 1400, 1400, 224, "int16", kind) for kind in ("tiled", "deflate"))
MANY_REGIONS = Recipe("olinda", 5280, 5235, 6, "uint8", "tif")
CASES = [
    *(("The TIFF reader", "GDAL's TIFF reader", recipe, []) for recipe in (TILED, TILED_CUBE, DEFLATED, CUBE)),
    *(("GDAL's libdeflate, by ctypes", "`zlib.decompress`", recipe, []) for recipe in (DEFLATED, CUBE)),
    *(("Packing the maps with ISA-L", "GDAL's writer", recipe, []) for recipe in (MANY_REGIONS, TILED)),
    *(("The CSV kernel", library, MANY_REGIONS, ["--table"]) for library in ("`numpy.savetxt`", "`pyarrow.csv`")),
    ("Filling polygons", "GDAL's rasteriser", MANY_REGIONS, ["--aoi", "coast.fgb"]),
]

TOOLCHAIN = "Loading kernels without Numba"
"""Numba's own cache would at least import Numba and call one stored function, so its figure is a lower bound."""
NUMBA_START = """
import numba
@numba.njit(cache=True)
def stored(value):
    return value + 1
stored(1)
"""
REPLACEMENTS["Numba's own cache"] = "import sys; sys.path.append(sys.argv[4] + '/..'); import numba_start"
CASES += [(TOOLCHAIN, "Numba's own cache", recipe, []) for recipe in (MANY_REGIONS, TILED)]


def write_coast(path, scene, vertices=500_000):
    """A ragged outline over most of a scene."""
    with rasterio.open(scene) as dataset:
        angles = np.linspace(0, 2 * np.pi, vertices)
        radii = 0.45 + 0.003 * np.sin(900 * angles)
        pixels = (0.5 + radii * np.cos(angles)) * dataset.width, (0.5 + radii * np.sin(angles)) * dataset.height
        geopandas.GeoSeries([shapely.Polygon(np.transpose(dataset.transform * pixels))], crs=dataset.crs).to_file(path)
    return path


def main():
    settings = arguments(__doc__)
    (settings.work / "numba_start.py").write_text(NUMBA_START)
    heading("Part", "In its place", "Scene", "kmr, s", "With the library")
    for part, library, recipe, options in CASES:
        if settings.only and part not in settings.only:
            continue
        command = [
            "segment",
            recipe.build(settings.data, settings.work),
            "-o",
            settings.work / "kmr",
            "--overwrite",
            "-q",
        ]
        if "--aoi" in options:
            options = ["--aoi", write_coast(settings.work / options[1], command[1])]
        ours, theirs = (
            best(settings.repeats, functools.partial(timed, sys.executable, "-c", START % code, *command, *options))
            for code in ("", REPLACEMENTS[library])
        )
        row(part, library, recipe, f"{ours.seconds:.2f}", f"{theirs.seconds / ours.seconds:.2f}x")


if __name__ == "__main__":
    main()
