"""Settle the preprocessing for a scene, which under `--standardize` or `--mnf` takes a pass over it."""

from dataclasses import replace

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.method.say import Say
from kmr.method.spectra import Spectra
from kmr.method.tally import Tally, require_finite
from kmr.method.valid import valid_mask
from kmr.options import Options


def fit_features(stored: Spectra, options: Options, physical: Linear | None, say: Say | None) -> Spectra:
    """`physical` takes the bands' stored values to those on which distances are to be measured."""
    blocks, bands = stored.blocks, stored.features.bands
    scaling = physical if needs_scaling(physical, options) else None
    features = Features(bands, min(len(bands), options.blur_bands or len(bands)), scaling=scaling)
    if options.distance == "angle" and features.size == 1:
        raise InputError("--distance angle needs at least 2 bands: one band has brightness alone")
    if say:
        features = _weighed(blocks, features, physical, say, options)
    elif options.standardize:
        means, deviations = _moments(blocks, features)
        features = _standardized(features, means, np.where(deviations > 0, deviations, 1))
    spectra = replace(stored, features=replace(features, angle=options.distance == "angle"))
    if options.mnf:
        from kmr.method.mnf import fit_mnf

        return replace(spectra, features=replace(spectra.features, projection=fit_mnf(spectra, options.mnf)))
    return spectra


def needs_scaling(physical: Linear | None, options: Options) -> bool:
    """One scale for all bands changes no label, and offsets change only angles."""
    if physical is None:
        return False
    return not physical.common_gain or (
        options.distance == "angle" and not options.standardize and any(physical.shifts)
    )


def _weighed(blocks: Blocks, features: Features, physical: Linear | None, say: Say, options: Options) -> Features:
    """With each role given its say. Each run of blurred bands has one role."""
    say = say.of_bands(features.bounds[:-1].tolist())
    scaled = replace(features, scaling=None if not physical or physical.is_identity else physical)
    means, own = _moments(blocks, scaled)
    units = np.where(own > 0, own, 1) if options.standardize else np.ones(len(own))
    if (deviations := say.deviations(own / units)) is None:
        return _standardized(scaled, means, units) if options.standardize else features
    if not options.standardize:
        # Reflectances keep their zero, from which logs and angles are taken. A height's mean would decide every angle.
        means = np.where(np.logical_not(say.is_optical) & (options.distance == "angle"), means, 0)
    return _standardized(scaled, means, units * deviations)


def _moments(blocks: Blocks, features: Features) -> tuple[Array, Array]:
    """The mean and the deviation of each feature, over the valid pixels."""
    total = Tally.about(np.zeros((1, features.size)))
    for part in blocks.map(_tally_valid, features):
        total.absorb(part)
    require_finite(total.squares)
    return total.origins[0, : features.size] + total.sums[0, : features.size] / total.counts[0], total.deviations()[0]


def _standardized(features: Features, means: Array, deviations: Array) -> Features:
    return replace(features, means=tuple(means.tolist()), deviations=tuple(deviations.tolist()))


def _tally_valid(block: Block, features: Features) -> Tally:
    tally = Tally.of(features.pixels(block), valid_mask(block), 1)
    block.drop(features)
    return tally
