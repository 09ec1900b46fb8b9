from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, describe_files, plural
from kmr.cli.sections import Command
from kmr.options import DEFAULT_CLASSES, PIXEL_OPTIONS

_DATES = [name for name in PIXEL_OPTIONS if name not in ("mosaic", "start", "end")]
_MAPS = "min_size", "connectivity", "format", "co", "table", "band_stats", "polygons", "simplify", "preview", "rgb"


@click.command("change", cls=Command, short_help="Map where the ground changed between two dates.")
@click.argument("before", type=shared.FILE)
@click.argument("after", type=shared.FILE)
@click.option("-o", "--output", default=".", metavar="DIR", type=shared.FILE, help="Where to write.  [default: .]")
@click.option("-k", "--classes", "k", metavar="N", help=f"Number of kinds of change.  [default: {DEFAULT_CLASSES}]")
@shared.options(shared.settings("model", "max_reject", "seed", *_DATES, *_MAPS))
@shared.options(shared.machine, shared.overwrite, shared.reporting)
def command(before: str, after: str, output: str, **settings: Any) -> None:
    """Map where the ground changed between two dates, and sort the change into kinds.

    Differences of gain, haze and sun are not change. With --series, BEFORE and AFTER are folders of dates.
    With --model, the kinds are pairs of its classes, such as "forest to bare".
    """
    console = Console.take(settings)
    with console.progress() as progress:
        summary = kmr.change(before, after, output, progress=progress, **settings).summary
    change, kinds = summary["change"], summary["classes"][1:]
    area = "" if change["hectares"] is None else f" ({change['hectares']:,.1f} ha)"
    console.notes(summary)
    console.say(f"{summary['scene']}: {change['share']:.1%}{area} changed, in {plural(len(kinds), 'kind')}")
    for entry in kinds if console.verbose else ():
        console.say(f"  {entry['name']}: {plural(entry['pixels'], 'pixel')}")
    console.say(describe_files(summary, output))
    console.result(summary)
