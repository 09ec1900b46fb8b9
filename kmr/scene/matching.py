"""Match a scene's bands to those of a model or of another scene, and convert its values to their units."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.scene.scene import Scene
from kmr.sources.band_names import common_name, is_numbered, name_key
from kmr.sources.bands import Band
from kmr.sources.readers.derived import ZeroReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader

WAVELENGTH_TOLERANCE = 1.0
"""Nanometres: more than a sensor drifts between calibrations, and less than sensors differ."""
_COLOUR_TOLERANCE = 0.1
"""The share by which the wavelengths of two bands with one common name may differ."""


@dataclass(frozen=True)
class BandSet:
    """What each band of a scene measures."""

    names: list[str | None]
    common_names: list[str | None]
    wavelengths: list[float | None]
    scales: list[float | None]
    offsets: list[float | None]
    bad: list[int]
    """The bands, from 0, that a bad-band list marks."""
    level: str | None = None
    """See `Band.level`."""

    @classmethod
    def of(cls, *scenes: Scene) -> "BandSet":
        """The first scene's, with the bands that are bad in any."""
        facts = ("name", "common_name", "wavelength", "scale", "offset")
        columns: list[Any] = [[getattr(band, fact) for band in scenes[0].bands] for fact in facts]
        bad = {index for scene in scenes for index, band in enumerate(scene.bands) if band.good is False}
        level = next((band.level for scene in scenes for band in scene.bands if band.level), None)
        return cls(*columns, sorted(bad), level)  # type: ignore[call-arg]

    def physical(self, bands: Sequence[int]) -> Linear | None:
        """From stored to physical values. None for an array, which cannot say."""
        scales, offsets = ([each[band] for band in bands] for each in (self.scales, self.offsets))
        return None if None in scales + offsets else Linear.of(scales, offsets)  # type: ignore[arg-type]

    def find(self, used: Sequence[int], bands: Sequence[Band], scene: str, owner: str) -> tuple[int, ...]:
        """Where our `used` bands are among a scene's: by common name, else by name, else by position."""
        colours = [colour or common_name(name) for colour, name in zip(self.common_names, self.names, strict=True)]
        if found := _by_key(used, colours, [band.common_name for band in bands]):
            self._require_alike(used, found, bands, scene, owner, lambda wavelength: _COLOUR_TOLERANCE * wavelength)
            return found
        names = [name_key(name) for name in self.names]
        found = _by_key(used, names, [name_key(band.name) for band in bands]) or self._by_position(
            used, bands, scene, owner
        )
        self._require_alike(used, found, bands, scene, owner, lambda _: WAVELENGTH_TOLERANCE)
        return found

    def _by_position(self, used: Sequence[int], bands: Sequence[Band], scene: str, owner: str) -> tuple[int, ...]:
        theirs = {key for band in bands for key in (name_key(band.name), band.common_name) if key}
        for index in used:
            name, colour = self.names[index], self.common_names[index]
            is_named = (colour and any(band.common_name for band in bands)) or (
                is_numbered(name) and any(is_numbered(band.name) for band in bands)
            )
            if is_named and not theirs & {name_key(name), colour}:
                raise InputError(f"{scene} has no band {name}{f' ({colour})' * bool(colour)}, which {owner} uses")
        if len(bands) != len(self.names):
            raise InputError(f"{scene} has {len(bands)} bands, but {owner} has {len(self.names)}")
        for index in used:
            if (name := bands[index].name) and name != self.names[index] and name in self.names:
                where = self.names.index(name) + 1
                raise InputError(
                    f"{scene}: band {index + 1} has the name {name!r}, which {owner} gives to band {where}"
                )
        return tuple(used)

    def _require_alike(
        self,
        used: Sequence[int],
        found: Sequence[int],
        bands: Sequence[Band],
        scene: str,
        owner: str,
        tolerance: Callable,
    ) -> None:
        for index, band in zip(used, found, strict=True):
            ours, theirs = self.wavelengths[index], bands[band].wavelength
            colours = self.common_names[index], bands[band].common_name
            if ours and theirs and abs(ours - theirs) > tolerance(ours):
                raise InputError(f"{scene}: band {band + 1} has wavelength {theirs:g} nm, but {owner} has {ours:g} nm")
            if self.level and (level := bands[band].level) and level != self.level:
                raise InputError(f"{scene} is of the {level}, but {owner} of the {self.level}: keep to one level")
            if all(colours) and colours[0] != colours[1]:
                raise InputError(f"{scene}: band {band + 1} is {colours[1]}, but {owner} has {colours[0]} there")


def _by_key(used: Sequence[int], ours: Sequence[str | None], theirs: Sequence[str | None]) -> tuple[int, ...] | None:
    """None unless every used band has a key that is the only one of its kind on both sides."""
    unique = [{key: index for index, key in enumerate(keys) if key} for keys in (ours, theirs)]
    for index, key in enumerate(theirs):
        if key and unique[1].get(key, index) != index:
            del unique[1][key]
    is_matched = all(unique[0].get(ours[index] or "") == index and ours[index] in unique[1] for index in used)
    return tuple(unique[1][ours[index] or ""] for index in used) if is_matched else None


def in_units_of(scene: Scene, bands: Sequence[int], theirs: Linear | None) -> Scene:
    """Have the blocks give these bands as they would be stored with another scale and offset."""
    ours = BandSet.of(scene).physical(bands)
    if not ours or not theirs or all(map(_is_close, ours.gains + ours.shifts, theirs.gains + theirs.shifts)):
        return scene
    change = ours.then_undo(theirs)
    return replace(scene, conversions=dict(zip(bands, zip(change.gains, change.shifts, strict=True), strict=True)))


def _is_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=1e-6)


def numbered_like(scene: Scene, found: Sequence[int], first: Scene, used: Sequence[int]) -> Scene:
    """A further scene of a fit, with its `found` bands where the first scene has its `used` ones."""
    if tuple(found) == tuple(used) and len(scene.bands) == len(first.bands):
        return scene
    own, nothing = dict(zip(used, found, strict=True)), ZeroReader(scene.grid)

    def renumbered(reader: Reader) -> Reader:
        return StackReader(
            [(reader, own[n]) if n in own else (nothing, 0) for n in range(len(first.bands))], scene.grid
        )

    bands = tuple(scene.bands[own[n]] if n in own else Band("uint8") for n in range(len(first.bands)))
    gaps = renumbered(scene.gaps) if scene.gaps and len(scene.gaps.dtypes) > 1 else scene.gaps
    return replace(scene, bands=bands, reader=renumbered(scene.reader), gaps=gaps)
