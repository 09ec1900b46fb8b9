from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, describe_classes, describe_files, plural
from kmr.cli.sections import Command


@click.command("segment", cls=Command)
@click.argument("scene", nargs=-1, required=True, type=shared.FILE)
@click.option("-o", "--output", default=".", metavar="DIR", type=shared.FILE, help="Where to write.  [default: .]")
@shared.options(shared.stack, shared.segmenting, shared.resources, shared.overwrite, shared.reporting)
def command(scene: tuple[str, ...], output: str, stack: bool, **settings: Any) -> None:
    """Segment one scene into a class map and a region map."""
    console = Console.take(settings)
    source = shared.one_scene(scene, stack, settings)
    with console.progress() as progress:
        result = kmr.segment(source, output, progress=progress, **settings)
    summary = result.summary
    console.notes(summary)
    console.say(f"{summary['scene']}: {describe_classes(summary)}, {plural(summary['regions'], 'region')}")
    if console.verbose:
        for entry in summary["classes"]:
            console.say(f"  class {entry['class']}: {plural(entry['pixels'], 'pixel')}, {entry['rejects']:,} rejected")
        console.say("  " + ", ".join(f"{name} {seconds:.2f} s" for name, seconds in summary["timings"].items()))
        console.say("  {threads} threads, {memory:,} bytes allowed, pixels: {storage}".format(**summary["resources"]))
    console.say(describe_files(summary, output))
    console.result(summary)
