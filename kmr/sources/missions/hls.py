"""NASA's Harmonized Landsat and Sentinel-2: L30 and S30 number their bands as their own sensors do."""

import re
from collections.abc import Sequence
from dataclasses import replace

from kmr.sources.band_names import name_key
from kmr.sources.bands import SURFACE, Band
from kmr.sources.missions import landsat, sentinel2
from kmr.sources.missions.mission import Asset, Item, Mission

_COLOURS = {
    # Sentinel-2's narrow near infrared is the one that is harmonised with Landsat's.
    "L30": {f"b{number}": colour for number, (colour, _) in landsat.OLI.items()} | {"b5": "nir08"},
    "S30": {name_key(name): colour for name, colour in sentinel2.COLOURS.items()},
}
_HARMONISED = ("blue", "green", "red", "nir08", "swir1", "swir2")
_FILL = -9999


class Hls(Mission):
    def named(self, bands: Sequence[Band], stem: str) -> list[Band] | None:
        if not (kind := re.search(r"HLS[._]?([LS]30)", stem)):
            return None
        colours = (_COLOURS[kind[1]].get(name_key(band.name)) for band in bands)
        return [
            replace(band, common_name=own, level=SURFACE) if own else band
            for band, own in zip(bands, colours, strict=True)
        ]

    def listed(self, item: Item, assets: list[Asset]) -> list[Asset] | None:
        if not (bands := self.named([asset.band for asset in assets], item.id)):
            return None
        return [asset._replace(band=_listed(band)) for asset, band in zip(assets, bands, strict=True)]


def _listed(band: Band) -> Band:
    if not band.common_name:
        return replace(band, is_default=False)
    scale = band.scale or (0.01 if band.common_name.startswith("lwir") else 1e-4)
    return replace(band, nodata=_FILL, scale=scale, offset=0.0, is_default=band.common_name in _HARMONISED)
