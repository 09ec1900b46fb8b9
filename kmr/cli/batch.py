from collections import Counter
from dataclasses import asdict
from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console, plural
from kmr.cli.sections import Command


@click.command("batch", cls=Command)
@click.argument("inputs", nargs=-1, metavar="DIR|FILE|GLOB...", type=shared.FILE)
@click.option("-o", "--output", required=True, metavar="DIR", type=shared.FILE, help="Mirrors the input tree.")
@click.option("--list", "list_file", metavar="FILE", type=shared.FILE, help="Read inputs from FILE, one per line.")
@click.option("-r", "--recursive", is_flag=True, help="Look for scenes in subfolders too.")
@click.option("--shard", metavar="I/N", help="Take shard I of N, with I from 1.")
@click.option("--dry-run", is_flag=True, help="Say what would be done, and write nothing.")
@shared.options(shared.stacks, shared.segmenting, shared.resources, shared.overwrite, shared.reporting)
def command(inputs: tuple[str, ...], output: str, **settings: Any) -> None:
    """Segment many scenes, skipping those that are already done."""
    from kmr.batch.running import Batch

    console = Console.take(settings)
    batch, statuses = Batch(inputs, output, **settings), []
    with console.progress("scene") as progress:
        for status in batch:
            statuses.append(status)
            found = (
                ""
                if status.regions is None
                else f"; {plural(status.regions, 'region')}, {status.reject_share:.2%} rejected"
            )
            console.say(
                f"{status.status}: {status.scene}: {status.message.removeprefix(status.scene + ' ')}{found}",
                always=status.is_wrong,
            )
            for note in status.notes:
                console.say(f"  note: {note}")
            if progress:
                progress("batch", len(statuses), len(batch.scenes))
    counts = Counter(status.status for status in statuses)
    console.say(plural(len(statuses), "scene") + "".join(f", {count} {name}" for name, count in sorted(counts.items())))
    console.result({"counts": counts, "scenes": sorted(map(asdict, statuses), key=lambda status: status["scene"])})
    if any(status.is_wrong for status in statuses):
        raise click.exceptions.Exit(1)
