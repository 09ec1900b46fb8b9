"""Sketches, which let a settled pixel go unread.

The first pass over a scene of many bands keeps each pixel's position on a few axes, and the length of what they miss.
Later passes screen on that, and read only the pixels that change class or are too close to call.
docs/internals/exactness.md derives the bound that makes this safe.
"""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import padded
from kmr.kernels.records import GROUP, MOST_LANES, Sketch
from kmr.method.median import median
from kmr.method.nearest.screen import OVERFLOW, Basis
from kmr.method.preprocess import Features
from kmr.method.valid import nth_valid, valid_count

FEWEST_BANDS = 24
_FEWEST_VALUES = 1 << 24
_SIZES = (GROUP, 2 * GROUP, 3 * GROUP, 4 * GROUP)
_SAMPLE_PIXELS, _SAMPLE_BLOCKS = 1024, 24
_MOST_UNSURE = 0.2
_LENGTHS, _SHARES = "sketch lengths", "sketch shares"
NO_SKETCH = Sketch(np.zeros(0, np.float32), np.zeros(0, np.int16))


def sketch_allowance(pixels: int) -> int:
    """The most bytes that the sketches of a scene may take."""
    return min(pixels * _bytes_per_pixel(max(_SIZES)), 6 * pixels + (110 << 20))


def _bytes_per_pixel(axes: int) -> int:
    return 4 + 2 * (axes + 1)


def plan_sketches(blocks: Blocks, features: Features, centers: Array) -> tuple[Basis | None, int]:
    """Axes from a small sample, or none if they would not pay; and how many blocks have room for a sketch."""
    sizes = np.cumsum([block.size for block in blocks.blocks])
    if features.size < FEWEST_BANDS or sizes[-1] * features.size < _FEWEST_VALUES or len(centers) < 2:
        return None, 0
    step = -(-len(blocks) // _SAMPLE_BLOCKS)
    wanted = (0 if index % step else _SAMPLE_PIXELS * step // len(blocks) for index in range(len(blocks)))
    sample = np.concatenate([*blocks.map(_sample, features, each=wanted), centers], dtype=np.float64)
    middle = median(centers).astype(np.float32)
    sample, centers = sample - middle, centers - middle
    if not 0 < np.square(sample).sum() < OVERFLOW:
        return None, 0
    axes = _leading_axes(sample)
    if len(sample) > 8 * len(centers):  # One step towards where the centers will go.
        members = np.eye(len(centers))[(np.square(centers).sum(axis=1) - 2 * sample @ centers.T).argmin(axis=1)]
        centers = (members.T @ sample + centers) / (members.sum(axis=0) + 1)[:, None]
    scores = np.square(centers).sum(axis=1) - 2 * sample @ centers.T
    gaps, nearest = np.diff(np.partition(scores, 1)[:, :2])[:, 0], scores.argmin(axis=1)
    pixel_misses, center_misses = (_misses(spectra, axes) for spectra in (sample, centers))

    def cost(size: int) -> float:
        """Per pixel and pass, in rough nanoseconds."""
        unsure = np.mean(gaps <= 4 * pixel_misses[:, size - 1] * center_misses[nearest, size - 1])
        covered = min(1, sketch_allowance(sizes[-1]) / (sizes[-1] * _bytes_per_pixel(size)))
        per_band = 0.005 * size + covered * 3 * unsure + (1 - covered) * 0.4
        return np.inf if unsure > _MOST_UNSURE else 0.04 * size * len(centers) + per_band * features.size

    size = min((size for size in _SIZES if 2 * size < features.size), key=cost)
    if cost(size) == np.inf:
        return None, 0
    fitting = np.searchsorted(sizes, sketch_allowance(sizes[-1]) // _bytes_per_pixel(size), side="right")
    return Basis(middle, np.ascontiguousarray(axes[:size])), int(fitting)


def _sample(block: Block, features: Features, count: int) -> Array:
    valid = valid_count(block) if count else 0
    if not valid:
        return np.zeros((0, features.size))
    return features.spectra_at(block, nth_valid(block, np.linspace(0, valid - 1, count).astype(np.int64)))


def _leading_axes(sample: Array) -> Array:
    """Principal axes, near enough, by subspace iteration."""
    axes = np.linalg.qr(
        np.cos(np.outer(np.arange(sample.shape[1]) + 0.5, np.arange(FEWEST_BANDS)) * np.pi / sample.shape[1])
    )[0]
    for _ in range(2):
        axes = np.linalg.qr(sample.T @ (sample @ axes))[0]
    coordinates = sample @ axes
    return (axes @ np.linalg.eigh(coordinates.T @ coordinates)[1][:, ::-1]).T


def _misses(spectra: Array, axes: Array) -> Array:
    """Each spectrum's length outside the first 1, 2, ... axes."""
    return np.sqrt(np.abs(np.square(spectra).sum(axis=1)[:, None] - np.square(spectra @ axes.T).cumsum(axis=1)))


def new_sketch(block: Block, basis: Basis) -> Sketch:
    size = padded(block.size, MOST_LANES) + MOST_LANES
    return Sketch(np.zeros(size, np.float32), np.zeros((len(basis.axes) + 1, size), np.int16))


def keep_sketch(block: Block, sketch: Sketch) -> None:
    block.put(_LENGTHS, sketch.lengths)
    block.put(_SHARES, sketch.shares)


def stored_sketch(block: Block) -> Sketch:
    return Sketch(block.get(_LENGTHS), block.get(_SHARES))


def drop_sketch(block: Block) -> None:
    block.drop(_LENGTHS)
    block.drop(_SHARES)
