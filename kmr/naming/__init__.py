"""`kmr legend`: name, colour, join and split a model's classes."""

import contextlib
from dataclasses import replace
from pathlib import Path
from typing import Any

from kmr.engine.monitor import Progress
from kmr.errors import UsageError
from kmr.files.publish import single_file
from kmr.model.model import Model
from kmr.naming.draft import Draft
from kmr.naming.edits import Edits
from kmr.naming.evidence import name_by_library, name_by_truth
from kmr.options import PIXEL_OPTIONS, Options, split_settings
from kmr.parsing import flag, path_or_same
from kmr.pipeline.budget import run_need
from kmr.pipeline.job import open_job
from kmr.pipeline.radiometry import in_the_models_light
from kmr.pipeline.request import Request
from kmr.pipeline.running import apply_model, tally_stored
from kmr.reference.library import read_library
from kmr.reference.truth import read_truth


def make_legend(
    model: Any,
    out: Any = None,
    *,
    edits: Edits,
    scene: Any = None,
    reference: Any = None,
    field: str | None = None,
    unlabelled: float | None = None,
    library: Any = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    **settings: Any,
) -> tuple[Model, dict[str, Any]]:
    """The legend and a report. The order is: splits, names from evidence, edits by hand, and joining."""
    _check_usage(edits, scene, reference, library, {"field": field, "unlabelled": unlabelled})
    request = Request.load(*split_settings(settings | {"model": model}))
    assert request.model
    if scene is None and (
        idle := [name for name in PIXEL_OPTIONS if settings.get(name) not in (None, (), getattr(Options, name))]
    ):
        raise UsageError(f"{flag(idle[0])} has no effect without --scene")
    draft, report = Draft(request.model), dict[str, Any](notes=[])
    spectra = None if library is None else read_library(path_or_same(library))
    described = None if scene is None else request.describe(scene)
    truth = None
    if described and reference is not None:
        truth = read_truth(reference, field, unlabelled, described, request.resources, run_need(described, request))
        request = replace(request, overhead=truth.memory.resident)
    inputs = [file for source in (described, truth, spectra) if source for file in source.files]
    with contextlib.ExitStack() as stack:
        # The model itself may be replaced, so that a legend can be edited in place.
        file = (
            None
            if out is None
            else stack.enter_context(single_file(Path(out), overwrite, inputs + request.shared_inputs))
        )
        if described:
            job = stack.enter_context(open_job([described], request, progress))
            job.require_pixels()
            job = in_the_models_light(job, draft.model)
            classes = apply_model(job, draft.model)
            draft.learn_spectra(tally_stored(job, classes.classifier, classes.tally))
            for done, (selector, parts) in enumerate(edits.splits, 1):
                draft.split(job.blocks, classes, draft.find(selector), parts)
                if truth or done < len(edits.splits):
                    classes = apply_model(job, draft.model)
            report |= name_by_truth(draft, truth, job) if truth else {}
            described.origin.require_unchanged()
        if spectra:
            report |= name_by_library(draft, spectra)
        edits.apply(draft)
        legend = draft.finished()
        if file:
            file.write_bytes(legend.to_bytes())
    return legend, report | {"classes": draft.describe(legend)}


def _check_usage(edits: Edits, scene: Any, reference: Any, library: Any, about_reference: dict[str, Any]) -> None:
    if reference is not None and library is not None:
        raise UsageError("--reference and --library each name every class: give one of them")
    if scene is None and (edits.splits or reference is not None):
        raise UsageError(f"{'--split' if edits.splits else '--reference'} needs --scene")
    if scene is not None and not edits.splits and reference is None and library is None:
        raise UsageError("--scene has no effect without --reference, --split or --library")
    if reference is None and (idle := [name for name, value in about_reference.items() if value is not None]):
        raise UsageError(f"{flag(idle[0])} has no effect without --reference")
