"""Counts, means and spreads per label, from sums that blocks contribute."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.pixels import aligned_zeros, pad_bands
from kmr.errors import InputError
from kmr.kernels.records import Pixels, Sums
from kmr.method.preprocess import Features


@dataclass
class Tally:
    """For each label: how many pixels have it, and the sums of their spectra and of their squares.

    Sums are of differences from an origin, which is one of the label's own pixels. So they are exact for integer data
    and lose nothing to a large offset.
    """

    size: int
    """The number of bands. The arrays are padded beyond it."""
    counts: Array
    rejects: Array
    """Pixels that were nearest to the label's center, but beyond its radius. They are in no other field."""
    origins: Array
    sums: Array
    squares: Array

    @classmethod
    def about(cls, origins: Array) -> "Tally":
        """An empty tally, with a label for each row of `origins`."""
        return cls.about_padded(origins.shape[1], pad_bands(origins))

    @classmethod
    def about_padded(cls, size: int, origins: Array) -> "Tally":
        """The same for origins that are padded already, which it shares."""
        counts = np.zeros((2, len(origins)), np.int64)
        sums = aligned_zeros(2 * origins.size, np.float64).reshape(2, *origins.shape)
        return cls(size, counts[0], counts[1], origins, sums[0], sums[1])

    @classmethod
    def of(cls, pixels: Pixels, labels: Array, count: int) -> "Tally":
        """Tally the labels from 1 to `count`."""
        tally = cls.about(np.broadcast_to(0.0, (count, len(pixels.offsets))))
        kernels.sum_by_label(pixels, labels, tally.record)
        return tally

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        return self.counts, self.rejects, self.origins, self.sums, self.squares

    @property
    def record(self) -> Sums:
        return Sums(*self.arrays, self.origins.shape[1])

    @np.errstate(all="ignore")
    def add_changes(self, other: "Tally") -> None:
        """Add sums that were taken about the same origins."""
        self.counts += other.counts
        self.rejects += other.rejects
        self.sums += other.sums
        self.squares += other.squares

    @np.errstate(all="ignore")
    def absorb(self, other: "Tally", rows: Array | slice = slice(None)) -> None:
        """Add sums that were taken about other origins, to distinct `rows`."""
        self.origins[rows] = np.where(self.counts[rows, None] == 0, other.origins, self.origins[rows])
        counts = other.counts[:, None]
        shift = np.where(counts > 0, other.origins - self.origins[rows], 0)
        self.counts[rows] += other.counts
        self.rejects[rows] += other.rejects
        self.squares[rows] += other.squares + shift * (2 * other.sums + counts * shift)
        self.sums[rows] += other.sums + counts * shift

    def take(self, rows: Array | slice) -> "Tally":
        return Tally(self.size, *(array[rows] for array in self.arrays))

    @np.errstate(all="ignore")
    def means(self) -> Array:
        """NaN for an empty label."""
        counts = self.counts[:, None]
        return np.where(counts > 0, (counts * self.origins + self.sums) / counts, np.nan)[:, : self.size]

    @np.errstate(all="ignore")
    def squares_about(self, centers: Array) -> Array:
        """Per label and band, the sum of squared differences from its center."""
        shift = pad_bands(centers) - self.origins
        total = self.squares - shift * (2 * self.sums - self.counts[:, None] * shift)
        return np.where(self.counts[:, None] > 0, np.maximum(total, 0), 0)[:, : self.size]

    def sigmas(self, centers: Array, gains: Array | float = 1.0) -> Array:
        """Per label, the root mean square distance from its center, as eq. 6 defines it, after any `gains`."""
        return np.sqrt((self.squares_about(centers) * np.square(gains)).sum(axis=1) / np.maximum(self.counts - 1, 1))

    def into_moments(self) -> tuple[Array, Array]:
        """Per label and band, the mean and the sum of squares about it. This uses the tally up, to take no memory."""
        counts, step = np.maximum(self.counts, 1)[:, None], max(1, (1 << 16) // self.size)
        for rows in (slice(start, start + step) for start in range(0, len(counts), step)):
            shifts = self.sums[rows] / counts[rows]
            self.origins[rows] += shifts
            np.maximum(self.squares[rows] - self.sums[rows] * shifts, 0, out=self.squares[rows])
        return self.origins[:, : self.size], self.squares[:, : self.size]

    def deviations(self) -> Array:
        """Per label and band, the population standard deviation."""
        counts = np.maximum(self.counts, 1)[:, None]
        return np.sqrt(np.maximum(self.squares - self.sums * (self.sums / counts), 0) / counts)[:, : self.size]


def _tally_block(block: Block, features: Features, name: str, count: int) -> Tally:
    return Tally.of(features.pixels(block), block.get(name), count)


def tally_labels(blocks: Blocks, features: Features, name: str, count: int) -> Tally:
    """Tally the labels from 1 to `count` that the blocks keep under `name`."""
    total = Tally.about(np.zeros((count, features.size)))
    for part in blocks.map(_tally_block, features, name, count):
        total.absorb(part)
    return total


def require_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise InputError("the values are too large to square in float64: if they mark missing data, pass --nodata")


def pool_means(means: Array, rows: Array, more_means: Array, shares: Array) -> Array:
    """Take further pixels into the means of some regions. `shares` is their part of each region's new size.

    Returns how far the further means lay from the old.
    """
    gaps = more_means - means[rows]
    means[rows] += gaps * shares
    return gaps
