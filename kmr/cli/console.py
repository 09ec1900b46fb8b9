"""What commands print: JSON on stdout, and everything else on stderr."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import click

from kmr.redaction import printable

_SECONDS_BEFORE_BAR = 0.3


@dataclass(frozen=True)
class Console:
    as_json: bool
    quiet: bool
    verbose: bool

    @classmethod
    def take(cls, settings: dict[str, Any]) -> "Console":
        """Remove the reporting options from a command's keyword arguments."""
        return cls(settings.pop("as_json"), settings.pop("quiet"), settings.pop("verbose"))

    def say(self, line: str, always: bool = False) -> None:
        if always or not self.quiet:
            click.echo(("\r\033[K" if sys.stderr.isatty() else "") + printable(line), err=True)

    def notes(self, result: Mapping[str, Any]) -> None:
        for note in result["notes"]:
            self.say(f"note: {note}")

    def result(self, result: Mapping[str, Any]) -> None:
        if self.as_json:
            click.echo(json.dumps(result))

    @contextlib.contextmanager
    def progress(self, unit: str = "block") -> Iterator[Callable[[str, int, int], None] | None]:
        """A bar on a terminal, once the run has lasted long enough to want one. Nothing under cron."""
        if self.quiet or not sys.stderr.isatty():
            yield None
            return
        began = time.monotonic()
        bar: Any = None

        def report(stage: str, done: int, total: int) -> None:
            nonlocal bar
            if bar is None:
                if time.monotonic() - began < _SECONDS_BEFORE_BAR:
                    return
                from tqdm import tqdm

                bar = tqdm(desc=stage, total=total, unit=unit, leave=False, dynamic_ncols=True)
            if done <= bar.n or stage != bar.desc:
                bar.set_description_str(stage, refresh=False)
                bar.reset(total)
            bar.update(done - bar.n)

        try:
            yield report
        finally:
            if bar is not None:
                bar.close()


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def describe_classes(report: Mapping[str, Any]) -> str:
    if not report["valid_pixels"]:
        return "wholly clouded, so both maps are empty"
    how = f"after {plural(report['iterations'], 'iteration')}" if report["iterations"] else "from the model"
    if scores := report.get("cross_validation"):
        how = f"from {plural(scores['samples'], 'labelled pixel')}"
    return (
        f"{plural(report['valid_pixels'], 'pixel')}, {plural(len(report['bands_used']), 'band')}: "
        f"{plural(report['k'], 'class')} {how}, {report['reject_share']:.2%} rejected"
    )


def describe_files(summary: Mapping[str, Any], folder: str) -> str:
    """In a shell's braces, since a product's name is too long to repeat for each file."""
    from kmr.outputs.summary import summary_name

    shown = [name for name in summary["outputs"] if not name.endswith((".aux.xml", ".hdr"))]
    prefix = shown[-1].removesuffix(summary_name("")) + "_"
    endings = ",".join(name.removeprefix(prefix) for name in shown)
    return f"wrote to {folder} in {summary['timings']['total']:.1f} s: {prefix}{{{endings}}}"


def show_table(rows: list[list[str]], texts: tuple[int, ...] = (0,)) -> None:
    """On stdout. The columns in `texts` are set to the left, and the rest to the right."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell.ljust(widths[n]) if n in texts else cell.rjust(widths[n]) for n, cell in enumerate(row))
        click.echo("  ".join(cells).rstrip())
