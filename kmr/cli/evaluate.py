from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, show_table
from kmr.redaction import printable


@click.command("evaluate", short_help="Score a class map or a region map against references.")
@click.argument("regions", metavar="MAP", type=shared.FILE)
@shared.options(shared.truth, shared.references)
@click.option("--picture", metavar="FILE.png", type=shared.FILE, help="Draw matched and missed boundaries.")
@shared.options(shared.machine, shared.overwrite, shared.reporting)
def command(regions: str, **settings: Any) -> None:
    """Score a class map against --reference, or a region map against --edges or --labels.

    A class map gets its confusion matrix, accuracy and kappa, and from points
    each label's area with a 95% interval. A region map gets its disparity: 0 is a perfect match,
    and 1 is none.
    """
    console = Console.take(settings)
    scores = kmr.evaluate(regions, **settings)
    console.result(scores)
    if "confusion" in scores:
        console.notes(scores)
        if not console.as_json:
            _show_accuracy(scores)
        return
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


def _show_accuracy(scores: dict[str, Any]) -> None:
    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share:.1%}"

    labels, rows = scores["labels"], []
    for label, counts in zip(labels, scores["confusion"], strict=True):
        if any(counts):
            rows.append([label, *(f"{count:,}" for count in counts), percent(scores["producers_accuracy"][label])])
    users = ["user's", *map(percent, scores["users_accuracy"].values()), ""]
    show_table([["reference \\ map", *labels, "producer's"], *rows, users])
    if scores["matching"]:
        click.echo(printable("matched: " + ", ".join(f"{own} = {label}" for own, label in scores["matching"].items())))
    for name in ("overall_accuracy", "kappa", "normalized_mutual_information"):
        click.echo(f"{name.replace('_', ' ')}: " + ("undefined" if scores[name] is None else f"{scores[name]:.4f}"))
    if "intervals" in scores:
        _show_estimates(scores)


def _show_estimates(scores: dict[str, Any]) -> None:
    def span(ends: list | None, form: str = ".1%") -> str:
        return "-" if not ends or None in ends else " to ".join(format(end, form) for end in ends)

    intervals = scores["intervals"]
    rows = [["label", "user's", "producer's", "mapped ha", "estimated ha", "interval", ""]]
    for label, area in scores["areas"].items():
        accuracies = (span(intervals[kind][label]) for kind in ("users_accuracy", "producers_accuracy"))
        hectares = (span(ends, ",.1f") for ends in ([area["mapped"]], [area["hectares"]], [area["low"], area["high"]]))
        rows.append([label, *accuracies, *hectares, "too thin" if label in scores["thin"] else ""])
    click.echo(f"\n95% intervals, with the overall accuracy from {span(intervals['overall_accuracy'])}:")
    show_table(rows)
