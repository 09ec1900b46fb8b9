from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console, show_table
from kmr.cli.sections import Command
from kmr.errors import UsageError
from kmr.options import PIXEL_OPTIONS
from kmr.parsing import format_bands

_EDITS = {
    "name": ("CLASS=NAME", "Name a class, given by its number or its name."),
    "join": ("A,B[=NAME]", "Make classes one."),
    "color": ("CLASS=#RRGGBB", "Colour a class."),
    "split": ("CLASS:PARTS", "Cluster a class of --scene again."),
}


@click.command("legend", cls=Command)
@click.argument("model", type=shared.FILE)
@click.option("-o", "--output", metavar="NEW.json", type=shared.FILE, help="The legend to write.")
@shared.options(
    *(
        click.option(f"--{name}", metavar=form, multiple=True, help=f"{text} May be repeated.")
        for name, (form, text) in _EDITS.items()
    )
)
@click.option("--scene", metavar="SCENE", type=shared.FILE, multiple=True, help="Repeat it for each file of a stack.")
@shared.options(shared.truth, shared.unlabelled)
@click.option("--library", metavar="FILE", type=shared.FILE, help="A spectral library: a file, or a folder of spectra.")
@shared.settings(*(name for name in PIXEL_OPTIONS if name != "bands"), "max_reject")
@shared.options(shared.resources, shared.overwrite, shared.reporting)
def command(model: str, output: str | None, scene: tuple[str, ...], **settings: Any) -> None:
    """Name, colour, join and split a model's classes.

    The result is a model, for use with --model. Classes with one name are one class. With no option, this lists them.
    """
    from kmr.naming import make_legend
    from kmr.naming.edits import Edits

    console, typed = Console.take(settings), {name: settings.pop(name) for name in _EDITS}
    if not output and (any(typed.values()) or settings["reference"] or settings["library"]):
        raise UsageError("give -o, the file to write the legend to")
    with console.progress() as progress:
        report = make_legend(
            model, output, edits=Edits.parse(**typed), scene=list(scene) or None, progress=progress, **settings
        )[1]
    console.notes(report)
    console.result(report | {"model": output})
    if not console.as_json and not (console.quiet and output):
        if report.get("matches"):
            rows = (
                [str(match["class"]), _shown(match), "; ".join(map(_shown, match["runners_up"]))]
                for match in report["matches"]
            )
            show_table([["was", "best match", "runners-up"], *rows, ["", "", ""]], (1, 2))
        _show_classes(report["classes"])
    if output:
        console.say(f"wrote {output}")


def _shown(match: dict[str, Any]) -> str:
    score = f"{match['angle']:.1f}°" if "angle" in match else f"{match['share']:.0%}, {match['samples']:,}"
    return f"{match['name']} ({score})"


def _show_classes(classes: list[dict[str, Any]]) -> None:
    rows = [["class", "name", "colour", "was", "share", "suggestion"]]
    for each in classes:
        share = "" if each["share"] is None else f"{each['share']:.1%}"
        suggestion = f"{each['suggestion']}?" if each["suggestion"] else ""
        rows.append([str(each["class"]), each["name"], each["color"], format_bands(each["from"]), share, suggestion])
    filled = [n for n in range(len(rows[0])) if any(row[n] for row in rows[1:])]
    texts = tuple(place for place, n in enumerate(filled) if rows[0][n] not in ("class", "share"))
    show_table([[row[n] for n in filled] for row in rows], texts)
