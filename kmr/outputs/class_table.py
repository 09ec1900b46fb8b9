"""With `--table`: a CSV row per class, with its area on the ground."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.method.classifier import CLASSES
from kmr.model.legend import Legend
from kmr.model.palette import as_hex
from kmr.options import Options
from kmr.outputs.csv_text import as_csv
from kmr.outputs.output import Output, Segmentation
from kmr.scene.pixel_areas import PixelAreas

CLASS_COLUMNS = ("class", "name", "pixels", "area", "hectares", "share", "color")


class ClassTable(Output):
    option = stage = "table"

    def suffixes(self, options: Options) -> list[str]:
        return ["_classes.csv"]

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        ground, pixels = PixelAreas.of(result.scene.grid), np.array([0, *result.summary.class_pixels])
        rows = class_rows(result.legend, pixels, class_areas(result.regions.blocks, ground, pixels), ground.units)
        path_of(*self.suffixes(result.options)).write_bytes(
            as_csv([CLASS_COLUMNS, *(list(row.values()) for row in rows)])
        )


def class_rows(legend: Legend, pixels: Array, areas: Array, units: str) -> list[dict[str, Any]]:
    """For each class and then reject, from counts and areas by value. Shares are of the area that has a class."""
    total, rows = float(areas[1:].sum()), []
    for value in range(1, len(legend.names)):
        area = float(areas[value])
        measures = int(pixels[value]), area, area / 1e4 if units == "metre" else None, area / total if total else None
        cells = value, legend.names[value], *measures, as_hex(legend.colours[value])
        rows.append(dict(zip(CLASS_COLUMNS, cells, strict=True)))
    return rows


def class_areas(blocks: Blocks, ground: PixelAreas, pixels: Array) -> Array:
    """The area of each value of the blocks' class map, given how many pixels have it."""
    if ground.lattice.size == 1:
        return pixels * ground.middle
    return np.sum(list(blocks.map(_areas, ground, len(pixels))), axis=0)


def _areas(block: Block, ground: PixelAreas, count: int) -> Array:
    return ground.by_value(block.get(CLASSES).reshape(block.shape), block.start, count)[1]
