"""`--table`: a CSV row per region."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.measures.regions import FORM_COLUMNS, SHAPE_COLUMNS, measuring_need
from kmr.options import Options
from kmr.outputs.csv_text import as_csv
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene

_SHAPE_DIGITS, _BAND_DIGITS = 13, 10
_LONGEST_CELL = 24
_POWERS_OF_TEN = np.array([float(f"1e{power}") for power in range(-308, 309)])


class Table(Output):
    option = stage = "table"

    def suffixes(self, options: Options) -> list[str]:
        return ["_regions.csv"]

    def memory(self, scene: Scene, options: Options) -> Need:
        return measuring_need(scene.shape, options.band_stats)

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        if result.parcels:
            from kmr.outputs.parcels import write_csv

            write_csv(path_of(*self.suffixes(result.options)), parcel_table(result))
            return
        columns, legend = column_names(result), result.legend
        digits = np.array([_BAND_DIGITS if name.startswith(("mean_", "std_")) else _SHAPE_DIGITS for name in columns])
        endings = [as_csv([["", name]]) for name in legend.names] if legend.is_named else [b"\n"]
        with path_of(*self.suffixes(result.options)).open("wb") as file:
            file.write(as_csv([[*columns, "name"] if legend.is_named else columns]))
            calls = ((rows, digits, endings) for rows in result.measurements)
            for text in result.regions.blocks.threads.starmap(_as_text, calls):
                file.write(text.data)


def column_names(result: Segmentation) -> list[str]:
    labels = _band_labels(result.scene, result.bands) if result.options.band_stats else []
    levels = range(2, len(result.options.levels or ()) + 1)
    parents = ["parent" if level == 2 else f"level_{level}" for level in levels]
    return [
        *SHAPE_COLUMNS,
        *(f"{kind}_{label}" for kind in ("mean", "std") for label in labels),
        *FORM_COLUMNS,
        *parents,
    ]


def parcel_table(result: Segmentation) -> Any:
    assert result.parcels
    return result.parcels.as_table(column_names(result), result.legend, result.options.parcel_field)


def _as_text(rows: Array, digits: Array, endings: list[bytes]) -> Array:
    """`endings` go by the rows' classes."""
    lengths = [0, *map(len, endings)]
    text = np.empty(rows.size * _LONGEST_CELL + len(rows) * max(lengths), np.uint8)
    joined = np.frombuffer(b"".join(endings), np.uint8), np.cumsum(lengths)
    return text[: kernels.format_rows(np.ascontiguousarray(rows), digits, _POWERS_OF_TEN, joined, text)]


def _band_labels(scene: Scene, bands: tuple[int, ...]) -> list[str]:
    """They follow `mean_` or `std_` and lose their separators, so no name from a file can become a formula."""
    labels = []
    for index in bands:
        band = scene.bands[index]
        name = re.sub(r"[\s,;\x00-\x1f\x7f]+", "_", (band.name or "").strip())[:80]
        by_wavelength = band.wavelength and not (scene.origin.product and name)
        labels.append(f"{band.wavelength:g}nm" if by_wavelength else name or f"b{index + 1}")
    if max(Counter(label.lower() for label in labels).values(), default=0) > 1:
        return [f"{label}_b{index + 1}" for label, index in zip(labels, bands, strict=True)]
    return labels
