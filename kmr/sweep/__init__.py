"""The paper's study on one scene: a table and a report."""

import csv
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from kmr.engine.monitor import Progress
from kmr.errors import require_extra
from kmr.files.publish import publishing
from kmr.options import DEFAULT_TOLERANCE, MAX_TOLERANCE, SweepAxes, split_settings
from kmr.outputs.preview import PLOTTING
from kmr.parsing import real_number
from kmr.pipeline.job import open_job
from kmr.pipeline.request import Request
from kmr.reference.boundaries import BYTES_PER_PIXEL, describe_references, read_reference
from kmr.sweep.study import Study


def sweep(
    scene: Any,
    out_dir: str | os.PathLike,
    axes: SweepAxes,
    /,
    *,
    edges: Any = None,
    labels: Any = None,
    unlabelled: float | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """`settings` are those of `segment` that every run shares."""
    require_extra("plot", "kmr sweep")
    tolerance = real_number("tolerance", tolerance, 0, MAX_TOLERANCE)
    # These size the memory budget for the largest run.
    widest = {"k": max(axes.k), "blur_bands": max((size for size in axes.blur_bands if size != "all"), default=None)}
    if settings.get("series"):
        widest["blur_bands"] = None
    request = Request.load(*split_settings(settings | widest))
    described = request.describe(scene)
    sources = describe_references(described, edges, labels, request.resources)
    if sources:
        request = replace(request, overhead=described.grid.size * (BYTES_PER_PIXEL + 2 * len(sources)))
    request = replace(request, overhead=request.overhead + PLOTTING.resident)
    folder, table, report = Path(out_dir), f"{described.origin.stem}_sweep.csv", f"{described.origin.stem}_sweep.html"
    inputs = [file for source in (described, *(source for source, _ in sources)) for file in source.files]
    with publishing(folder, report, inputs + request.files, overwrite) as publication:
        publication.check([table, report])
        with open_job([described], request, progress) as job:
            references = [read_reference(*source, unlabelled) for source in sources]
            study = Study(job, axes, references, tolerance, progress)
        from kmr.sweep.report import render_report

        with publication.draft(table).open("w", newline="") as file:
            writer = csv.DictWriter(file, list(study.rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(study.rows)
        publication.draft(report).write_text(render_report(study), encoding="utf-8", errors="replace")
        publication.commit(report)
    return {
        "scene": described.name,
        "recommended_k": study.recommended_k,
        "auto_k": study.choice.k,
        "notes": job.notes,
        "outputs": [str(folder / table), str(folder / report)],
        "rows": study.rows,
    }
