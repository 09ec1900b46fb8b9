"""Which bands count, and what is left out and why."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from kmr.engine.blocks import Block, Blocks, row_ranges
from kmr.errors import InputError
from kmr.inputs.validity import Census, mark_valid, missing_range
from kmr.kernels.records import Array
from kmr.options import format_bands

BAD, DEAD, ALPHA, UNCHOSEN = "in the bad-band list", "missing at most pixels", "an alpha mask", "not selected"
_FEWEST_BANDS_FOR_FILL = 3
_GAP_SHARE_TO_REPORT = 0.01


@dataclass(frozen=True)
class Band:
    dtype: str
    nodata: float | None = None
    good: bool | None = True
    """None where the bad-band list cannot be read."""
    opaque: float | None = None
    """For a band tagged alpha, the value that means opaque."""
    name: str | None = None
    wavelength: float | None = None
    """Nanometres."""
    scale: float | None = None
    offset: float | None = None
    """None for an array, which cannot say."""


@dataclass(frozen=True)
class Cube:
    """A scene, as far as the algorithm needs to know it."""

    name: str
    bands: tuple[Band, ...]
    rows: int
    cols: int

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.bands), self.rows, self.cols

    @property
    def dtype(self) -> np.dtype:
        """Holds every band's values."""
        return np.result_type(*{band.dtype for band in self.bands})

    @property
    def alpha_bands(self) -> tuple[int, ...]:
        return tuple(index for index, band in enumerate(self.bands) if band.opaque is not None)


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


def candidate_bands(cubes: Sequence[Cube], chosen: tuple[int, ...] | None) -> tuple[int, ...]:
    """The bands worth reading, from metadata alone. `chosen` counts from 1."""
    first = cubes[0]
    if chosen:
        if max(chosen) > len(first.bands):
            raise InputError(f"{first.name}: --bands asks for band {max(chosen)}, but there are {len(first.bands)}")
        return tuple(band - 1 for band in chosen)
    for cube in cubes:
        if any(band.good is None for band in cube.bands):
            raise InputError(f"{cube.name}: the bad-band list (bbl) is not a 0 or 1 per band: fix it, or pass --bands")
    good = tuple(index for index in range(len(first.bands)) if all(cube.bands[index].good for cube in cubes))
    if not good:
        raise InputError(f"{first.name}: the bad-band list (bbl) marks every band as bad: pass --bands to override it")
    return good


def select(
    blocks: Blocks, cubes: Sequence[Cube], chosen: tuple[int, ...] | None, nodata: float | str | None
) -> Selection:
    """Settle the bands that all `cubes` share, and mark the valid pixels in their blocks."""
    owners = [index for index, cube in enumerate(cubes) for _ in row_ranges(cube.shape)]
    bands = candidate_bands(cubes, chosen)
    dropped = dict.fromkeys(set(range(len(cubes[0].bands))) - set(bands), UNCHOSEN if chosen else BAD)
    notes = []

    def per_cube(values: Sequence[Array]) -> Array:
        totals = np.zeros((len(cubes), len(values[0])), np.int64)
        np.add.at(totals, owners, values)
        return totals

    if not chosen and any(cube.alpha_bands for cube in cubes):
        counts = per_cube(list(blocks.map(_count_translucent, each=(cubes[owner] for owner in owners))))
        for band in sorted({band for cube in cubes for band in cube.alpha_bands} & set(bands)):
            translucent, visible = counts.reshape(len(cubes), -1, 2)[:, band].sum(axis=0)
            if 2 * translucent > visible or len(bands) == 1:
                notes.append(f"band {band + 1} is tagged alpha but is mostly not opaque, so it is also used as data")
            else:
                dropped[band] = ALPHA

    while True:
        bands = tuple(band for band in bands if band not in dropped)
        rules = [_nodata_rules(cube, bands, nodata) for cube in cubes]
        censuses: list[Census] = list(blocks.map(mark_valid, bands, each=(rules[owner] for owner in owners)))
        missing = per_cube([census.missing for census in censuses])
        with_data = per_cube([np.array([census.with_data]) for census in censuses])
        dead = [bands[index] for index in np.flatnonzero((2 * missing > with_data).any(axis=0))]
        if chosen or not dead or len(dead) == len(bands):
            break
        dropped |= dict.fromkeys(dead, DEAD)

    valid = [census.valid for census in censuses]
    reasons = [reason for reason in (BAD, DEAD, ALPHA) if reason in dropped.values()]
    notes += [f"left out {name_bands(b for b in sorted(dropped) if dropped[b] == why)}: {why}" for why in reasons]
    notes += _pixel_notes(cubes, bands, sum(valid), int(with_data.sum()), missing.sum(axis=0))
    return Selection(bands, dict(sorted(dropped.items())), valid, notes)


def name_bands(bands: Iterable[int]) -> str:
    numbers = [band + 1 for band in bands]
    return f"band{'s' * (len(numbers) > 1)} {format_bands(numbers)}"


def _pixel_notes(
    cubes: Sequence[Cube], bands: tuple[int, ...], valid: int, with_data: int, missing: Array
) -> list[str]:
    total, notes = sum(cube.rows * cube.cols for cube in cubes), []
    if valid < total:
        notes.append(f"left out {total - valid:,} of {total:,} pixels: nodata, masked or fill")
    if with_data - valid > _GAP_SHARE_TO_REPORT * with_data:
        worst = name_bands(band for band, count in zip(bands, missing, strict=True) if count >= missing.max() / 10)
        notes.append(
            f"gaps in {worst} cost {1 - valid / with_data:.1%} of the pixels that have data: "
            "leave those bands out with --bands to keep the pixels"
        )
    return notes


def _nodata_rules(cube: Cube, bands: tuple[int, ...], override: float | str | None) -> tuple[Array, bool]:
    used = [cube.bands[band] for band in bands]
    values = [band.nodata if override is None else None if override == "none" else float(override) for band in used]
    ranges = np.array([missing_range(value, band.dtype) for value, band in zip(values, used, strict=True)])
    is_8_bit = all(band.dtype in ("uint8", "int8") for band in used)
    return ranges, override is None and len(used) >= _FEWEST_BANDS_FOR_FILL and not is_8_bit


def _count_translucent(block: Block, cube: Cube) -> Array:
    """Per band: its visible pixels that are not opaque, then all its visible pixels."""
    counts = np.zeros((len(cube.bands), 2), np.int64)
    values, positions = block.cube(cube.alpha_bands)
    for band, position in zip(cube.alpha_bands, positions, strict=True):
        alpha = np.ascontiguousarray(values[position])
        # GDAL's tools write 255 for opaque into wider types too.
        opaque = np.count_nonzero((alpha == cube.bands[band].opaque) | (alpha == 255))
        counts[band] = np.count_nonzero(alpha) - opaque, np.count_nonzero(alpha)
    return counts.ravel()
