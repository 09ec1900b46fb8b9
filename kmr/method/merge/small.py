"""`--min-size` on its own: merge small regions away. The graph is held whole, so its memory grows with the regions."""

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.memory import Require
from kmr.engine.pixels import padded
from kmr.method.grow import Regions
from kmr.method.merge.graph import MOST_AXES, Space, find_contacts, measure_regions
from kmr.method.merge.renumbering import renumber
from kmr.method.preprocess import Features

_MOST_MEAN_VALUES = 1 << 24
"""Beyond this many regions x bands, spectra are compared on the principal axes of the class centers."""
_BYTES_PER_REGION = 72


def absorb_small(
    regions: Regions,
    features: Features,
    centers: Array,
    min_size: int,
    connectivity: int,
    spared_class: int | None,
    require: Require,
) -> Regions:
    """Join regions under `min_size` pixels to their spectrally nearest neighbours. `centers` are the classes'."""
    is_wide = features.size > MOST_AXES and features.size * regions.count > _MOST_MEAN_VALUES
    space = Space(features, centers, is_wide)
    require(regions.count * (_BYTES_PER_REGION + 4 * padded(space.width)), f"merging {regions.count:,} regions")
    graph, spared = measure_regions(regions, space, spared_class)
    ends = find_contacts(regions, connectivity, spared)
    nearest, gaps = np.zeros_like(graph.parents), np.zeros(len(graph.parents), np.float32)
    kernels.absorb_small(graph, ends, min_size, nearest, gaps)
    return renumber(regions, graph.parents)
