"""What segmenting a scene returns."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kmr.files.gdal import gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.inputs.bands import Band
from kmr.inputs.grid import Grid
from kmr.inputs.opening import describe_map
from kmr.inputs.readers.array import ArrayReader
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array
from kmr.outputs.legend import Legend
from kmr.outputs.model import Model, legend_of


@dataclass(frozen=True, repr=False)
class Result:
    model: Model | None
    """None only if the scene was wholly clouded, so that nothing could be fitted."""
    summary: dict[str, Any]
    """The content of STEM_summary.json."""
    files: list[Path]
    """The outputs, if any were written."""
    grid: Grid
    _maps: Sequence[Array | Path]

    def __repr__(self) -> str:
        return _notebook().as_text(self)

    def _repr_html_(self) -> str:
        return _notebook().as_html(self)

    def to_xarray(self) -> Any:
        """A Dataset of `classes` and `regions`, georeferenced as rioxarray and odc-geo expect."""
        return _notebook().as_dataset(self)

    def to_geopandas(self) -> Any:
        """A GeoDataFrame with a row for each region: its class and name, its measures and its outline."""
        return _notebook().as_frame(self)

    def plot(self, ax: Any = None) -> Any:
        """Draw the class map with its legend and a scale bar, on new matplotlib axes or on `ax`, and return those."""
        return _notebook().plot_classes(self, ax)

    @functools.cached_property
    def classes(self) -> Array:
        """0 is nodata, 1 to K are classes, and K + 1 is reject. A written map is read back on first use."""
        return _loaded(self._maps[0])

    @functools.cached_property
    def regions(self) -> Array:
        """0 is nodata, and IDs from 1 follow raster order."""
        return _loaded(self._maps[1])

    @property
    def legend(self) -> Legend:
        return legend_of(self.model, self.summary["k"])

    def as_scene(self, kind: str = "classes") -> Scene:
        """One of the maps, as kmr's readers see it."""
        if isinstance(held := self._maps[kind == "regions"], Path):
            return describe_map(held)
        reader = ArrayReader(held[None], self.grid)
        return Scene(f"the map of {kind}", kind, (Band(held.dtype.name, nodata=0),), reader)

    @property
    def crs(self) -> Any:
        return self.grid.georeference.crs

    @property
    def transform(self) -> Any:
        return self.grid.georeference.transform


def _loaded(held: Array | Path) -> Array:
    if not isinstance(held, Path):
        return held
    location = Location(str(held))
    with gdal_session(f"cannot read {held}"), open_dataset(location.opened) as dataset:
        return dataset.read(1)


def _notebook() -> Any:
    from kmr.pipeline import notebook

    return notebook
