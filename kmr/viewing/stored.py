"""A result on the disk, and the way back from it to the scenes that it was made of."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kmr.errors import InputError, UsageError, listed
from kmr.model.model import Model
from kmr.options import PIXEL_OPTIONS, Options, Resources
from kmr.outputs.pictures import picture_bands
from kmr.outputs.summary import Summary, damaged_summary, model_name, summary_name
from kmr.pipeline.map_reading import open_map
from kmr.pipeline.request import Request, recorded_locations
from kmr.scene.scene import Scene, candidate_bands
from kmr.sources.grid import Grid
from kmr.sources.readers.regrid import onto
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Raster

MOST_CLASSES = 1000
_CROPS, _MASKS = ("aoi", "bounds"), ("mask", "clouds", "cloud_buffer")


@dataclass(frozen=True)
class Stored:
    path: Path
    """Of its summary."""
    summary: Summary
    classes: Raster
    regions: Raster | None
    """Only if they are objects or parcels. Other regions are plain from the classes."""
    model: Model | None
    """None for a change."""
    scenes: list[Any] | None
    """Each as `Request.describe` takes it. A change has two. None if the summary does not say."""
    is_given: bool = False
    """Whether the user named them."""

    @classmethod
    def find(cls, given: Path) -> "Stored":
        path = _summary_in(given) if given.is_dir() else given
        if path.exists() and not path.name.endswith(summary_name("")):
            raise InputError(f"{path} is no result: give a {summary_name('STEM')} or the folder that holds one")
        summary = Summary.load(path)
        if summary.is_clouded:
            raise InputError(f"{summary.scene} is wholly clouded, so its result has no classes to view")
        if summary.k > MOST_CLASSES:
            raise InputError(f"a page takes up to {MOST_CLASSES:,} classes, not {summary.k:,}")
        options, model = summary.options, None
        if not summary.change:
            model = Model.load(path.with_name(model_name(path.name.removesuffix(summary_name("")))))
        try:
            if {summary.legend.classes, model.k if model else summary.k} != {summary.k}:
                raise ValueError("its classes are not those of its model")
        except (KeyError, TypeError, ValueError) as error:
            raise damaged_summary(path, error) from error
        regions = open_map(path, summary, "regions") if options.get("merge") or options.get("parcels") else None
        is_one_file = summary.stacked_files == 1 and not summary.series
        scenes = summary.locations or ([[summary.source]] if summary.source and is_one_file else None)
        return cls(
            path, summary, open_map(path, summary, "change" if summary.change else "classes"), regions, model, scenes
        )

    @property
    def stem(self) -> str:
        return self.path.name.removesuffix(summary_name(""))

    @property
    def files(self) -> list[str]:
        beside = (
            str(self.path.with_name(name)) for name in map(str, self.summary.outputs) if os.path.basename(name) == name
        )
        return [str(self.path), *self.classes.files, *beside]

    @property
    def locations(self) -> list[str] | None:
        """Of its scene, as a command may show them."""
        return self.scenes and (recorded_locations(self.scenes[0]) if self.is_given else self.scenes[0])

    def with_scene(self, scene: Any) -> "Stored":
        """With what the user gave in place of what the summary names."""
        if scene is None:
            return self
        if self.summary.change and not (isinstance(scene, list | tuple) and len(scene) == 2):
            raise UsageError("a change has two scenes: give --scene BEFORE --scene AFTER")
        return replace(self, scenes=list(scene) if self.summary.change else [scene], is_given=True)

    def open_scenes(self, rgb: Any, resources: Resources) -> tuple[list[Scene], list[str]]:
        """Each lies on the map's grid and has its `shown` bands. Also returns notes."""
        remedy = "--scene BEFORE --scene AFTER" if self.summary.change else "--scene"
        if not self.scenes:
            raise InputError(f"{self.path} does not say where its scene is: give it with {remedy}")
        request = self._request(rgb, resources)
        try:
            scenes = [request.describe(each) for each in self.scenes]
        except InputError as error:
            if self.is_given:
                raise
            raise InputError(f"the scene has moved or changed ({error}): give it with {remedy}") from error
        sizes = {stamp["path"]: stamp["size"] for stamp in self.summary.inputs}
        stamps = (stamp for each in scenes for stamp in each.origin.stamps)
        changed = [each["path"] for each in stamps if sizes.get(each["path"], each["size"]) != each["size"]]
        notes = (
            [f"{listed(changed, 3)} changed after the map was made, so the imagery may not match"] if changed else []
        )
        return [_on_grid(each, self.classes.grid, remedy) for each in scenes], notes

    def _request(self, rgb: Any, resources: Resources) -> Request:
        """As the run's, less what a picture can do without: files of areas and masks may have gone."""
        recorded = self.summary.options
        left_out = _CROPS if recorded.get("series") else (*_CROPS, *_MASKS)
        settings = {
            name: recorded[name] for name in PIXEL_OPTIONS if recorded.get(name) is not None and name not in left_out
        }
        if any(map(recorded.get, _CROPS)):  # Cropping had put a swath on the ground.
            settings["ortho"] = True
        if not recorded.get("series"):
            settings["clouds"] = "keep"
        if self.model and recorded.get("model"):
            settings["model"] = self.model
        request = Request.load(Options(**settings), resources)
        # Only now, or the preview's extra would be asked for.
        return replace(request, options=replace(request.options, preview=True, rgb=rgb or recorded.get("rgb")))


def _summary_in(folder: Path) -> Path:
    found = sorted(path for path in folder.glob("*" + summary_name("")) if not path.name.startswith("._"))
    if not found:
        raise InputError(f"{folder} holds no result: make one with kmr segment")
    if len(found) > 1:
        raise UsageError(
            f"{folder} holds {len(found):,} results: name one of {listed([each.name for each in found], 5)}"
        )
    return found[0]


def _on_grid(scene: Scene, grid: Grid, remedy: str) -> Scene:
    if scene.grid.difference(grid):
        is_placed = None not in (scene.grid.georeference.transform, grid.georeference.transform)
        rows, cols = grid.window_of(scene.grid) if is_placed else (range(0), range(0))
        covered = len(range(max(0, rows.start), min(grid.rows, rows.stop)))
        covered *= len(range(max(0, cols.start), min(grid.cols, cols.stop)))
        if covered < 0.9 * grid.size:
            raise InputError(f"{scene.name} does not cover the map: give the scene that it was made of with {remedy}")
    planes = StackReader([(scene.reader, band) for band in range(len(scene.bands))], scene.grid)
    shown = picture_bands(scene, candidate_bands([scene]))
    return replace(scene, reader=onto(planes, grid, [*scene.bands, scene.bands[0]]), shown=shown)
