"""The parts of a map in a figure: the picture, its scale bar and its legend. It needs the `plot` extra."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Patch
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from kmr.arrays import Array
from kmr.measures.ground import ground_of
from kmr.model.legend import Legend
from kmr.model.palette import as_hex
from kmr.scene.pixel_areas import PixelAreas
from kmr.sources.grid import Grid

_MOST_IN_LEGEND = 20
_LONGEST_LABEL = 36
LITERAL = {"parse_math": False, "usetex": False}
"""For text that comes from users."""


class MapPanels:
    """Shows parts of one grid, with pixels in the shape that they have on the ground."""

    def __init__(self, grid: Grid) -> None:
        where, areas = grid.georeference, PixelAreas.of(grid)
        width, height, _ = ground_of(where.transform, where.crs).sizes(np.array(grid.cols / 2), np.array(grid.rows / 2))
        self.aspect = float(height / width) if height > 0 and width > 0 else 1.0
        self._metres = math.sqrt(areas.middle / self.aspect) if areas.units == "metre" else None

    def show(self, axes: Any, picture: Array, cols: float, title: str) -> None:
        """`cols` is how many of the grid's columns the picture spans."""
        tall, wide = picture.shape[0] * self.aspect, picture.shape[1]
        axes.imshow(
            picture, aspect=self.aspect if max(tall, wide) < 12 * min(tall, wide) else "auto", interpolation="nearest"
        )
        axes.set_title(printable(title), **LITERAL)
        axes.set_axis_off()
        across = cols * (self._metres or 1)
        power = 10 ** math.floor(math.log10(across / 4))
        length = max(digit * power for digit in (1, 2, 5) if digit * power <= across / 3.99)
        label = (
            f"{length:g} pixels" if not self._metres else f"{length / 1000:g} km" if length >= 1000 else f"{length:g} m"
        )
        bar = AnchoredSizeBar(axes.transAxes, length / across, label, "lower left", 0.4, 0.6, 3, size_vertical=0.006)
        bar.patch.set(alpha=0.85, linewidth=0)
        axes.add_artist(bar)


def largest_classes(pixels: Sequence[int]) -> list[int]:
    """The numbers of those that a legend has room for. `pixels` counts each class, and then reject."""
    present = [value for value in range(1, len(pixels)) if pixels[value - 1]]
    return sorted(sorted(present, key=lambda value: -pixels[value - 1])[:_MOST_IN_LEGEND])


def add_legend(axes: Any, legend: Legend, pixels: Sequence[int]) -> None:
    """To the right of a map: the classes that are on it, with their shares."""
    values, present = largest_classes(pixels), np.count_nonzero(pixels[:-1])
    title = f"{len(values)} largest of {present}" if len(values) < present else None
    values += [len(pixels)] if pixels[-1] else []
    handles = [Patch(color=as_hex(legend.colours[value])) for value in values]
    labels = [f" {_shortened(legend.names[value])}  {_percent(pixels[value - 1] / sum(pixels))}" for value in values]
    if values:
        drawn = axes.legend(handles, labels, title=title, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        for text in drawn.get_texts():
            text.set(**LITERAL)


def printable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_LABEL else name[: _LONGEST_LABEL - 1] + "…"


def _percent(share: float) -> str:
    return f"{share:.1%}" if share >= 0.0005 else "<0.1%"
