"""The options that commands share. Their defaults and checks are in `kmr.options`."""

from collections.abc import Callable
from typing import Any

import click

from kmr.errors import UsageError
from kmr.options import DEFAULT_CLASSES, DEFAULT_TOLERANCE, DISTANCES, FORMATS, INITS, Options

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FILE = click.Path(readable=False)


def options(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def setting(name: str, text: str, metavar: str | None = None, **details: Any) -> Decorator:
    default = getattr(Options, name.removeprefix("--").replace("-", "_"), None)
    if default is not None and not details.get("is_flag"):
        details |= {"default": default, "show_default": True}
    return click.option(name, help=text, metavar=metavar, **details)


def one_of(choices: tuple[str, ...]) -> click.Choice:
    return click.Choice(choices, case_sensitive=False)


stack = click.option("--stack", is_flag=True, help="The files are the bands of one scene.")
stacks = click.option("--stack", is_flag=True, help="Files whose names differ only in a band number are one scene.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
pixels = options(
    click.option("-b", "--bands", metavar="LIST", help="Use these bands, from 1, such as 1..100,120."),
    setting("--nodata", "Replace the declared nodata value and the fill rule.", "VALUE|none"),
    setting("--mask", "Keep only this raster's non-zero pixels.", "FILE", type=FILE),
)
preprocessing = options(
    setting("--standardize", "Scale each band to zero mean and unit variance.", is_flag=True),
    setting("--distance", "With angle, brightness is ignored.", type=one_of(DISTANCES)),
)
method = options(
    setting("--init-clip", "Share of the darkest and brightest pixels that informed levels ignore.", "PERCENT"),
    setting("--max-iter", "Stop after this many iterations.", "N"),
    setting("--reject-sigma", "Reject pixels further than this from their center.", "N"),
    click.option("--no-reject", "reject", is_flag=True, flag_value=False, default=True, help="Reject no pixel."),
)
fitting = options(
    click.option("-k", "--classes", "k", metavar="N|auto", help=f"Number of classes.  [default: {DEFAULT_CLASSES}]"),
    setting("--init", "How to choose the first centers.", type=one_of(INITS)),
    setting("--centers", "Start from these spectra, one per CSV row.", "FILE", type=FILE),
    setting("--seed", "For random choices.", "N"),
    setting("--restarts", "Keep the best of this many runs.", "N"),
    setting("--convergence", "Stop when at most this share of pixels changes class.", "PERCENT"),
    method,
    pixels,
    setting("--blur-bands", "Average neighbouring bands down to this many.", "N"),
    preprocessing,
)
connectivity = setting("--connectivity", "Whether pixels that touch by a corner are connected.", "4|8")
segmenting = options(
    fitting,
    setting("--model", "Classify with this model, and fit nothing.", "FILE", type=FILE),
    connectivity,
    setting("--min-size", "Merge smaller regions into their spectrally nearest neighbour.", "PIXELS"),
    setting("--merge", "Merge regions down to object level, or to N.", "auto|N"),
    setting("--merge-scale", "Make --merge auto merge more (above 1) or less.", "FACTOR"),
    setting("--keep-rejects", "Spare reject regions from merging.", is_flag=True),
    setting("--format", "Of both maps.", f"[{'|'.join(FORMATS)}]"),
    setting("--co", "A GDAL creation option. May be repeated.", "NAME=VALUE", multiple=True),
    setting("--table", "Write a CSV row per region.", is_flag=True),
    setting("--band-stats", "Write the table with each band's mean and standard deviation.", is_flag=True),
    setting("--polygons", "Write a GeoPackage feature per region.", is_flag=True),
    setting("--preview", "Write a picture of the result.", is_flag=True),
)
machine = options(
    setting("--threads", "Default: the cores that the job was granted.", "N"),
    setting("--memory", "Peak memory, such as 2GB. Default: what the job was granted.", "SIZE"),
)
resources = options(machine, setting("--scheduler", "Run on this Dask cluster.", "ADDRESS"))
references = options(
    setting(
        "--edges",
        "A raster or image whose non-zero pixels are edges. May be repeated.",
        "FILE",
        type=FILE,
        multiple=True,
    ),
    setting("--labels", "A label map, whose boundaries are the edges.", "FILE", type=FILE),
    setting("--unlabelled", "The label that marks pixels with no label.", "VALUE", type=float),
    setting(
        "--tolerance",
        "How far apart a boundary and an edge may be.",
        "PIXELS",
        default=DEFAULT_TOLERANCE,
        show_default=True,
    ),
)
reporting = options(
    click.option("--json", "as_json", is_flag=True, help="Print the result on stdout as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
    click.option("-v", "--verbose", is_flag=True, help="Print details and timings too."),
)


def one_scene(paths: tuple[str, ...], stacked: bool) -> str | list[str]:
    if len(paths) > 1 and not stacked:
        raise UsageError(f"got {len(paths)} files: add --stack if they are one scene's bands, or use kmr batch")
    return list(paths) if stacked else paths[0]
