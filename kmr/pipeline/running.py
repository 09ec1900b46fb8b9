"""The method from end to end."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from kmr.inputs.scene import Scene
from kmr.inputs.selection import candidate_bands
from kmr.inputs.validity import LABELS
from kmr.kernels.records import Array
from kmr.method.classifier import apply_classifier, finish
from kmr.method.grow import Regions, grow_regions
from kmr.method.iterate import Run, cluster, fit_features
from kmr.method.nearest.sketch import drop_sketch
from kmr.method.partition import label_dtype
from kmr.method.preprocess import Features
from kmr.method.tally import Tally, tally_labels
from kmr.outputs.model import BandSet, Model
from kmr.pipeline.destination import Outputs
from kmr.pipeline.job import Job, Progress, open_job
from kmr.pipeline.request import Request
from kmr.pipeline.result import Result
from kmr.pipeline.summary import describe_fit, summarise


def segment_scene(
    scene: Scene,
    request: Request,
    outputs: Outputs | None,
    progress: Progress | None = None,
    before_publishing: Callable[[], None] | None = None,
) -> Result:
    """Write to `outputs`, which have been checked, or return the maps in memory."""
    began, options = time.perf_counter(), request.options
    with open_job([scene], request, progress) as job:
        blocks, stage = job.blocks, job.blocks.monitor.stage
        model, run, tally = _classify(job)
        features = model.classifier.features
        with stage("regions"):
            regions = grow_regions(blocks, options.connectivity, LABELS, job.store.require)
        if options.merges:
            from kmr.method.merge.merging import merge_regions

            with stage("merge"):
                regions = merge_regions(regions, model.classifier, options, job.store.require)
                rejects, tally = tally.rejects, tally_labels(blocks, features, LABELS, model.k)
                tally.rejects = rejects
        stored = tally if features.is_plain else tally_labels(blocks, Features.plain(features.bands), LABELS, model.k)
        summary = summarise(job, run, tally, stored, regions.count)
        if outputs:
            outputs.write(job, regions, model, summary)
        else:
            maps = gather_maps(regions, model.k)
    if before_publishing:
        before_publishing()
    scene.require_unchanged()
    timings = blocks.monitor.seconds | {"total": time.perf_counter() - began}
    summary["timings"] = {name: round(seconds, 4) for name, seconds in timings.items()}
    summary["outputs"] = outputs.names() if outputs else []
    if not outputs:
        return Result(model, summary, [], scene.georeference, maps)
    outputs.publish(summary)
    folder = outputs.publication.folder
    files = [folder / name for name in summary["outputs"]]
    return Result(model, summary, files, scene.georeference, [folder.absolute() / name for name in outputs.maps])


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
        model, run, tally = _classify(job)
        report = {"scenes": [scene.name for scene in scenes]} | describe_fit(job, run, tally)
    for scene in scenes:
        scene.require_unchanged()
    return model, report


def _classify(job: Job) -> tuple[Model, Run | None, Tally]:
    """Steps 1 to 5, or a model in their place. The blocks keep the class map."""
    job.require_pixels()
    request, blocks, bands = job.request, job.blocks, job.selection.bands
    stage, options = blocks.monitor.stage, request.options
    if request.model:
        with stage("classify"):
            return request.model, None, apply_classifier(blocks, request.model.classifier)
    with stage("initialise"):
        features = fit_features(blocks, bands, options)
        given = features.of_spectra(request.centers.for_scene(job.scenes[0], bands)) if request.centers else None
    partition, run = cluster(blocks, job.selection.valid, features, options, given)
    with stage("reject"):
        classifier, tally = finish(partition, options.sigma)
        blocks.apply(drop_sketch)
    return Model(classifier, BandSet.of(*job.scenes), options.nodata), run, tally


def gather_maps(regions: Regions, classes: int) -> tuple[Array, Array]:
    blocks = regions.blocks.blocks
    shape = blocks[-1].stop, blocks[-1].cols
    maps = np.empty(shape, label_dtype(classes)), np.empty(shape, regions.dtype)
    for block, strips in zip(blocks, regions.strips(), strict=True):
        for whole, strip in zip(maps, strips, strict=True):
            whole[block.start : block.stop] = strip
    return maps
