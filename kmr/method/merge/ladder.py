"""Merge a region graph by climbing a ladder of costs. At each rung, a region may join its cheapest neighbour."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.kernels.records import BATCH, Array, Graph
from kmr.method import grow

RUNGS_PER_DOUBLING = 3
LOWEST_RUNG = -15
_COST_AT_RUNG_0 = 0.05
_SPECK_AT_RUNG_0 = 5
"""However it stands out, a region of this many pixels is merged there. Higher up, so are larger ones."""
_LAST_FREE_RUNG, _EVENING = 3, 1 / 4000
"""Above this rung, size costs more and more. Otherwise one region would take the scene, but for striking specks."""


@dataclass
class RegionGraph:
    """Regions by ID, from 1 and in raster order, and one row for each pair that touches. Merging renumbers them."""

    sizes: Array
    means: Array
    ends: Array
    weights: Array
    """For each contact: its length, and its summed steps and contrasts."""

    @property
    def count(self) -> int:
        return len(self.sizes) - 1

    def unmerged(self) -> Graph:
        """For a kernel to merge in."""
        return Graph(np.arange(len(self.sizes), dtype=self.ends.dtype), self.sizes, self.means, self.means.shape[1])

    def climb(self, rung: int, most: int | None = None) -> Array:
        """One round, of `most` merges at most. Returns each region's new ID."""
        graph, limit = self.unmerged(), 2 ** (rung / RUNGS_PER_DOUBLING)
        cheapest, costs = np.zeros(len(self.sizes), self._contact_dtype()), np.full(len(self.sizes), np.inf, np.float32)
        constants = np.array([_COST_AT_RUNG_0, _SPECK_AT_RUNG_0, limit, _EVENING * max(0, rung - _LAST_FREE_RUNG)])
        terms = np.ones(6 * BATCH, np.float32)
        kernels.find_cheapest(graph, self.ends, self.weights, constants, terms, cheapest, costs)
        if most is not None and most < np.count_nonzero(costs <= limit) // 2:
            # The last merges go by cost, and not by how far down the scene the round had got.
            constants[2] = np.partition(costs, 2 * most)[2 * most]
        grown = np.zeros(len(self.sizes), np.uint8)
        kernels.join_cheapest(graph, self.ends, self.weights, constants, cheapest, costs, most or self.count, grown)
        return self.contract(graph.parents)

    def absorb(self, min_size: int) -> Array:
        """Join regions under `min_size` to their spectrally nearest neighbours. Returns each region's new ID."""
        graph = self.unmerged()
        if min_size <= 1:
            return graph.parents
        nearest, gaps = np.zeros_like(graph.parents), np.zeros(len(self.sizes), np.float32)
        kernels.absorb_small(graph, self.ends.copy(), min_size, nearest, gaps)
        return self.contract(graph.parents)

    def contract(self, parents: Array) -> Array:
        """Keep one region for each set, and one contact for each pair. `parents` becomes the new IDs."""
        count = kernels.keep_roots(Graph(parents, self.sizes, self.means, self.means.shape[1]))
        self.sizes, self.means = self.sizes[:count], self.means[:count]
        kernels.number_sets(parents, len(parents))
        dtype = self._contact_dtype()
        scratch = np.zeros(count, dtype), np.empty(len(self.ends), dtype), np.zeros(count, dtype)
        count = kernels.combine_contacts(parents, self.ends, self.weights, scratch)
        self.ends, self.weights = self.ends[:count], self.weights[:count]
        return parents

    def _contact_dtype(self) -> np.dtype:
        return grow.id_dtype(len(self.ends))
