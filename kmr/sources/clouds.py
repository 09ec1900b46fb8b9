"""Which pixels the makers' quality layers call clear."""

import functools

import numpy as np

from kmr.arrays import Array
from kmr.sources.readers.derived import FlagReader
from kmr.sources.readers.reader import Reader

_SCL_DEFECTS, _SCL_CLOUDS = (0, 1), (3, 8, 9, 10)
"""Sentinel-2 L2A: no data and defective; cloud shadow, cloud of medium and of high probability, and thin cirrus."""
_BITS = {
    "QA_PIXEL": (0b1, 0b11110),  # Landsat Collection 2: fill; dilated cloud, cirrus, cloud and cloud shadow.
    "QA60": (0, 0b11 << 10),  # Sentinel-2, as Earth Engine exports it: opaque cloud and cirrus.
    "FMASK": (0, 0b1110),  # Harmonized Landsat Sentinel-2: cloud, next to cloud, and cloud shadow.
}
"""For each layer, the bits that mark fill and those that mark cloud."""
CLOUD_LAYERS = ("SCL", "MSK_CLASSI", *_BITS)


def clear_reader(name: str, layer: Reader, keeps_clouds: bool = False) -> Reader:
    """1 where a layer that is one of CLOUD_LAYERS shows a clear pixel. A second band has the clouds' pixels too."""
    kept = (True,) if keeps_clouds else (False, True)
    return FlagReader(layer, *(functools.partial(_is_clear, name.upper(), each) for each in kept))


def _is_clear(name: str, keeps_clouds: bool, cube: Array) -> Array:
    if name == "MSK_CLASSI":  # Its bands are opaque cloud, cirrus and snow.
        return np.asarray(~cube[:2].any(axis=0) | keeps_clouds)
    values, is_known = cube[0], cube[0] == cube[0]  # An export may hold them as floats, with NaN outside.
    values = np.where(is_known, values, 0).astype(np.int64) if values.dtype.kind == "f" else values
    if name == "SCL":
        table = np.ones(256, bool)
        table[[*_SCL_DEFECTS, *(() if keeps_clouds else _SCL_CLOUDS)]] = False
        return table.take(values, mode="clip") & is_known
    fill, cloud = _BITS[name]
    return (values & np.uint16(fill if keeps_clouds else fill | cloud) == 0) & is_known
