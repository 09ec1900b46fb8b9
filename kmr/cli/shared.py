"""The options that commands share. Their defaults and checks are in `kmr.options`."""

from collections.abc import Callable
from dataclasses import Field, fields
from typing import Any

import click

from kmr.errors import UsageError
from kmr.options import DEFAULT_TOLERANCE, FIELDS, FIT_OPTIONS, PIXEL_OPTIONS, Options
from kmr.parsing import flag

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
FILE = click.Path(readable=False)
_SHORT_NAMES, _LONG_NAMES = {"k": "-k", "bands": "-b"}, {"k": "--classes"}


def options(*decorators: Decorator) -> Decorator:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return decorate


def option_for(entry: Field) -> Decorator:
    """The command line's option for a field of one of the records in `kmr.options`."""
    about = entry.metadata
    names = [*filter(None, [_SHORT_NAMES.get(entry.name)]), _LONG_NAMES.get(entry.name, flag(entry.name)), entry.name]
    if isinstance(entry.default, bool):
        text = about.get("negated", about["help"])
        return click.option(*names, is_flag=True, flag_value=not entry.default, default=entry.default, help=text)
    details: dict[str, Any] = {"help": about["help"], "metavar": about["metavar"], "type": about.get("type")}
    if about.get("repeats"):
        details |= {"multiple": True, "help": f"{about['help']} May be repeated."}
    elif entry.default is not None:
        details |= {"default": entry.default, "show_default": True}
    if "choices" in about:
        details |= {
            "type": click.Choice(about["choices"], case_sensitive=False),
            "metavar": f"[{'|'.join(about['choices'])}]",
        }
    elif about["metavar"].startswith("FILE"):
        details["type"] = FILE
    return click.option(*names, **details)


def settings(*names: str) -> Decorator:
    return options(*(option_for(FIELDS[name]) for name in dict.fromkeys(names)))


stack = click.option("--stack", is_flag=True, help="The files are the bands of one scene.")
stacks = click.option("--stack", is_flag=True, help="Files whose names differ only in a band are one scene.")
overwrite = click.option("--overwrite", is_flag=True, help="Replace existing outputs.")
pixels = settings(*PIXEL_OPTIONS)
fitting = settings(*FIT_OPTIONS, "field", *PIXEL_OPTIONS)
segmenting = settings(*FIT_OPTIONS, *PIXEL_OPTIONS, *(entry.name for entry in fields(Options)))
machine = settings("threads", "memory")
resources = settings("threads", "memory", "scheduler")
truth = options(
    click.option("--reference", metavar="FILE", type=FILE, help="Labelled points or polygons, or a raster of labels."),
    click.option("--field", metavar="NAME", help="The reference's column that holds the labels."),
)
unlabelled = click.option("--unlabelled", metavar="VALUE", type=float, help="The label that marks what has no label.")
references = options(
    click.option(
        "--edges",
        metavar="FILE",
        type=FILE,
        multiple=True,
        help="A raster or image whose non-zero pixels are edges. May be repeated.",
    ),
    click.option("--labels", metavar="FILE", type=FILE, help="A label map, whose boundaries are the edges."),
    unlabelled,
    click.option(
        "--tolerance",
        metavar="PIXELS",
        default=DEFAULT_TOLERANCE,
        show_default=True,
        help="How far apart a boundary and an edge may be.",
    ),
)
reporting = options(
    click.option("--json", "as_json", is_flag=True, help="Print the result on stdout as JSON."),
    click.option("-q", "--quiet", is_flag=True, help="Print only what went wrong."),
    click.option("-v", "--verbose", is_flag=True, help="Print details and timings too."),
)


def one_scene(paths: tuple[str, ...], is_stack: bool, given: dict[str, Any]) -> list[str]:
    """`given` are the command's other options."""
    is_mosaic = given["mosaic"]
    if is_stack and is_mosaic:
        raise UsageError("--stack joins bands and --mosaic joins tiles: give one of them")
    if len(paths) > 1 and not (is_stack or is_mosaic or given["series"]):
        raise UsageError(
            f"got {len(paths)} files: add --stack if they are one scene's bands, --mosaic if they are its tiles "
            "or --series if they are its dates, or use kmr batch"
        )
    return list(paths)
