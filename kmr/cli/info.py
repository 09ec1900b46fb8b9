from typing import Any

import click

import kmr
from kmr.cli import shared
from kmr.cli.console import Console, plural
from kmr.cli.sections import Command
from kmr.parsing import format_bands
from kmr.redaction import printable

_MOST_LISTED = 16


@click.command("info", cls=Command)
@click.argument("scene", nargs=-1, required=True, type=shared.FILE)
@shared.options(shared.stack, shared.pixels, shared.machine, shared.reporting)
def command(scene: tuple[str, ...], stack: bool, **settings: Any) -> None:
    """Show what kmr sees in a scene, and what it would leave out."""
    from kmr.sources.source import ContainerError

    console = Console.take(settings)
    try:
        with console.progress() as progress:
            found = kmr.info(shared.one_scene(scene, stack, settings), progress=progress, **settings)
        lines = _lines(found, console.verbose)
    except ContainerError as container:
        found = {"scene": container.name, "subdatasets": container.subdatasets}
        lines = [("container", container.name), *(("subdataset", name) for name in container.subdatasets)]
    console.result(found)
    for name, text in [] if console.as_json else lines:
        click.echo(printable(f"{name:<13}{text}"))


def _lines(found: dict[str, Any], verbose: bool) -> list[tuple[str, str]]:
    known = [value for value in found["wavelengths"] if value]
    placed = [found["crs"] or "no CRS"]
    if found["transform"]:
        placed.append("transform " + ", ".join(f"{value:.10g}" for value in found["transform"]))
    further = {"gcps": plural(found["gcps"], "GCP"), "rpcs": "RPCs", "pixel_is_point": "pixel is point"}
    placed += [text for key, text in further.items() if found[key]]
    nodata = dict.fromkeys("none" if band["nodata"] is None else str(band["nodata"]) for band in found["bands"])
    used = [found["bands"][number - 1] for number in found["bands_used"]]
    names = [
        band["name"] if band["common_name"] in (None, band["name"]) else f"{band['name']} ({band['common_name']})"
        for band in used
        if band["name"]
    ]
    scalings = dict.fromkeys(f"stored x {band['scale']:g} {band['offset']:+g}" for band in used)
    lines = [
        ("scene", f"{found['scene']} ({found['driver']})"),
        *([("product", ", ".join(filter(None, found["product"].values())))] if found["product"] else []),
        ("size", f"{found['rows']:,} rows, {found['cols']:,} columns, {plural(found['band_count'], 'band')}"),
        ("type", found["dtype"]),
        ("wavelengths", f"{min(known):g} to {max(known):g} nm" if known else "unknown"),
        ("georeference", "; ".join(placed)),
        ("nodata", ", ".join(nodata)),
        ("bands used", f"{format_bands(found['bands_used'])} ({len(found['bands_used'])} of {found['band_count']})"),
        *([("named", ", ".join(names))] if 0 < len(names) <= _MOST_LISTED else []),
        *([("values", "; ".join(list(scalings)[:_MOST_LISTED]))] if list(scalings) != ["stored x 1 +0"] else []),
        ("valid pixels", f"{found['valid_pixels']:,} of {found['rows'] * found['cols']:,}"),
        *(("note", note) for note in found["notes"]),
    ]
    for band in found["bands"] if verbose else []:
        details = [
            band["name"],
            band["common_name"],
            band["role"],
            band["wavelength"] and f"{band['wavelength']:g} nm",
            band["dtype"],
        ]
        lines.append((f"band {band['band']}", ", ".join(filter(None, details))))
    return lines
