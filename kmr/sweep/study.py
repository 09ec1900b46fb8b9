"""Run a grid of settings on a scene that is read once. Each row equals what `kmr segment` gives for its settings."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.monitor import Progress
from kmr.measures.disparity import Outline, agreement, match
from kmr.method import paper
from kmr.method.methods import Method
from kmr.method.paper import Classes
from kmr.model.model import Model
from kmr.options import Options, SweepAxes
from kmr.outputs import pictures
from kmr.pipeline.job import Job
from kmr.pipeline.running import tally_stored
from kmr.reference.boundaries import Reference
from kmr.scene.matching import BandSet

_THUMBNAIL_PIXELS = 480
_MOST_IN_GALLERY = 12


class Study:
    def __init__(
        self, job: Job, axes: SweepAxes, references: list[Reference], tolerance: float, progress: Progress | None
    ) -> None:
        job.require_pixels()
        self.job, self.axes, self.references, self.tolerance = job, axes, references, tolerance
        blocks, bands, options = job.blocks, job.selection.bands, job.request.options
        blocks.monitor.report = None
        sizes = ["all"] if job.say or job.scenes[0].season else axes.blur_bands  # Unlike bands cannot be averaged.
        self.sizes = sorted({len(bands) if size == "all" else min(int(size), len(bands)) for size in sizes})[::-1]
        self.convergence = min(axes.convergence, key=lambda percent: abs(percent - Options.convergence))
        """The percentage for the figures that hold it fixed."""
        self._view = pictures.valid_view(blocks, _THUMBNAIL_PIXELS)
        self.composite = pictures.Composite(job.scenes[0], blocks, bands, self._view).overview
        self.gallery: dict[tuple[str, int], Array] = {}
        self.rows: list[dict[str, Any]] = []
        self.score = "disparity"
        """The column that compares a run with the references."""

        method = job.prepared(replace(options, blur_bands=None))
        self.choice = method.choose_k(options.seed)
        starts = [(init, seed) for init in axes.init for seed in range(1 if init == "informed" else axes.seeds)]
        total, done = len(self.sizes) * len(starts) * len(axes.k), itertools.count(1)
        for size in self.sizes:
            if size < len(bands):
                blocks.apply(Block.drop, method.spectra.features)
                method = job.prepared(replace(options, blur_bands=size))
            for (init, seed), k in itertools.product(starts, axes.k):
                self.rows += self._run(method, replace(options, k=k, init=init, seed=seed))
                if progress:
                    progress("sweep", next(done), total)

    @property
    def recommended_k(self) -> int:
        """With references, the K of the best score. Without, what `-k auto` picks."""
        if not self.references:
            return self.choice.k
        rows = self.select(bands=self.sizes[0], init=self.axes.init[0], convergence=self.convergence)
        best = min if self.score == "disparity" else max
        return best(self.axes.k, key=lambda k: np.mean([row[self.score] for row in rows if row["k"] == k]))

    def select(self, **settings: Any) -> list[dict[str, Any]]:
        return [row for row in self.rows if all(row[name] == value for name, value in settings.items())]

    def _run(self, method: Method, options: Options) -> Iterator[dict[str, Any]]:
        """One run to the strictest percentage, finished on the side wherever a looser one would have stopped."""
        for classes in method.classify(options, percents=self.axes.convergence):
            assert classes.run
            measures = self._measure(classes, options, self.convergence in classes.run.stops)
            for percent, converged in sorted(classes.run.stops.items(), reverse=True):
                yield {
                    "k": options.classes,
                    "init": options.init,
                    "seed": options.seed,
                    "bands": method.spectra.features.runs,
                    "convergence": percent,
                    "iterations": classes.run.iterations,
                    "converged": converged,
                    "sum_of_squares": classes.run.sum_of_squares,
                    **measures,
                }

    def _measure(self, classes: Classes, options: Options, for_gallery: bool) -> dict[str, Any]:
        regions = paper.grow_regions(classes, options, self.job.store.require)
        measures: dict[str, Any] = {"rejects": int(classes.tally.rejects.sum()), "regions": regions.count}
        if self.references:
            score = self._compare(*regions.whole_maps())
            measures[self.score] = score
        is_shown = options.k in self.axes.k[:: -(-len(self.axes.k) // _MOST_IN_GALLERY)]
        if for_gallery and is_shown and not options.seed and classes.spectra.features.runs == self.sizes[0]:
            spectra = np.nan_to_num(tally_stored(self.job, classes.classifier, classes.tally).means())
            legend = Model(classes.classifier, BandSet.of(*self.job.scenes), mean_spectra=spectra).legend
            picture = pictures.class_picture(self.job.blocks, legend, self._view)
            self.gallery[options.init, options.classes] = picture
        return measures

    def _compare(self, classes: Array, ids: Array) -> float:
        """Sparse labels trace no edges, so the classes are compared with them pixel by pixel."""
        outline, first = Outline.of_map(ids, ids > 0), self.references[0]
        if not self.rows and first.is_sparse(outline):
            self.score = "adjusted_rand_index"
        if first.labels and self.score != "disparity":
            both = (ids > 0) & first.labels[1]
            return agreement(classes[both], first.labels[0][both])[self.score]
        scores = [match(outline, each.outline, self.tolerance).counts()["disparity"] for each in self.references]
        return sum(scores) / len(scores)
