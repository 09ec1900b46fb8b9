"""Draw docs/methods.png: the sample scene under each method and distance.

Usage: python scripts/make_pictures.py
"""

from pathlib import Path

import numpy as np
import rasterio
from matplotlib.figure import Figure

import kmr

ROOT = Path(__file__).parent.parent
SCENE = ROOT / "sample_data/farm.tif"
SETTINGS = {"The default": {}, "--distance angle": {"distance": "angle"}, "--method spatial": {"method": "spatial"}}


def main():
    figure = Figure(figsize=(12, 3.3), layout="constrained")
    panels = figure.subplots(1, len(SETTINGS) + 1)
    with rasterio.open(SCENE) as file:
        panels[0].imshow((file.read([3, 2, 1]).transpose(1, 2, 0) / 3000).clip(0, 1) ** 0.6)
    panels[0].set_title("Six materials and three blue roofs")
    for axes, (title, settings) in zip(panels[1:], SETTINGS.items(), strict=True):
        result = kmr.segment(SCENE, k=6, **settings)
        axes.imshow(np.array(result.model.legend.colours, np.uint8)[result.classes], interpolation="nearest")
        axes.set_title(f"{title}: {result.summary['regions']} regions")
    for axes in panels:
        axes.set_axis_off()
    figure.savefig(ROOT / "docs/methods.png", dpi=90)


if __name__ == "__main__":
    main()
