"""Draw the preview. It needs the `plot` extra."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from kmr.arrays import Array
from kmr.model.palette import as_hex
from kmr.outputs import pictures
from kmr.outputs.map_figure import LITERAL, MapPanels, add_legend, largest_classes, printable
from kmr.outputs.output import Segmentation
from kmr.outputs.profiles import MOST_SPARSE_BANDS, Profiles, profiles_of
from kmr.platform.host import ignoring_warnings
from kmr.scene.scene import Scene
from kmr.sources.band_names import common_name, is_numbered

_PANEL_PIXELS = 600
_DETAIL_PIXELS = {False: 120, True: 600}
"""The side of the boundaries' panel, for specks and for larger regions: any more would be all lines."""
_ON_DARK, _ON_BRIGHT = (255, 235, 0, 255), (25, 15, 90, 255)
_BRIGHT = 150
_WIDTH, _PANEL_WIDTH, _LEFTS, _LEAST_HEIGHT = 15.6, 6, (0.2, 6.4), 4.4
"""In inches."""


def draw_preview(path: Path, result: Segmentation) -> None:
    scene, summary, blocks = result.scene, result.summary, result.regions.blocks
    view, panels = pictures.valid_view(blocks, _PANEL_PIXELS), MapPanels(scene.grid)
    composite = pictures.Composite(scene, blocks, result.bands, view)
    detail = _detail_view(view, composite.overview, summary.valid_pixels > 150 * summary.regions)
    is_whole = list(map(_length, detail)) == list(map(_length, view))
    ids = pictures.region_ids(blocks, detail)

    with ignoring_warnings():  # Such as a glyph in a file name that the font lacks.
        figure, (image, classes, boundaries, spectra) = _layout(panels.aspect * _length(view[0]) / _length(view[1]))
        title = f"{scene.origin.stem}: {summary.valid_pixels:,} valid pixels, {len(result.bands)} bands"
        figure.suptitle(printable(title), y=1 - 0.15 / figure.get_figheight(), fontsize=15, **LITERAL)
        bands = ", ".join(_label(scene, band) for band in composite.bands)
        panels.show(
            image,
            composite.overview,
            _length(view[1]),
            f"{'True' if composite.stretch.is_true else 'False'} colour: {bands}",
        )
        panels.show(classes, pictures.class_picture(blocks, result.legend, view), _length(view[1]), "Classes")
        add_legend(classes, result.legend, summary.class_pixels)
        title = f"Boundaries of all {summary.regions:,} regions"
        if not is_whole:
            title = f"In the red box: {np.count_nonzero(np.unique(ids)):,} of {summary.regions:,} regions"
            top, left = (
                (part.start - whole.start) / whole.step - 0.5 for part, whole in zip(detail, view, strict=True)
            )
            height, width = (_length(side) / view[0].step for side in detail)
            image.add_patch(Rectangle((left, top), width, height, fill=False, color="red", linewidth=2))
        panels.show(boundaries, _outlined(composite.of(detail), ids), _length(detail[1]), title)
        _draw_profiles(spectra, profiles_of(summary, result.model), result)
        spectra.spines[["top", "right"]].set_visible(False)
        spectra.grid(alpha=0.25)
        figure.savefig(path, format="png", pil_kwargs={"compress_level": 3})


def _layout(shape: float) -> tuple[Figure, list[Any]]:
    """The upper row is only as tall as a map whose height is `shape` times its width, or as its legend."""
    upper = min(_PANEL_WIDTH, max(_LEAST_HEIGHT, _PANEL_WIDTH * shape))
    height = upper + _PANEL_WIDTH + 1.7
    figure = Figure(figsize=(_WIDTH, height), dpi=100)
    boxes = [(left, _PANEL_WIDTH + 0.8, _PANEL_WIDTH, upper) for left in _LEFTS]
    boxes += [(_LEFTS[0], 0.2, _PANEL_WIDTH, _PANEL_WIDTH), (_LEFTS[1] + 0.8, 0.7, 8, _PANEL_WIDTH - 0.5)]
    return figure, [
        figure.add_axes((x / _WIDTH, y / height, w / _WIDTH, h / height), anchor="N") for x, y, w, h in boxes
    ]


def _length(side: slice) -> int:
    return side.stop - side.start


def _label(scene: Scene, index: int) -> str:
    """Only a sensor's own short names are shown, so none can be too long or be taken for mathematics."""
    band = scene.bands[index]
    if (
        band.name
        and (is_numbered(band.name) or common_name(band.name))
        and (scene.origin.product or not band.wavelength)
    ):
        return band.name
    return f"{band.wavelength:.0f} nm" if band.wavelength else f"band {index + 1}"


def _detail_view(view: pictures.View, overview: Array, has_large_regions: bool) -> pictures.View:
    """A window at full resolution, around the valid pixel nearest the middle."""
    valid, middle = np.argwhere(overview[..., 3]), np.array(overview.shape[:2]) // 2
    center = valid[np.square(valid - middle).sum(axis=1).argmin()] if len(valid) else middle
    side = _DETAIL_PIXELS[has_large_regions]
    side = side if max(map(_length, view)) > 1.5 * side else max(map(_length, view))
    top, left = (
        whole.start + max(0, min(int(at) * whole.step - side // 2, _length(whole) - side))
        for at, whole in zip(center, view, strict=True)
    )
    return slice(top, min(top + side, view[0].stop), 1), slice(left, min(left + side, view[1].stop), 1)


def _outlined(image: Array, ids: Array) -> Array:
    """Enlarge first, so that the lines are thin and run between the pixels. They are dark on bright ground."""
    scale = _PANEL_PIXELS / max(ids.shape)
    picked = np.ix_(
        *((np.arange(max(1, round(side * scale))) / scale).astype(int).clip(max=side - 1) for side in ids.shape)
    )
    image, ids = image[picked], ids[picked]
    lines = np.zeros(ids.shape, bool)
    lines[:-1] |= ids[:-1] != ids[1:]
    lines[:, :-1] |= ids[:, :-1] != ids[:, 1:]
    is_bright = (image[lines, :3] @ [0.3, 0.6, 0.1] > _BRIGHT) | (image[lines, 3] == 0)
    image[lines] = np.where(is_bright[:, None], _ON_BRIGHT, _ON_DARK)
    return image


def _draw_profiles(axes: Any, profiles: Profiles, result: Segmentation) -> None:
    """Of the classes that are in the legend."""
    marker = "o" if profiles.ticks or len(profiles.x) <= MOST_SPARSE_BANDS else None
    for value in largest_classes(result.summary.class_pixels):
        colour = as_hex(result.legend.colours[value])
        axes.plot(profiles.x, profiles.lines[value - 1, 0], color=colour, linewidth=2, marker=marker)
    axes.set(title=profiles.title, xlabel=profiles.x_label)
    axes.set_ylabel(printable(profiles.y_label), **LITERAL)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    if profiles.ticks:
        step = -(-len(profiles.ticks) // 7)
        axes.set_xticks(profiles.x[::step], profiles.ticks[::step])
