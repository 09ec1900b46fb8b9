"""GeoTIFFs without pixels, copied from the last like one that GDAL made.

Making one takes GDAL about a millisecond, mostly to encode the CRS. That counts in a batch of small scenes.
"""

import struct
from collections.abc import Callable, Hashable
from pathlib import Path

import numpy as np

from kmr.model.palette import Colour
from kmr.sources.grid import Georeference

_MOST_KEPT, _LARGEST_KEPT = 8, 1 << 16
_made: dict[Hashable, tuple[bytes, list[bytes]]] = {}
"""By kind: a file, and the parts of it that differ from one map to the next."""


def write_blank(
    path: Path, kind: Hashable, where: Georeference, colours: tuple[Colour, ...], create: Callable[[], None]
) -> None:
    """`create` has GDAL write the file. Maps of one `kind` differ only in their georeference and their colours."""
    transform = where.transform
    if transform is None or not where.crs or where.gcps or where.rpcs or where.geolocation or where.is_point:
        create()
        return
    key = kind, where.crs.to_wkt(), transform.a, transform.b, transform.d, transform.e, len(colours)
    parts = [struct.pack("=6d", 0, 0, 0, transform.c, transform.f, 0), *([_colour_table(colours)] if colours else [])]
    if known := _made.get(key):
        content = known[0]
        for old, new in zip(known[1], parts, strict=True):
            content = content.replace(old, new)
        path.write_bytes(content)
        return
    create()
    if path.stat().st_size <= _LARGEST_KEPT and not Path(f"{path}.aux.xml").exists():
        content = path.read_bytes()
        if all(content.count(part) == 1 and any(part) for part in parts):  # Or GDAL has stored them in another way.
            if len(_made) >= _MOST_KEPT:
                _made.clear()
            _made[key] = content, parts


def _colour_table(colours: tuple[Colour, ...]) -> bytes:
    """As a TIFF of 8 bits holds it."""
    table = np.zeros((3, max(256, len(colours))), np.uint16)
    table[:, : len(colours)] = np.transpose(colours) * 257
    return table.tobytes()
