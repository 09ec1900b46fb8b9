"""Settle the preprocessing for a scene, which under `--standardize` or `--mnf` takes a pass over it."""

from dataclasses import replace

import numpy as np

from kmr.engine.blocks import Block
from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra
from kmr.method.tally import Tally, require_finite
from kmr.method.valid import valid_mask
from kmr.options import Options


def fit_features(stored: Spectra, options: Options, physical: Linear | None) -> Spectra:
    """`physical` takes the bands' stored values to those on which distances are to be measured."""
    blocks, bands = stored.blocks, stored.features.bands
    scaling = physical if needs_scaling(physical, options) else None
    features = Features(bands, min(len(bands), options.blur_bands or len(bands)), scaling=scaling)
    if options.distance == "angle" and features.size == 1:
        raise InputError("--distance angle needs at least 2 bands: one band has brightness alone")
    if options.standardize:
        total = Tally.about(np.zeros((1, features.size)))
        for part in blocks.map(_tally_valid, features):
            total.absorb(part)
        require_finite(total.squares)
        deviations = total.deviations()[0]
        means = total.origins[0, : features.size] + total.sums[0, : features.size] / total.counts[0]
        deviations[deviations == 0] = 1
        features = replace(features, means=tuple(means.tolist()), deviations=tuple(deviations.tolist()))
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


def _tally_valid(block: Block, features: Features) -> Tally:
    tally = Tally.of(features.pixels(block), valid_mask(block), 1)
    block.drop(features)
    return tally
