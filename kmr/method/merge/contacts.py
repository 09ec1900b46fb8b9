"""Which regions touch in a block. The table and both kinds of merging start from this."""

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.method.merge.edges import Edges

_RECENT_CONTACTS = 1 << 15


def contacts_of(above: Array, ids: Array, connectivity: int, edges: Edges | None = None) -> tuple[Array, Array]:
    """The pairs of IDs that touch in a map and across its top, the lower first. With `edges`, also their weights."""
    ids = np.concatenate([above[None], ids], dtype=np.promote_types(above.dtype, ids.dtype))
    ends = np.empty((connectivity // 2 * ids.size + 1, 2), ids.dtype)
    weights, recent = np.zeros((len(ends) if edges else 0, 3), np.float32), np.zeros(_RECENT_CONTACTS, np.uint32)
    evidence = (edges.planes, edges.first, edges.pitch) if edges else (np.zeros(0, np.float32), 0, 0)
    count = kernels.find_contacts(ids, len(above), connectivity // 2, *evidence, recent, ends, weights)
    return ends[:count], weights[:count]
