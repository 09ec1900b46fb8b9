"""A run from end to end: open the inputs, run the method, and hand the result to the outputs."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from kmr.engine.monitor import Progress
from kmr.inputs.scene import Scene
from kmr.inputs.selection import candidate_bands
from kmr.method import paper
from kmr.method.classifier import CLASSES
from kmr.method.grow import Regions
from kmr.method.paper import Classes
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra
from kmr.method.standardize import fit_features
from kmr.method.tally import Tally, tally_labels
from kmr.outputs.model import BandSet, Model
from kmr.outputs.output import Segmentation
from kmr.pipeline.destination import Destination
from kmr.pipeline.job import Job, open_job
from kmr.pipeline.request import Request
from kmr.pipeline.result import Result
from kmr.pipeline.summary import describe_fit, summarise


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
        model, classes = _classify(job)
        regions, tally = paper.grow_regions(classes, request.options, job.store.require), classes.tally
        if request.options.merges:
            regions, tally = _merge(job, classes, regions)
        features = classes.spectra.features
        stored = (
            tally if features.is_plain else tally_labels(job.blocks, Features.plain(features.bands), CLASSES, model.k)
        )
        summary = summarise(job, classes.run, tally, stored, regions.count)
        if destination:
            destination.write(Segmentation(scene, request.options, model, regions, summary, job.store))
        maps = destination.maps if destination else regions.whole_maps()
    if before_publishing:
        before_publishing()
    scene.require_unchanged()
    timings = job.blocks.monitor.seconds | {"total": time.perf_counter() - began}
    summary |= {"timings": {name: round(seconds, 4) for name, seconds in timings.items()}, "outputs": []}
    return Result(model, summary, destination.publish(summary) if destination else [], scene.grid.georeference, maps)


def fit_scenes(
    scenes: Sequence[Scene], request: Request, progress: Progress | None = None
) -> tuple[Model, dict[str, Any]]:
    """One model from all pixels of all scenes, and a report on the fit."""
    for scene in scenes[1:]:
        BandSet.of(scenes[0]).require_match(scene, (), scenes[0].name)
    band_set = BandSet.of(*scenes)
    bands = candidate_bands(scenes, request.bands)
    for scene in scenes[1:]:
        band_set.require_match(scene, bands, scenes[0].name)
    with open_job(scenes, request, progress) as job:
        model, classes = _classify(job)
        report = {"scenes": [scene.name for scene in scenes]} | describe_fit(job, classes.run, classes.tally)
    for scene in scenes:
        scene.require_unchanged()
    return model, report


def _classify(job: Job) -> tuple[Model, Classes]:
    """Give the blocks their class map, by the method or by the model that was given."""
    job.require_pixels()
    request, blocks, bands = job.request, job.blocks, job.selection.bands
    if model := request.model:
        with blocks.monitor.stage("classify"):
            spectra = Spectra(blocks, model.classifier.features, job.selection.valid)
            return model, Classes(spectra, model.classifier, model.classifier.apply(blocks))
    with blocks.monitor.stage("initialise"):
        features = fit_features(blocks, bands, request.options)
        given = features.of_spectra(request.centers.for_scene(job.scenes[0], bands)) if request.centers else None
    (classes,) = paper.classify(Spectra(blocks, features, job.selection.valid), request.options, given)
    return Model(classes.classifier, BandSet.of(*job.scenes), request.options.nodata), classes


def _merge(job: Job, classes: Classes, regions: Regions) -> tuple[Regions, Tally]:
    """Merging rewrites the class map, which is then tallied again."""
    from kmr.method.merge.merging import merge_regions

    with job.blocks.monitor.stage("merge"):
        regions = merge_regions(regions, classes.classifier, job.request.options, job.store.require)
        tally = tally_labels(job.blocks, classes.spectra.features, CLASSES, len(classes.classifier.centers))
    tally.rejects = classes.tally.rejects
    return regions, tally
