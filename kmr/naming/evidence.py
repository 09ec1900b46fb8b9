"""Name classes from evidence: references on a scene, or a spectral library."""

from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.engine.threads import Threads
from kmr.errors import InputError
from kmr.measures.spectral_angle import LEAST_BANDS, angles, resample
from kmr.method.classifier import CLASSES
from kmr.model.legend import clean_name
from kmr.naming.draft import Draft
from kmr.pipeline.job import Job
from kmr.reference.crossing import Strip, cross
from kmr.reference.library import Library, Spectra
from kmr.reference.truth import Truth
from kmr.sources.band_names import COLOURS
from kmr.sources.bands import Band

WIDEST_ANGLE = 20
"""Degrees. Plants and soil lie within about 10 of a spectrum of their kind, and dark water a little further."""
_SHOWN = 3
"""A class's best match and its runners-up."""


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
    """Each class takes the name of the spectrum at the least angle from its mean, if that is close."""
    model = draft.model
    if (spectra := model.class_spectra) is None:
        raise InputError("this model has no mean spectra to compare with the library: give --scene too")
    if model.season:
        raise InputError("a library holds spectra of one date, but the model is of a season: use --reference or --name")
    bands, places, stored = model.used_bands, [band - 1 for band in model.bands], len(model.band_set.names)
    theirs, names = (
        np.vstack([_in_bands(part, library.name, bands, places, stored) for part in library.parts]),
        library.names,
    )
    found, matches, shared = angles(spectra, theirs), [], int((~np.isnan(theirs)).any(axis=0).sum())
    if np.isnan(found).all():
        raise InputError(
            f"{library.name} has values for {shared} of the model's bands, and a match needs {LEAST_BANDS}"
        )
    for value, own in enumerate(found, 1):
        if ranked := [row for row in np.argsort(own, kind="stable")[:_SHOWN] if own[row] >= 0]:
            best = [{"name": names[row], "angle": float(own[row])} for row in ranked]
            is_close = best[0]["angle"] <= WIDEST_ANGLE
            matches.append(_adopt(draft, value, best, library.name) if is_close else _match(value, best, False))
    note = f"compared with {len(theirs):,} spectra on {shared} of {theirs.shape[1]} bands; angles are in degrees"
    notes = [note]
    if far := [str(match["class"]) for match in matches if not match["is_named"]]:
        notes.append(f"no spectrum is within {WIDEST_ANGLE} degrees of class {', '.join(far)}, which is left as it was")
    return {"matches": matches, "notes": notes}


def _in_bands(library: Spectra, name: str, bands: list[Band], places: list[int], stored: int) -> Array:
    """The library's spectra in the used bands, which are at `places` among so many `stored` ones."""
    ours = [band.wavelength or COLOURS.get(band.common_name or "") for band in bands]
    if library.wavelengths is not None and None not in ours:
        return resample(library.values, library.wavelengths, np.array(ours, np.float64))
    if (count := library.values.shape[1]) not in (len(places), stored):
        lacking = "the model's bands have" if None in ours else f"{name} has"
        raise InputError(f"{lacking} no wavelengths, so spectra must have {len(places)} values and not {count}")
    return library.values if count == len(places) != stored else library.values[:, places]


def _adopt(draft: Draft, value: int, ranked: list[dict[str, Any]], source: str) -> dict[str, Any]:
    try:
        draft.name(value - 1, clean_name(ranked[0]["name"]))
    except ValueError as error:
        raise InputError(f"{source}: {error}") from error
    return _match(value, ranked, True)


def _match(value: int, ranked: list[dict[str, Any]], is_named: bool) -> dict[str, Any]:
    return {"class": value, **ranked[0], "is_named": is_named, "runners_up": ranked[1:]}
