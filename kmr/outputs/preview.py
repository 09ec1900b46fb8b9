"""`--preview`: one PNG that shows the scene, its classes, its regions and the class spectra."""

from collections.abc import Callable
from pathlib import Path

from kmr.engine.memory import MEGABYTE, Need
from kmr.options import Options
from kmr.outputs.output import Output, Segmentation
from kmr.scene.scene import Scene

PLOTTING = Need(resident=110 * MEGABYTE, address_space=50 * MEGABYTE)
"""matplotlib and a figure."""


class Preview(Output):
    option = stage = "preview"
    extra = "plot"

    def suffixes(self, options: Options) -> list[str]:
        return ["_preview.png"]

    def memory(self, scene: Scene, options: Options) -> Need:
        return PLOTTING + (Need(shared=scene.reader.memory().per_thread) if scene.shown else Need())

    def write(self, result: Segmentation, path_of: Callable[[str], Path]) -> None:
        from kmr.outputs.change_figure import draw_change
        from kmr.outputs.preview_figure import draw_preview

        (draw_change if result.dates else draw_preview)(path_of(*self.suffixes(result.options)), result)
