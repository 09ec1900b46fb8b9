"""How well regions match reference objects."""

import numpy as np

from kmr.arrays import Array
from kmr.measures.disparity import codes_of

_AT_ONCE = 1 << 18


def covering(regions: Array, in_region: Array, labels: Array, labelled: Array) -> dict[str, float]:
    """Each label is an object, which scores its best intersection over union with a region.

    Returns the scores' mean weighted by area, and the share that reach a half. A region's unlabelled pixels count
    against it. Pixels in no region count for neither.
    """
    ids, both = codes_of(regions[in_region]), in_region & labelled
    pairs = codes_of(labels[both]).astype(np.uint64)
    pairs <<= np.uint64(32)
    pairs |= ids[labelled[in_region]]
    pairs.sort()
    ids.sort()
    objects, covered, found, stop = 0, 0.0, 0, 0
    while (first := stop) < len(pairs):  # Some whole objects at a time.
        last = pairs[min(first + _AT_ONCE, len(pairs)) - 1] | np.uint64(2**32 - 1)
        stop = int(np.searchsorted(pairs, last, side="right"))
        distinct, overlaps = np.unique(pairs[first:stop], return_counts=True)
        firsts = np.flatnonzero(np.append(True, np.diff(distinct >> np.uint64(32)) > 0))
        areas = np.add.reduceat(overlaps, firsts)
        unions = areas.repeat(np.diff(firsts, append=len(distinct))) - overlaps
        own = distinct.astype(np.uint32)
        unions += np.searchsorted(ids, own, side="right") - np.searchsorted(ids, own)
        best = np.maximum.reduceat(overlaps / unions, firsts)
        objects, covered, found = objects + len(best), covered + (best * areas).sum(), found + (best >= 0.5).sum()
    return {"covering": float(covered / len(pairs)), "objects_found": float(found / objects)}
