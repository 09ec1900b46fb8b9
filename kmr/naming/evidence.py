"""Name classes from evidence: references on a scene, or a spectral library."""

from typing import Any

import numpy as np

from kmr.engine.blocks import Block
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.inputs.band_names import LANDSAT_OLI
from kmr.inputs.bands import Band
from kmr.inputs.crossing import Strip, cross
from kmr.inputs.library import Library
from kmr.inputs.truth import Truth
from kmr.kernels.records import Array
from kmr.measures.spectral_angle import LEAST_BANDS, angles, resample
from kmr.method.classifier import CLASSES
from kmr.naming.draft import Draft
from kmr.outputs.legend import clean_name
from kmr.pipeline.job import Job

_SHOWN = 3
"""A class's best match and its runners-up."""
_USUAL_WAVELENGTHS = dict(LANDSAT_OLI.values())


def name_by_truth(draft: Draft, truth: Truth, job: Job) -> dict[str, Any]:
    """Each class takes its commonest label. The job's blocks hold the draft's class map."""

    def strip(block: Block, classes: Array) -> Strip:
        return range(block.start, block.stop), lambda handles: classes

    strips = map(strip, job.blocks.blocks, job.blocks.map(Block.get, CLASSES))
    crossing, matches = cross(truth, strips, Threads(), job.scenes[0].name), []
    for value, counts in zip(crossing.values, crossing.counts.T, strict=True):
        if value <= len(draft.entries):
            ranked = [row for row in np.argsort(-counts, kind="stable")[:_SHOWN] if counts[row]]
            found = [
                {"name": crossing.labels[row], "samples": int(counts[row]), "share": counts[row] / counts.sum()}
                for row in ranked
            ]
            matches.append(_adopt(draft, value, found, truth.name))
    notes = [crossing.describe_census()]
    if unseen := [str(value) for value in range(1, len(draft.entries) + 1) if value not in crossing.values]:
        notes.append(f"no reference lies in class {', '.join(unseen)}, which is left as it was")
    if unused := [label for label in crossing.labels if all(label != match["name"] for match in matches)]:
        notes.append(f"no class is mostly {', '.join(unused[:12])}: fit more classes, or --split one")
    return {"matches": matches, **crossing.census, "notes": notes}


def name_by_library(draft: Draft, library: Library) -> dict[str, Any]:
    """Each class takes the name of the spectrum at the least angle from its mean."""
    model = draft.model
    if (spectra := model.class_spectra) is None:
        raise InputError("this model has no mean spectra to compare with the library: give --scene too")
    theirs = _in_bands(library, model.used_bands, [band - 1 for band in model.bands], len(model.band_set.names))
    found, matches, shared = angles(spectra, theirs), [], int((~np.isnan(theirs)).any(axis=0).sum())
    if np.isnan(found).all():
        raise InputError(
            f"{library.name} has values for {shared} of the model's bands, and a match needs {LEAST_BANDS}"
        )
    for value, own in enumerate(found, 1):
        if ranked := [row for row in np.argsort(own, kind="stable")[:_SHOWN] if own[row] >= 0]:
            best = [{"name": library.names[row], "angle": float(own[row])} for row in ranked]
            matches.append(_adopt(draft, value, best, library.name))
    note = f"compared with {len(theirs):,} spectra on {shared} of {theirs.shape[1]} bands; angles are in degrees"
    return {"matches": matches, "notes": [note]}


def _in_bands(library: Library, bands: list[Band], places: list[int], stored: int) -> Array:
    """The library's spectra in the used bands, which are at `places` among so many `stored` ones."""
    ours = [band.wavelength or _USUAL_WAVELENGTHS.get((band.common_name or "").removesuffix("08")) for band in bands]
    if library.wavelengths is not None and None not in ours:
        return resample(library.spectra, library.wavelengths, np.array(ours, np.float64))
    if (count := library.spectra.shape[1]) not in (len(places), stored):
        lacking = "the model's bands have" if None in ours else f"{library.name} has"
        raise InputError(f"{lacking} no wavelengths, so spectra must have {len(places)} values and not {count}")
    return library.spectra if count == len(places) != stored else library.spectra[:, places]


def _adopt(draft: Draft, value: int, ranked: list[dict[str, Any]], source: str) -> dict[str, Any]:
    try:
        draft.name(value - 1, clean_name(ranked[0]["name"]))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error
    return {"class": value, **ranked[0], "runners_up": ranked[1:]}
