from typing import Any

import click

import kmr
from kmr.cli import printable, shared
from kmr.cli.console import Console


@click.command("evaluate")
@click.argument("regions", type=shared.FILE)
@shared.references
@click.option("--picture", metavar="FILE.png", type=shared.FILE, help="Draw matched and missed boundaries.")
@shared.options(shared.overwrite, shared.reporting)
def command(regions: str, **settings: Any) -> None:
    """Measure the disparity of a region map from edge maps or labels: 0 is a perfect match, and 1 is none."""
    console = Console.take(settings)
    scores = kmr.evaluate(regions, **settings)
    console.result(scores)
    if settings["picture"]:
        console.say(f"wrote {settings['picture']}")
    if console.as_json:
        return
    if scores["disparity"] is None:
        console.say("note: the labelled patches seldom touch, so they trace no edges and give no disparity")
    for score in scores["references"] if scores["disparity"] is not None else ():
        line = (
            "{reference}: {disparity:.4f} ({unmatched_boundary_pixels:,} of {boundary_pixels:,} boundary pixels and "
            "{unmatched_edge_pixels:,} of {edge_pixels:,} edge pixels unmatched)"
        )
        click.echo(printable(line.format(**score)))
    for name in ("disparity", "adjusted_rand_index", "variation_of_information", "covering", "objects_found"):
        if scores.get(name) is not None:
            click.echo(f"{name.replace('_', ' ')}: {scores[name]:.4f}")
