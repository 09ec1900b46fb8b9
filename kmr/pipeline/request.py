"""Options together with the files that they name, read once however many scenes follow."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from typing import Any

from kmr.errors import UsageError, require_extra
from kmr.inputs.centers import GivenCenters, read_centers
from kmr.inputs.masks import nonzero_reader
from kmr.inputs.opening import describe_scene
from kmr.inputs.scene import Scene
from kmr.inputs.selection import candidate_bands
from kmr.options import Options, Resources
from kmr.outputs.catalogue import wanted_outputs
from kmr.outputs.map_formats import MapFormat
from kmr.outputs.model import Model
from kmr.parsing import flag


@dataclass(frozen=True)
class Request:
    options: Options
    resources: Resources
    model: Model | None
    centers: GivenCenters | None
    mask: Scene | None
    overhead: int = 0
    """Bytes of the memory limit that another process takes, as a batch's parent does."""

    @classmethod
    def load(cls, options: Options, resources: Resources) -> "Request":
        _require_extras(options, resources)
        MapFormat.of(options).check()
        centers = None if options.centers is None else read_centers(options.centers)
        if centers and options.k not in (None, len(centers.values)):
            raise UsageError(f"-k is {options.k}, but {centers.name} holds {len(centers.values)} centers")
        model = Model.load(options.model) if isinstance(options.model, str) else options.model
        if not isinstance(model, Model | None):
            raise UsageError(f"model takes a path or a Model, not {type(model).__name__}")
        mask = None if options.mask is None else describe_scene(options.mask, spectral=False)
        return cls(options, resources, model, centers, mask)

    @property
    def bands(self) -> tuple[int, ...] | None:
        """The bands, from 1, that override the band rules."""
        return self.model.bands if self.model else self.options.bands

    @property
    def nodata(self) -> float | str | None:
        return self.model.nodata if self.model and self.options.nodata is None else self.options.nodata

    @property
    def classes(self) -> int:
        return self.model.k if self.model else len(self.centers.values) if self.centers else self.options.classes

    @property
    def preprocesses(self) -> bool:
        """Whether the spectra that are clustered may differ from the stored values."""
        options = self.options
        return bool(options.standardize or options.blur_bands or options.distance == "angle" or self.model)

    @property
    def files(self) -> list[str]:
        named = [value for value in (self.options.model, self.options.centers) if isinstance(value, str)]
        return [*named, *(self.mask.files if self.mask else ())]

    def with_outputs(self, further: Iterable[str]) -> "Request":
        """The same request, with these further outputs too."""
        added: dict[str, Any] = dict.fromkeys(further, True)
        options = replace(self.options, **added) if added else self.options
        _require_extras(options, self.resources)
        return replace(self, options=options)

    def describe(self, source: Any) -> Scene:
        """A scene as this request sees it. What its metadata shows to be wrong is refused before any pixel is read."""
        scene = describe_scene(source)
        if self.model:
            self.model.band_set.require_match(scene, self.model.classifier.features.bands, "the model")
        candidate_bands([scene], self.bands)
        if self.mask:
            scene.require_same_grid(self.mask)
            scene = scene.with_mask(nonzero_reader(self.mask), self.mask)
        return scene

    def record(self) -> dict[str, Any]:
        """The options as JSON, equal for two runs exactly if they ask for the same outputs."""
        options = self.options
        record = {entry.name: getattr(options, entry.name) for entry in fields(options)}
        return record | {
            "k": "auto" if options.k == "auto" else self.classes,
            "bands": options.bands and list(options.bands),
            "co": dict(options.co),
            "model": self.model and f"sha256:{self.model.digest()}",
            "centers": self.centers and f"sha256:{hashlib.sha256(self.centers.values.tobytes()).hexdigest()}",
            "mask": self.mask and _identity(self.mask),
        }


def _require_extras(options: Options, resources: Resources) -> None:
    if resources.scheduler:
        require_extra("dask", "--scheduler")
    for output in wanted_outputs(options):
        if output.extra and output.option:
            require_extra(output.extra, flag(output.option))


def _identity(scene: Scene) -> str:
    if scene.files and os.path.exists(scene.files[0]):
        return os.path.realpath(scene.files[0])
    return scene.identity or scene.name
