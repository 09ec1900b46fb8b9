"""Which bands count, and what is left out and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Blocks, row_ranges
from kmr.engine.memory import Require
from kmr.errors import InputError
from kmr.parsing import format_bands
from kmr.scene.scene import Scene
from kmr.scene.stack import default_bands
from kmr.sources.missing import missing_range
from kmr.validity.collar import remove_collars
from kmr.validity.fill import Evidence, Fill, is_marker
from kmr.validity.idle_bands import alpha_masks, constant_bands
from kmr.validity.marking import Census, Rules, mark_valid
from kmr.validity.survey import Survey, survey

BAD, DEAD, ALPHA, UNCHOSEN = "in the bad-band list", "missing at most pixels", "an alpha mask", "not selected"
CONSTANT, QUALITY, NOT_DEFAULT = "dead, with one value everywhere", "a quality layer", "not a default band"
_GAP_SHARE_TO_REPORT = 0.01


@dataclass(frozen=True)
class Selection:
    """Bands count from 0 here, and from 1 in all that users see."""

    bands: tuple[int, ...]
    dropped: dict[int, str]
    valid: list[int]
    """Per block."""
    notes: list[str]
    clouded: int
    """The pixels that only a cloud mask leaves out."""
    with_data: int
    """The pixels that no mask hides and that have a value in some band."""

    def describe_dropped(self) -> list[dict]:
        return [{"band": band + 1, "reason": reason} for band, reason in self.dropped.items()]


def candidate_bands(scenes: Sequence[Scene]) -> tuple[int, ...]:
    """The bands worth reading, from metadata alone."""
    first = scenes[0]
    if first.chosen:
        return first.chosen
    for scene in scenes:
        if any(band.good is None for band in scene.bands):
            raise InputError(f"{scene.name}: the bad-band list (bbl) is not a 0 or 1 per band: fix it, or pass --bands")
    good = tuple(index for index in default_bands(first.bands) if all(scene.bands[index].good for scene in scenes))
    if not good:
        raise InputError(f"{first.name}: the bad-band list (bbl) marks every band as bad: pass --bands to override it")
    return good


def select(blocks: Blocks, scenes: Sequence[Scene], require: Require) -> Selection:
    """Settle the bands that all `scenes` share, and mark the valid pixels in their blocks."""
    first, candidates = scenes[0], candidate_bands(scenes)
    owners = [index for index, scene in enumerate(scenes) for _ in row_ranges(scene.shape)]
    dropped = {band: _why_not_read(first, band) for band in set(range(len(first.bands))) - set(candidates)}
    alphas = alpha_masks(blocks, [scenes[owner] for owner in owners])
    surveys = [
        _without_nodata(each, scene, candidates)
        for each, scene in zip(survey(blocks, scenes, candidates), scenes, strict=True)
    ]
    if not first.chosen:
        dropped |= dict.fromkeys(
            constant_bands(blocks, [scenes[owner] for owner in owners], candidates, surveys), CONSTANT
        )
        dropped |= dict.fromkeys(alphas if set(candidates) - alphas - dropped.keys() else (), ALPHA)
    constants, markers = list(dropped.values()).count(CONSTANT), set[float]()

    while True:  # Again whenever the pixels show a further marker, or a band to be dead.
        bands = tuple(band for band in candidates if band not in dropped)
        columns = [column for column, band in enumerate(candidates) if band not in dropped]
        fills = [
            _fill(scene, bands, each.of_bands(columns), constants, markers)
            for scene, each in zip(scenes, surveys, strict=True)
        ]
        rules = [
            Rules(
                _nodata(scene, bands),
                fill,
                tuple(alphas & {*scene.alpha_bands}),
                scene.cloud_masks,
                _is_integer(scene, bands),
            )
            for scene, fill in zip(scenes, fills, strict=True)
        ]
        censuses = list(blocks.map(mark_valid, bands, each=(rules[owner] for owner in owners)))
        if (
            further := _unheeded_markers(censuses, [rules[owner] for owner in owners if scenes[owner].finds_fill])
            - markers
        ):
            markers |= further
            continue
        missing, with_data = np.zeros((len(scenes), len(bands)), np.int64), np.zeros((len(scenes), 1), np.int64)
        np.add.at(missing, owners, [census.missing for census in censuses])
        np.add.at(with_data, owners, [[census.with_data] for census in censuses])
        dead = [bands[index] for index in np.flatnonzero((2 * missing > with_data).any(axis=0))]
        if first.chosen or not dead or len(dead) == len(bands):
            break
        dropped |= dict.fromkeys(dead, DEAD)

    valid, dropped = [census.valid for census in censuses], dict(sorted(dropped.items()))
    notes = _band_notes(first, bands, dropped, alphas)
    if not first.is_lossy:  # There, compression frays the nodata of a collar, which is no band's fault.
        notes += _gap_notes(bands, sum(valid), int(with_data.sum()), missing.sum(axis=0))
    if any(fill.collar for fill in fills):
        before, valid = sum(valid), remove_collars(blocks, bands, [fill.collar for fill in fills], owners, require)
        if removed := before - sum(valid):
            notes.append(f"{removed:,} pixels are a collar of one colour: --nodata none keeps them")
    if (total := sum(scene.grid.size for scene in scenes)) > sum(valid):
        notes.append(f"left out {total - sum(valid):,} of {total:,} pixels: nodata, masked or fill")
    return Selection(bands, dropped, valid, notes, sum(census.clouded for census in censuses), int(with_data.sum()))


def _why_not_read(scene: Scene, band: int) -> str:
    if scene.chosen:
        return UNCHOSEN
    return QUALITY if scene.bands[band].is_quality else BAD if scene.bands[band].is_default else NOT_DEFAULT


def _nodata(scene: Scene, bands: tuple[int, ...]) -> Array:
    return np.array([missing_range(scene.bands[band].nodata, scene.bands[band].dtype) for band in bands])


def _is_integer(scene: Scene, bands: tuple[int, ...]) -> bool:
    return all(np.dtype(name).kind in "biu" for name in {scene.reader.dtypes[band] for band in bands})


def _without_nodata(found: Survey, scene: Scene, bands: tuple[int, ...]) -> Survey:
    lows, highs = _nodata(scene, bands).T
    return Survey(*(np.where(((part >= lows) & (part <= highs)) | np.isinf(part), np.nan, part) for part in found))


def _fill(scene: Scene, bands: tuple[int, ...], found: Survey, constants: int, markers: set[float]) -> Fill:
    if not scene.finds_fill:
        return Fill.none(len(bands))
    dtype = np.result_type(*{scene.bands[band].dtype for band in bands})
    return Evidence(found, dtype, constants, scene.grid.georeference.is_known, scene.is_lossy).judge(markers)


def _unheeded_markers(censuses: Sequence[Census], rules: Sequence[Rules]) -> set[float]:
    """The markers among the blocks' extremes that some scene's rules let through."""
    values = np.array([*{value for census in censuses for value in census.extremes}])
    return {
        value
        for value in values[is_marker(values)].tolist()
        for each in rules
        if each.fill.floors[0] < value < each.fill.ceilings[0] and not each.nodata[0, 0] <= value <= each.nodata[0, 1]
    }


def _band_notes(scene: Scene, bands: tuple[int, ...], dropped: dict[int, str], alphas: set[int]) -> list[str]:
    notes = [
        f"band {band + 1} is tagged alpha but is mostly not opaque, so it is used as data and masks nothing"
        for band in scene.alpha_bands
        if band in bands and band not in alphas and not scene.chosen
    ]
    for why in (BAD, DEAD, CONSTANT, ALPHA, *(() if scene.product else (QUALITY,))):
        if own := [band for band in dropped if dropped[band] == why]:
            names = f" ({', '.join(dict.fromkeys(str(scene.bands[band].name) for band in own))})" * (why == QUALITY)
            notes.append(f"left out {name_bands(own)}{names}: {why}")
    return notes


def name_bands(bands: Iterable[int]) -> str:
    numbers = [band + 1 for band in bands]
    return f"band{'s' * (len(numbers) > 1)} {format_bands(numbers)}"


def _gap_notes(bands: tuple[int, ...], valid: int, with_data: int, missing: Array) -> list[str]:
    if with_data - valid <= _GAP_SHARE_TO_REPORT * with_data:
        return []
    worst = name_bands(band for band, count in zip(bands, missing, strict=True) if count >= missing.max() / 10)
    return [
        f"gaps in {worst} cost {1 - valid / with_data:.1%} of the pixels that have data: "
        "leave those bands out with --bands to keep the pixels"
    ]
