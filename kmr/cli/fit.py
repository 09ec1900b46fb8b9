from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console, describe_classes, plural
from kmr.cli.sections import Command


@click.command("fit", cls=Command)
@click.argument("scenes", nargs=-1, required=True, type=shared.FILE)
@click.option("-o", "--output", required=True, metavar="MODEL.json", type=shared.FILE, help="The model to write.")
@click.option("-r", "--recursive", is_flag=True, help="Look for scenes in subfolders too.")
@shared.options(shared.stacks, shared.fitting, shared.resources, shared.overwrite, shared.reporting)
def command(scenes: tuple[str, ...], output: str, recursive: bool, stack: bool, **settings: Any) -> None:
    """Fit one legend to many scenes, for use with --model.

    SCENES are files, products, folders or globs. With --series, each folder is a series.
    """
    from kmr.api import fit_and_report
    from kmr.finding.discovery import find_scenes
    from kmr.finding.series import find_series

    console = Console.take(settings)
    if settings["series"]:
        found = find_series(scenes, recursive, masks=settings["mask"])
    else:
        found = find_scenes(scenes, recursive, stack=stack, masks=settings["mask"])
    sources = [each.files for each in found]
    with console.progress() as progress:
        report = fit_and_report(sources, output, progress=progress, **settings)[1]
    console.notes(report)
    console.say(f"{plural(len(report['scenes']), 'scene')}, {describe_classes(report)}")
    console.say(f"wrote {output}")
    console.result(report | {"model": output})
