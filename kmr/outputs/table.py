"""The table of regions, and its CSV file."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

import numpy as np

from kmr import kernels
from kmr.engine.blocks import Store
from kmr.inputs.grid import Georeference
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.measures.ground import Ground
from kmr.measures.regions import SHAPE_COLUMNS, Measurements
from kmr.method.grow import Regions

_SHAPE_DIGITS, _BAND_DIGITS = 13, 10
_LONGEST_CELL = 24
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-308, 309)])


class RegionTable:
    def __init__(self, regions: Regions, scene: Scene, bands: tuple[int, ...], store: Store) -> None:
        self.regions, self.ground = regions, ground_of(scene.georeference)
        self.crs = None if scene.georeference.transform is None else scene.georeference.crs
        labels = _band_labels(scene, bands)
        self.columns = [*SHAPE_COLUMNS, *(f"{kind}_{label}" for kind in ("mean", "std") for label in labels)]
        self.chunks = Measurements(regions, self.ground, bands, store)

    def write_csv(self, path: Path) -> None:
        heading = io.StringIO()
        csv.writer(heading, lineterminator="\n").writerow(self.columns)
        digits = np.array([_SHAPE_DIGITS if name in SHAPE_COLUMNS else _BAND_DIGITS for name in self.columns])
        with path.open("wb") as file:
            file.write(heading.getvalue().encode(errors="replace"))
            for text in self.regions.blocks.threads.starmap(_as_text, ((rows, digits) for rows in self.chunks)):
                file.write(text.data)


def _as_text(rows: Array, digits: Array) -> Array:
    text = np.empty(rows.size * _LONGEST_CELL, np.uint8)
    return text[: kernels.format_rows(np.ascontiguousarray(rows), digits, _POWERS_OF_TEN, text)]


def _band_labels(scene: Scene, bands: tuple[int, ...]) -> list[str]:
    """They follow `mean_` or `std_` and lose their separators, so no name from a file can become a formula."""
    labels = []
    for index in bands:
        band = scene.bands[index]
        name = re.sub(r"[\s,;\x00-\x1f\x7f]+", "_", (band.name or "").strip())[:80]
        labels.append(f"{band.wavelength:g}nm" if band.wavelength else name or f"b{index + 1}")
    if max(Counter(label.lower() for label in labels).values(), default=0) > 1:
        return [f"{label}_b{index + 1}" for label, index in zip(labels, bands, strict=True)]
    return labels


def ground_of(where: Georeference) -> Ground:
    if where.transform is None:
        return Ground((1.0, 0.0, 0.0, 0.0, 1.0, 0.0), "pixel")
    transform = tuple(where.transform)[:6]
    if not where.crs:
        return Ground(transform, "map unit")
    spheroid = re.search(r'(?:SPHEROID|ELLIPSOID)\["[^"]*",([^,]+),([^,\]]+)', where.crs.to_wkt())
    if not (where.crs.is_geographic and spheroid):
        return Ground(transform, where.crs.units_factor[0])
    radius, inverse = float(spheroid[1]), float(spheroid[2])
    return Ground(transform, "metre", (radius, inverse and 1 / inverse, where.crs.units_factor[1]))
