"""The files of one scene: their names, the checks before the work, and the writing and publishing after it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from kmr.files.documents import to_json
from kmr.files.publish import Publication, publishing
from kmr.outputs.catalogue import wanted_outputs
from kmr.outputs.checks import check_of, may_hold_edits
from kmr.outputs.map_formats import MapFormat
from kmr.outputs.output import Segmentation
from kmr.outputs.summary import Summary, model_name, stored_summary, summary_name
from kmr.pipeline.request import Request
from kmr.scene.scene import Scene, candidate_bands


@dataclass(frozen=True)
class Destination:
    publication: Publication
    stem: str
    scene: Scene
    request: Request
    kind: str = "classes"
    """What its class map is called. A map of `change` has no model."""

    def _name(self, suffix: str) -> str:
        return self.stem + (suffix if suffix.endswith(".csv") else suffix.replace("classes", self.kind))

    @property
    def files(self) -> dict[str, Any]:
        """Where each part of a `Result` will be."""
        suffixes = dict(zip(("classes", "regions"), MapFormat.of(self.request.options).map_suffixes, strict=True))
        suffixes |= {"confidence": "_confidence.tif", "band_stats": "_regions.csv"}
        return {part: self.publication.folder.absolute() / self._name(suffix) for part, suffix in suffixes.items()}

    @property
    def planned(self) -> list[str]:
        """The names that will be written, sidecars aside."""
        options = self.request.options
        names = [self._name(suffix) for output in wanted_outputs(options) for suffix in output.suffixes(options)]
        return [*names, *filter(None, [self._model]), summary_name(self.stem)]

    def check(self) -> None:
        self.publication.check(self.planned)
        options, bands = self.request.options, len(candidate_bands([self.scene]))
        for output in wanted_outputs(options):
            output.check(self.scene, options, bands, self.publication.draft("rehearsal"))

    def write(self, result: Segmentation) -> None:
        """With no region, there is nothing for the further outputs to show, but parcels keep their rows."""
        always = (None, "table", "polygons") if result.parcels else (None,)
        for output in (
            each for each in wanted_outputs(result.options) if result.regions.count or each.option in always
        ):
            with result.regions.blocks.monitor.stage(output.stage):
                output.write(result, lambda suffix: self.publication.draft(self._name(suffix)))
        if self._model and result.model:
            self.publication.draft(self._model).write_bytes(result.model.to_bytes())

    def publish(self, summary: Summary) -> Summary:
        """Put all files in place, and return the summary that lists them."""
        name, drafted, folder = summary_name(self.stem), self.publication.drafted(), self.publication.folder
        previous, notes = stored_summary(folder, self.stem), list(summary.notes)
        self.publication.succeed(previous.outputs if previous else ())
        checks = (previous.output_checks if previous else None) or {}
        edited = self.publication.spare_edits(lambda own: may_hold_edits(folder / own, checks.get(own), folder / name))
        for old, new in self.publication.set_aside(name).items():
            cause = "was changed after kmr wrote it" if old in edited else "describes earlier maps"
            notes.append(f"{old} {cause}, so it is now named {new}")
        checks = {each: check_of(self.publication.draft(each)) for each in drafted}
        summary = replace(summary, notes=notes, outputs=[*drafted, name], output_checks=checks)
        self.publication.draft(name).write_bytes(to_json(summary.to_dict()).encode())
        self.publication.commit(name)
        return summary

    @property
    def _model(self) -> str | None:
        """None if there is none, or the model in use is already that file."""
        if self.kind == "change":
            return None
        name, given = model_name(self.stem), self.request.options.model
        path = self.publication.folder / name
        return None if isinstance(given, str) and path.exists() and os.path.samefile(path, given) else name


@contextlib.contextmanager
def open_destination(
    folder: Path,
    scene: Scene,
    request: Request,
    overwrite: bool,
    stem: str | None = None,
    protected: Iterable[str] = (),
    kind: str = "classes",
) -> Iterator[Destination]:
    """Hold the scene's place in `folder` against other runs. `protected` files are spared as the scene's own are."""
    stem = stem or scene.origin.stem
    with publishing(folder, stem, [*scene.files, *request.files, *protected], overwrite) as publication:
        yield Destination(publication, stem, scene, request, kind)
