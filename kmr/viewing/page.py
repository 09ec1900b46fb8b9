"""Put a result's data and the files in `web` together as one page."""

import base64
import dataclasses
import hashlib
import json
import math
import re
import zlib
from importlib import resources
from typing import Any

from kmr.arrays import Array
from kmr.files.documents import to_json
from kmr.model.cover import suggest_names
from kmr.model.legend import Entry
from kmr.model.model import Model
from kmr.model.palette import COLOURS_BY_WORD, REJECT, as_hex
from kmr.options import FIT_OPTIONS, Options
from kmr.outputs.pages import html_page
from kmr.outputs.profiles import profiles_of
from kmr.parsing import flag
from kmr.platform.system import command_line
from kmr.scene.pixel_areas import PixelAreas
from kmr.viewing.chips import chip_side
from kmr.viewing.imagery import Pictures
from kmr.viewing.stored import Stored

_SCRIPTS = "legend.js", "map.js", "details.js", "view.js"


def render_page(stored: Stored, pictures: Pictures, notes: list[str]) -> str:
    def source(name: str) -> str:
        return resources.files(__package__).joinpath("web", name).read_text("utf-8")

    # Without a `<`, no name can end the script element.
    data = json.dumps(_page_data(stored, pictures, notes), allow_nan=False).replace("<", r"\u003c")
    code = "\n".join(map(source, _SCRIPTS))
    scripts = f'<script id="data" type="application/json">{data}</script>\n<script type="module">\n{code}</script>\n'
    return html_page(stored.stem, source("view.html") + scripts, source("view.css"))


def _page_data(stored: Stored, pictures: Pictures, notes: list[str]) -> dict[str, Any]:
    summary, model, grid, step = stored.summary, stored.model, stored.classes.grid, pictures.step
    ground, profiles = PixelAreas.of(grid), profiles_of(summary, model)
    is_metric, name = ground.units == "metre", re.sub(r"[^\w-]+", "_", stored.stem).lstrip("-_") or "map"
    facts = (
        f"{grid.cols:,} \N{MULTIPLICATION SIGN} {grid.rows:,} pixels, {summary.k} classes, {summary.regions:,} regions"
    )
    if summary.change:
        facts = f"{summary.change['share']:.1%} of the ground changed"
    if step > 1:
        notes = [*notes, f"the map shows one pixel in {step} along each side, and the close-ups show all"]
    return {
        "key": "kmr "
        + hashlib.sha256(ascii([stored.stem, model and model.digest(), summary.class_pixels]).encode()).hexdigest(),
        "facts": facts,
        "notes": [f"Note: {note}." for note in notes],
        "step": step,
        "metres": math.sqrt(ground.middle) * step if is_metric else None,
        "areaUnit": "Hectares" if is_metric else "Pixels",
        "classes": _classes(stored, pictures),
        "rejectColour": as_hex(REJECT),
        "wordColours": [[pattern, f"#{code}"] for pattern, code in COLOURS_BY_WORD.items()],
        "chart": {
            "title": f"{profiles.title} ({profiles.y_label})",
            "xLabel": profiles.x_label,
            "ticks": profiles.ticks,
            "x": _numbers(profiles.x),
            "lines": _numbers(profiles.lines),
        },
        "model": model and _around_the_legend(model),
        "legendName": f"{name}_legend.json",
        "command": command_line(_command(stored, f"{name}_legend.json", f"{name}_named")),
        "values": _packed(pictures.measured.thumbnail),
        "borders": None if pictures.borders is None else _packed(pictures.borders),
        "images": pictures.images,
        "chipSide": chip_side(grid),
        "chipValues": _packed(pictures.chip_values),
        "chipImages": pictures.chip_images,
    }


def _classes(stored: Stored, pictures: Pictures) -> list[dict[str, Any]]:
    model, measured = stored.model, pictures.measured
    legend = model.legend if model else stored.summary.legend
    entries = model.classes if model else [Entry((), name) for name in legend.names[1:-1]]
    suggestions = suggest_names(model) if model else [None] * len(entries)
    areas, found = measured.areas / 1e4 if measured.units == "metre" else measured.pixels, list[dict[str, Any]]()
    for value, (entry, suggestion) in enumerate(zip(entries, suggestions, strict=True), 1):
        found.append(
            {
                "name": entry.name,
                "clusters": [cluster + 1 for cluster in entry.clusters],
                "colour": as_hex(legend.colours[value]),
                "chosen": entry.colour and as_hex(entry.colour),
                "suggestion": suggestion,
                "share": float(measured.areas[value] / measured.areas[1:].sum()),
                "area": float(areas[value]),
                "chips": [],
            }
        )
    for number, chip in enumerate(pictures.chips):
        place = {"number": number, "row": chip.row / pictures.step, "col": chip.col / pictures.step}
        found[chip.value - 1]["chips"].append(place)
    return found


def _around_the_legend(model: Model) -> list[str]:
    """The text of its file as a legend: what comes before the list of classes, and what comes after."""
    document = model.with_classes(model.classes, model.splits).to_dict()
    before, key, after = to_json(document | {"legend": []}).partition('"legend": ')
    return [before + key, after.partition("]")[2]]


def _command(stored: Stored, legend: str, folder: str) -> list[str]:
    """The run's own, with the legend in place of the options that fitted the classes."""
    recorded, locations = stored.summary.options, stored.locations or ["SCENE"]
    is_stack = len(locations) > 1 and not (recorded.get("mosaic") or recorded.get("series"))
    words = ["kmr", "segment", *(["--stack"] if is_stack else []), *locations]
    left_out = {
        *FIT_OPTIONS,
        "model",
        *(() if recorded.get("parcels") and not recorded.get("reference") else ["field"]),
    }
    for entry in dataclasses.fields(Options):
        value = recorded.get(entry.name)
        if entry.name in left_out or value in (None, entry.default, [], {}):
            continue
        if isinstance(value, dict):
            value = [f"{key}={each}" for key, each in value.items()]
        if isinstance(value, list) and not entry.metadata.get("repeats"):
            value = ",".join(map(str, value))
        for each in value if isinstance(value, list) else [value]:
            words += [flag(entry.name)] if each is True else [flag(entry.name), str(each)]
    return [*words, "--model", legend, "-o", folder]


def _numbers(values: Array) -> list:
    """With null for NaN, and no more digits than a chart needs."""
    if values.ndim > 1:
        return list(map(_numbers, values))
    return [float(f"{value:.5g}") if math.isfinite(value) else None for value in values.tolist()]


def _packed(values: Array) -> dict[str, Any]:
    """Not as a PNG: browsers may alter the pixels that a script reads from a picture."""
    values = values.astype("u1" if values.max() < 256 else "<u2")
    return {"size": values.itemsize, "bytes": base64.b64encode(zlib.compress(values.tobytes(), 3)).decode()}
