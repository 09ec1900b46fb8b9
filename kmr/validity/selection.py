"""Which bands count, and what is left out and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Blocks, row_ranges
from kmr.engine.memory import Require
from kmr.parsing import format_bands
from kmr.scene.scene import Scene, candidate_bands
from kmr.sources.bands import Role
from kmr.sources.missing import is_marker, missing_range
from kmr.validity.collar import remove_collars
from kmr.validity.fill import Evidence, Fill
from kmr.validity.idle_bands import alpha_masks, constant_bands
from kmr.validity.marking import Census, Rules, mark_valid
from kmr.validity.survey import Survey, survey

BAD, DEAD, ALPHA, UNCHOSEN = "in the bad-band list", "missing at most pixels", "an alpha mask", "not selected"
CONSTANT, QUALITY, NOT_DEFAULT = "dead, with one value everywhere", "a quality layer", "not a default band"
THERMAL = "thermal, beside reflective bands"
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


class _Marked(NamedTuple):
    """The result of one pass that marks the valid pixels."""

    bands: tuple[int, ...]
    fills: list[Fill]
    """For each scene."""
    censuses: list[Census]
    """For each block."""
    missing: Array
    """For each scene and band: how many of the pixels that have any data lack it."""
    with_data: Array
    """For each scene."""

    @property
    def dead(self) -> list[int]:
        return [self.bands[n] for n in np.flatnonzero((2 * self.missing > self.with_data[:, None]).any(axis=0))]


def select(blocks: Blocks, scenes: Sequence[Scene], require: Require) -> Selection:
    """Settle the bands that all `scenes` share, and mark the valid pixels in their blocks."""
    first, candidates = scenes[0], candidate_bands(scenes)
    owners = [index for index, scene in enumerate(scenes) for _ in row_ranges(scene.shape)]
    by_block = [scenes[owner] for owner in owners]
    dropped = {band: _why_not_read(first, band) for band in set(range(len(first.bands))) - set(candidates)}
    alphas, found = alpha_masks(blocks, by_block), survey(blocks, scenes, candidates)
    surveys = [_without_nodata(each, scene, candidates) for each, scene in zip(found, scenes, strict=True)]
    if not first.chosen:
        dropped |= dict.fromkeys(constant_bands(blocks, by_block, candidates, surveys), CONSTANT)
        dropped |= dict.fromkeys(alphas if set(candidates) - alphas - dropped.keys() else (), ALPHA)
    while True:  # Again whenever the pixels show a band to be dead.
        marked = _mark(blocks, scenes, owners, surveys, dropped, alphas)
        if first.chosen or len(marked.dead) in (0, len(marked.bands)):
            break
        dropped |= dict.fromkeys(marked.dead, DEAD)

    bands, valid, with_data = marked.bands, [each.valid for each in marked.censuses], int(marked.with_data.sum())
    dropped = dict(sorted(dropped.items()))
    notes = _band_notes(first, bands, dropped, alphas)
    if not first.origin.is_lossy:  # There, compression frays the nodata of a collar, which is no band's fault.
        notes += _gap_notes(bands, sum(valid), with_data, marked.missing.sum(axis=0))
    if any(collars := [fill.collar for fill in marked.fills]):
        before, valid = sum(valid), remove_collars(blocks, bands, collars, owners, require)
        if removed := before - sum(valid):
            notes.append(f"{removed:,} pixels are a collar of one colour: --nodata none keeps them")
    if (total := sum(scene.grid.size for scene in scenes)) > sum(valid):
        notes.append(f"left out {total - sum(valid):,} of {total:,} pixels: nodata, masked or fill")
    return Selection(bands, dropped, valid, notes, sum(each.clouded for each in marked.censuses), with_data)


def _mark(
    blocks: Blocks,
    scenes: Sequence[Scene],
    owners: list[int],
    surveys: list[Survey],
    dropped: dict[int, str],
    alphas: set[int],
) -> _Marked:
    """Mark the valid pixels by the bands that are not `dropped`. `owners` has each block's scene."""
    candidates, constants, markers = candidate_bands(scenes), list(dropped.values()).count(CONSTANT), set[float]()
    columns = [column for column, band in enumerate(candidates) if band not in dropped]
    bands = tuple(candidates[column] for column in columns)
    while True:  # Again whenever the pixels show a further marker.
        fills = [
            _fill(scene, bands, each.of_bands(columns), constants, markers)
            for scene, each in zip(scenes, surveys, strict=True)
        ]
        rules = [
            Rules(
                _nodata(scene, bands),
                fill,
                tuple(alphas & {*scene.alpha_bands}),
                scene.counts_clouds,
                scene.skips_hidden,
                _is_integer(scene, bands),
            )
            for scene, fill in zip(scenes, fills, strict=True)
        ]
        censuses = list(blocks.map(mark_valid, bands, each=(rules[owner] for owner in owners)))
        seen = _unheeded_markers(censuses, [own for own, scene in zip(rules, scenes, strict=True) if scene.finds_fill])
        if seen <= markers:
            break
        markers |= seen
    missing, with_data = np.zeros((len(scenes), len(bands)), np.int64), np.zeros(len(scenes), np.int64)
    np.add.at(missing, owners, [census.missing for census in censuses])
    np.add.at(with_data, owners, [census.with_data for census in censuses])
    return _Marked(bands, fills, censuses, missing, with_data)


def _why_not_read(scene: Scene, index: int) -> str:
    band = scene.bands[index]
    if scene.chosen:
        return UNCHOSEN
    if not band.is_measurement:
        return QUALITY
    if not band.is_default:
        return NOT_DEFAULT
    return THERMAL if band.role == Role.THERMAL and band.good else BAD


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
    return Evidence(found, dtype, constants, scene.grid.georeference.is_known, scene.origin.is_lossy).judge(markers)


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
    for why in (BAD, DEAD, CONSTANT, ALPHA, *(() if scene.origin.product else (QUALITY, THERMAL))):
        if own := [band for band in dropped if dropped[band] == why]:
            names = dict.fromkeys(filter(None, (scene.bands[band].name for band in own)))
            named = f" ({', '.join(names)})" if names and why in (QUALITY, THERMAL) else ""
            notes.append(f"left out {name_bands(own)}{named}: {why}")
    return notes


def name_bands(bands: Iterable[int]) -> str:
    numbers = [band + 1 for band in bands]
    return f"{'bands' if len(numbers) > 1 else 'band'} {format_bands(numbers)}"


def _gap_notes(bands: tuple[int, ...], valid: int, with_data: int, missing: Array) -> list[str]:
    if with_data - valid <= _GAP_SHARE_TO_REPORT * with_data:
        return []
    worst = name_bands(band for band, count in zip(bands, missing, strict=True) if count >= missing.max() / 10)
    return [
        f"gaps in {worst} cost {1 - valid / with_data:.1%} of the pixels that have data: "
        "leave those bands out with --bands to keep the pixels"
    ]
