"""ASI's PRISMA, which keeps a cube for each of its two spectrometers."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np

from kmr.sources.missions.mission import Mission

if TYPE_CHECKING:
    from kmr.sources.formats.containers import Container


class Prisma(Mission):
    def as_cf(self, container: "Container") -> str | None:
        facts, kind = container.attributes.get("", {}), None
        for path, cube in list(container.variables.items()):
            if not (found := re.search("_HCO/.*/(VNIR|SWIR)_Cube$", path)):
                continue
            detector, kind = found[1].title(), "PRISMA"
            wavelengths = np.asarray(facts.get(f"List_Cw_{detector}", 0))
            is_good = (np.asarray(facts.get(f"List_Cw_{detector}_Flags", 1)) != 0) & (wavelengths > 0)
            cube.attributes.update(wavelength=wavelengths, bbl=is_good, **_scaling(facts, detector))
            cube.attributes.update(_placing(facts, cube.array.shape[0], cube.array.shape[2]))
            container.variables[path] = cube._replace(dimensions=("y", f"{detector}_band", "x"))
        facts.setdefault("time_coverage_start", facts.get("Product_StartTime"))
        return kind


def _scaling(facts: dict[str, Any], detector: str) -> dict[str, Any]:
    if f"L2Scale{detector}Max" in facts:
        low, high = (float(facts[f"L2Scale{detector}{end}"]) for end in ("Min", "Max"))
        return {"scale_factor": (high - low) / 65535, "add_offset": low}
    scale, offset = 1 / float(facts.get(f"ScaleFactor_{detector}", 1)), -float(facts.get(f"Offset_{detector}", 0))
    return {"scale_factor": scale, "add_offset": offset, "long_name": "radiance"}


def _placing(facts: dict[str, Any], rows: int, cols: int) -> dict[str, Any]:
    """Level 2D gives the centers of its corner pixels."""
    if "Epsg_Code" not in facts or "Product_ULcorner_easting" not in facts:
        return {}
    west, north, east, south = (
        float(facts[f"Product_{corner}corner_{axis}"]) for corner in ("UL", "LR") for axis in ("easting", "northing")
    )
    width, height = (east - west) / (cols - 1), (north - south) / (rows - 1)
    transform = west - width / 2, width, 0, north + height / 2, 0, -height
    return {"crs": f"EPSG:{int(facts['Epsg_Code'])}", "GeoTransform": transform}
