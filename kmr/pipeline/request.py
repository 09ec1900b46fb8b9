"""Options together with the files that they name, read once however many scenes follow."""

import hashlib
import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from kmr.engine.memory import PROGRAM
from kmr.errors import InputError, UsageError, require_extra
from kmr.model.model import Model
from kmr.options import MAX_SPATIAL_CLASSES, SPATIAL_COMPONENTS, Options, Resources
from kmr.outputs.catalogue import wanted_outputs
from kmr.outputs.map_formats import MapFormat
from kmr.parsing import flag
from kmr.reference.centers import GivenCenters, read_centers
from kmr.scene.area import look_at
from kmr.scene.masks import Mask
from kmr.scene.matching import BandSet, in_units_of, numbered_like
from kmr.scene.picture import true_colour, wanted_bands
from kmr.scene.pixel_areas import PixelAreas
from kmr.scene.scene import Scene
from kmr.scene.stack import Choose
from kmr.sources import vectors
from kmr.sources.band_names import find_bands
from kmr.sources.bands import Band
from kmr.sources.opening import Opening, describe_scene
from kmr.sources.readers.regrid import onto
from kmr.validity.selection import candidate_bands

if TYPE_CHECKING:
    from kmr.sources.vectors.reading import Vectors


@dataclass(frozen=True)
class Request:
    options: Options
    resources: Resources
    model: Model | None = None
    centers: GivenCenters | None = None
    masks: tuple[Mask, ...] = ()
    area: "Vectors | None" = None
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
        area = None if options.aoi is None else vectors.read(options.aoi, "--aoi", resources, PROGRAM)
        return cls(options, resources, model, centers, tuple(map(Mask.of, options.mask)), area)

    @property
    def classes(self) -> int:
        return self.model.k if self.model else len(self.centers.values) if self.centers else self.options.classes

    @property
    def components(self) -> int:
        """How many the spatial method smooths, at most. 0 for the paper's."""
        if self.model:
            return len(rule.smoothing.projection.axes) if (rule := self.model.classifier.spatial) else 0
        return (self.options.mnf or SPATIAL_COMPONENTS) * (self.options.method == "spatial")

    @property
    def shared_inputs(self) -> list[str]:
        """The files of the masks and the area that all scenes use."""
        sources = [*(mask.shared for mask in self.masks), self.area]
        return [file for source in sources if source for file in source.files]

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

    def describe(self, source: Any) -> Scene:
        """A scene as this request sees it. What its metadata shows to be wrong is refused before any pixel is read."""
        scene = self._open(source, self._choose)
        bands = candidate_bands([scene])
        self.min_pixels(scene)
        if self.options.preview:
            scene = self._with_picture(scene, source)
        if not self.model:
            return scene
        for ours, theirs in zip(self.model.classifier.features.bands, bands, strict=True):
            if scene.bands[theirs].good is False and ours not in self.model.band_set.bad:
                raise InputError(
                    f"{scene.name}: band {theirs + 1} has a mark in the bad-band list, but the model uses it"
                )
        if self.model.is_reflectance and scene.bands[bands[0]].scale is None:  # An array is taken as reflectance.
            scene = replace(scene, bands=tuple(replace(band, scale=1.0, offset=0.0) for band in scene.bands))
        return in_units_of(scene, bands, self.model.physical)

    def describe_like(self, source: Any, first: Scene) -> Scene:
        """A further scene of a fit, with its bands numbered and its values scaled as the first scene's are."""
        band_set, used = BandSet.of(first), candidate_bands([first])
        scene = self._open(source, lambda bands, name: band_set.find(used, bands, name, first.name))
        return in_units_of(numbered_like(scene, scene.chosen or (), first, used), used, band_set.physical(used))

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
            "k": "auto" if options.k == "auto" else self.classes,
            "bands": options.bands and list(options.bands),
            "bounds": options.bounds and list(options.bounds),
            "levels": options.levels and list(options.levels),
            "rgb": options.rgb and list(options.rgb),
            "co": dict(options.co),
            "model": self.model and f"sha256:{self.model.digest()}",
            "centers": self.centers and f"sha256:{hashlib.sha256(self.centers.values.tobytes()).hexdigest()}",
            "mask": masks[0] if len(masks) == 1 else masks or None,
            "aoi": os.path.realpath(options.aoi) if isinstance(options.aoi, str) else self.area and self.area.digest(),
        }

    def _with_picture(self, scene: Scene, source: Any) -> Scene:
        """The bands that a preview shows need not be among those that are clustered."""
        wanted, good = self.options.rgb, [index for index, band in enumerate(scene.bands) if band.good is not False]
        shown = wanted_bands(wanted, scene.bands, scene.name) if wanted else true_colour(scene.bands, good)
        if not shown or not scene.product or set(shown) <= set(candidate_bands([scene])):
            return replace(scene, picture=(scene.reader, shown) if shown else None)
        try:  # A product opens only the files of the bands that are chosen.
            other = self._open(source, lambda bands, name: (*candidate_bands([scene]), *shown))
        except InputError:
            if wanted:
                raise
            return scene
        return replace(scene, picture=(onto(other.reader, scene.grid, other.bands), shown))

    def _choose(self, bands: Sequence[Band], name: str) -> tuple[int, ...] | None:
        if self.model:
            return self.model.band_set.find(self.model.classifier.features.bands, bands, name, "the model")
        return find_bands(self.options.bands, bands, name) if self.options.bands else None

    def _open(self, source: Any, choose: Choose) -> Scene:
        options, keeps_clouds = self.options, self.options.clouds == "keep"
        is_cropped = bool(options.bounds or self.area)
        ortho = options.ortho or is_cropped or bool(options.res) or options.mosaic
        whole = self._restated(
            describe_scene(source, Opening(choose, options.axes, keeps_clouds, ortho, is_cropped, options.mosaic))
        )
        if options.ortho and whole.grid.georeference.transform is None:
            raise InputError(f"{whole.name} has no lookup table (glt_x, glt_y and a geotransform), which --ortho needs")
        scene = look_at(whole, options.res, options.bounds, self.area)
        for mask in self.masks:
            scene = mask.applied_to(scene, whole.grid, keeps_clouds)
        return scene

    def _restated(self, scene: Scene) -> Scene:
        """With `--nodata`, `--scale` and `--offset` in place of what the scene says."""
        options = self.options
        nodata = self.model.nodata if self.model and options.nodata is None else options.nodata
        bands = scene.bands
        if nodata is not None:
            bands = tuple(replace(band, nodata=None if nodata == "none" else float(nodata)) for band in bands)
        if options.scale is not None:
            bands = tuple(replace(band, scale=options.scale, offset=band.offset or 0.0) for band in bands)
        if options.offset is not None:
            bands = tuple(replace(band, scale=band.scale or 1.0, offset=options.offset) for band in bands)
        return replace(scene, bands=bands, finds_fill=scene.finds_fill and nodata is None)


def _require_extras(options: Options, resources: Resources) -> None:
    if resources.scheduler:
        require_extra("dask", "--scheduler")
    for output in wanted_outputs(options):
        if output.extra and output.option:
            require_extra(output.extra, flag(output.option))
