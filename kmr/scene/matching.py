"""Match a scene's bands to those of a model or of another scene, and convert its values to their units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import Need
from kmr.errors import InputError
from kmr.method.linear import Linear
from kmr.scene.scene import Scene, candidate_bands
from kmr.sources.band_names import bands_named, common_name, is_numbered, name_key, role_of
from kmr.sources.bands import Band, Role, default_bands
from kmr.sources.missing import is_missing
from kmr.sources.readers.derived import ConstantReader, Wrapping
from kmr.sources.readers.reader import Handles, Reader, Window
from kmr.sources.readers.stack import StackReader

WAVELENGTH_TOLERANCE = 1.0
"""Nanometres: more than a sensor drifts between calibrations, and less than sensors differ."""
_FEWEST_SHARED = 4
_COLOUR_TOLERANCE = 0.1
"""The share by which the wavelengths of two bands with one common name may differ."""


class LacksBandError(InputError):
    """A scene has no band to stand for one that is used."""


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


class Match(NamedTuple):
    """The bands that a model or a scene uses, to be found among those of another scene."""

    band_set: BandSet
    used: tuple[int, ...]
    owner: str
    """What messages call it."""

    @classmethod
    def of(cls, scene: Scene) -> "Match":
        return cls(BandSet.of(scene), candidate_bands([scene]), scene.name)

    @classmethod
    def of_opened(cls, scene: Scene) -> "Match":
        """With the bands that it only shows, or masks by."""
        opened = dict.fromkeys([*candidate_bands([scene]), *(scene.shown or ()), *scene.alpha_bands])
        return cls(BandSet.of(scene), tuple(opened), scene.name)

    def find(self, bands: Sequence[Band], scene: str) -> tuple[int, ...]:
        """Where the used bands are among these: by common name, else by name, else by wavelength or position."""
        ours = self.band_set
        colours = list(map(_colour_key, ours.common_names, ours.names))
        theirs = [_colour_key(band.common_name, band.name) for band in bands]
        for wanted, other in (("nir08", "nir"), ("nir", "nir08")):  # Landsat's one is called either.
            if wanted in colours and wanted not in theirs and other not in colours:
                theirs = [wanted if colour == other else colour for colour in theirs]
        by_colour = _by_key(self.used, colours, theirs)
        found = (
            by_colour
            or _by_key(self.used, list(map(name_key, ours.names)), [name_key(band.name) for band in bands])
            or self._by_wavelength(bands)
            or self._by_position(bands, scene)
        )
        for index, place in zip(self.used, found, strict=True):
            if difference := self._difference(index, bands[place], bool(by_colour)):
                raise InputError(f"{scene}: band {place + 1} {difference}")
        return found

    def _by_wavelength(self, bands: Sequence[Band]) -> tuple[int, ...] | None:
        """Only where the positions differ, since overlapping spectrometers may repeat a wavelength."""
        ours = np.array([self.band_set.wavelengths[index] or np.nan for index in self.used])
        theirs = np.array([band.wavelength or np.inf for band in bands])
        if (
            len(bands) == len(self.band_set.names)
            and not (abs(theirs[list(self.used)] - ours) > WAVELENGTH_TOLERANCE).any()
        ):
            return None
        found = [int(abs(theirs - wavelength).argmin()) for wavelength in ours]
        is_matched = len(set(found)) == len(found) and (abs(theirs[found] - ours) <= WAVELENGTH_TOLERANCE).all()
        return tuple(found) if is_matched else None

    def _by_position(self, bands: Sequence[Band], scene: str) -> tuple[int, ...]:
        names, owner = self.band_set.names, self.owner
        theirs = {key for band in bands for key in (name_key(band.name), band.common_name) if key}
        for index in self.used:
            name, colour = names[index], self.band_set.common_names[index]
            is_named = (colour and any(band.common_name for band in bands)) or (
                is_numbered(name) and any(is_numbered(band.name) for band in bands)
            )
            if is_named and not theirs & {name_key(name), colour}:
                raise LacksBandError(
                    f"{scene} has no band {f'{name} ({colour})' if colour else name}, which {owner} uses"
                )
        if len(bands) != len(names):
            raise InputError(f"{scene} has {len(bands)} bands, but {owner} has {len(names)}")
        for index in self.used:
            if (name := bands[index].name) and name != names[index] and name in names:
                where = names.index(name) + 1
                raise InputError(
                    f"{scene}: band {index + 1} has the name {name!r}, which {owner} gives to band {where}"
                )
        return self.used

    def _difference(self, index: int, band: Band, is_by_colour: bool) -> str | None:
        """Why a band cannot stand for our band at `index`."""
        wavelength, colour, level = (
            self.band_set.wavelengths[index],
            self.band_set.common_names[index],
            self.band_set.level,
        )
        if wavelength and band.wavelength:
            tolerance = _COLOUR_TOLERANCE * wavelength if is_by_colour else WAVELENGTH_TOLERANCE
            if abs(wavelength - band.wavelength) > tolerance:
                return f"has wavelength {band.wavelength:g} nm, but {self.owner} has {wavelength:g} nm"
        if level and band.level and level != band.level:
            return f"is of the {band.level}, but {self.owner} of the {level}: keep to one level"
        if colour and band.common_name and colour != band.common_name and not is_by_colour:
            return f"is {band.common_name}, but {self.owner} has {colour} there"
        return None


def _colour_key(colour: str | None, name: str | None) -> str | None:
    """An index means the same for every sensor, as a colour does."""
    return colour or common_name(name) or (name_key(name) if role_of(name) == Role.INDEX else None)


def shared_colours(sensors: Sequence[Sequence[Band]]) -> tuple[str, ...]:
    """The common names of the default bands that every sensor has. None if that leaves too few to call them sisters."""
    colours = [[bands[index].common_name for index in default_bands(bands)] for bands in sensors]
    fewest = min(colours, key=len)
    shared = tuple(colour for colour in fewest if colour and all(bands_named(colour, bands) for bands in sensors))
    return shared if len(shared) >= _FEWEST_SHARED else ()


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


def numbered_like(scene: Scene, first: Scene) -> Scene:
    """A scene whose bands were chosen to match the first's, with each of them where the first has its own."""
    own = dict(zip(Match.of_opened(first).used, scene.chosen or (), strict=False))
    if all(ours == theirs for ours, theirs in own.items()) and len(scene.bands) == len(first.bands):
        return replace(scene, chosen=first.chosen)
    nothing, indexes = ConstantReader(scene.grid), range(len(first.bands))

    def renumbered(reader: Reader) -> Reader:
        return StackReader([(reader, own[n]) if n in own else (nothing, 0) for n in indexes], scene.grid)

    bands = tuple(scene.bands[own[n]] if n in own else Band("uint8") for n in indexes)
    gaps = renumbered(scene.gaps) if scene.gaps and len(scene.gaps.dtypes) > 1 else scene.gaps
    return replace(scene, bands=bands, reader=renumbered(scene.reader), gaps=gaps, chosen=candidate_bands([first]))


class Converted(Wrapping):
    """A scene's values as other bands would store them, but in floats, and with NaN for nodata."""

    def __init__(self, scene: Scene, like: Sequence[Band]) -> None:
        super().__init__(scene.reader)
        self._bands, self.dtypes = scene.bands, tuple(np.promote_types(each, np.float32).name for each in self.dtypes)
        ours, theirs = (
            Linear.of([b.scale or 1 for b in each], [b.offset or 0 for b in each]) for each in (scene.bands, like)
        )
        self._change = ours.then_undo(theirs)

    @classmethod
    def scene(cls, scene: Scene, like: Sequence[Band]) -> Scene:
        reader = cls(scene, like)
        bands = tuple(replace(band, dtype=dtype, nodata=None) for band, dtype in zip(like, reader.dtypes, strict=True))
        return replace(scene, bands=bands, reader=reader)

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        for band, stored, plane in zip(window.bands, self.source.fetch(window, handles), out, strict=True):
            with np.errstate(all="ignore"):  # Nodata may overflow.
                plane[:] = stored * self._change.gains[band] + self._change.shifts[band]
            plane[is_missing(stored, self._bands[band])] = np.nan

    def memory(self) -> Need:
        return self.source.memory() + Reader.memory(self)
