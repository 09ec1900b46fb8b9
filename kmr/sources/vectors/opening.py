"""The way in. It loads pyogrio and shapely only when they are needed."""

from typing import TYPE_CHECKING, Any

from kmr.engine.memory import MEGABYTE, Need, requiring
from kmr.errors import require_extra
from kmr.options import Resources
from kmr.platform.limits import available_memory

if TYPE_CHECKING:
    from kmr.sources.vectors.reading import ChooseField
    from kmr.sources.vectors.vectors import Vectors

LIBRARIES = Need(resident=130 * MEGABYTE, address_space=400 * MEGABYTE)
"""pyogrio, with a GDAL of its own, and Arrow and shapely."""


def open_vectors(
    source: Any,
    option: str,
    resources: Resources,
    taken: Need,
    choose: "ChooseField | None" = None,
    keeps_features: bool = False,
) -> "Vectors":
    """`read_vectors`, loaded only now. It is refused up front unless it fits beside what the program has `taken`."""
    require_extra("polygons", option)
    from kmr.sources.vectors.reading import read_vectors

    return read_vectors(
        source, requiring(resources.memory or available_memory(), taken + LIBRARIES), choose, keeps_features
    )
