"""Anchors: points with their spectra on one date, to which a model brings the other dates of that ground."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from kmr.arrays import Array
from kmr.files.gdal import gdal_session
from kmr.model.fields import LARGEST, Fields
from kmr.sources.grid import Grid, reprojected, same_crs


@dataclass(frozen=True, eq=False)
class Anchors:
    crs: Any
    """None for a scene that has none."""
    points: Array
    """Rows of (x, y). For a scene with no geotransform, they are columns and rows."""
    spectra: Array
    """A row for each point, in the used bands as the model's first scene stores them."""

    def pixels_in(self, grid: Grid) -> Array:
        """Each point's column and row, which may lie beyond the grid. NaN if it has no place there."""
        crs = grid.georeference.crs
        if bool(crs) != bool(self.crs):
            return np.full_like(self.points, np.nan)
        is_moved = crs and not same_crs(crs, self.crs)
        return grid.to_pixels(reprojected(self.points, self.crs, crs) if is_moved else self.points)

    def to_section(self) -> dict[str, Any]:
        return {"crs": self.crs and self.crs.to_wkt(), "points": self.points.tolist(), "spectra": self.spectra.tolist()}

    @classmethod
    def of_section(cls, section: dict[str, Any], bands: int) -> "Anchors":
        fields = Fields(section)
        points = fields.rows("points", 2)
        with gdal_session("the 'crs' of its anchors is damaged"):
            try:
                crs = None if section["crs"] is None else CRS.from_wkt(section["crs"])
            except CRSError as error:
                raise ValueError("the 'crs' of its anchors is no WKT") from error
        return cls(crs, points, fields.numbers("spectra", (len(points), bands), -LARGEST, LARGEST))
