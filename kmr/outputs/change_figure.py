"""Draw the preview of a change: before, after and the map. It needs the `plot` extra."""

from pathlib import Path

from matplotlib.figure import Figure

from kmr.outputs import pictures
from kmr.outputs.map_figure import LITERAL, MapPanels, add_legend, printable
from kmr.outputs.output import Segmentation
from kmr.platform.host import ignoring_warnings

_PANEL_PIXELS, _LONGEST_TITLE = 600, 48
_PANEL, _GAP, _LEGEND, _LEAST_HEIGHT = 5.6, 0.15, 3.6, 4.6
"""In inches."""


def draw_change(path: Path, result: Segmentation) -> None:
    blocks, panels, change = result.regions.blocks, MapPanels(result.scene.grid), result.summary.change or {}
    view = pictures.valid_view(blocks, _PANEL_PIXELS)
    rows, cols = (side.stop - side.start for side in view)
    tall = min(1.5 * _PANEL, max(_LEAST_HEIGHT, _PANEL * panels.aspect * rows / cols))
    width, height = 3 * (_PANEL + _GAP) + _LEGEND, tall + 1.1
    with ignoring_warnings():  # Such as a glyph in a file name that the font lacks.
        figure = Figure(figsize=(width, height), dpi=100)
        lefts = (_GAP + number * (_PANEL + _GAP) for number in range(3))
        boxes = ((left / width, _GAP / height, _PANEL / width, tall / height) for left in lefts)
        *images, kinds = (figure.add_axes(box, anchor="N") for box in boxes)
        for axes, when, (scene, own) in zip(images, ("Before", "After"), result.dates, strict=True):
            picture = pictures.Composite(scene, own, result.bands[: len(result.bands) // 2], view).overview
            panels.show(axes, picture, cols, f"{when}: {scene.origin.stem[:_LONGEST_TITLE]}")
        panels.show(kinds, pictures.class_picture(blocks, result.legend, view), cols, "Change")
        add_legend(kinds, result.legend, result.summary.class_pixels)
        area = "" if change["hectares"] is None else f": {change['hectares']:,.1f} ha"
        title = printable(f"{change['share']:.1%} of the ground changed{area}")
        figure.suptitle(title, y=1 - 0.15 / height, fontsize=15, **LITERAL)
        figure.savefig(path, format="png", pil_kwargs={"compress_level": 3})
