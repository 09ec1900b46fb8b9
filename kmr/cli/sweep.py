from dataclasses import fields
from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console, plural
from kmr.cli.sections import Command
from kmr.options import SweepAxes


@click.command("sweep", cls=Command, short_help="Compare settings on one scene, and recommend a K.")
@click.argument("scene", nargs=-1, required=True, type=shared.FILE)
@click.option("-o", "--output", default=".", metavar="DIR", type=shared.FILE, help="Where to write.  [default: .]")
@shared.options(*map(shared.option_for, fields(SweepAxes)), shared.references, shared.stack, shared.pixels)
@shared.settings(
    "init_clip", "max_iter", "reject_sigma", "reject", "standardize", "distance", "method", "mnf", "connectivity"
)
@shared.options(shared.resources, shared.overwrite, shared.reporting)
def command(scene: tuple[str, ...], output: str, stack: bool, **settings: Any) -> None:
    """Compare settings on one scene, as the paper does, and recommend a K."""
    from kmr.sweep import sweep

    console = Console.take(settings)
    axes = SweepAxes(**{entry.name: settings.pop(entry.name) for entry in fields(SweepAxes)})
    with console.progress("run") as progress:
        result = sweep(shared.one_scene(scene, stack, settings), output, axes, progress=progress, **settings)
    console.notes(result)
    console.say(
        f"{result['scene']}: {plural(len(result['rows']), 'setting')}, recommended K = {result['recommended_k']}"
    )
    console.say(f"wrote {', '.join(result['outputs'])}")
    console.result(result)
