from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console


@click.command("view", short_help="See a result in a browser, and name its classes there.")
@click.argument("result", type=shared.FILE)
@click.option("-o", "--output", metavar="PAGE.html", type=shared.FILE, help="[default: STEM_view.html, beside RESULT]")
@click.option(
    "--scene",
    metavar="SCENE",
    type=shared.FILE,
    multiple=True,
    help="Where the scene is now. Repeat it for each file of a stack, or for the two dates of a change.",
)
@click.option("--rgb", metavar="LIST", help="Show these three bands as red, green and blue.")
@shared.options(shared.machine, shared.overwrite, shared.reporting)
def command(result: str, output: str | None, scene: tuple[str, ...], **settings: Any) -> None:
    """Write one HTML page in which to see a result over its imagery, and name its classes.

    RESULT is a summary, or the folder that holds it. The page needs no server, and saves a legend for --model.
    """
    console = Console.take(settings)
    with console.progress("strip") as progress:
        report = kmr.view(result, output, scene=list(scene) or None, progress=progress, **settings)
    console.notes(report)
    console.say(f"wrote {report['page']} ({report['bytes'] / 1e6:.1f} MB): open it in a browser")
    console.result(report)
