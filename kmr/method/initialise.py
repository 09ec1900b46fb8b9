"""Step 1: the initial centers."""

import numpy as np

from kmr.engine.blocks import ArraySource, Block, Blocks, cut
from kmr.inputs.validity import LABELS, nth_valid
from kmr.kernels.records import Array
from kmr.method.partition import Partition, draw_from_block, draw_from_scene, label_dtype, own_distances, require_finite
from kmr.method.preprocess import Features
from kmr.method.tally import tally_labels

EXACT_PIXELS = 262_144
"""Up to this many valid pixels, initialisation sees them all."""
_SAMPLE_PIXELS = 16_384
_SAMPLE_PER_CLASS = 64
_ENERGIES, _DISTANCES = "energies", "distances"


def sample_size(classes: int) -> int:
    return min(EXACT_PIXELS, max(_SAMPLE_PIXELS, _SAMPLE_PER_CLASS * classes))


def seeding_sample(
    blocks: Blocks, valid: list[int], features: Features, classes: int, seed: int
) -> tuple[Blocks, Features]:
    """The scene itself if it is small. Otherwise one pixel from each equal stretch of its valid pixels.

    `valid` counts each block's valid pixels.
    """
    total, size = sum(valid), sample_size(classes)
    if total <= EXACT_PIXELS:
        return blocks, features
    bounds = np.arange(size + 1) * total // size
    ranks = np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])
    firsts = np.cumsum([0, *valid[:-1]])
    own = [
        part - first for part, first in zip(np.split(ranks, np.searchsorted(ranks, firsts[1:])), firsts, strict=True)
    ]
    parts = [part.T for part in blocks.map(_pick_valid, features.bands, each=own)]
    # Rows of 256 pixels let the sample be cut into blocks like any scene.
    cube = np.zeros((len(features.bands), -(-size // 256), 256), np.result_type(*{part.dtype for part in parts}))
    np.concatenate(parts, axis=1, out=cube.reshape(len(cube), -1)[:, :size])
    sample = Blocks(cut([(ArraySource(cube), cube.shape)], {}), blocks.threads)
    for block in sample.blocks:
        block.put(LABELS, (np.arange(block.size) + block.start * block.cols < size).astype(np.uint8))
    return sample, Features(tuple(range(len(cube))), features.size, features.means, features.deviations, features.angle)


def _pick_valid(block: Block, bands: tuple[int, ...], ranks: Array) -> Array:
    return Features.plain(bands).spectra_at(block, nth_valid(block, ranks))


def informed_centers(blocks: Blocks, features: Features, classes: int, clip: float) -> Array:
    """The mean spectrum of each level of energy."""
    energies = np.concatenate(list(blocks.map(_energies, features)))
    require_finite(energies)
    clipped = int(clip / 100 * (len(energies) - 1))
    energies.partition(clipped)
    low = energies[clipped]
    energies.partition(len(energies) - 1 - clipped)
    blocks.apply(_quantise, low, energies[-1 - clipped], classes)
    tally = tally_labels(blocks, features, LABELS, classes)
    centers = tally.means()[tally.counts > 0]
    require_finite(centers)
    return centers if len(centers) == classes else Partition(blocks, features, centers, classes).centers


@np.errstate(all="ignore")
def _energies(block: Block, features: Features) -> Array:
    valid = block.get(LABELS) > 0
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
        labels[block.get(LABELS) > 0] = levels
    block.put(LABELS, labels)
    block.drop(_ENERGIES)


def drawn_centers(blocks: Blocks, features: Features, classes: int, by_distance: bool, seed: list[int]) -> Array:
    """Pixels with distinct spectra: drawn evenly, or `by_distance` as k-means++ does. Fewer if the spectra run out."""
    random = np.random.default_rng(seed)
    centers = newest = np.zeros((0, features.size))
    while len(centers) < classes:
        newest = draw_from_scene(list(blocks.map(_draw_next, features, newest, by_distance, random.random(1))), random)
        if not len(newest):
            break
        centers = np.concatenate([centers, newest])
    blocks.apply(Block.drop, _DISTANCES)
    return centers


def _draw_next(
    block: Block, features: Features, newest: Array, by_distance: bool, fractions: Array
) -> tuple[float, Array]:
    valid = block.get(LABELS) > 0
    if not len(newest) or not valid.any():
        return draw_from_block(block, features, valid, fractions)
    distances = own_distances(block, features, valid.view(np.uint8), newest)
    if (earlier := block.get(_DISTANCES)) is not None:
        np.minimum(distances, earlier, out=distances)
    block.put(_DISTANCES, distances)
    return draw_from_block(block, features, distances if by_distance else distances > 0, fractions)
