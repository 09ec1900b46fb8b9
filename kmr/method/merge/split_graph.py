"""A whole scene's region graph, cut into parts that threads work on side by side.

A part is the contacts of some neighbouring blocks. A region that reaches into two parts is *shared*. Its contacts are
kept apart and stay on one thread, so no two threads ever touch one region.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.engine.threads import Threads
from kmr.kernels.records import Graph
from kmr.method.merge.ladder import RegionGraph


@dataclass
class SplitGraph(RegionGraph):
    """The shared regions' contacts lead `ends` and `weights`, and have room to grow up to the first part."""

    shared_rows: slice
    parts: list[slice]
    is_shared: Array
    threads: Threads

    @property
    def contacts(self) -> int:
        return sum(rows.stop - rows.start for rows in (self.shared_rows, *self.parts))

    def _find_cheapest(self, graph: Graph, *arrays: Array) -> None:
        deque(self.threads.starmap(self._find_cheapest_in, ((rows, graph, *arrays) for rows in self.parts)), maxlen=0)
        self._find_cheapest_in(self.shared_rows, graph, *arrays)

    def _combine(self, new_ids: Array) -> None:
        shared, self.is_shared = new_ids[self.is_shared.view(bool)], np.zeros(len(self.sizes), np.uint8)
        self.is_shared[shared] = 1
        tables, stop = self._tables(), self.shared_rows.stop
        outcomes = self.threads.starmap(self._combine_part, [(rows, new_ids, tables) for rows in self.parts])
        for index, (rows, ends, weights) in enumerate(outcomes):
            self.parts[index] = rows
            self.ends[stop : stop + len(ends)], self.weights[stop : stop + len(ends)] = ends, weights
            stop += len(ends)
        self.shared_rows = self._combine_in(slice(0, stop), new_ids, self._tables())

    def _combine_part(self, rows: slice, new_ids: Array, tables: Array) -> tuple[slice, Array, Array]:
        """The part's rows that are left, and the contacts that leave it since a region of theirs is now shared."""
        own = self.ends[rows], self.weights[rows]
        leaving = np.empty_like(own[0]), np.empty_like(own[1])
        count = kernels.take_shared(self.is_shared, new_ids, *own, leaving)
        return self._combine_in(rows, new_ids, tables), leaving[0][:count], leaving[1][:count]

    def _copy_ends(self) -> Array:
        return np.concatenate([self.ends[rows] for rows in (self.shared_rows, *self.parts)])
