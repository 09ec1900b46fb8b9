"""`--reference`: a few labelled pixels guide the map. It needs the `learn` extra."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.errors import InputError, listed
from kmr.measures.accuracy import name_key
from kmr.measures.estimates import allocate
from kmr.method.methods import Method
from kmr.method.paper import Classes
from kmr.method.spatial.learning import FOLDS, Samples, Validation
from kmr.method.spatial.steps import SpatialMethod
from kmr.method.valid import valid_mask
from kmr.model.legend import Entry, clean_name
from kmr.options import MAX_SPATIAL_CLASSES
from kmr.pipeline.job import Job
from kmr.reference.truth import Truth, truth_on
from kmr.sources.readers.reader import Handles

MOST_SAMPLES = 5000
"""More pixels of the same polygons teach little, and make the model large and slow."""


class Guidance(NamedTuple):
    samples: Samples
    names: list[str]
    notes: list[str]


class Guided(NamedTuple):
    classes: Classes
    entries: tuple[Entry, ...]
    cross_validation: dict[str, Any]
    notes: list[str]


def gather_samples(job: Job) -> Guidance:
    """The valid pixels that have a label. Of very many, a random choice with enough of each label."""
    reference, options = job.request.reference, job.request.options
    assert reference
    pool, random = _Pool(reference.name), np.random.default_rng(options.seed)
    masks = job.blocks.map(valid_mask)
    with contextlib.closing(Handles()) as handles:
        for number, (scene, own) in enumerate(zip(job.scenes, job.blocks.scenes, strict=True)):
            truth = truth_on(reference, options.unlabelled, scene)
            for index, valid in zip(own, masks, strict=False):
                pool.add(truth, number, job.blocks.blocks[index], valid, handles, random)
    if len(names := [name for name, count in zip(pool.names, pool.counts, strict=False) if count]) < 2:
        problem = f"only the label {names[0]}" if names else "no label"
        raise InputError(
            f"{reference.name} has {problem} on the valid pixels of {job.scenes[0].name}, and a map needs two: "
            "check its CRS and --field"
        )
    notes = [f"{pool.on_nodata:,} labelled pixels are nodata or clouded, and are not used"] if pool.on_nodata else []
    # Only points and polygons can say which labels they have elsewhere.
    others = (truth.label(code) for code in range(len(getattr(reference, "values", ()))))
    if lost := {name_key(name): name for name in (*pool.names, *others) if name}.keys() - map(name_key, names):
        notes.append(f"no valid pixel has the label {listed(sorted(lost), 12)}, so the map has no such class")
    if "0" in names and options.unlabelled is None:
        notes.append("label 0 counts as a class: pass --unlabelled 0 if it marks what has no label")
    return Guidance(pool.draw(job), names, notes)


class _Pool:
    """Gives each labelled pixel a random key, and keeps the MOST_SAMPLES of each label that have the lowest."""

    def __init__(self, source: str) -> None:
        self.names: list[str] = []
        self.counts, self.on_nodata = np.zeros(MAX_SPATIAL_CLASSES, np.int64), 0
        self._source, self._numbers, self._limits = source, dict[str, int](), np.ones(MAX_SPATIAL_CLASSES)
        self._keys, self._rows = np.zeros(0), np.zeros((0, len(Samples._fields)), np.int64)

    def add(
        self, truth: Truth, scene: int, block: Block, valid: Array, handles: Handles, random: np.random.Generator
    ) -> None:
        places, codes = truth.samples(range(block.start, block.stop), handles)
        if not len(codes):
            return
        places, distinct = np.flatnonzero(places) if places.dtype == bool else places, np.unique(codes)
        labels = np.array([self._number(truth.label(code)) for code in distinct.tolist()])[distinct.searchsorted(codes)]
        is_used, keys = (labels >= 0) & (valid[places] > 0), random.random(len(labels))
        self.on_nodata += int(np.count_nonzero((labels >= 0) & ~is_used))
        self.counts += np.bincount(labels[is_used], minlength=len(self.counts))
        kept = np.flatnonzero(is_used & (keys < self._limits[labels]))
        down, across = np.divmod(places[kept], block.cols)
        rows = np.column_stack(
            [np.full(len(kept), scene), down + block.start, across, labels[kept], truth.sites(places, codes)[kept]]
        )
        self._keys, self._rows = np.append(self._keys, keys[kept]), np.vstack([self._rows, rows])
        if len(self._keys) > 2 * MOST_SAMPLES * len(self.names):
            self._keep(np.full(len(self.counts), MOST_SAMPLES))

    def _number(self, label: str | None) -> int:
        if label is not None and name_key(label) not in self._numbers:
            if len(self.names) == MAX_SPATIAL_CLASSES:
                raise InputError(f"{self._source} has over {MAX_SPATIAL_CLASSES} labels: choose them with --field")
            try:
                self.names.append(clean_name(label))
            except ValueError as error:
                raise InputError(f"{self._source}: {error}") from error
            self._numbers[name_key(label)] = len(self._numbers)
        return -1 if label is None else self._numbers[name_key(label)]

    def _keep(self, most: Array) -> None:
        order = np.lexsort((self._keys, self._rows[:, 3]))
        labels = self._rows[order, 3]
        ranks = np.arange(len(order)) - labels.searchsorted(labels)
        self._limits[labels[ranks == most[labels]]] = self._keys[order[ranks == most[labels]]]
        kept = np.sort(order[ranks < most[labels]])
        self._keys, self._rows = self._keys[kept], self._rows[kept]

    def draw(self, job: Job) -> Samples:
        is_present, most = self.counts > 0, self.counts.copy()
        most[is_present] = allocate(min(MOST_SAMPLES, most.sum()), most[is_present])
        self._keep(most)
        scenes, rows, cols, labels, sites = self._rows.T
        # A point is one site on every date. Polygons have small numbers, and a point's place is added to those.
        places = np.zeros((len(rows), 2))
        for number, scene in enumerate(job.scenes):
            places[scenes == number] = scene.grid.to_points(np.column_stack([cols, rows])[scenes == number])
        sites = np.where(sites, sites, sites.max() + 2 + np.unique(places, axis=0, return_inverse=True)[1].ravel())
        return Samples(scenes, rows, cols, np.cumsum(is_present)[labels] - 1, sites)


def classify_guided(method: Method, guidance: Guidance, seed: int) -> Guided:
    assert isinstance(method, SpatialMethod)
    classes, labels, validation = method.learn(guidance.samples, seed)
    entries = tuple(Entry((row,), guidance.names[label]) for row, label in enumerate(labels.tolist()))
    scores = _scores(validation, guidance)
    return Guided(classes, entries, scores, [*guidance.notes, *_notes(scores)])


def _scores(validation: Validation, guidance: Guidance) -> dict[str, Any]:
    is_right = validation.found == validation.labels

    def share(among: Array) -> float | None:
        return float(among.mean()) if len(among) else None

    return {
        "accuracy": share(is_right),
        "by_label": {name: share(is_right[validation.labels == label]) for label, name in enumerate(guidance.names)},
        "samples": len(guidance.samples.labels),
        "sites": validation.sites,
        "folds": min(FOLDS, validation.sites),
    }


def _notes(scores: dict[str, Any]) -> list[str]:
    notes = []
    if scores["accuracy"] is not None:
        notes.append(
            f"cross-validated accuracy {scores['accuracy']:.1%}, on {scores['sites']:,} of your own points or patches, "
            f"in {scores['folds']} folds. It is not the map's accuracy unless they are a random sample: see kmr sample"
        )
    if alone := [name for name, share in scores["by_label"].items() if share is None]:
        notes.append(f"{listed(alone, 12)} cannot be cross-validated, with only one point or patch")
    return notes
