"""What segmenting a scene returns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kmr.files.gdal import gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.inputs.grid import Georeference
from kmr.kernels.records import Array
from kmr.outputs.model import Model


@dataclass(frozen=True)
class Result:
    model: Model | None = field(repr=False)
    """None only if the scene was wholly clouded, so that nothing could be fitted."""
    summary: dict[str, Any] = field(repr=False)
    """The content of STEM_summary.json."""
    files: list[Path]
    """The outputs, if any were written."""
    _georeference: Georeference = field(repr=False)
    _maps: Sequence[Array | Path] = field(repr=False)

    @functools.cached_property
    def classes(self) -> Array:
        """0 is nodata, 1 to K are classes, and K + 1 is reject. A written map is read back on first use."""
        return _loaded(self._maps[0])

    @functools.cached_property
    def regions(self) -> Array:
        """0 is nodata, and IDs from 1 follow raster order."""
        return _loaded(self._maps[1])

    @property
    def crs(self) -> Any:
        return self._georeference.crs

    @property
    def transform(self) -> Any:
        return self._georeference.transform


def _loaded(held: Array | Path) -> Array:
    if not isinstance(held, Path):
        return held
    location = Location(str(held))
    with gdal_session(f"cannot read {held}"), open_dataset(location.opened) as dataset:
        return dataset.read(1)
