"""What segmenting a scene returns."""

import functools
from typing import Any

from kmr.pipeline.maps import Maps


class Result(Maps):
    @functools.cached_property
    def summary(self) -> dict[str, Any]:
        """The content of STEM_summary.json."""
        return self.record.to_dict()

    def __repr__(self) -> str:
        return _notebook().as_text(self)

    def _repr_html_(self) -> str:
        return _notebook().as_html(self)

    def to_xarray(self) -> Any:
        """A Dataset of `classes` and `regions`, georeferenced as rioxarray and odc-geo expect."""
        return _notebook().as_dataset(self)

    def to_geopandas(self) -> Any:
        """A GeoDataFrame with a row for each region or parcel: its class, measures, band statistics and outline."""
        return _notebook().as_frame(self, self._held)

    def plot(self, ax: Any = None) -> Any:
        """Draw the class map with its legend and a scale bar, on new matplotlib axes or on `ax`, and return those."""
        return _notebook().plot_classes(self, ax)


def _notebook() -> Any:
    from kmr.pipeline import notebook

    return notebook
