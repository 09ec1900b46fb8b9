"""Colours for classes that suit their names and spectra, such as blue for water, and that can be told apart."""

import colorsys
import functools
import re
from collections.abc import Sequence

import numpy as np

from kmr.arrays import Array
from kmr.scene.picture import band_of, false_colour, true_colour
from kmr.sources.bands import Band

Colour = tuple[int, int, int]
NODATA, REJECT = (0, 0, 0), (255, 0, 255)
_MOST_SUITED = 64
"""More classes cannot be told apart by eye, so they only get distinct colours."""
_WORDS = {
    "water|river|lake|sea|ocean|pond": "2b6cb0",
    "forest|trees?|wood(s|land)?|conifer(ous)?": "1f6b3a",
    "crops?|cropland|grass(land)?|vegetation|meadow|pasture": "7fbf55",
    "soil|bare|sand|stubble|desert": "c9a66b",
    "urban|built|buildings?|impervious|roads?|roofs?|concrete|asphalt": "8c8c94",
    "snow|ice|clouds?": "eef1f5",
}
COLOURS_BY_WORD = {rf"\b({words})\d*\b": code for words, code in _WORDS.items()}
"""For the names that match each pattern."""
_VIVID = "d7301f 0072b2 f0a000 009e73 7b3294 56b4e9 8c510a 222222 a6d854 f781bf"
_GREY, _TAN, _GREEN, _BLUE = np.array([(0, 0), (0.025, 0.08), (-0.11, 0.085), (-0.045, -0.115)])
"""Hues, as Oklab's a and b."""
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.63]])
_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.978, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def as_hex(colour: Colour) -> str:
    return "#" + bytes(colour).hex()


def from_hex(text: str) -> Colour:
    """Raises ValueError."""
    if not (match := re.fullmatch(r"#?((?:[0-9a-f]{3}){1,2})", str(text).strip().lower())):
        raise ValueError(f"{text!r:.40} is no colour such as #2b6cb0")
    red, green, blue = bytes.fromhex(match[1] if len(match[1]) == 6 else "".join(digit * 2 for digit in match[1]))
    return red, green, blue


def distinct_colours(count: int) -> list[Colour]:
    """For classes of which nothing is known."""
    colours: dict[Colour, None] = {}
    step = 0
    while len(colours) < count:
        step += 1
        # Irrational steps keep consecutive classes far apart. The ranges stay clear of black and pure magenta.
        hue, saturation, value = step * 0.618034 % 1, 0.35 + step * 0.754878 % 0.55, 0.5 + step * 0.56984 % 0.45
        red, green, blue = (round(255 * part) for part in colorsys.hsv_to_rgb(hue, saturation, value))
        colours[red, green, blue] = None
    return list(colours)


def change_colours(kinds: int) -> list[Colour]:
    """Pale grey for unchanged ground, so that the kinds of change stand out."""
    return [from_hex("e4e4e0"), *[*map(from_hex, _VIVID.split()), *distinct_colours(kinds)][:kinds]]


def choose_colours(names: Sequence[str | None], given: Sequence[Colour | None], looks: Array | None) -> list[Colour]:
    """Where no colour is `given`, the nearest to the class's name or its row of `looks` that is unlike the others."""
    spare = distinct_colours(len(names))
    if len(names) > _MOST_SUITED:
        return [own or other for own, other in zip(given, spare, strict=True)]
    choices, places = _choices()
    apart, colours = 0.22 / max(4, len(names)) ** (1 / 3), list(given)
    crowding = sum((_crowding(places, _oklab(np.array(own)), apart) for own in given if own), np.zeros(len(places)))
    wishes = [_by_name(name) for name in names]
    for index in sorted((n for n, own in enumerate(given) if not own), key=lambda n: wishes[n] is None):
        wish = wishes[index]
        wish = wish if wish is not None else _oklab(np.array(spare[index])) if looks is None else looks[index]
        # Hue carries the meaning, so it is lightness that gives way.
        costs = np.linalg.norm((places - wish) * (0.3, 1, 1), axis=1) + crowding
        best = int((costs + 0.3 * (_is_watery(places.T) != _is_watery(wish))).argmin())
        colours[index], crowding = tuple(choices[best].tolist()), crowding + _crowding(places, places[best], apart)
    return [colour for colour in colours if colour]


@np.errstate(all="ignore")
def looks_of(spectra: Array, bands: Sequence[Band]) -> Array:
    """What each row of physical values should look like on a map, in Oklab."""
    among = range(len(bands))
    spectra = np.maximum(spectra, 0) if spectra.mean() > 0 else spectra - spectra.min()
    red, green, _, nir = (band_of(colour, bands, among) for colour in ("red", "green", "blue", "nir"))
    if len(bands) == 4 and not any(band.wavelength or band.common_name for band in bands):
        # Red and blue come in either order, but both are dark on plants.
        return _by_cover(spectra[:, [0, 2]].mean(axis=1), spectra[:, 1], spectra[:, 3])
    if red is not None and nir is not None:
        return _by_cover(spectra[:, red], spectra[:, red if green is None else green], spectra[:, nir])
    if shown := true_colour(bands, among):
        looks = _oklab(255 * np.nan_to_num(spectra[:, list(shown)] / spectra[:, list(shown)].max()))
        return np.column_stack([0.3 + 0.6 * looks[:, 0], (2 * looks[:, 1:]).clip(-0.13, 0.13)])
    # With no units to go by, each class is measured against the brightest in a band.
    shares = np.nan_to_num(spectra / spectra.max(axis=0))
    swir, nir, visible = shares[:, list(false_colour(among))].T
    infrared = shares[:, spectra.std(axis=0).argmax()]
    is_water = (infrared < 0.3) & (visible > 1.5 * infrared)
    land = _TAN + (_GREEN - _TAN) * ((nir - (swir + visible) / 2)[:, None] / 0.25).clip(0, 1)
    return np.column_stack([0.3 + 0.55 * (swir + nir + visible) / 3, np.where(is_water[:, None], _BLUE, land)])


def _by_cover(red: Array, green: Array, nir: Array) -> Array:
    """Water is dark in the near infrared, plants are bright there, and soil rises gently towards it."""
    ndvi, wetness = np.nan_to_num([(nir - red) / (nir + red), (green - nir) / (green + nir)])
    is_water = ((wetness > 0.2) & (nir < 0.5 * nir.max())) | (
        (ndvi < 0.15) & (wetness > -0.1) & (nir < 0.25 * nir.max())
    )
    bare = _GREY + (_TAN - _GREY) * (ndvi[:, None] / 0.12).clip(0, 1)
    land = bare + (_GREEN - bare) * ((ndvi[:, None] - 0.25) / 0.3).clip(0, 1)
    brightness = np.nan_to_num(np.sqrt((red + green + nir) / (red + green + nir).max()))
    return np.column_stack([0.25 + 0.62 * brightness, np.where(is_water[:, None], _BLUE, land)])


def _by_name(name: str | None) -> Array | None:
    found = (code for pattern, code in COLOURS_BY_WORD.items() if name and re.search(pattern, name.lower()))
    return next((_oklab(np.array(from_hex(code))) for code in found), None)


def _is_watery(place: Array) -> Array:
    """Blue or turquoise, which a reader takes for water."""
    return place[2] + 0.55 * np.minimum(place[1], 0) < -0.015


def _crowding(places: Array, taken: Array, apart: float) -> Array:
    return 10 * np.maximum(0, apart - np.linalg.norm(places - taken, axis=1))


@functools.cache
def _choices() -> tuple[Array, Array]:
    """Muted colours that are neither black, white nor like the rejects' magenta; and the same in Oklab."""
    levels = np.arange(15, 256, 20)
    colours = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    places = _oklab(colours)
    is_purple = (places[:, 1] > 0.015) & (places[:, 2] < 0.6 * places[:, 1])
    is_fit = (abs(places[:, 0] - 0.62) < 0.3) & (np.hypot(*places[:, 1:].T) < 0.145) & ~is_purple
    return colours[is_fit], places[is_fit]


def _oklab(colours: Array) -> Array:
    """A space in which distance is about as the eye sees it (Ottosson, 2020)."""
    return np.cbrt((colours / 255) ** 2.2 @ _TO_CONES.T) @ _TO_OKLAB.T
