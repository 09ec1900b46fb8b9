"""A report as one self-contained HTML page."""

from collections.abc import Iterable, Iterator
from html import escape
from typing import Any

from kmr.arrays import Array
from kmr.model.legend import Legend
from kmr.model.palette import as_hex
from kmr.outputs.pages import article_page, map_figure

_MOST_MAPS = 60
_MOST_CELLS = 200_000
"""Of transitions. A browser would choke on more, which are in the CSV alone."""


def render_page(name: str, result: dict[str, Any], legend: Legend, thumbnails: list[Array]) -> str:
    footer = "The CSV files beside this page hold these figures in full."
    return article_page(f"Class areas: {name}", _sections(result, legend, thumbnails), footer)


def _sections(result: dict[str, Any], legend: Legend, thumbnails: list[Array]) -> Iterator[str]:
    scenes, changes = result["scenes"], result["transitions"]
    keys = [
        f'<span class="key" style="background:{as_hex(colour)}"></span>{escape(name)}'
        for name, colour in zip(legend.names, legend.colours, strict=True)
    ]
    unit = "hectares" if all(scene["classes"][0]["hectares"] is not None for scene in scenes) else "area"
    yield from (f"<p>Note: {escape(note)}.</p>" for note in result["notes"])
    step = -(-len(scenes) // _MOST_MAPS)
    yield f"<h2>Maps</h2><p>{' &ensp; '.join(keys[1:])}</p>"
    if step > 1:
        yield f"<p>One scene in {step} is shown.</p>"
    maps = (
        map_figure(legend.rgba[values], _when(scene["scene"], scene["date"]))
        for scene, values in zip(scenes[::step], thumbnails[::step], strict=True)
    )
    yield f'<div class="gallery">{"".join(maps)}</div>'
    yield f"<h2>{unit.title()} by scene</h2><p>Clouded ground has no class, so compare dates by their transitions.</p>"
    yield _table(
        ["Scene", "Date", "Cloud", "Mapped", "Clouded", "Not mapped", "Shares", *keys[1:]],
        (_scene_row(scene, unit) for scene in scenes),
    )
    shown = changes[: _MOST_CELLS // len(keys) ** 2]
    if changes:
        yield f"<h2>Transitions</h2><p>In {unit}, from the row's class to the column's, where both dates have one.</p>"
        yield "<p>Figures in italics are between classes that shade into each other, and may be mere relabelling.</p>"
        if len(shown) < len(changes):
            yield f"<p>The first {len(shown):,} of {len(changes):,} are shown.</p>"
    for change in shown:
        yield from _transition(change, keys, unit)


def _scene_row(scene: dict[str, Any], unit: str) -> tuple[str, list[str]]:
    bar = "".join(
        f'<span style="width:{row["share"]:.2%};background:{row["color"]}"></span>'
        for row in scene["classes"]
        if row["share"]
    )
    cloud = "" if scene["cloud_cover"] is None else f"{scene['cloud_cover']:.1%}"
    cells = [
        scene["date"] or "",
        cloud,
        *(
            "" if (area := scene[f"{part}_hectares"]) is None else _number(area)
            for part in ("mapped", "clouded", "unmapped")
        ),
        f'<div class="bar">{bar}</div>',
        *(_number(row[unit]) for row in scene["classes"]),
    ]
    return escape(scene["scene"]), [f"<td>{cell}</td>" for cell in cells]


def _transition(change: dict[str, Any], keys: list[str], unit: str) -> Iterator[str]:
    areas = {(cell["from_class"], cell["to_class"]): cell[unit] for cell in change["cells"]}
    kinds = {(cell["from_class"], cell["to_class"]): cell["kind"] for cell in change["cells"]}
    ends = (escape(change[f"{end}_date"] or change[f"{end}_scene"]) for end in ("from", "to"))
    yield "<h3>{} to {}</h3>".format(*ends)
    outcome = (
        "not compared, since the classes follow the date"
        if change["is_relabelled"]
        else "no ground is clear on both dates"
    )
    if total := sum(areas.values()):
        changed, unsure = (
            sum(areas[pair] for pair in areas if kinds[pair] == kind) for kind in ("change", "uncertain")
        )
        outcome = f"{changed / total:.1%} of {_number(total)} changed class, and {unsure / total:.1%} is uncertain"
    yield f"<p>{escape(change['from_scene'])} to {escape(change['to_scene'])}: {outcome}.</p>"
    values = sorted({value for pair in areas for value in pair})

    def cell(old: int, new: int) -> str:
        kind = kinds.get((old, new), "same" if old == new else "change")
        return f'<td class="{kind}">{_number(areas.get((old, new), 0))}</td>'

    if values:
        yield _table(
            ["", *(keys[value] for value in values)],
            ((keys[old], [cell(old, new) for new in values]) for old in values),
        )


def _table(heading: list[str], rows: Iterable[tuple[str, list[str]]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in heading)
    body = "\n".join(f"<tr><th>{first}</th>{''.join(cells)}</tr>" for first, cells in rows)
    return f'<div class="wide"><table><thead><tr>{head}</tr></thead><tbody>\n{body}</tbody></table></div>'


def _when(name: str, date: str | None) -> str:
    return f"{date}: {name}" if date else name


def _number(value: float) -> str:
    return f"{value:,.1f}" if value >= 1 else f"{value:.2g}"
