from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, plural


@click.command("report", short_help="Tabulate class areas by date, and the changes between dates.")
@click.argument("maps", metavar="MAPS_DIR", type=shared.FILE)
@click.option("-o", "--output", default=".", metavar="DIR", type=shared.FILE, help="Where to write.  [default: .]")
@click.option(
    "--between", nargs=2, metavar="FROM TO", help="Compare these dates or scenes, and not each with the next."
)
@shared.options(shared.machine, shared.overwrite, shared.reporting)
def command(maps: str, output: str, **settings: Any) -> None:
    """Tabulate a batch's class areas by scene and date, and the changes between dates."""
    console = Console.take(settings)
    with console.progress("map") as progress:
        result = kmr.report(maps, output, progress=progress, **settings)
    console.notes(result)
    console.say(f"{plural(len(result['scenes']), 'scene')}, {plural(len(result['transitions']), 'pair')} of dates")
    console.say(f"wrote {', '.join(result['outputs'])}")
    console.result(result)
