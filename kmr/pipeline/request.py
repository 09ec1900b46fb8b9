"""Options together with the files that they name, read once however many scenes follow."""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from kmr.engine.memory import PROGRAM
from kmr.errors import InputError, UsageError, require_extra
from kmr.files import names
from kmr.model.model import Model
from kmr.options import MAX_SPATIAL_CLASSES, SPATIAL_COMPONENTS, Options, Resources
from kmr.outputs.catalogue import wanted_outputs
from kmr.outputs.map_formats import MapFormat
from kmr.parsing import flag
from kmr.reference.centers import GivenCenters, read_centers
from kmr.scene.area import OutsideError
from kmr.scene.masks import MaskFile
from kmr.scene.matching import LacksBandError, Match, in_units_of, numbered_like, shared_colours
from kmr.scene.pixel_areas import PixelAreas
from kmr.scene.scene import Scene, candidate_bands
from kmr.scene.season import Season
from kmr.scene.view import View, make_scene
from kmr.sources.drivers.driver import Hints
from kmr.sources.opening import open_source
from kmr.sources.source import Raster
from kmr.sources.vectors.opening import open_vectors

if TYPE_CHECKING:
    from kmr.sources.vectors.vectors import Vectors

_USUAL_LABELS = 32


@dataclass(frozen=True)
class Request:
    options: Options
    resources: Resources
    model: Model | None = None
    centers: GivenCenters | None = None
    masks: tuple[MaskFile, ...] = ()
    area: "Vectors | None" = None
    parcels: "Vectors | None" = None
    reference: "Vectors | Raster | None" = None
    overhead: int = 0
    """Bytes of the memory limit that another process takes, as a batch's parent does."""

    @classmethod
    def load(cls, options: Options, resources: Resources) -> "Request":
        _require_extras(options, resources)
        MapFormat.of(options).check()
        centers = None if options.centers is None else read_centers(options.centers)
        if centers and options.k not in (None, len(centers.values)):
            raise UsageError(f"-k is {options.k}, but {centers.name} holds {len(centers.values)} centers")
        wanted = len(centers.values) if centers else options.classes
        if options.method == "spatial" and wanted > MAX_SPATIAL_CLASSES:
            raise UsageError(f"--method spatial makes up to {MAX_SPATIAL_CLASSES} classes, not {wanted:,}")
        model = Model.load(options.model) if isinstance(options.model, str) else options.model
        if not isinstance(model, Model | None):
            raise UsageError(f"model takes a path or a Model, not {type(model).__name__}")
        settled = model.season.period if model and model.season else "all"
        if model and options.period not in (None, settled):
            raise UsageError(f"--model has already settled --period {settled}: drop one of them")
        area = None if options.aoi is None else open_vectors(options.aoi, "--aoi", resources, PROGRAM)
        parcels = None
        if options.parcels is not None:
            from kmr.reference.truth import choose_field

            parcels = open_vectors(options.parcels, "--parcels", resources, PROGRAM, keeps_features=True)
            if options.parcel_field is not None:
                options = replace(
                    options, field=choose_field(options.field, parcels.attributes.column_names, parcels.name)
                )
        reference = None
        if options.reference is not None:
            from kmr.reference.truth import open_reference

            reference = open_reference(options.reference, options.field, resources, PROGRAM)
        return cls(options, resources, model, centers, tuple(map(MaskFile.of, options.mask)), area, parcels, reference)

    @property
    def classes(self) -> int:
        if self.reference:  # A guess, for the memory budget.
            return min(MAX_SPATIAL_CLASSES, len(getattr(self.reference, "values", range(_USUAL_LABELS))))
        return self.model.k if self.model else len(self.centers.values) if self.centers else self.options.classes

    @property
    def components(self) -> int:
        """How many the spatial method smooths, at most. 0 for the paper's."""
        if self.model:
            return len(rule.smoothing.projection.axes) if (rule := self.model.classifier.spatial) else 0
        return (self.options.mnf or SPATIAL_COMPONENTS) if self.options.method == "spatial" else 0

    @property
    def shared_inputs(self) -> list[str]:
        """The files of the masks, the area, the parcels and the reference that all scenes use."""
        sources = [*self.masks, self.area, self.parcels, self.reference]
        return [file for source in sources if source is not None for file in source.files]

    @property
    def files(self) -> list[str]:
        return [
            value for value in (self.options.model, self.options.centers) if isinstance(value, str)
        ] + self.shared_inputs

    def with_outputs(self, further: Iterable[str]) -> "Request":
        """The same request, with these further outputs too."""
        added: dict[str, Any] = dict.fromkeys(further, True)
        options = replace(self.options, **added) if added else self.options
        _require_extras(options, self.resources)
        return replace(self, options=options)

    def describe(self, given: Any) -> Scene:
        """A scene as this request sees it. What its metadata shows to be wrong is refused before any pixel is read."""
        model = self.model
        match = Match(model.band_set, model.classifier.features.bands, "the model") if model else None
        try:
            scene = self._open(given, match, model.season if model else None)
        except InputError as error:
            if model and model.season and not self.options.series and type(error) in (InputError, LacksBandError):
                raise InputError(f"{error}. The model is of a season, so it needs --series") from error
            raise
        bands = candidate_bands([scene])
        self.min_pixels(scene)
        for source in filter(None, (self.parcels, self.reference)):
            scene = replace(scene, origin=scene.origin.standing_on(*source.files))
        if not model:
            return scene
        for ours, theirs in zip(model.classifier.features.bands, bands, strict=True):
            if scene.bands[theirs].good is False and ours not in model.band_set.bad:
                raise InputError(
                    f"{scene.name}: band {theirs + 1} has a mark in the bad-band list, but the model uses it"
                )
        if model.is_physical and scene.bands[bands[0]].scale is None:  # An array is in the units of the centers.
            scene = replace(scene, bands=tuple(replace(band, scale=1.0, offset=0.0) for band in scene.bands))
        return in_units_of(scene, bands, model.physical)

    def _describe_like(self, given: Any, first: Scene) -> Scene:
        """A further scene of a fit, with its bands numbered and its values scaled as the first scene's are."""
        match = Match.of(first)
        return in_units_of(
            numbered_like(self._open(given, match, first.season), first),
            match.used,
            match.band_set.physical(match.used),
        )

    def describe_together(self, givens: Sequence[Any]) -> list[Scene]:
        """The scenes of a fit, less those outside the area. Of sister sensors, it takes the colours that all have."""
        scenes: list[Scene] = []
        for count, given in enumerate(givens, 1):
            try:
                scenes.append(self._describe_like(given, scenes[0]) if scenes else self.describe(given))
            except OutsideError:
                if not scenes and count == len(givens):
                    raise
            except LacksBandError:
                shared = () if self.options.bands else shared_colours([scenes[0].bands, self.describe(given).bands])
                if not shared:
                    raise
                return replace(self, options=replace(self.options, bands=shared)).describe_together(givens)
        return scenes

    def min_pixels(self, scene: Scene) -> int:
        """`--min-size` for this scene. An area is divided by that of its middle pixel."""
        size, where = self.options.min_size, scene.grid.georeference
        if isinstance(size, int):
            return size
        if where.transform is None or not where.crs:
            raise InputError(f"{scene.name} has no CRS and geotransform, so give --min-size in pixels")
        pixel = PixelAreas.of(scene.grid).middle
        return max(1, math.ceil(min(float(size.removesuffix("m2")) / pixel * (1 - 1e-9), 2**40)))

    def record(self) -> dict[str, Any]:
        """The options as JSON, equal for two runs exactly if they ask for the same outputs."""
        options, masks = self.options, [mask.record() for mask in self.masks]
        record = {entry.name: getattr(options, entry.name) for entry in fields(options) if entry.name != "max_reject"}
        return record | {
            "k": options.k if options.k == "auto" or self.reference else self.classes,
            **{name: list(value) for name, value in record.items() if isinstance(value, tuple)},
            "co": dict(options.co),
            "model": self.model and f"sha256:{self.model.digest()}",
            "centers": self.centers and f"sha256:{hashlib.sha256(self.centers.values.tobytes()).hexdigest()}",
            "mask": masks[0] if len(masks) == 1 else masks or None,
            "aoi": _recorded(options.aoi, self.area),
            "reference": _recorded(options.reference, None) or (self.reference and self.reference.name),
            "parcels": _recorded(options.parcels, self.parcels),
        }

    def _open(self, given: Any, match: Match | None, season: Season | None) -> Scene:
        """`given` is one location, or a list of them."""
        scene, locations = self._make_scene(_listed(given), match, season), recorded_locations(given)
        return replace(scene, origin=scene.origin._replace(locations=(locations,))) if locations else scene

    def _make_scene(self, listed: list[Any], match: Match | None, season: Season | None) -> Scene:
        options = self.options
        if not listed:
            raise InputError("the stack has no files")
        if self.model and self.model.nodata is not None and options.nodata is None:
            options = replace(options, nodata=self.model.nodata)
        is_cropped = bool(options.bounds or self.area)
        hints = Hints(options.axes, options.ortho or is_cropped or bool(options.res) or options.mosaic, is_cropped)
        if not options.series:
            sources = [open_source(each, hints) for each in listed]
            return make_scene(sources, View(options, self.masks, self.area, match))
        from kmr.pipeline.observations import open_series
        from kmr.scene.series import make_series

        if match and not season:  # The model is of one date, so it takes one composite.
            options = replace(options, period="all")
        elif season and not self.model:  # A further series of a fit may be of another year.
            options = replace(options, start=None, end=None)
        origin, dates = open_series(listed, hints._replace(ortho=True), self.files, options.mask)
        return make_series(origin, dates, View(options, self.masks, self.area, match), season)


def recorded_locations(given: Any) -> list[str] | None:
    """A scene's, as they open from any working folder but without credentials. None if any is an object."""
    if not all(isinstance(each, str | os.PathLike) for each in _listed(given)):
        return None
    return [names.identity(os.fspath(each)) for each in _listed(given)]


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _recorded(given: Any, found: "Vectors | None") -> str | None:
    return names.real(given) if isinstance(given, str) else found.digest() if found else None


def _require_extras(options: Options, resources: Resources) -> None:
    if options.reference is not None:
        require_extra("learn", "--reference")
    if resources.scheduler:
        require_extra("dask", "--scheduler")
    for output in wanted_outputs(options):
        if output.extra and output.option:
            require_extra(output.extra, flag(output.option))
