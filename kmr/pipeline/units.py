"""Refuse a scene whose values are in other units than those of a model, or of the other scenes of a fit.

Its rejects need not show this: by angle, or with values near zero, every pixel is close to some class.
"""

import itertools

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, row_ranges
from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.method.spectra import scattered
from kmr.method.valid import nth_valid
from kmr.model.model import Model
from kmr.pipeline.job import Job
from kmr.scene.matching import BandSet
from kmr.scene.scene import Scene

_BLOCKS, _PIXELS = 8, 64
_CLEARLY_CLOSER = 3
_BEYOND_ALL_CLASSES = 5
_BEYOND_ANY_GROUND = 300
"""Factors of brightness. Snow is about a hundred times as bright as dark water."""


def require_stated_units(job: Job, model: Model) -> None:
    """For a scene and a model of which only one states a scale."""
    scene, bands, theirs = job.scenes[0], job.selection.bands, model.physical
    if not (theirs and _only_one_states_a_scale(job, scene, theirs)):
        return
    if (spectra := model.cluster_spectra) is not None:
        _require_conversion_helps(job, scene, samples(job)[0], spectra, theirs, "the model")
    elif not theirs.is_identity and np.dtype(scene.bands[bands[0]].dtype).kind != "f":  # An old model has no spectra.
        raise _unstated(scene, theirs, "the model")


def require_like_values(job: Job, model: Model) -> None:
    """Whatever either states: the scene may not be far darker or far brighter than every class."""
    features, spectra = model.classifier.features, model.cluster_spectra
    is_blind = features.angle and features.means is None
    if spectra is None or is_blind or job.request.options.max_reject == 100 or job.scenes[0].units != "stored":
        return
    physical = model.physical or Linear.identity(len(features.bands))
    ours, theirs = np.percentile(_brightness(physical(samples(job)[0])), [2, 50, 98]), _brightness(physical(spectra))
    if ours[0] > _BEYOND_ALL_CLASSES * theirs.max() or _BEYOND_ALL_CLASSES * ours[2] < theirs.min():
        raise InputError(
            f"the values of {job.scenes[0].name} are about {ours[1]:.3g}, but those of the model's classes are from "
            f"{theirs.min():.3g} to {theirs.max():.3g}: give --scale and --offset, or --max-reject 100 maps it anyway"
        )


def require_one_unit(job: Job) -> None:
    """For the scenes of a fit, whose blocks give all values in the first one's units."""
    theirs, options = job.physical or Linear.identity(len(job.selection.bands)), job.request.options
    (first, expected), *others = (pair for pair in zip(job.scenes, samples(job), strict=True) if len(pair[1]))
    for scene, sample in others:
        if _only_one_states_a_scale(job, scene, theirs):
            _require_conversion_helps(job, scene, sample, expected, theirs, first.name)
        is_blind = options.distance == "angle" and not options.standardize
        if not is_blind and _gap(theirs(sample), theirs(expected)) > _BEYOND_ANY_GROUND:
            raise InputError(f"the values of {scene.name} and {first.name} are in other units: state each file's scale")


def _only_one_states_a_scale(job: Job, scene: Scene, theirs: Linear) -> bool:
    ours = BandSet.of(scene).physical(job.selection.bands)
    return bool(ours and job.request.options.scale is None and ours.is_identity != theirs.is_identity)


def _require_conversion_helps(
    job: Job, scene: Scene, sample: Array, expected: Array, theirs: Linear, owner: str
) -> None:
    """Values with no scale were taken to be physical. That was wrong if, as they are stored, they fit much better."""
    stored = job.conversion_of(scene).inverse()(sample)
    if _gap(theirs(sample), theirs(expected)) > _CLEARLY_CLOSER * _gap(theirs(stored), theirs(expected)):
        raise _unstated(scene, theirs, owner)


def _unstated(scene: Scene, theirs: Linear, owner: str) -> InputError:
    if theirs.is_identity:
        return InputError(
            f"{scene.name} states a scale, but {owner} is of unscaled values: "
            "if both store their values alike, pass --scale 1 --offset 0"
        )
    return InputError(
        f"{scene.name} states no scale, but its values are not the physical ones of {owner}: give its --scale and "
        f"--offset, which are {theirs.gains[0]:.9g} and {theirs.shifts[0]:.9g} if both store their values alike"
    )


@np.errstate(all="ignore")
def _gap(first: Array, second: Array) -> float:
    """The factor between the typical brightness of two sets of spectra."""
    ratio = np.median(_brightness(first)) / np.median(_brightness(second))
    return float(max(ratio, 1 / ratio))


def _brightness(spectra: Array) -> Array:
    return np.abs(spectra).mean(axis=1)


def samples(job: Job, pixels_a_block: int = _PIXELS) -> list[Array]:
    """For each scene, some valid pixels from all over it."""
    valid, counts = iter(job.selection.valid), [len(row_ranges(scene.shape)) for scene in job.scenes]
    wanted = []
    for own in (np.array(list(itertools.islice(valid, count))) for count in counts):
        filled = np.flatnonzero(own)
        chosen = filled[:: max(1, len(filled) // _BLOCKS)]
        wanted += [size if index in chosen else 0 for index, size in enumerate(own.tolist())]
    parts = iter(list(job.blocks.map(_pick, job.stored.features, pixels_a_block, each=wanted)))
    return [np.concatenate(list(itertools.islice(parts, count))) for count in counts]


def _pick(block: Block, stored: Features, count: int, valid: int) -> Array:
    if not valid:
        return np.zeros((0, len(stored.bands)))
    return stored.spectra_at(block, nth_valid(block, np.unique(scattered(count, valid)))).astype(np.float64)
