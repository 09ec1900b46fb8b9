"""The files of one scene: their names, the checks before the work, and the writing after it."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kmr.errors import UsageError
from kmr.files.documents import to_json
from kmr.files.gdal import compression_threads
from kmr.inputs.scene import Scene
from kmr.method.grow import Regions
from kmr.method.partition import label_dtype
from kmr.outputs.checks import check_of
from kmr.outputs.maps import MapFormat, MapTarget, rehearse
from kmr.outputs.model import Model
from kmr.outputs.publish import Publication, publishing
from kmr.pipeline.job import Job
from kmr.pipeline.request import Request
from kmr.pipeline.summary import stored_summary, summary_name

_MOST_POLYGON_BANDS = 990
"""SQLite allows 2,000 columns."""


@dataclass(frozen=True)
class Outputs:
    publication: Publication
    stem: str
    scene: Scene
    request: Request

    @property
    def format(self) -> MapFormat:
        return MapFormat(self.request.options.format, self.request.options.co)

    @property
    def maps(self) -> list[str]:
        return [self.format.files(f"{self.stem}_{kind}")[0] for kind in ("classes", "regions")]

    @property
    def extras(self) -> dict[str, str]:
        """The further outputs that were asked for."""
        names = {"table": "regions.csv", "polygons": "regions.gpkg", "preview": "preview.png"}
        return {kind: f"{self.stem}_{name}" for kind, name in names.items() if getattr(self.request.options, kind)}

    @property
    def model(self) -> str | None:
        """None if the model in use is already that file."""
        name, given = f"{self.stem}_model.json", self.request.options.model
        path = self.publication.folder / name
        return None if isinstance(given, str) and path.exists() and os.path.samefile(path, given) else name

    @property
    def planned(self) -> list[str]:
        maps = [name for kind in ("classes", "regions") for name in self.format.files(f"{self.stem}_{kind}")]
        return list(filter(None, [*maps, *self.extras.values(), self.model, summary_name(self.stem)]))

    def check(self) -> None:
        self.publication.check(self.planned)
        rehearse(self._target(1), self.publication.draft("rehearsal"))
        options = self.request.options
        if (
            options.polygons
            and options.band_stats
            and len(self.request.bands or self.scene.bands) > _MOST_POLYGON_BANDS
        ):
            raise UsageError(
                f"a GeoPackage has room for --band-stats of {_MOST_POLYGON_BANDS} bands: choose with --bands"
            )

    def write(self, job: Job, regions: Regions, model: Model, summary: dict[str, Any]) -> None:
        draft, stage, extras = self.publication.draft, job.blocks.monitor.stage, self.extras
        with stage("write"):
            dtypes = label_dtype(model.k), regions.dtype
            self._target(job.budget.threads).write(
                [draft(name) for name in self.maps], model.k, dtypes, regions.strips()
            )
            if self.model:
                draft(self.model).write_text(model.to_text())
        if "table" in extras or "polygons" in extras:
            from kmr.outputs.table import RegionTable

            with stage("table"):
                bands = job.selection.bands if self.request.options.band_stats else ()
                table = RegionTable(regions, self.scene, bands, job.store)
                summary["ground_units"] = table.ground.units
                if self.scene.georeference.transform is None:
                    summary["notes"].append("the scene has no geotransform, so regions are measured in pixels")
                if "table" in extras:
                    table.write_csv(draft(extras["table"]))
        if "polygons" in extras:
            from kmr.outputs.geopackage import write_polygons

            with stage("polygons"):
                write_polygons(draft(extras["polygons"]), table, self.request.options.connectivity, job.store)
        if "preview" in extras:
            from kmr.outputs.preview_figure import write_preview

            with stage("preview"):
                write_preview(draft(extras["preview"]), self.scene, regions, job.selection.bands, summary)

    def names(self) -> list[str]:
        return [*self.publication.drafted(), summary_name(self.stem)]

    def publish(self, summary: dict[str, Any]) -> None:
        name = summary_name(self.stem)
        if previous := stored_summary(self.publication.folder, self.stem):
            self.publication.succeed(previous["outputs"])
        for old, new in self.publication.set_aside(name).items():
            summary["notes"].append(f"{old} describes earlier maps, so it is now named {new}")
        summary["output_checks"] = {each: check_of(self.publication.draft(each)) for each in self.publication.drafted()}
        self.publication.draft(name).write_text(to_json(summary))
        self.publication.commit(name)

    def _target(self, threads: int) -> MapTarget:
        return MapTarget(
            self.format, (self.scene.rows, self.scene.cols), self.scene.georeference, compression_threads(threads)
        )


@contextlib.contextmanager
def open_outputs(
    folder: Path,
    scene: Scene,
    request: Request,
    overwrite: bool,
    stem: str | None = None,
    protected: Iterable[str] = (),
) -> Iterator[Outputs]:
    """Hold the scene's place in `folder` against other runs. `protected` files are spared as the scene's own are."""
    stem = stem or scene.stem
    with publishing(folder, stem, [*scene.files, *request.files, *protected], overwrite) as publication:
        yield Outputs(publication, stem, scene, request)
