from dataclasses import fields
from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console, plural
from kmr.options import SweepAxes


def _axis(*names: str, help: str, metavar: str = "LIST") -> shared.Decorator:
    default = getattr(SweepAxes, names[-1].lstrip("-").replace("-", "_"))
    return click.option(*names, default=default, show_default=True, metavar=metavar, help=help)


@click.command("sweep")
@click.argument("scene", nargs=-1, required=True, type=shared.FILE)
@click.option("-o", "--output", default=".", metavar="DIR", type=shared.FILE, help="Where to write.  [default: .]")
@_axis("-k", "--classes", "k", help="Numbers of classes.")
@_axis("--init", help="Initialisations.")
@_axis("--seeds", metavar="N", help="Runs of each random initialisation.")
@_axis("--convergence", help="Convergence percentages.")
@_axis("--blur-bands", help="Numbers of bands to blur down to.")
@shared.options(
    shared.references, shared.stack, shared.method, shared.pixels, shared.preprocessing, shared.connectivity
)
@shared.options(shared.resources, shared.overwrite, shared.reporting)
def command(scene: tuple[str, ...], output: str, stack: bool, **settings: Any) -> None:
    """Compare settings on one scene, as the paper does, and recommend a K."""
    from kmr.sweep import sweep

    console = Console.take(settings)
    axes = SweepAxes(**{entry.name: settings.pop(entry.name) for entry in fields(SweepAxes)})
    with console.progress("run") as progress:
        result = sweep(shared.one_scene(scene, stack), output, axes, progress=progress, **settings)
    console.notes(result)
    console.say(
        f"{result['scene']}: {plural(len(result['rows']), 'setting')}, recommended K = {result['recommended_k']}"
    )
    console.say(f"wrote {', '.join(result['outputs'])}")
    console.result(result)
