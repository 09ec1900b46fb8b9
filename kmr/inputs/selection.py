"""Which bands count, and what is left out and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kmr.engine.blocks import Block, Blocks, row_ranges
from kmr.errors import InputError
from kmr.inputs.missing import missing_range
from kmr.inputs.scene import Scene
from kmr.inputs.validity import Census, mark_valid
from kmr.kernels.records import Array
from kmr.parsing import format_bands

BAD, DEAD, ALPHA, UNCHOSEN = "in the bad-band list", "missing at most pixels", "an alpha mask", "not selected"
_FEWEST_BANDS_FOR_FILL = 3
_GAP_SHARE_TO_REPORT = 0.01


@dataclass(frozen=True)
class Selection:
    """Bands count from 0 here, and from 1 in all that users see."""

    bands: tuple[int, ...]
    dropped: dict[int, str]
    valid: list[int]
    """Per block."""
    notes: list[str]

    def describe_dropped(self) -> list[dict]:
        return [{"band": band + 1, "reason": reason} for band, reason in self.dropped.items()]


def candidate_bands(scenes: Sequence[Scene], chosen: tuple[int, ...] | None) -> tuple[int, ...]:
    """The bands worth reading, from metadata alone. `chosen` counts from 1."""
    first = scenes[0]
    if chosen:
        if max(chosen) > len(first.bands):
            raise InputError(f"{first.name}: --bands asks for band {max(chosen)}, but there are {len(first.bands)}")
        return tuple(band - 1 for band in chosen)
    for scene in scenes:
        if any(band.good is None for band in scene.bands):
            raise InputError(f"{scene.name}: the bad-band list (bbl) is not a 0 or 1 per band: fix it, or pass --bands")
    good = tuple(index for index in range(len(first.bands)) if all(scene.bands[index].good for scene in scenes))
    if not good:
        raise InputError(f"{first.name}: the bad-band list (bbl) marks every band as bad: pass --bands to override it")
    return good


def select(
    blocks: Blocks, scenes: Sequence[Scene], chosen: tuple[int, ...] | None, nodata: float | str | None
) -> Selection:
    """Settle the bands that all `scenes` share, and mark the valid pixels in their blocks."""
    owners = [index for index, scene in enumerate(scenes) for _ in row_ranges(scene.shape)]
    bands = candidate_bands(scenes, chosen)
    dropped = dict.fromkeys(set(range(len(scenes[0].bands))) - set(bands), UNCHOSEN if chosen else BAD)
    notes = []

    def per_scene(values: Sequence[Array]) -> Array:
        totals = np.zeros((len(scenes), len(values[0])), np.int64)
        np.add.at(totals, owners, values)
        return totals

    if not chosen and any(scene.alpha_bands for scene in scenes):
        counts = per_scene(list(blocks.map(_count_translucent, each=(scenes[owner] for owner in owners))))
        for band in sorted({band for scene in scenes for band in scene.alpha_bands} & set(bands)):
            translucent, visible = counts.reshape(len(scenes), -1, 2)[:, band].sum(axis=0)
            if 2 * translucent > visible or len(bands) == 1:
                notes.append(f"band {band + 1} is tagged alpha but is mostly not opaque, so it is also used as data")
            else:
                dropped[band] = ALPHA

    while True:
        bands = tuple(band for band in bands if band not in dropped)
        rules = [_nodata_rules(scene, bands, nodata) for scene in scenes]
        censuses: list[Census] = list(blocks.map(mark_valid, bands, each=(rules[owner] for owner in owners)))
        missing = per_scene([census.missing for census in censuses])
        with_data = per_scene([np.array([census.with_data]) for census in censuses])
        dead = [bands[index] for index in np.flatnonzero((2 * missing > with_data).any(axis=0))]
        if chosen or not dead or len(dead) == len(bands):
            break
        dropped |= dict.fromkeys(dead, DEAD)

    valid = [census.valid for census in censuses]
    reasons = [reason for reason in (BAD, DEAD, ALPHA) if reason in dropped.values()]
    notes += [f"left out {name_bands(b for b in sorted(dropped) if dropped[b] == why)}: {why}" for why in reasons]
    notes += _pixel_notes(scenes, bands, sum(valid), int(with_data.sum()), missing.sum(axis=0))
    return Selection(bands, dict(sorted(dropped.items())), valid, notes)


def name_bands(bands: Iterable[int]) -> str:
    numbers = [band + 1 for band in bands]
    return f"band{'s' * (len(numbers) > 1)} {format_bands(numbers)}"


def _pixel_notes(
    scenes: Sequence[Scene], bands: tuple[int, ...], valid: int, with_data: int, missing: Array
) -> list[str]:
    total, notes = sum(scene.grid.size for scene in scenes), []
    if valid < total:
        notes.append(f"left out {total - valid:,} of {total:,} pixels: nodata, masked or fill")
    if with_data - valid > _GAP_SHARE_TO_REPORT * with_data:
        worst = name_bands(band for band, count in zip(bands, missing, strict=True) if count >= missing.max() / 10)
        notes.append(
            f"gaps in {worst} cost {1 - valid / with_data:.1%} of the pixels that have data: "
            "leave those bands out with --bands to keep the pixels"
        )
    return notes


def _nodata_rules(scene: Scene, bands: tuple[int, ...], override: float | str | None) -> tuple[Array, bool]:
    used = [scene.bands[band] for band in bands]
    values = [band.nodata if override is None else None if override == "none" else float(override) for band in used]
    ranges = np.array([missing_range(value, band.dtype) for value, band in zip(values, used, strict=True)])
    is_8_bit = all(band.dtype in ("uint8", "int8") for band in used)
    return ranges, override is None and len(used) >= _FEWEST_BANDS_FOR_FILL and not is_8_bit


def _count_translucent(block: Block, scene: Scene) -> Array:
    """Per band: its visible pixels that are not opaque, then all its visible pixels."""
    counts = np.zeros((len(scene.bands), 2), np.int64)
    values, positions = block.cube(scene.alpha_bands)
    for band, position in zip(scene.alpha_bands, positions, strict=True):
        alpha = np.ascontiguousarray(values[position])
        # GDAL's tools write 255 for opaque into wider types too.
        opaque = np.count_nonzero((alpha == scene.bands[band].opaque) | (alpha == 255))
        counts[band] = np.count_nonzero(alpha) - opaque, np.count_nonzero(alpha)
    return counts.ravel()
