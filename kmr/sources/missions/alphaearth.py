"""Google's AlphaEarth embeddings, which are stored as the signed square roots of their values, in 8 bits."""

import re
from dataclasses import replace

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.sources.missions.mission import Mission
from kmr.sources.readers.derived import Wrapping
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.source import Raster

_AXES, _NODATA = 64, -128
_STORED = np.arange(256).astype(np.int8)
_VALUES = np.where(_STORED == _NODATA, np.nan, np.sign(_STORED) * (_STORED / 127.5) ** 2).astype(np.float32)
"""By the stored byte."""


class AlphaEarth(Mission):
    def decoded(self, raster: Raster) -> Raster | None:
        if set(raster.reader.dtypes) != {"int8"}:
            return None
        reader = _Dequantised(raster.reader)
        is_named = all(re.fullmatch(r"A[0-6]\d", band.name or "") for band in raster.bands)
        if not (is_named or (len(raster.bands) == _AXES and _has_unit_length(reader))):
            return None
        bands = tuple(replace(band, dtype="float32", nodata=None, invalid=None) for band in raster.bands)
        origin = raster.origin.noting("its values are read as AlphaEarth's embeddings, from -1 to 1")
        return replace(raster, origin=origin, bands=bands, reader=reader)


class _Dequantised(Wrapping):
    def __init__(self, source: Reader) -> None:
        super().__init__(source)
        self.dtypes = ("float32",) * len(source.dtypes)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        for stored, plane in zip(self.source.fetch(window, handles), out, strict=True):
            plane[:] = _VALUES.take(stored.view(np.uint8))

    def memory(self) -> Need:
        return self.source.memory() + Reader.memory(self)


def _has_unit_length(reader: Reader) -> bool:
    """Every embedding has, which shows them in a copy that has lost its bands' names."""
    for window in reader.samples(64, most=16):
        lengths = np.linalg.norm(reader.read_once(window), axis=0)
        if len(lengths := lengths[lengths > 0]):
            return bool((abs(lengths - 1) < 0.05).all())
    return False
