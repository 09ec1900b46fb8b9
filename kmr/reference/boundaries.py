"""Read region maps, edge maps and label maps whole, for comparison."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import MEGABYTE, Need
from kmr.errors import UsageError
from kmr.measures.disparity import Outline
from kmr.options import Resources
from kmr.reference.labels import all_missing, labels_in
from kmr.scene.masks import nonzero_reader
from kmr.sources.bands import Band
from kmr.sources.opening import open_raster
from kmr.sources.readers.polygons import PolygonReader
from kmr.sources.readers.reader import Handles
from kmr.sources.source import Origin, Raster
from kmr.sources.vectors.kinds import holds_vectors
from kmr.sources.vectors.opening import open_vectors

if TYPE_CHECKING:
    from kmr.sources.vectors.vectors import Vectors

BYTES_PER_PIXEL = 40
"""What a comparison may hold."""
_PROGRAM_BYTES = 150 * MEGABYTE
_LEAST_EDGES_PER_RIM = 0.1


@dataclass(frozen=True)
class Reference:
    scene: Raster
    outline: Outline
    labels: tuple[Array, Array] | None = None
    """The values, and where they are valid."""

    def is_sparse(self, regions: Outline) -> bool:
        """Whether labelled patches meet too seldom to trace edges: nearly all of their rims face unlabelled pixels."""
        if not self.labels:
            return False
        rims = self.outline.ignored & self.labels[1] & ~regions.ignored
        return bool(np.count_nonzero(self.outline.lines) < _LEAST_EDGES_PER_RIM * np.count_nonzero(rims))


def describe_references(grid: Raster, edges: Any, labels: Any, resources: Resources) -> list[tuple[Raster, bool]]:
    """Each map, and whether it holds labels. `edges` is one map or a list."""
    edges = (
        [] if edges is None else list(edges) if isinstance(edges, Sequence) and not isinstance(edges, str) else [edges]
    )
    if edges and labels is not None:
        raise UsageError("give --edges or --labels, not both")
    if holds_vectors(labels):
        taken = Need(resident=_PROGRAM_BYTES + grid.grid.size * BYTES_PER_PIXEL)
        return [(_rasterised(open_vectors(labels, "--labels", resources, taken), grid), True)]
    found = [open_raster(source) for source in (edges if labels is None else [labels])]
    for scene in found:
        grid.require_same_grid(scene)
    return [(scene, labels is not None) for scene in found]


def _rasterised(objects: "Vectors", like: Raster) -> Raster:
    """A label for each feature. Where they overlap, the later wins."""
    from kmr.sources.vectors.placing import as_outlines, placed

    here = placed(objects, like.grid, like.name)
    reader = PolygonReader(as_outlines(here.polygons), like.grid, here.polygon_features + 1)
    return Raster(Origin(objects.name, "labels").standing_on(*objects.files), (Band("int32", nodata=0),), reader)


def read_reference(scene: Raster, holds_labels: bool, unlabelled: float | None = None) -> Reference:
    if holds_labels:
        values, valid = read_labels(scene, unlabelled)
        return Reference(scene, Outline.of_map(values, valid), (values, valid))
    cube = scene.reader.read_once(scene.reader.whole)
    edges = nonzero_reader(scene)
    # Edge maps often declare their background, 0, as nodata.
    ignored = all_missing(scene, cube) & (cube[0] != 0)
    return Reference(scene, Outline(edges.read_once(edges.whole)[0].view(bool), ignored))


def read_labels(scene: Raster, unlabelled: float | None) -> tuple[Array, Array]:
    with contextlib.closing(Handles()) as handles:
        return labels_in(scene, scene.reader.whole, unlabelled, handles)
