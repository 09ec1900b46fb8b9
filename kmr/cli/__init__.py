"""The command line. Each command parses, calls the library once and prints; the library loads only then."""

import atexit
import contextlib
import gc
import importlib
import os
import sys
from typing import Any

import click

from kmr.errors import UsageError, one_line
from kmr.platform.limits import OWN_PROCESS
from kmr.platform.system import expand_wildcards
from kmr.platform.terminal import exit_status_of, take_over_process
from kmr.redaction import printable
from kmr.version import __version__

_COMMANDS = "segment view batch fit legend change info sample evaluate report sweep compile".split()  # noqa: SIM905


class _Failure(click.ClickException):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.exit_code = status  # type: ignore[misc]

    def show(self, file: Any = None) -> None:
        click.echo(f"kmr: error: {printable(self.message)}", err=True)


class _Commands(click.Group):
    def list_commands(self, context: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        return importlib.import_module(f"kmr.cli.{name}").command if name in _COMMANDS else None

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        try:
            return super().parse_args(context, arguments)
        except click.NoSuchOption as error:
            raise _Failure(error.format_message(), 2) from None

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except click.UsageError as error:
            raise _Failure(error.format_message(), 2) from None
        except KeyboardInterrupt as stop:
            raise _Failure("interrupted", exit_status_of(stop)) from None
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("KMR_TRACEBACK"):
                raise
            raise _Failure(one_line(error), 2 if isinstance(error, UsageError) else 1) from None


@click.group("kmr", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="kmr")
def main() -> None:
    """Segment multispectral and hyperspectral rasters without training data, by K-Means Re-clustering."""


def run() -> None:
    """`main`, for a process that is kmr's alone."""
    os.environ.update(OWN_PROCESS)
    take_over_process(quietens_libraries=not os.environ.get("KMR_TRACEBACK"))
    # Imports make many objects and no garbage, so frequent collections only slow the start.
    gc.set_threshold(500_000)
    try:
        main(expand_wildcards(sys.argv[1:]), prog_name="kmr")
    except SystemExit as done:
        # Python's own exit would take down every module and library in turn, which can be a tenth of a small run.
        atexit._run_exitfuncs()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with contextlib.suppress(OSError):
                stream.flush()
        os._exit(int(done.code or 0))
