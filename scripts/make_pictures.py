"""Draw the manual's pictures from the sample scene. That of the page needs Chromium on the PATH.

Usage: python scripts/make_pictures.py
"""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import rasterio
from matplotlib.figure import Figure
from playwright.sync_api import sync_playwright

import kmr

ROOT = Path(__file__).parent.parent
SCENE = ROOT / "sample_data/farm.tif"
SETTINGS = {"The default": {}, "--distance angle": {"distance": "angle"}, "--method spatial": {"method": "spatial"}}


def draw_methods():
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


def draw_view(folder):
    result = kmr.segment(SCENE, folder, k=6, method="spatial")
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1280, "height": 660}
        )
        page.goto(Path(kmr.view(result)["page"]).as_uri())
        for row, name in enumerate(["water", "forest"]):
            page.locator(".name").nth(row).fill(name)
        page.locator(".name").nth(3).focus()
        page.wait_for_timeout(500)
        page.screenshot(path=ROOT / "docs/view.png")


if __name__ == "__main__":
    draw_methods()
    with tempfile.TemporaryDirectory() as scratch:
        draw_view(Path(scratch))
