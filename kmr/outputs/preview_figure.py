"""Draw the preview. It needs the `plot` extra."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle
from matplotlib.ticker import MaxNLocator

from kmr.inputs.band_names import common_name, is_numbered
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.method.grow import Regions
from kmr.outputs import pictures
from kmr.outputs.legend import Legend
from kmr.platform.host import ignoring_warnings

_PANEL_PIXELS = 640
_DETAIL_PIXELS = {False: 160, True: 640}
"""The side of the boundaries' panel, for specks and for larger regions: any more would be all lines."""
_MOST_IN_LEGEND = 20
_UNITS = {"stored": "Stored value", "reflectance": "Reflectance"}
_BOUNDARY = (255, 235, 0, 255)


def draw_preview(
    path: Path, scene: Scene, regions: Regions, bands: tuple[int, ...], summary: dict[str, Any], legend: Legend
) -> None:
    blocks, view = regions.blocks, pictures.whole_view(scene, _PANEL_PIXELS)
    shown = pictures.composite_bands(scene, bands)
    overview = pictures.composite(blocks, shown, view)
    detail = _detail_view(scene, overview, view[0].step, summary["valid_pixels"] > 150 * regions.count)
    is_whole = (detail[0].stop - detail[0].start, detail[1].stop - detail[1].start) == (
        scene.grid.rows,
        scene.grid.cols,
    )
    outlined = _outlined(pictures.composite(blocks, shown, detail), pictures.region_ids(blocks, detail))
    labels = [_label(scene, band) for band in shown]

    with ignoring_warnings():  # Such as a glyph in a file name that the font lacks.
        figure = Figure(figsize=(14, 12.6), dpi=100)
        title = f"{scene.stem}: {scene.grid.rows:,} x {scene.grid.cols:,} pixels, {len(bands)} bands"
        figure.suptitle(title.encode(errors="replace").decode(), fontsize=15, parse_math=False, usetex=False)
        image, classes, boundaries = (
            figure.add_axes((x, y, 0.43, 0.43)) for x, y in [(0.01, 0.5), (0.45, 0.5), (0.01, 0.03)]
        )
        pictures.show(image, overview, f"Composite: {', '.join(labels)}")
        classified = pictures.class_picture(blocks, legend, view)
        pictures.show(classes, classified, "Classes", interpolation="nearest")
        pictures.show(
            boundaries, outlined, f"Boundaries of {regions.count:,} regions" + ", in the red box" * (not is_whole)
        )
        if not is_whole:
            (top, bottom), (left, right) = (np.array([side.start, side.stop]) / view[0].step - 0.5 for side in detail)
            image.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, color="red", linewidth=2))
        _draw_classes(figure, legend, bands, summary)
        figure.savefig(path, format="png", pil_kwargs={"compress_level": 3})


def _label(scene: Scene, index: int) -> str:
    """Only a sensor's own short names are shown, so none can be too long or be taken for mathematics."""
    band = scene.bands[index]
    if band.name and (is_numbered(band.name) or common_name(band.name)) and (scene.product or not band.wavelength):
        return band.name
    return f"{band.wavelength:.0f} nm" if band.wavelength else f"band {index + 1}"


def _detail_view(scene: Scene, overview: Array, step: int, has_large_regions: bool) -> pictures.View:
    """A window at full resolution, around the valid pixel nearest the middle."""
    valid, middle = np.argwhere(overview[..., 3]) * step, np.array([scene.grid.rows, scene.grid.cols]) // 2
    center = valid[np.square(valid - middle).sum(axis=1).argmin()] if len(valid) else middle
    side = _DETAIL_PIXELS[has_large_regions]
    top, left = (
        max(0, min(int(at) - side // 2, size - side)) for at, size in zip(center, scene.shape[1:], strict=True)
    )
    return slice(top, min(top + side, scene.grid.rows), 1), slice(left, min(left + side, scene.grid.cols), 1)


def _outlined(image: Array, ids: Array) -> Array:
    """Enlarge first, so that the lines are thin and run between the pixels."""
    zoom = max(1, _PANEL_PIXELS // max(ids.shape))
    image, ids = (each.repeat(zoom, axis=0).repeat(zoom, axis=1) for each in (image, ids))
    image[:-1][ids[:-1] != ids[1:]] = _BOUNDARY
    image[:, :-1][ids[:, :-1] != ids[:, 1:]] = _BOUNDARY
    return image


def _draw_classes(figure: Figure, legend: Legend, bands: tuple[int, ...], summary: dict[str, Any]) -> None:
    """The legend and the spectra, of the largest classes if there are many."""
    count, pixels = summary["k"], summary["class_pixels"]
    colours, names = np.array(legend.colours) / 255, legend.names
    largest = sorted(sorted(range(1, count + 1), key=lambda value: -pixels[value - 1])[:_MOST_IN_LEGEND])
    handles = [
        Patch(color=colours[value], label=f"{names[value]}  {pixels[value - 1] / sum(pixels):.1%}")
        for value in (*largest, count + 1)
    ]
    title = f"{len(largest)} largest of {count}" if len(largest) < count else None
    figure.legend(handles=handles, title=title, loc="upper left", bbox_to_anchor=(0.88, 0.93), frameon=False)

    axes = figure.add_axes((0.51, 0.06, 0.47, 0.4))
    wavelengths = all(summary["wavelengths"])
    positions = np.array(summary["wavelengths"] if wavelengths else summary["bands_used"], np.float64)
    order = np.argsort(bands if len(bands) > 20 else positions)
    # A dense spectrum's line breaks at gaps, and where two spectrometers overlap.
    steps = np.diff(positions[order])
    breaks = np.flatnonzero((steps < 0) | (steps > 3.5 * np.median(steps)) if len(bands) > 20 else []) + 1
    for value in largest:
        if (mean := summary["classes"][value - 1]["mean"]) is not None:
            x, y = (np.insert(np.array(each, np.float64)[order], breaks, np.nan) for each in (positions, mean))
            axes.plot(x, y, color=colours[value], linewidth=2, marker="o" if len(bands) <= 20 else None)
    axes.set(title="Mean spectra", xlabel="Wavelength (nm)" if wavelengths else "Band", ylabel=_UNITS[summary["units"]])
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
