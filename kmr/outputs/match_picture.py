"""`evaluate --picture`: matched and missed boundaries at full resolution, under a title and a legend."""

from pathlib import Path

import numpy as np

from kmr.arrays import Array
from kmr.measures.disparity import Match

_KINDS = {  # In the order of drawing, after the background.
    "not compared": (225, 225, 225),
    "matched edge": (160, 160, 160),
    "missed edge": (0, 114, 178),
    "stray boundary": (230, 120, 0),
    "matched boundary": (0, 0, 0),
}
_LEAST_WIDTH = 800
_LETTERS_ACROSS = 52
"""The width, in heights of the font."""
_FIRST_GREY, _GREYS = 16, 16
"""The part of the palette that letters are drawn in."""


def draw_match(drawing: Array, matched: Match) -> None:
    """With several references, a boundary counts as matched if any of them has it."""
    layers = (
        matched.edges,
        matched.missed_edges,
        matched.stray_boundaries,
        matched.boundaries & ~matched.stray_boundaries,
    )
    for kind, layer in enumerate(layers, 2):
        np.maximum(drawing, layer * np.uint8(kind), out=drawing)


def save_match(path: Path, drawing: Array, title: str) -> None:
    """It needs the `plot` extra."""
    from PIL import Image

    zoom = max(1, _LEAST_WIDTH // max(drawing.shape))
    drawing = drawing.repeat(zoom, axis=0).repeat(zoom, axis=1) if zoom > 1 else drawing
    heading = _heading(max(_LEAST_WIDTH, drawing.shape[1]), title)
    picture = Image.fromarray(np.vstack([heading, np.pad(drawing, ((0, 0), (0, heading.shape[1] - drawing.shape[1])))]))
    palette = np.full((_FIRST_GREY + _GREYS, 3), 255, np.uint8)
    palette[1 : len(_KINDS) + 1], palette[_FIRST_GREY:] = list(_KINDS.values()), np.linspace(255, 0, _GREYS)[:, None]
    picture.putpalette(palette.tobytes())
    picture.save(path, "PNG", compress_level=1)


def _heading(width: int, title: str) -> Array:
    from matplotlib import get_data_path
    from PIL import Image, ImageDraw, ImageFont

    size, face = min(200, width // _LETTERS_ACROSS), Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    font, ink = ImageFont.truetype(face, size), Image.new("L", (width, 5 * size))
    pen, title = ImageDraw.Draw(ink), " ".join(title.encode(errors="replace").decode().split())[:200]
    fitting = int(size * min(1, (width - 2 * size) / font.getlength(title)))
    pen.text((size, size * 0.7), title, 255, ImageFont.truetype(face, fitting))
    lefts = [size]
    for label in _KINDS:
        pen.text((lefts[-1] + 1.4 * size, 2.7 * size), label, 255, font)
        lefts.append(lefts[-1] + int(font.getlength(label)) + int(2.3 * size))
    heading = _FIRST_GREY + np.asarray(ink) // (256 // _GREYS)
    for kind, left in enumerate(lefts[:-1], 1):
        heading[int(2.8 * size) : int(3.8 * size), left : left + size] = kind
    return heading
