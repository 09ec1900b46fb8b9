"""Merge a region graph by climbing a ladder of costs. At each rung, a region may join its cheapest neighbour."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.kernels.records import BATCH, Graph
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

    @property
    def contacts(self) -> int:
        return len(self.ends)

    def unmerged(self) -> Graph:
        """For a kernel to merge in."""
        return Graph(np.arange(len(self.sizes), dtype=self.ends.dtype), self.sizes, self.means, self.means.shape[1])

    def climb(self, rung: int, most: int | None = None) -> Array:
        """One round, of `most` merges at most. Returns each region's new ID."""
        graph, limit = self.unmerged(), 2 ** (rung / RUNGS_PER_DOUBLING)
        cheapest, costs = np.zeros(len(self.sizes), self._contact_dtype()), np.full(len(self.sizes), np.inf, np.float32)
        constants = np.array([_COST_AT_RUNG_0, _SPECK_AT_RUNG_0, limit, _EVENING * max(0, rung - _LAST_FREE_RUNG)])
        self._find_cheapest(graph, constants, cheapest, costs)
        kernels.cap_costs(graph, constants, costs)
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
        kernels.absorb_small(graph, self._copy_ends(), min_size, nearest, gaps)
        return self.contract(graph.parents)

    def contract(self, parents: Array) -> Array:
        """Keep one region for each set, and one contact for each pair. `parents` becomes the new IDs."""
        count = kernels.keep_roots(Graph(parents, self.sizes, self.means, self.means.shape[1]))
        self.sizes, self.means = self.sizes[:count], self.means[:count]
        kernels.number_sets(parents, len(parents))
        self._combine(parents)
        return parents

    def _find_cheapest(self, graph: Graph, *arrays: Array) -> None:
        self._find_cheapest_in(slice(0, len(self.ends)), graph, *arrays)

    def _find_cheapest_in(self, rows: slice, graph: Graph, constants: Array, cheapest: Array, costs: Array) -> None:
        terms = np.ones(6 * BATCH, np.float32)
        kernels.find_cheapest(graph, self.ends[rows], self.weights[rows], rows.start, constants, terms, cheapest, costs)

    def _combine(self, new_ids: Array) -> None:
        rows = self._combine_in(slice(0, len(self.ends)), new_ids, self._tables())
        self.ends, self.weights = self.ends[rows], self.weights[rows]

    def _combine_in(self, rows: slice, new_ids: Array, tables: Array) -> slice:
        """Returns the rows that are left."""
        scratch = tables[0], np.empty(rows.stop - rows.start, tables.dtype), tables[1]
        return slice(
            rows.start, rows.start + kernels.combine_contacts(new_ids, self.ends[rows], self.weights[rows], scratch)
        )

    def _tables(self) -> Array:
        return np.zeros((2, len(self.sizes)), self._contact_dtype())

    def _copy_ends(self) -> Array:
        return self.ends.copy()

    def _contact_dtype(self) -> np.dtype:
        return grow.id_dtype(len(self.ends))
