"""Take out what sets one year apart from another, so that a season's model gives like ground the same class.

Snow, haze or a month without a clear date move a whole period. How far is judged by how pixels differ from their own
classes, and not by the scene's mean, which would also follow what is grown there.
"""

import numpy as np

from kmr.arrays import Array
from kmr.method.linear import Linear
from kmr.model.model import Model
from kmr.pipeline.job import Job
from kmr.pipeline.units import samples

_ROUNDS, _PIXELS_A_BLOCK, _FEWEST_PIXELS = 6, 512, 100


def in_the_models_year(job: Job, model: Model | None) -> Job:
    """The job with each band shifted, if its scene is another season than the one that the model was fitted on."""
    scene, spectra = job.scenes[0], model.cluster_spectra if model else None
    if not (model and model.season and scene.season) or scene.season.start == model.season.start:
        return job
    if spectra is None or job.valid_pixels < _FEWEST_PIXELS:
        return job
    shifts = shifts_from(samples(job, _PIXELS_A_BLOCK)[0], spectra)
    note = f"each period is shifted to meet the model's season, from {model.season.start}"
    return job.converted([Linear.of(np.ones(len(shifts)), -shifts)], note)


def shifts_from(pixels: Array, spectra: Array) -> Array:
    """For each band, the median by which pixels exceed the nearest of the spectra, once that is taken from them."""
    spreads, shifts = pixels.std(axis=0), np.zeros(pixels.shape[1])
    weights = 1 / np.where(spreads > 0, spreads, np.inf)
    for _ in range(_ROUNDS):
        moved = pixels - shifts
        nearest = np.argmin([(abs(moved - spectrum) * weights).sum(axis=1) for spectrum in spectra], axis=0)
        shifts = np.median(pixels - spectra[nearest], axis=0)
    return shifts
