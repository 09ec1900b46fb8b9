from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, plural
from kmr.options import DEFAULT_SAMPLE


@click.command("sample", short_help="Draw random points from each class of a map, to be labelled.")
@click.argument("classes", type=shared.FILE)
@click.option("-o", "--output", required=True, metavar="FILE", type=shared.FILE, help="A .csv or .gpkg to write.")
@click.option("-n", "--points", "n", default=DEFAULT_SAMPLE, show_default=True, metavar="N", help="Number of points.")
@shared.options(shared.settings("seed"), shared.machine, shared.overwrite, shared.reporting)
def command(classes: str, output: str, **settings: Any) -> None:
    """Draw a random sample of points, stratified by class.

    Fill in its label column, and give it to kmr evaluate --reference for accuracies and areas with intervals.
    """
    console = Console.take(settings)
    result = kmr.sample(classes, output, **settings)
    console.notes(result)
    for stratum in result["strata"]:
        console.say(f"{stratum['name']}: {plural(stratum['points'], 'point')} of {plural(stratum['pixels'], 'pixel')}")
    console.say(f"wrote {output}")
    console.result(result)
