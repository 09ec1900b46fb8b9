"""`kmr change` from end to end: open both dates, mark what changed, sort it into kinds, and write the outputs."""

import itertools
import time
from dataclasses import replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.monitor import Progress
from kmr.errors import InputError, UsageError
from kmr.method.change import kinds
from kmr.method.change.comparison import UNCHANGED, Comparison, comparing_need, paired
from kmr.method.classifier import CLASSES
from kmr.method.grow import Regions, grow
from kmr.method.linear import Linear
from kmr.method.merge.majority import repaint_classes
from kmr.method.merge.small import absorb_small
from kmr.method.mnf import MOST_BANDS
from kmr.method.nearest.assign import label_dtype
from kmr.method.tally import Tally, tally_labels
from kmr.model.legend import Legend
from kmr.model.model import Model
from kmr.model.palette import change_colours
from kmr.outputs.class_table import class_areas
from kmr.outputs.output import Segmentation
from kmr.pipeline.destination import Destination
from kmr.pipeline.job import Job, open_job
from kmr.pipeline.radiometry import in_the_models_light
from kmr.pipeline.request import Request
from kmr.pipeline.result import Result
from kmr.pipeline.running import apply_model, hand_over, publish
from kmr.pipeline.summarising import summarise
from kmr.pipeline.units import samples
from kmr.scene.matching import in_units_of
from kmr.scene.pair import joined, on_one_grid
from kmr.scene.pixel_areas import PixelAreas
from kmr.scene.scene import Scene, candidate_bands

MOST_CLASSES = 98
"""Of a model. Their pairs are then no more than a map may have classes."""
_FEWEST_PIXELS = 100
_LITTLE_IN_COMMON = 0.3
"""A correlation."""


def describe_dates(before: Any, after: Any, request: Request) -> tuple[Scene, Scene]:
    """With the same bands, on one grid."""
    model, options = request.model, request.options
    if options.k == "auto" or (model and model.k > MOST_CLASSES):
        raise UsageError(f"change takes a number for -k, or a model of up to {MOST_CLASSES} classes")
    if options.series and not (model or options.period):
        seasons = [request.describe(each).season for each in (before, after)]
        ours, theirs = ({date.month for date in each.dates} for each in seasons if each)
        if len(ours & theirs) < 0.75 * len(ours | theirs):  # Months that only one side has cannot be compared.
            request = replace(request, options=replace(options, period="all"))
    scenes = request.describe_together([before, after])
    if len(scenes) < 2:
        raise InputError(f"only {scenes[0].name} covers the area")
    if len(bands := candidate_bands(scenes)) > MOST_BANDS:
        raise InputError(f"change takes up to {MOST_BANDS:,} bands, not {len(bands):,}: choose with --bands")
    if model:
        scenes[1] = in_units_of(replace(scenes[1], conversions={}), bands, model.physical)
    return on_one_grid(*scenes)


def find_change(
    scenes: tuple[Scene, Scene], request: Request, destination: Destination | None, progress: Progress | None
) -> Result:
    """As `segment_scene`."""
    began, need = time.perf_counter(), comparing_need(scenes[0].shape, len(candidate_bands(scenes)))
    with open_job(scenes, request, progress, need) as both:
        dates = [both.of_scene(0), both.of_scene(1)]
        with both.blocks.monitor.stage("compare"):
            pair = paired(dates[0].blocks, dates[1].blocks, len(scenes[0].bands), both.selection.bands)
            if pair.count < _FEWEST_PIXELS:
                raise InputError(
                    f"{scenes[0].name} and {scenes[1].name} share {pair.count} clear pixels, but change needs "
                    f"{_FEWEST_PIXELS} to learn how unchanged ground differs"
                )
            comparison = Comparison.fit(pair)
            changed = sum(comparison.mark(pair, (dates[0].blocks, dates[1].blocks)))
        notes = _notes(comparison, scenes[0].grid.size, pair.count)
        if request.model:
            dates = _classified(dates, request.model, comparison)
            if kept := sum(pair.blocks.map(kinds.keep_new_classes)):
                notes.append(f"{kept:,} pixels changed but kept their class, and count as unchanged")
        about_bands = [note for note in both.selection.notes if not note.endswith("masked or fill")]
        selection = replace(both.selection, bands=pair.features.bands, valid=pair.valid, notes=about_bands + notes)
        scene = joined(dates[0].scenes[0], dates[1].scenes[0])
        job = replace(both, scenes=[scene], blocks=pair.blocks, selection=selection)
        regions, tally, legend = _into_kinds(job, comparison, changed)
        summary = summarise(job, None, None, tally, tally, regions.count, legend)
        summary = replace(summary, change=_describe(job, dates, comparison, tally))
        pictured = tuple((date.scenes[0], date.blocks) for date in dates)
        finished = Segmentation(
            scene, request.options, None, regions, summary, selection.bands, job.store, job.reporting, pictured
        )
        held = hand_over(finished, destination)
    return publish(finished, held, destination, began)


def _classified(dates: list[Job], model: Model, comparison: Comparison) -> list[Job]:
    """Give each date the model's classes. The one that suits the model less is first brought to the other's light."""
    found, grid, spectra = comparison.agreement, dates[0].scenes[0].grid, model.cluster_spectra
    to_earlier = Linear.of(found.gains, found.offsets + found.slopes @ [grid.rows / 2, grid.cols / 2])
    first = 0 if spectra is None else int(np.argmin([_misfit(samples(date)[0], spectra) for date in dates]))
    leading = in_the_models_light(dates[first], model)
    before, now = (each.conversion_of(each.scenes[0]) for each in (dates[first], leading))
    other = dates[1 - first].converted(
        [(to_earlier.inverse() if first else to_earlier).then(before.inverse().then(now))]
    )
    apply_model(leading, model)
    with other.blocks.monitor.stage("classify"):  # However much of it is rejected: that may be the change.
        model.classifier.on_bands(other.selection.bands).apply(other.blocks)
    return [other, leading] if first else [leading, other]


def _misfit(pixels: Array, spectra: Array) -> float:
    return float(np.median(np.linalg.norm(pixels[:, None] - spectra, axis=2).min(axis=1)))


def _into_kinds(job: Job, comparison: Comparison, changed: int) -> tuple[Regions, Tally, Legend]:
    """From the map of changed pixels to the finished one. Kinds are numbered by falling size, and none is empty."""
    request, blocks, stage = job.request, job.blocks, job.blocks.monitor.stage
    min_size, model = request.min_pixels(job.scenes[0]), request.model
    if min_size > 1:  # Whole patches first, or one that has several small kinds in it would be lost.
        _without_small(job, 2, min_size, None)
        changed = int(tally_labels(blocks, job.stored.features, CLASSES, 2).counts[1])
    with stage("cluster"):
        if model:
            names = [f"{old} to {new}" for old, new in itertools.product([*model.names, "unknown"], repeat=2)]
            blocks.apply(kinds.pair_classes, model.k + 1)
        else:
            names = [""] * (
                changed and kinds.cluster_changes(blocks, comparison, changed, request.classes, request.options.seed)
            )
    regions = _without_small(job, len(names) + 1, min_size, UNCHANGED) if min_size > 1 else None
    with stage("regions"):
        tally = tally_labels(blocks, job.stored.features, CLASSES, len(names) + 1)
        order = [0, *(row + 1 for row in np.argsort(-tally.counts[1:], kind="stable") if tally.counts[row + 1])]
        numbers = np.zeros(len(names) + 2, label_dtype(len(order)))
        numbers[np.add(order, 1)] = np.arange(1, len(order) + 1)
        blocks.apply(kinds.renumber_kinds, numbers)
        regions = regions or grow(blocks, request.options.connectivity, job.store.require)
    shown = ["unchanged", *(names[row - 1] or f"change {value}" for value, row in enumerate(order[1:], 2))]
    return regions, tally.take(np.array(order)), Legend.of(list(shown), change_colours(len(order) - 1))


def _without_small(job: Job, classes: int, min_size: int, spared: int | None) -> Regions:
    blocks, features, connectivity = job.blocks, job.stored.features, job.request.options.connectivity
    with blocks.monitor.stage("merge"):
        tally, grown = tally_labels(blocks, features, CLASSES, classes), grow(blocks, connectivity, job.store.require)
        centers = tally.means()[tally.counts > 0]
        regions = absorb_small(grown, features, centers, min_size, connectivity, spared, job.store.require)
        repaint_classes(blocks, classes + 1)
    return regions


def _notes(comparison: Comparison, pixels: int, valid: int) -> list[str]:
    notes, found = [], comparison.agreement
    if valid < pixels:
        notes.append(f"left out {pixels - valid:,} of {pixels:,} pixels: nodata, masked or fill on either date")
    if comparison.correlation < _LITTLE_IN_COMMON:
        notes.append("the dates have little in common: if over half of the ground changed, compare a wider area")
    elif abs(found.misfit[:2]).max() >= 1:
        notes.append("the dates seem to lie a pixel or more apart, so edges may show as change: register them first")
    return notes


def _describe(job: Job, dates: list[Job], comparison: Comparison, tally: Tally) -> dict[str, Any]:
    ground, pixels = PixelAreas.of(job.scenes[0].grid), np.array([0, *tally.counts])
    areas = class_areas(job.blocks, ground, pixels)
    return {
        "before": dates[0].scenes[0].name,
        "after": dates[1].scenes[0].name,
        "pixels": int(pixels[2:].sum()),
        "share": float(areas[2:].sum() / areas[1:].sum()),
        "hectares": float(areas[2:].sum() / 1e4) if ground.units == "metre" else None,
        "gains": comparison.agreement.gains.tolist(),
        "shift": comparison.agreement.misfit[:2].tolist(),
    }
