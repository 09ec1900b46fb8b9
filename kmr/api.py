"""The Python API, which the command line calls too. It prints nothing and never changes its input."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

from kmr.engine.monitor import Progress
from kmr.errors import UsageError
from kmr.files import names
from kmr.files.publish import single_file
from kmr.model.model import Model
from kmr.options import split_settings
from kmr.parsing import flag
from kmr.pipeline.destination import open_destination
from kmr.pipeline.job import open_job
from kmr.pipeline.request import Request
from kmr.pipeline.result import Result
from kmr.pipeline.running import fit_scenes, segment_scene
from kmr.settings import (
    ApplySettings,
    ChangeSettings,
    FitSettings,
    InfoSettings,
    LegendSettings,
    PathLike,
    RasterLike,
    SceneLike,
    SegmentSettings,
    VectorLike,
    documented,
)

_FILE_OPTIONS = {
    "table": ["band_stats", "parcels"],
    "polygons": ["simplify", "parcels"],
    "preview": [],
    "co": [],
    "composite": [],
}
"""Those that only write a file, each with the options that imply it but also have a use without files."""


@documented
def segment(
    scene: SceneLike,
    out_dir: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Unpack[SegmentSettings],
) -> Result:
    """Segment one scene into a class map and a region map.

    Args:
        scene: A path, an open rasterio dataset, a list of those to stack, an array as (bands, rows, cols), or an
            xarray DataArray or Dataset. With `series`: a folder, a list of dates, or an object with a time axis.
        out_dir: Where to write the outputs, within the memory limit. Without it, the maps stay in memory.
        overwrite: Replace existing outputs.
        progress: Called with a stage's name, and the blocks done and in all.
    """
    request = Request.load(*split_settings(settings))
    described = request.describe(scene)
    if out_dir is None:
        _refuse_files(request, settings)
        return segment_scene(described, request, None, progress)
    with open_destination(Path(out_dir), described, request, overwrite) as destination:
        destination.check()
        return segment_scene(described, request, destination, progress)


@documented
def apply(
    model: Model | PathLike,
    scene: SceneLike,
    out_dir: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Unpack[ApplySettings],
) -> Result:
    """Segment a scene with a fitted model, so that its classes keep their meaning.

    Args:
        model: From `fit`, a result or a file.
        scene, out_dir, overwrite, progress: As for `segment`.
    """
    return segment(scene, out_dir, overwrite=overwrite, progress=progress, model=model, **settings)


@documented
def change(
    before: SceneLike,
    after: SceneLike,
    out_dir: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Unpack[ChangeSettings],
) -> Result:
    """Map where the ground changed. In the result's `classes`, 1 is unchanged, and the `k` kinds of change follow.

    Args:
        before, after: Each a scene as `segment` takes it.
        out_dir, overwrite, progress: As for `segment`.
    """
    from kmr.pipeline.change import describe_dates, find_change
    from kmr.scene.pair import joined

    request = Request.load(*split_settings(settings))
    _refuse_idle(settings, ChangeSettings, "change")
    scenes = describe_dates(before, after, request)
    if out_dir is None:
        _refuse_files(request, settings)
        return find_change(scenes, request, None, progress)
    with open_destination(Path(out_dir), joined(*scenes), request, overwrite, kind="change") as destination:
        destination.check()
        return find_change(scenes, request, destination, progress)


@documented
def fit(
    scenes: Sequence[SceneLike] | SceneLike, *, progress: Progress | None = None, **settings: Unpack[FitSettings]
) -> Model:
    """Fit one model to every valid pixel of one or more scenes.

    Args:
        scenes: A scene as `segment` takes it, or a list of scenes. A stack or a series is a list within that list.
        progress: As for `segment`.
    """
    listed: Any = scenes if isinstance(scenes, list | tuple) else [scenes]
    if settings.get("series"):
        from kmr.pipeline.observations import holds_dates

        listed = listed if any(map(holds_dates, listed)) else [listed]
    return fit_and_report(listed, progress=progress, **settings)[0]


def fit_and_report(
    scenes: Sequence[SceneLike],
    out: PathLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> tuple[Model, dict[str, Any]]:
    """`fit`, with a report, and saving to `out` once that is known to be possible."""
    request = Request.load(*split_settings(settings))
    _refuse_idle(settings, FitSettings, "a fit")
    if not scenes:
        raise UsageError("a fit needs at least one scene")
    described = request.describe_together([scenes] if request.options.mosaic else scenes)
    if not request.options.mosaic and (outside := len(scenes) - len(described)):
        note = f"{outside:,} of the {len(scenes):,} scenes lie outside the area, and have no part in the fit"
        described[0] = replace(described[0], origin=described[0].origin.noting(note))
    if out is None:
        return fit_scenes(described, request, progress)
    inputs = [file for scene in described for file in scene.files] + request.files
    with single_file(Path(out), overwrite, inputs) as draft:
        model, report = fit_scenes(described, request, progress)
        draft.write_bytes(model.to_bytes())
    return model, report


@documented
def legend(
    model: Model | PathLike,
    *,
    name: Mapping[int | str, str] | Sequence[str] | None = None,
    join: Mapping[tuple[int | str, ...], str | None] | Sequence[str] | None = None,
    color: Mapping[int | str, str] | Sequence[str] | None = None,
    split: Mapping[int | str, int] | Sequence[str] | None = None,
    scene: SceneLike | None = None,
    reference: RasterLike | VectorLike | None = None,
    field: str | None = None,
    unlabelled: float | None = None,
    library: PathLike | None = None,
    progress: Progress | None = None,
    **settings: Unpack[LegendSettings],
) -> Model:
    """A model with its classes named, coloured, joined or split. Classes with one name are one class.

    Args:
        model: From `fit`, a result or a file. A class is given by its number or its name there.
        name: Such as `{1: "water"}`.
        join: Such as `{(3, 4): "crop"}`.
        color: Such as `{"water": "#2b6cb0"}`.
        split: Such as `{5: 3}`, to cluster class 5 of `scene` again into 3.
        scene: As `segment` takes it.
        reference: Labelled points or polygons, or a raster of labels. Each class takes its commonest label on `scene`.
        field: The column of `reference` that holds the labels.
        unlabelled: The label that marks what has no label.
        library: A spectral library. Each class takes the name of the spectrum at the least angle.
        progress: As for `segment`.
    """
    from kmr.naming import make_legend
    from kmr.naming.edits import Edits

    _refuse_idle(settings, LegendSettings, "a legend")
    evidence: dict[str, Any] = {"reference": reference, "field": field, "unlabelled": unlabelled, "library": library}
    edits = Edits.parse(name, join, color, split)
    return make_legend(model, edits=edits, scene=scene, progress=progress, **evidence, **settings)[0]


def report(
    maps: PathLike,
    out_dir: PathLike,
    *,
    between: tuple[str, str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Write the class areas of a batch's results, and the changes between their dates, as CSV and as one page.

    Args:
        maps: The folder of results, which must all come from one model.
        between: Two dates or scenes to compare, in place of each date and the next.
        out_dir, overwrite, progress, threads, memory: As for `segment`.
    """
    from kmr.reporting import write_report

    if between is not None and (isinstance(between, str) or len(between) != 2):
        raise UsageError("between takes two dates or scenes")
    resources = split_settings({"threads": threads, "memory": memory})[1]
    return write_report(Path(maps), Path(out_dir), between, resources, overwrite, progress)


def view(
    result: Result | PathLike,
    out: PathLike | None = None,
    *,
    scene: SceneLike | Sequence[SceneLike] | None = None,
    rgb: str | Sequence[int | str] | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    threads: int | None = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Write one HTML page in which to see a result over its imagery and name its classes. Its path is under `page`.

    Args:
        result: A summary, a folder that holds one, or a result that was written to a folder.
        out: The page. By default it is `STEM_view.html`, beside the summary.
        scene: As `segment` took it, if it has moved or was only in memory. For a change, both scenes.
        rgb: The three bands to show.
        overwrite, progress, threads, memory: As for `segment`.
    """
    from kmr.viewing import write_view

    if isinstance(result, Result) and not result.files:
        raise UsageError("a page is made from a result's files: give segment an out_dir")
    options, resources = split_settings({"rgb": rgb, "threads": threads, "memory": memory})
    path = result.files[-1] if isinstance(result, Result) else Path(result)
    return write_view(path, None if out is None else Path(out), scene, options.rgb, resources, overwrite, progress)


@documented
def info(scene: SceneLike, *, progress: Progress | None = None, **settings: Unpack[InfoSettings]) -> dict[str, Any]:
    """What kmr sees in a scene, and what it would leave out. It reads the pixels, so its counts are exact.

    Args:
        scene, progress: As for `segment`.
    """
    _refuse_idle(settings, InfoSettings, "info")
    request = Request.load(*split_settings(settings))
    described = request.describe(scene)
    with open_job([described], request, progress) as job:
        selection, notes = job.selection, job.notes
    return {
        "scene": described.name,
        "driver": ", ".join(dict.fromkeys(described.origin.drivers)) or None,
        "product": described.origin.product,
        **({"series": described.season.describe()} if described.season else {}),
        "files": list(map(names.shown, described.files)),
        **({"subdatasets": list(described.origin.subdatasets)} if described.origin.subdatasets else {}),
        "rows": described.grid.rows,
        "cols": described.grid.cols,
        "band_count": len(described.bands),
        "dtype": ", ".join(dict.fromkeys(band.dtype for band in described.bands)),
        **described.grid.georeference.describe(),
        "valid_pixels": sum(selection.valid),
        "bands_used": [band + 1 for band in selection.bands],
        "bands_dropped": selection.describe_dropped(),
        "notes": notes,
        "wavelengths": [band.wavelength for band in described.bands],
        "bands": [
            {"band": number, "name": band.name, "dtype": band.dtype, "nodata": _json_number(band.nodata)}
            | {
                "common_name": band.common_name,
                "role": str(band.role),
                "units": band.units,
                "wavelength": band.wavelength,
                "scale": band.scale,
                "offset": band.offset,
            }
            for number, band in enumerate(described.bands, 1)
        ],
    }


def _refuse_files(request: Request, settings: Mapping[str, Any]) -> None:
    for name, impliers in _FILE_OPTIONS.items():
        if getattr(request.options, name) and all(
            settings.get(each) is None or settings[each] is False for each in impliers
        ):
            raise UsageError(f"{name} writes a file, so it needs out_dir")


def _refuse_idle(settings: Mapping[str, Any], accepted: type, task: str) -> None:
    if idle := settings.keys() - accepted.__annotations__.keys():
        raise UsageError(f"{flag(min(idle))} has no effect on {task}")


def _json_number(value: float | None) -> float | str | None:
    return value if value is None or abs(value) < float("inf") else str(value)
