"""Bring uncalibrated dates of one place to one radiometry, so that classes follow the ground and not the date.

A fit takes each place's fullest date as its standard, and keeps a sample of it in the model: the anchors. Any date of
that place then gets the gain and offset that match it to them, in the fit and whenever the model is applied.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, row_ranges
from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.method.spectra import scattered
from kmr.method.valid import nth_valid, valid_mask
from kmr.model.anchors import Anchors
from kmr.model.model import Model
from kmr.pipeline.job import Job
from kmr.pipeline.weather import in_the_models_year
from kmr.scene.scene import Scene
from kmr.sources.bands import SURFACE, Role

_MOST_ANCHORS, _MOST_VALUES, _FEWEST_ANCHORS = 1024, 1 << 16, 20
_SAME_GROUND = 0.4
"""The least correlation between two dates for a gain and an offset to be what sets them apart."""
_WORTH_CHANGING = 0.1
"""How far that must move the values, in units of their spread."""
_LEAST_OVERLAP = 0.25
_UNCALIBRATED = Role.REFLECTIVE, Role.UNKNOWN, Role.THERMAL


class _Match(NamedTuple):
    """How a scene is brought to one of several places' anchors."""

    place: int
    change: Linear | None = None
    """None if it is in their light already, or cannot be brought there."""
    obstacle: str | None = None
    is_fatal: bool = False


def in_one_light(job: Job) -> tuple[Job, tuple[Anchors, ...]]:
    """For a fit. It has anchors only for the places whose dates needed them."""
    used = [scene.bands[band] for scene in job.scenes for band in job.selection.bands]
    if all(band.level == SURFACE for band in used) or not any(band.role in _UNCALIBRATED for band in used):
        return job, ()
    places = _draw_anchors(job, _standards(job))
    needed = {match.place for match in _match(job, places) if match.change or match.is_fatal} if places else set()
    kept = tuple(places[place] for place in sorted(needed))
    return _brought_to(job, kept) if kept else job, kept


def in_the_models_light(job: Job, model: Model | None) -> Job:
    """For a scene that a model is applied to."""
    if model and model.anchors and job.valid_pixels:
        return _brought_to(job, model.anchors)
    return in_the_models_year(job, model)


def _brought_to(job: Job, places: Sequence[Anchors]) -> Job:
    matches, notes = _match(job, places), []
    for scene, match in zip(job.scenes, matches, strict=True):
        problem = f"{scene.name} cannot be brought to the radiometry of the fitted dates, since {match.obstacle}"
        if match.is_fatal and job.request.options.max_reject < 100:
            remedy = "--max-reject 100 maps it anyway" if job.request.model else "leave it out, or calibrate the dates"
            raise InputError(f"{problem}: {remedy}")
        notes += [problem] if match.obstacle else []
    if changed := sum(match.change is not None for match in matches):
        whose = f"{changed:,} of the scenes" if len(matches) > 1 else "the scene"
        notes.append(
            f"each band of {whose} gets a gain and an offset, so that unchanged ground looks alike on all dates"
        )
    return job.converted([match.change or Linear.identity(len(job.selection.bands)) for match in matches], *notes[-4:])


def _standards(job: Job) -> list[int]:
    """For each place that several scenes show, the one with the most valid pixels."""
    counts = [job.of_scene(index).valid_pixels for index in range(len(job.scenes))]
    boxes, free = np.array([scene.grid.bounds for scene in job.scenes]), np.array(counts) > 0
    systems = np.array([str(scene.grid.georeference.crs) for scene in job.scenes])
    areas, standards = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), []
    for index in np.argsort(np.negative(counts), kind="stable").tolist():
        if free[index]:
            sides = np.minimum(boxes[:, 2:], boxes[index, 2:]) - np.maximum(boxes[:, :2], boxes[index, :2])
            is_there = sides.clip(min=0).prod(axis=1) >= _LEAST_OVERLAP * areas.clip(max=areas[index])
            # Whether a scene in another CRS is there is left to the anchors.
            standards += [index] if np.count_nonzero(free & (is_there | (systems != systems[index]))) > 1 else []
            free &= ~(is_there & (systems == systems[index]))
    return standards


def _draw_anchors(job: Job, standards: list[int]) -> list[Anchors]:
    size, wanted = max(128, min(_MOST_ANCHORS, _MOST_VALUES // len(job.selection.bands))), []
    for index in range(len(job.scenes)):
        firsts = np.cumsum([0, *job.of_scene(index).selection.valid])
        ranks = np.unique(scattered(size if index in standards else 0, firsts[-1]))
        wanted += [
            own - first for own, first in zip(np.split(ranks, ranks.searchsorted(firsts[1:-1])), firsts, strict=False)
        ]
    found = _by_scene(job, list(job.blocks.map(_draw, job.stored.features, each=wanted))) if standards else []
    grids = {index: job.scenes[index].grid for index in standards}
    return [Anchors(grid.georeference.crs, grid.to_points(found[n][0] + 0.5), found[n][1]) for n, grid in grids.items()]


def _draw(block: Block, stored: Features, ranks: Array) -> tuple[Array, Array]:
    """The columns and rows of the valid pixels with these ranks, and their spectra."""
    indexes = nth_valid(block, ranks)
    return np.column_stack([indexes % block.cols, indexes // block.cols + block.start]), _at(block, stored, indexes)


def _at(block: Block, stored: Features, indexes: Array) -> Array:
    return stored.spectra_at(block, indexes).astype(np.float64) if len(indexes) else np.zeros((0, stored.size))


def _by_scene(job: Job, by_block: list[tuple[Array, Array]]) -> list[tuple[Array, ...]]:
    parts = iter(by_block)
    groups = ([next(parts) for _ in row_ranges(scene.shape)] for scene in job.scenes)
    return [tuple(map(np.concatenate, zip(*group, strict=True))) for group in groups]


def _match(job: Job, places: Sequence[Anchors]) -> list[_Match]:
    """Each scene with the place that has the most anchors on it."""
    chosen, wanted = [], []
    for scene in job.scenes:
        pixels = [np.floor(anchors.pixels_in(scene.grid)) for anchors in places]
        inside = [np.flatnonzero(((own >= 0) & (own < scene.shape[:0:-1])).all(axis=1)) for own in pixels]
        place = int(np.argmax(list(map(len, inside))))
        chosen.append((place, any(_is_amid(own, scene) for own in pixels)))
        cols, rows = pixels[place][inside[place]].astype(np.int64).T
        for start, stop in row_ranges(scene.shape):
            own = (start <= rows) & (rows < stop)
            wanted.append((inside[place][own], (rows[own] - start) * scene.grid.cols + cols[own]))
    seen = _by_scene(job, list(job.blocks.map(_look_up, job.stored.features, each=wanted)))
    return [
        _compare(place, places[place].spectra[numbers], spectra, is_amid and job.of_scene(index).valid_pixels > 0)
        for index, ((place, is_amid), (numbers, spectra)) in enumerate(zip(chosen, seen, strict=True))
    ]


def _is_amid(pixels: Array, scene: Scene) -> bool:
    """Whether the middle of a scene that has a place on Earth lies among these columns and rows."""
    middle = np.array(scene.shape[:0:-1]) / 2
    return bool(scene.grid.georeference.crs and ((pixels < middle).any(axis=0) & (pixels > middle).any(axis=0)).all())


def _look_up(block: Block, stored: Features, wanted: tuple[Array, Array]) -> tuple[Array, Array]:
    """From anchors' numbers and their pixels in the block, the numbers and the spectra of those that are valid."""
    numbers, indexes = wanted
    is_valid = valid_mask(block).view(bool)[indexes]
    return numbers[is_valid], _at(block, stored, indexes[is_valid])


def _compare(place: int, standard: Array, spectra: Array, is_amid: bool) -> _Match:
    from kmr.method.change.agreement import fit_agreement, rank_correlation

    if len(spectra) and np.array_equal(standard, spectra):
        return _Match(place)
    if len(spectra) < _FEWEST_ANCHORS:
        return _Match(place, None, "it shows too little of their ground", is_amid)
    if rank_correlation(standard.T, spectra.T) < _SAME_GROUND:
        return _Match(place, None, "its ground has too little in common with theirs")
    found = fit_agreement(standard.T, spectra.T)
    change, spreads = Linear.of(found.gains, found.offsets), standard.std(axis=0)
    moves = (change(spectra) - spectra) / np.where(spreads > 0, spreads, np.inf)
    return _Match(place, change if np.sqrt(np.mean(moves**2)) > _WORTH_CHANGING else None)
