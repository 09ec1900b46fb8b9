"""A run from end to end: open the inputs, run the method, and hand the result to the outputs."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np

from kmr.engine.blocks import Block
from kmr.engine.monitor import Progress
from kmr.errors import InputError
from kmr.method import paper
from kmr.method.classifier import CLASSES, Classifier, store_no_classes, tally_classes
from kmr.method.grow import Regions, grow
from kmr.method.paper import Classes
from kmr.method.tally import Tally, tally_labels
from kmr.model.model import Model
from kmr.options import Options
from kmr.outputs.output import Segmentation
from kmr.outputs.summary import FitReport
from kmr.outputs.table import column_names
from kmr.pipeline.destination import Destination
from kmr.pipeline.job import Job, open_job
from kmr.pipeline.maps import held_in_memory
from kmr.pipeline.radiometry import in_one_light, in_the_models_light
from kmr.pipeline.request import Request
from kmr.pipeline.result import Result
from kmr.pipeline.summarising import describe_fit, summarise, summarise_clouded
from kmr.pipeline.units import require_like_values, require_one_unit, require_stated_units
from kmr.scene.matching import BandSet
from kmr.scene.scene import Scene

if TYPE_CHECKING:
    from kmr.pipeline.guiding import Guided

R = TypeVar("R", bound=FitReport)


class _Classified(NamedTuple):
    model: Model
    classes: Classes
    stored: Tally | None = None
    """For a fit, the class map's tally before preprocessing."""
    guided: "Guided | None" = None


def _with_validation(report: R, guided: "Guided | None") -> R:
    return (
        replace(report, cross_validation=guided.cross_validation, notes=report.notes + guided.notes)
        if guided
        else report
    )


def segment_scene(
    scene: Scene,
    request: Request,
    destination: Destination | None,
    progress: Progress | None = None,
    before_publishing: Callable[[], None] | None = None,
) -> Result:
    """Write to a `destination` that has been checked, or without one return the maps in memory."""
    began = time.perf_counter()
    with open_job([scene], request, progress) as job:
        job = in_the_models_light(job, request.model)
        finished = _segment(job)
        held = hand_over(finished, destination)
    if before_publishing:
        before_publishing()
    return publish(finished, held, destination, began)


def hand_over(finished: Segmentation, destination: Destination | None) -> dict[str, Any]:
    """While the job is open: draft the files, or gather the maps in memory. Returns where a `Result` will find them."""
    if destination:
        destination.write(finished)
    held = destination.files if destination else held_in_memory(finished)
    return held | {
        "parcels": finished.parcels
        and (finished.parcels, column_names(finished), finished.legend, finished.options.parcel_field)
    }


def publish(finished: Segmentation, held: dict[str, Any], destination: Destination | None, began: float) -> Result:
    finished.scene.origin.require_unchanged()
    timings = finished.regions.blocks.monitor.seconds | {"total": time.perf_counter() - began}
    summary = replace(finished.final_summary(), timings={name: round(seconds, 4) for name, seconds in timings.items()})
    summary = destination.publish(summary) if destination else summary
    files = [destination.publication.folder / name for name in summary.outputs] if destination else []
    return Result(finished.model, summary, files, finished.scene.grid, held)


def fit_scenes(
    scenes: Sequence[Scene], request: Request, progress: Progress | None = None
) -> tuple[Model, dict[str, Any]]:
    """One model from all pixels of all scenes, and a report. The scenes come from `describe_together`."""
    with open_job(scenes, request, progress) as job:
        job.require_pixels()
        if len(scenes) > 1:
            require_one_unit(job)
        job, anchors = in_one_light(job)
        model, classes, _, guided = _classify(job)
        report = _with_validation(describe_fit(job, classes.run, classes.tally, model), guided)
    for scene in scenes:
        scene.origin.require_unchanged()
    return replace(model, anchors=anchors), {"scenes": [scene.name for scene in scenes], **vars(report)}


def _segment(job: Job) -> Segmentation:
    """A wholly clouded scene gets maps that are all nodata, and nothing is fitted."""
    request, options, model, parcels = job.request, job.request.options, job.request.model, None
    if job.is_clouded:
        job.blocks.apply(store_no_classes, request.classes)
        regions, summary = grow(job.blocks, options.connectivity), summarise_clouded(job)
    else:
        model, classes, stored, guided = _classify(job)
        if model.classifier.spatial and not options.confidence:
            job.blocks.apply(Block.drop, model.classifier.decider.features.source)
        if model.classifier.spatial:
            from kmr.method.spatial.objects import COORDINATES

            job.blocks.apply(Block.drop, COORDINATES)
        tally = classes.tally
        if options.merges:
            (regions, tally), stored = _merge(job, classes), None
        else:
            regions = (
                Regions(job.blocks, np.ones(1))
                if request.parcels
                else paper.grow_regions(classes, options, job.store.require)
            )
        stored = stored or tally_stored(job, classes.classifier, tally)
        summary = _with_validation(summarise(job, model, classes.run, tally, stored, regions.count), guided)
    if request.parcels:
        from kmr.pipeline.parcels import measure_parcels

        with job.blocks.monitor.stage("regions"):
            regions, parcels = measure_parcels(job, request.parcels, summary.k)
        summary = replace(summary, regions=regions.count, notes=[*summary.notes, parcels.describe()])
    bands = job.selection.bands
    return Segmentation(
        job.scenes[0], options, model, regions, summary, bands, job.store, job.reporting, parcels=parcels
    )


def _classify(job: Job) -> _Classified:
    """Give the blocks their class map: by the given model, by labelled pixels or by the method."""
    job.require_pixels()
    request, scene, guided = job.request, job.scenes[0], None
    if request.model:
        return _Classified(request.model, apply_model(job, request.model))
    if request.reference:
        from kmr.pipeline.guiding import classify_guided, gather_samples

        guidance = gather_samples(job)
        guided = classify_guided(job.prepared(_with_sound_blur(job)), guidance, request.options.seed)
        classes = guided.classes
    else:
        given = request.centers.for_scene(scene, job.selection.bands) if request.centers else None
        method = job.prepared(_with_sound_blur(job))
        given = None if given is None else method.spectra.features.of_spectra(job.reporting.inverse()(given))
        (classes,) = method.classify(request.options, given)
    stored = tally_stored(job, classes.classifier, classes.tally)
    spectra = None if stored is classes.tally else np.nan_to_num(stored.means())
    # A model's file calls any physical values reflectance, so unscaled radiance is saved as stored values.
    is_physical = scene.units == "reflectance" or not job.reporting.is_identity
    model = Model(classes.classifier, BandSet.of(*job.scenes), request.options.nodata, is_physical)
    season = replace(scene.season, dates=()) if scene.season and scene.season.period != "all" else None
    model = replace(model, mean_spectra=spectra, shares=classes.tally.counts / job.valid_pixels, season=season)
    return _Classified(model.with_classes(guided.entries, ()) if guided else model, classes, stored, guided)


def _with_sound_blur(job: Job) -> Options:
    """The options, such that `--blur-bands` averages only like bands."""
    options, season = job.request.options, job.scenes[0].season
    if not options.blur_bands or options.blur_bands >= len(job.selection.bands):
        return options
    if season and season.count > 1:
        return replace(options, blur_bands=season.blurred(options.blur_bands))
    if say := job.say:
        raise InputError(f"--blur-bands would average unlike bands: {', '.join(dict.fromkeys(say.roles))}")
    return options


def apply_model(job: Job, model: Model) -> Classes:
    """Give the blocks their class map."""
    require_stated_units(job, model)
    with job.blocks.monitor.stage("classify"):
        classifier = model.classifier.on_bands(job.selection.bands)
        tally = classifier.apply(job.blocks)
    _require_fitting(job, 1 - tally.counts.sum() / job.valid_pixels)
    require_like_values(job, model)
    return Classes(replace(job.stored, features=classifier.features), classifier, tally)


def tally_stored(job: Job, classifier: Classifier, clustered: Tally) -> Tally:
    """The class map's tally before preprocessing, given that after it."""
    if classifier.features.is_plain:
        return clustered
    return tally_labels(job.blocks, job.stored.features, CLASSES, classifier.classes)


def _require_fitting(job: Job, rejected: float) -> None:
    if 100 * rejected > job.request.options.max_reject:
        raise InputError(
            f"the model rejects {rejected:.1%} of {job.scenes[0].name}. Its values may have another scale or offset "
            "(--scale, --offset), its bands another order, or it may show cloud, snow or another season: "
            "--max-reject 100 maps it anyway"
        )


def _merge(job: Job, classes: Classes) -> tuple[Regions, Tally]:
    """Merging rewrites the class map, which is then tallied again."""
    from kmr.method.merge.majority import repaint_classes
    from kmr.method.merge.objects import merge_objects
    from kmr.method.merge.small import absorb_small

    options, classifier, require = job.request.options, classes.classifier, job.store.require
    min_size = job.request.min_pixels(job.scenes[0])
    grown = None if options.merge else paper.grow_regions(classes, options, require)
    with job.blocks.monitor.stage("merge"):
        if grown:
            spared = classifier.classes + 1 if options.keep_rejects else None
            regions = absorb_small(
                grown, classifier.features, classifier.centers, min_size, options.connectivity, spared, require
            )
        else:
            regions = merge_objects(job.blocks, classifier, job.valid_pixels, options, min_size, require)
        repaint_classes(job.blocks, classifier.classes + 2)
        return regions, tally_classes(job.blocks, classes.spectra.features, classes.tally.rejects)
