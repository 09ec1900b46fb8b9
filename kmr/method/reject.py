"""Step 3: move the pixels that lie far from their center to the reject class (eq. 6 and 7)."""

from typing import NamedTuple

from kmr.arrays import Array
from kmr.method.partition import Partition


class RejectBounds(NamedTuple):
    """A pixel is rejected if it lies beyond the radius of its nearest center."""

    centers: Array
    radii: Array | None
    """None rejects nothing."""


def reject(partition: Partition, sigmas: float | None) -> RejectBounds:
    """A class's radius is `sigmas` times the root mean square distance of its members from its center."""
    centers = partition.centers
    if sigmas is None:
        return RejectBounds(centers, None)
    radii = sigmas * partition.tally.sigmas(centers)
    partition.assign(centers, radii)
    return RejectBounds(centers, radii)
