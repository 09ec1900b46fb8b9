"""NEON's airborne reflectance, in HDF5."""

from typing import TYPE_CHECKING

import numpy as np

from kmr.sources.missions.mission import Mission

if TYPE_CHECKING:
    from kmr.sources.formats.containers import Container


class Neon(Mission):
    def as_cf(self, container: "Container") -> str | None:
        cube = next((each for each in container.variables.values() if "Scale_Factor" in each.attributes), None)
        if not cube or len(cube.array.shape) != 3:
            return None
        facts = cube.attributes
        facts["scale_factor"] = 1 / facts.pop("Scale_Factor")
        if wavelengths := container.named("wavelength"):
            values, group = wavelengths.values(), container.attributes.get(cube.path.rpartition("/")[0], {})
            windows = [window for key, window in group.items() if key.startswith("Band_Window")]  # Where water absorbs.
            facts["bbl"] = np.all([values >= 0, *((values < low) | (values > high) for low, high in windows)], axis=0)
        info, code = container.named("Map_Info"), container.named("EPSG.Code")
        if info and code:
            # As in ENVI: the projection, a pixel counted from 1, that pixel's corner, and the pixel size.
            col, row, east, north, width, height = map(float, str(info.values()).split(",")[1:7])
            facts["GeoTransform"] = east - (col - 1) * width, width, 0, north + (row - 1) * height, 0, -height
            facts["crs"] = f"EPSG:{int(code.values())}"
        return "NEON"
