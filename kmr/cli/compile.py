from typing import Any

import click

from kmr.cli import shared
from kmr.cli.console import Console

_USUAL = ("uint8", "int16", "uint16", "float32")
_OTHERS = ("int8", "int32", "uint32", "int64", "uint64", "float64")


@click.command("compile", short_help="Compile the kernels ahead of a job.")
@click.option(
    "--dtype",
    "dtypes",
    multiple=True,
    default=_USUAL,
    show_default=True,
    type=click.Choice(_USUAL + _OTHERS),
    help="A pixel type. May be repeated.",
)
@shared.reporting
def command(dtypes: tuple[str, ...], **settings: Any) -> None:
    """Compile the kernels for this CPU ahead of a job, into KMR_CACHE_DIR or the user's cache."""
    from kmr.kernels.toolchain.cache import cache_directory
    from kmr.precompile import precompile

    console = Console.take(settings)
    for dtype in precompile(dtypes):
        console.say(f"{dtype}: ready in {cache_directory()}")
    console.result({"cache": str(cache_directory()), "dtypes": dtypes})
