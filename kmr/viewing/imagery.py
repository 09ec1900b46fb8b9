"""Read what a page shows: an overview of the imagery and the maps, and chips at full resolution."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.engine.monitor import Monitor
from kmr.engine.threads import Threads
from kmr.outputs.pages import picture_url
from kmr.outputs.pictures import Stretch, read_picture
from kmr.pipeline.map_areas import Measured, measure
from kmr.pipeline.map_reading import strips_of
from kmr.scene.scene import Scene
from kmr.sources.grid import Grid
from kmr.sources.missing import is_missing
from kmr.sources.readers.reader import Handles, Reader, Window, tiled
from kmr.sources.source import Raster
from kmr.viewing.chips import Chip, chip_side, chips_for_each, choose_chips
from kmr.viewing.stored import Stored

_MOST_PIXELS, _LONGEST_SIDE = 1 << 24, 1 << 14
"""Of an overview. Browsers take no larger picture."""
_STRIP_PIXELS = 1 << 20
_BACKGROUND = 22, 28, 35
"""The page's, behind the map."""


@dataclass(frozen=True)
class Pictures:
    step: int
    """The overview has one pixel in so many along each side."""
    measured: Measured
    """Its `thumbnail` is the overview of the classes."""
    borders: Array | None
    """For each pixel of the overview: 1 if its region ends to the right, plus 2 if it ends below."""
    images: list[str]
    """A data URL for each date."""
    chips: list[Chip]
    chip_values: Array
    chip_images: list[str]
    """As `chip_values`, these have one chip below another."""


def overview_step(grid: Grid) -> int:
    """A power of two, as the overviews in files are."""
    steps = (1 << n for n in itertools.count())
    return next(
        n for n in steps if grid.size <= _MOST_PIXELS * n * n and max(grid.rows, grid.cols) <= _LONGEST_SIDE * n
    )


def picture_need(scenes: Sequence[Scene], classes: int) -> Need:
    """One date's values are held at a time, with their colours, the maps, and the page as it is encoded."""
    grid = scenes[0].grid
    pixels = grid.size // overview_step(grid) ** 2 + classes * chips_for_each(classes) * chip_side(grid) ** 2
    itemsize = max(np.dtype(each.reader.dtypes[band]).itemsize for each in scenes for band in each.shown or ())
    return Need(resident=pixels * (3 * itemsize + 8), per_thread=min(grid.size, _STRIP_PIXELS) * 60)


def read_pictures(
    stored: Stored, scenes: Sequence[Scene], threads: Threads, handles: Handles, monitor: Monitor
) -> Pictures:
    grid, classes = stored.classes.grid, stored.summary.k
    step = overview_step(grid)
    measured = measure([stored.classes], grid, classes + 2, step)
    overview = measured.thumbnail
    chips = choose_chips(overview, step, grid, classes, -(-chips_for_each(classes) // len(scenes)))
    missed = set((np.flatnonzero(measured.pixels[1:-1]) + 1).tolist()) - {chip.value for chip in chips}
    chips = sorted([*chips, *_first_chips(stored.classes.reader, missed, handles)], key=lambda chip: chip.area)
    borders = _borders(stored.regions, step, handles) if stored.regions else None
    images, chip_images = [], []
    for scene in scenes:
        assert scene.shown
        read = functools.partial(_read_bands, scene.reader, scene.shown, handles)
        height = step * -(-max(scene.reader.chunk[0], _STRIP_PIXELS // grid.cols) // step)
        strips = [(window, step) for window in tiled(stored.classes.reader.whole, 1, height, grid.cols)]
        values = list(monitor.track(threads.starmap(read, strips), len(strips)))
        every = 1 + int((overview.size / 250_000) ** 0.5)
        masks = np.split(overview > 0, np.cumsum([len(each) for each in values])[:-1])
        sample = [own[::every, ::every][mask[::every, ::every]] for own, mask in zip(values, masks, strict=True)]
        colour = functools.partial(_coloured, scene, Stretch(scene, scene.shown, np.concatenate(sample)))
        picture = np.concatenate(list(threads.starmap(colour, ((values.pop(0),) for _ in strips))))
        if step == 1:
            sheet = np.concatenate([picture[chip.window.area] for chip in chips])
        else:
            sheet = colour(_read_chips(scene.reader, scene.shown, chips, threads, handles))
        image, sheet_image = threads.starmap(picture_url, [(picture,), (sheet,)])
        images.append(image)
        chip_images.append(sheet_image)
    chip_values = _read_chips(stored.classes.reader, (0,), chips, threads, handles)
    return Pictures(step, measured, borders, images, chips, chip_values, chip_images)


def _read_bands(reader: Reader, bands: tuple[int, ...], handles: Handles, window: Window, step: int) -> Array:
    return read_picture(reader, window._replace(bands=bands), step, handles)


def _coloured(scene: Scene, stretch: Stretch, values: Array) -> Array:
    """Clouds and masked ground are shown. Only what has no value is not."""
    assert scene.shown
    gaps = (is_missing(values[..., place], scene.bands[band]) for place, band in enumerate(scene.shown))
    colours = stretch(values)
    colours[functools.reduce(np.logical_and, gaps)] = _BACKGROUND
    return colours


def _read_chips(reader: Reader, bands: tuple[int, ...], chips: list[Chip], threads: Threads, handles: Handles) -> Array:
    """One below another. Those of an area follow each other, and are read in one window."""

    def read_area(windows: list[Window]) -> Array:
        rows, cols = (
            range(min(span.start for span in spans), max(span.stop for span in spans))
            for spans in zip(*(window[1:] for window in windows), strict=True)
        )
        values = read_picture(reader, whole := Window(bands, rows, cols), 1, handles)
        return np.concatenate([values[window.within(whole)] for window in windows])

    areas = (([chip.window for chip in own],) for _, own in itertools.groupby(chips, lambda chip: chip.area))
    return np.concatenate(list(threads.starmap(read_area, areas)))


def _first_chips(classes: Reader, wanted: set[int], handles: Handles) -> Iterator[Chip]:
    """For classes so rare that the overview has none of their pixels."""
    for rows, read in strips_of(classes):
        if not wanted:
            return
        strip = read(handles)[0]
        for value in sorted(wanted & set(np.flatnonzero(np.bincount(strip.ravel())).tolist())):
            row, col = divmod(int((strip == value).argmax()), strip.shape[1])
            wanted = wanted - {value}
            yield Chip.around(value, rows[row], col, classes.grid)


def _borders(regions: Raster, step: int, handles: Handles) -> Array:
    strips = strips_of(regions.reader)
    ids = np.concatenate([read(handles)[0, -rows.start % step :: step, ::step].copy() for rows, read in strips])
    borders = np.zeros(ids.shape, np.uint8)
    borders[:-1] = (ids[:-1] != ids[1:]) * np.uint8(2)
    borders[:, :-1] |= ids[:, :-1] != ids[:, 1:]
    return borders
