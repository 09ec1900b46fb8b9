"""Step 1: choose the initial centers, from levels of energy (eq. 8 and 9) or at random (eq. 3)."""

import functools

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.method.drawing import draw_spectra
from kmr.method.iterate import Starts
from kmr.method.nearest.assign import label_dtype, own_distances
from kmr.method.partition import Partition
from kmr.method.preprocess import Features
from kmr.method.spectra import Spectra
from kmr.method.tally import require_finite, tally_labels
from kmr.method.valid import valid_mask
from kmr.options import Options

_ENERGIES, _LEVELS, _DISTANCES = "energies", "energy levels", "distances to the centers so far"


def initialise(spectra: Spectra, classes: int, options: Options, given: Array | None = None) -> Starts:
    """The centers for each of `options.restarts` runs. `given` holds those of the first."""
    starts = [] if given is None else [given]
    with spectra.blocks.monitor.stage("initialise"):
        for restart in range(len(starts), options.restarts):
            starts.append(initial_centers(spectra.sample(classes, options.seed), classes, options, restart))
    return Starts(starts, classes)


def initial_centers(sample: Spectra, classes: int, options: Options, restart: int) -> Array:
    """Informed centers are always the same, so a restart takes k-means++ in their place."""
    if options.init == "informed" and not restart:
        return informed_centers(sample, classes, options.init_clip)
    return drawn_centers(sample, classes, options.init != "random", [options.seed, restart])


def informed_centers(spectra: Spectra, classes: int, clip: float) -> Array:
    """The mean spectrum of each of `classes` equal levels of energy. `clip` percent at each end set no level."""
    blocks, features = spectra.blocks, spectra.features
    energies = np.concatenate(list(blocks.map(_energies, features)))
    require_finite(energies)
    clipped = int(clip / 100 * (len(energies) - 1))
    energies.partition(clipped)
    low = energies[clipped]
    energies.partition(len(energies) - 1 - clipped)
    blocks.apply(_quantise, low, energies[-1 - clipped], classes)
    tally = tally_labels(blocks, features, _LEVELS, classes)
    blocks.apply(Block.drop, _LEVELS)
    centers = tally.means()[tally.counts > 0]
    require_finite(centers)
    return centers if len(centers) == classes else Partition(spectra, centers, classes).centers


@np.errstate(all="ignore")
def _energies(block: Block, features: Features) -> Array:
    valid = valid_mask(block).view(bool)
    if not valid.any():
        return np.zeros(0)
    cube, positions = features.cube(block)
    is_small_integer = cube.dtype.itemsize <= 2
    if is_small_integer and len(positions) == len(cube) > 16:
        total = cube.sum(axis=0, dtype=np.int32)
    else:
        # Band by band: NumPy would order a float sum by the interleave.
        total = np.zeros(block.shape, np.int32 if is_small_integer else np.float64)
        for position in positions:
            total += cube[position]
    energies = (total.ravel() if valid.all() else total.ravel()[valid]) / len(positions)
    block.put(_ENERGIES, energies)
    return energies


@np.errstate(all="ignore")
def _quantise(block: Block, low: float, high: float, classes: int) -> None:
    energies = block.get(_ENERGIES)
    if energies is None:
        block.put(_LEVELS, np.zeros(block.size, label_dtype(classes)))
        return
    if high > low:
        energies -= low
        energies /= high - low
    else:
        energies = (energies > high).astype(np.float64)
    energies *= classes
    labels = levels = energies.clip(0, classes - 1, out=energies).astype(label_dtype(classes)) + 1
    if len(levels) < block.size:
        labels = np.zeros(block.size, levels.dtype)
        labels[valid_mask(block).view(bool)] = levels
    block.put(_LEVELS, labels)
    block.drop(_ENERGIES)


def drawn_centers(spectra: Spectra, classes: int, by_distance: bool, seed: list[int]) -> Array:
    """Pixels with distinct spectra: drawn evenly, or `by_distance` as k-means++ does. Fewer if the spectra run out."""
    blocks, features, random = spectra.blocks, spectra.features, np.random.default_rng(seed)
    centers = np.zeros((0, features.size))
    while len(centers) < classes:
        if len(centers):
            blocks.apply(_take_in, features, centers[-1:])
        newest = draw_spectra(blocks, features, functools.partial(_weights, by_distance), 1, random)
        if not len(newest):
            break
        centers = np.concatenate([centers, newest])
    blocks.apply(Block.drop, _DISTANCES)
    return centers


def _take_in(block: Block, features: Features, newest: Array) -> None:
    """Keep each valid pixel's squared distance to the nearest center so far."""
    if (valid := valid_mask(block)).any():
        distances = own_distances(block, features, valid, newest)
        if (earlier := block.get(_DISTANCES)) is not None:
            np.minimum(distances, earlier, out=distances)
        block.put(_DISTANCES, distances)


def _weights(by_distance: bool, block: Block) -> Array:
    distances = block.get(_DISTANCES)
    return valid_mask(block) if distances is None else distances if by_distance else distances > 0
