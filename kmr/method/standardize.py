"""Settle the preprocessing for a scene, which under `--standardize` takes a pass over it."""

from dataclasses import replace

import numpy as np

from kmr.engine.blocks import Block, Blocks
from kmr.errors import InputError
from kmr.method.preprocess import Features
from kmr.method.tally import Tally, require_finite
from kmr.method.valid import valid_mask
from kmr.options import Options


def fit_features(blocks: Blocks, bands: tuple[int, ...], options: Options) -> Features:
    features = Features(bands, min(len(bands), options.blur_bands or len(bands)))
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
    return replace(features, angle=options.distance == "angle")


def _tally_valid(block: Block, features: Features) -> Tally:
    tally = Tally.of(features.pixels(block), valid_mask(block), 1)
    block.drop(features)
    return tally
