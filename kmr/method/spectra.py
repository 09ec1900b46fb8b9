"""What the method works on: the preprocessed spectra of the valid pixels, in blocks."""

from dataclasses import dataclass, field, replace

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import ArraySource, Block, Blocks, cut
from kmr.method.preprocess import Features
from kmr.method.valid import nth_valid, store_valid

EXACT_PIXELS = 262_144
"""Up to this many valid pixels, a sample is the scene itself."""
_SAMPLE_PIXELS = 16_384
_SAMPLE_PER_CLASS = 64
_SAMPLE_COLS = 256
"""A sample is laid out in rows of this length, so that it can be cut into blocks like any scene."""


def sample_size(classes: int) -> int:
    return min(EXACT_PIXELS, max(_SAMPLE_PIXELS, _SAMPLE_PER_CLASS * classes))


@dataclass(frozen=True)
class Spectra:
    blocks: Blocks
    features: Features
    valid: list[int]
    """How many valid pixels each block has."""
    _last_sample: dict[tuple[int, int], "Spectra"] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def of_cube(cls, cube: Array) -> "Spectra":
        """A small array of (features, rows, cols), all of it valid."""
        blocks = Blocks(cut([(ArraySource(cube), cube.shape)], {}))
        return cls(blocks, Features.plain(tuple(range(len(cube)))), [block.size for block in blocks.blocks])

    @property
    def count(self) -> int:
        return sum(self.valid)

    def sample(self, classes: int, seed: int) -> "Spectra":
        """Enough pixels to initialise this many classes: one from each equal stretch of the valid pixels."""
        if self.count <= EXACT_PIXELS:
            return self
        key = sample_size(classes), seed
        if key not in self._last_sample:
            self._last_sample.clear()
            self._last_sample[key] = self._draw(*key)
        return self._last_sample[key]

    def _draw(self, size: int, seed: int) -> "Spectra":
        bands, bounds = self.features.bands, np.arange(size + 1) * self.count // size
        ranks = np.random.default_rng(seed).integers(bounds[:-1], bounds[1:])
        stored = replace(Features.plain(bands), source=self.features.source)
        firsts = np.cumsum([0, *self.valid[:-1]])
        by_block = np.split(ranks, np.searchsorted(ranks, firsts[1:]))
        own_ranks = [part - first for part, first in zip(by_block, firsts, strict=True)]
        parts = [part.T for part in self.blocks.map(_pick, stored, each=own_ranks)]
        shape = len(bands), -(-size // _SAMPLE_COLS), _SAMPLE_COLS
        cube = np.zeros(shape, np.result_type(*{part.dtype for part in parts}))
        np.concatenate(parts, axis=1, out=cube.reshape(len(cube), -1)[:, :size])
        blocks = Blocks(cut([(ArraySource(cube), shape)], {}), self.blocks.threads)
        valid = [store_valid(each, np.arange(each.size) + each.start * each.cols < size) for each in blocks.blocks]
        return Spectra(blocks, replace(self.features, bands=tuple(range(len(bands))), source=None), valid)


def _pick(block: Block, stored: Features, ranks: Array) -> Array:
    return stored.spectra_at(block, nth_valid(block, ranks))


def scattered(count: int, size: int, skip: int = 0) -> Array:
    """So many indexes below `size`, in order. Multiples of the golden ratio spread evenly over any width."""
    return np.sort((np.arange(skip + 1, skip + count + 1) * 0.6180339887498949 % 1 * size).astype(np.int64))
