"""Which bands a picture shows as red, green and blue."""

import re
from collections.abc import Sequence

from kmr.errors import InputError
from kmr.sources.band_names import find_bands
from kmr.sources.bands import Band
from kmr.sources.source import Source

COLOURS = {"red": (655, 45), "green": (555, 40), "blue": (475, 45), "nir": (850, 100)}
COLOURS |= {"swir1": (1610, 80), "swir2": (2200, 120)}
"""Nanometres: the middle of each, and how far from that a band may be."""
_SENTINEL2 = {"red": "B04", "green": "B03", "blue": "B02", "nir": "B08", "swir1": "B11", "swir2": "B12"}


def band_of(colour: str, bands: Sequence[Band], among: Sequence[int]) -> int | None:
    """By wavelength, common name, the file's own tag, or Sentinel-2's way of numbering."""
    middle, reach = COLOURS[colour]
    near = [(abs(wavelength - middle), index) for index in among if (wavelength := bands[index].wavelength)]
    if near and min(near)[0] <= reach:
        return min(near)[1]
    for index in among:
        band = bands[index]
        is_numbered = re.search(rf"(^|[\W_]){_SENTINEL2[colour]}($|[\W_])", band.name or "", re.IGNORECASE)
        if (band.common_name or "").removesuffix("08") == colour:
            return index
        if not (band.wavelength or band.common_name) and (band.shown_as == colour or is_numbered):
            return index
    return None


def true_colour(bands: Sequence[Band], among: Sequence[int]) -> tuple[int, ...] | None:
    """Three bands that nothing describes are taken to be a photograph, as are four of 8 bits."""
    found = [band_of(colour, bands, among) for colour in ("red", "green", "blue")]
    if None not in found:
        return tuple(index for index in found if index is not None)
    is_described = any(band.wavelength or band.common_name for band in bands)
    is_photograph = len(bands) == 3 or (len(bands) == 4 and bands[0].dtype == "uint8")
    return (0, 1, 2) if is_photograph and not is_described and {0, 1, 2} <= set(among) else None


def false_colour(among: Sequence[int]) -> tuple[int, ...]:
    """For the usual sensors: short-wave infrared, near infrared and a visible band. Plants are green and water blue."""
    return tuple(
        among[int(share * len(among))] for share in ((0.7, 0.25, 0.07) if len(among) > 20 else (0.8, 0.6, 0.1))
    )


def shown_bands(source: Source, wanted: Sequence[int | str] | None) -> tuple[int, ...] | None:
    """Those of `--rgb`, or else of true colour if their files are there. They need not be among those clustered."""
    if wanted:
        return wanted_bands(wanted, source.bands, source.origin.name)
    shown = true_colour(source.bands, [index for index, band in enumerate(source.bands) if band.good is not False])
    try:
        return shown if all(source.layers[index].open() for index in shown or ()) else None
    except InputError:
        return None


def wanted_bands(wanted: Sequence[int | str], bands: Sequence[Band], scene: str) -> tuple[int, ...]:
    """Those of `--rgb`. A wavelength, or a colour that no band is named for, means the nearest good band."""
    good, found = [index for index, band in enumerate(bands) if band.good is not False], []
    for item in wanted:
        if match := re.fullmatch(r"(\d+\.?\d*) ?nm", str(item).lower()):
            near = [(abs(own - float(match[1])), index) for index in good if (own := bands[index].wavelength)]
            if not near:
                raise InputError(f"{scene} states no wavelengths, so give --rgb as band numbers")
            found.append(min(near)[1])
        else:
            by_colour = band_of(colour, bands, good) if (colour := str(item).lower()) in COLOURS else None
            found.append(find_bands([item], bands, scene)[0] if by_colour is None else by_colour)
    return tuple(found)
