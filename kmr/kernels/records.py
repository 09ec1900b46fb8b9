"""The bundles of arrays that kernels take. Kernels see every array as flat."""

from typing import Any, NamedTuple, TypeAlias

from kmr.arrays import Array

Lanes: TypeAlias = Any
"""A vector inside a kernel."""

LANES = 16
"""Pixels that are handled at once."""
MOST_LANES = 32
"""The search for a nearest center takes this many at once where the CPU has the registers, and otherwise LANES."""
MOST_TILE_PIXELS = 512
GROUP = 5
"""Dot products that are formed at once: as many as leave the CPU a few registers."""
BATCH = 256
"""Contacts that are priced at once."""
SKETCH_STEPS = 32_000
LOG_FLOOR = 0.2
"""The least value whose logarithm is taken, for bands scaled to a mean of about 1. Shadows are mostly noise."""


class Pixels(NamedTuple):
    """A block in its stored type and interleave, and a tile into which a few of its pixels are widened."""

    values: Array
    offsets: Array
    """Per used band, where it starts in `values`."""
    slots: Array
    """For pixel interleave: per stored band, where its row starts in the tile. Otherwise empty."""
    ahead: Array
    """Per used band, an offset to prefetch, so that together they cover LANES pixels."""
    cols: int
    row_stride: int
    col_stride: int
    tile: Array
    """A row per band, in a float type that holds the values exactly. Rows that pad to a multiple of 8 are zero."""
    width: int
    """Pixels in a tile."""
    pitch: int
    spectra: Array
    """MOST_LANES of the tile's pixels, each with its bands together."""
    spectrum_starts: Array


class Sums(NamedTuple):
    """Per label, from 0: its pixel count, and the sums and squares of its pixels' offsets from an origin."""

    counts: Array
    rejects: Array
    origins: Array
    sums: Array
    squares: Array
    pitch: int
    """The band count, padded to a multiple of 4."""


class Screen(NamedTuple):
    """Centers, prepared for a float32 search with error bounds and a float64 recheck. See `method.nearest.screen`."""

    classes: int
    centers: Array
    radii: Array
    """Reject radii, or empty."""
    squared_radii: Array
    middle: Array
    """Subtracted from pixels, so that a large offset costs no precision."""
    weights: Array
    """From bands to scores, or to axes. Per GROUP outputs: their constants, then their weights for each input."""
    axes: int
    axis_weights: Array
    """From axes and the length of what they miss, to scores."""
    errors: Array
    """Per center, how far its true score can lie above the computed one."""
    misses: Array
    """Per center, the further error for each unit of a pixel's length outside the axes."""
    constants: Array
    """The error per unit of squared pixel length, the greatest of `errors`, and the error of a pixel's miss."""


class Sketch(NamedTuple):
    """Per pixel, its squared length; and per axis, then for the miss, a row of SKETCH_STEPS-ths of its length."""

    lengths: Array
    shares: Array


class Scratch(NamedTuple):
    """One thread's room for the search. The first three fields have rows of lanes."""

    coordinates: Array
    scores: Array
    limits: Array
    nearest: Array
    """A label for each pixel of a tile."""
    masks: Array
    """For each vector of a tile's pixels, a bit for those that need more work."""
    zeros: Array
    """One for each row of `coordinates`."""


class Graph(NamedTuple):
    """Regions, by ID, as they merge. Only a set's root has a current size and mean."""

    parents: Array
    sizes: Array
    means: Array
    width: int
    """Values per mean, a multiple of 4."""


class Nodes(NamedTuple):
    """The tests of one decision tree after another. A test is followed by its lower branch, and then its upper."""

    features: Array
    limits: Array
    lowers: Array
    """Where a value up to the limit goes: to another test, or to a class, whose number is then negated."""
    uppers: Array
    ends: Array
    """The first test that is not below each."""


UP, DOWN, LEFT, RIGHT, FREE = 1, 2, 4, 8, 16
"""The bits of a pixel's corner: which ways borders leave it, and whether simplifying may drop it."""


class Borders(NamedTuple):
    """The vertices of the borders between regions."""

    xs: Array
    ys: Array
    links: Array
    """For each, four places for its neighbours along the borders. -1 is none."""


class Drawing(NamedTuple):
    """How outlines are written."""

    transform: Array
    kept: Array
    """For simplified ones: not 0 at each corner of a pixel that is a vertex. Empty for exact ones."""
    width: int
    """Of a row of those corners."""
