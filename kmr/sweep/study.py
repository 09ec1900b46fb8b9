"""Run a axes of settings on a scene that is read once. Each row equals what `kmr segment` gives for its settings."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.kernels.records import Array
from kmr.measures.disparity import Outline, match
from kmr.method.classifier import finish
from kmr.method.grow import grow_regions
from kmr.method.initialise import sample_size, seeding_sample
from kmr.method.iterate import choose_classes, fit_features, has_converged, initial_centers, iterate
from kmr.method.partition import Partition
from kmr.method.preprocess import Features
from kmr.options import Options, SweepAxes
from kmr.outputs import pictures
from kmr.pipeline.job import Job, Progress
from kmr.pipeline.running import gather_maps

_THUMBNAIL_PIXELS = 320
_MOST_IN_GALLERY = 12
_FINAL = "final labels"


class Study:
    def __init__(
        self, job: Job, axes: SweepAxes, references: list[Outline], tolerance: float, progress: Progress | None
    ) -> None:
        job.require_pixels()
        self.job, self.axes, self.references, self.tolerance = job, axes, references, tolerance
        blocks, bands, options = job.blocks, job.selection.bands, job.request.options
        blocks.monitor.report = None
        self.sizes = sorted({len(bands) if size == "all" else min(size, len(bands)) for size in axes.blur_bands})[::-1]
        self.convergence = min(axes.convergence, key=lambda percent: abs(percent - Options.convergence))
        """The percentage for the figures that hold it fixed."""
        self._view = pictures.whole_view(job.scenes[0], _THUMBNAIL_PIXELS)
        self.composite = pictures.composite(blocks, pictures.composite_bands(job.scenes[0], bands), self._view)
        self.gallery: dict[tuple[str, int], Array] = {}
        self.rows: list[dict[str, Any]] = []

        features = fit_features(blocks, bands, replace(options, blur_bands=None))
        self.auto_k, self.elbow_sums = choose_classes(blocks, job.selection.valid, features, options)
        starts = [(init, seed) for init in axes.init for seed in range(1 if init == "informed" else axes.seeds)]
        total, done = len(self.sizes) * len(starts) * len(axes.k), itertools.count(1)
        for size in self.sizes:
            blocks.apply(Block.drop, features)
            features = fit_features(blocks, bands, replace(options, blur_bands=size))
            for init, seed in starts:
                for _, group in itertools.groupby(axes.k, sample_size):
                    classes = list(group)
                    sample = seeding_sample(blocks, job.selection.valid, features, classes[0], seed)
                    for k in classes:
                        self.rows += self._run(sample, features, replace(options, k=k, init=init, seed=seed))
                        if progress:
                            progress("sweep", next(done), total)

    @property
    def recommended_k(self) -> int:
        """With references, the K of least disparity. Without, what `-k auto` picks."""
        if not self.references:
            return self.auto_k
        rows = self.select(bands=self.sizes[0], init=self.axes.init[0], convergence=self.convergence)
        return min(self.axes.k, key=lambda k: np.mean([row["disparity"] for row in rows if row["k"] == k]))

    def select(self, **settings: Any) -> list[dict[str, Any]]:
        return [row for row in self.rows if all(row[name] == value for name, value in settings.items())]

    def _run(self, sample: tuple[Blocks, Features], features: Features, options: Options) -> Iterator[dict[str, Any]]:
        """One run to the strictest percentage, finished on the side wherever a looser one would have stopped."""
        classes, waiting = options.classes, sorted(self.axes.convergence, reverse=True)
        partition = Partition(self.job.blocks, features, initial_centers(*sample, classes, options), classes)
        for iteration, changed in iterate(partition, options.max_iter):
            met = [percent for percent in waiting if has_converged(changed, self.job.valid_pixels, percent)]
            stopping = waiting if iteration == options.max_iter else met
            if not stopping:
                continue
            measures = self._measure(partition, options, self.convergence in stopping)
            for percent in stopping:
                yield {
                    "k": classes,
                    "init": options.init,
                    "seed": options.seed,
                    "bands": features.size,
                    "convergence": percent,
                    "iterations": iteration,
                    "converged": percent in met,
                    **measures,
                }
            if not (waiting := waiting[len(stopping) :]):
                return

    def _measure(self, partition: Partition, options: Options, for_gallery: bool) -> dict[str, Any]:
        blocks, count = self.job.blocks, len(partition.centers)
        tally = finish(partition.copy(_FINAL), options.sigma)[1]
        regions = grow_regions(blocks, options.connectivity, _FINAL, self.job.store.require)
        measures = {
            "sum_of_squares": partition.sum_of_squares(),
            "rejects": int(tally.rejects.sum()),
            "regions": regions.count,
        }
        if self.references:
            ids = gather_maps(regions, count)[1]
            outline = Outline.of_map(ids, ids > 0)
            scores = [match(outline, edges, self.tolerance).counts()["disparity"] for edges in self.references]
            measures["disparity"] = sum(scores) / len(scores)
        is_shown = options.k in self.axes.k[:: -(-len(self.axes.k) // _MOST_IN_GALLERY)]
        if for_gallery and is_shown and not options.seed and partition.features.size == self.sizes[0]:
            self.gallery[options.init, options.classes] = pictures.class_picture(blocks, _FINAL, count, self._view)
        return measures
