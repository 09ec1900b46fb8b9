"""Open scenes as blocks whose valid pixels are marked, on this machine or on a Dask cluster."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from kmr.engine.blocks import ArraySource, Blocks, Monitor, Source, Threads, cut
from kmr.engine.store import SpillingStore
from kmr.errors import InputError, UsageError
from kmr.files.gdal import block_cache, gdal_session
from kmr.inputs.readers.gdal import Handles
from kmr.inputs.scene import Scene
from kmr.inputs.selection import Selection, candidate_bands, select
from kmr.inputs.source import SceneSource, nonzero_pixels, read_rows
from kmr.pipeline.budget import Budget, plan_budget
from kmr.pipeline.request import Request

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, and the blocks done and in all."""
_MOST_MAPPED_SCENES = 100


@dataclass(frozen=True)
class Job:
    scenes: Sequence[Scene]
    request: Request
    budget: Budget
    store: SpillingStore
    blocks: Blocks
    selection: Selection
    storage: str
    """Where the pixels are: `memory`, `streamed`, `scratch` or `cluster`."""

    @property
    def valid_pixels(self) -> int:
        return sum(self.selection.valid)

    @property
    def notes(self) -> list[str]:
        return [note for scene in self.scenes for note in scene.notes] + self.selection.notes

    def require_pixels(self) -> None:
        if not self.valid_pixels:
            reasons = "; ".join(self.selection.notes)
            raise InputError(f"{self.scenes[0].name} has no valid pixel ({reasons}): see --nodata, --bands and --mask")


@contextlib.contextmanager
def open_job(scenes: Sequence[Scene], request: Request, progress: Progress | None = None) -> Iterator[Job]:
    for scene in scenes:
        request.check(scene)
    budget, monitor = plan_budget(scenes, request), Monitor(progress)
    bands = candidate_bands(scenes, request.bands)
    with contextlib.ExitStack() as stack:
        stack.enter_context(gdal_session(f"cannot read {scenes[0].name}"))
        stack.enter_context(block_cache.set_to(budget.gdal_cache))
        store = stack.enter_context(
            contextlib.closing(SpillingStore(budget.limit, budget.room, budget.reserve, budget.for_more_threads))
        )
        handles = stack.enter_context(contextlib.closing(Handles()))
        threads = stack.enter_context(contextlib.closing(Threads(budget.threads)))
        with monitor.stage("read"):
            if address := request.resources.scheduler:
                from kmr.engine.dask_blocks import DaskBlocks
                from kmr.engine.dask_client import connect

                if not all(scene.rasters and not any(r.dataset for r in scene.rasters) for scene in scenes):
                    raise UsageError("a cluster's workers read the scene themselves, so give it as a path")
                client = stack.enter_context(connect(address))
                blocks: Blocks = DaskBlocks(client, scenes, bands, request.mask, threads, monitor)
                storage = "cluster"
            else:
                sources = [_source(scene, bands, request.mask, handles) for scene in scenes]
                storage = "memory"
                for source in sources:
                    if isinstance(source, SceneSource):
                        source.load(store, threads, monitor, may_map=len(scenes) <= _MOST_MAPPED_SCENES)
                        storage = source.storage
                blocks = Blocks(cut(zip(sources, (s.shape for s in scenes), strict=True), store), threads, monitor)
        with monitor.stage("mask"):
            selection = select(blocks, scenes, request.bands, request.nodata)
        yield Job(scenes, request, budget, store, blocks, selection, storage)


def _source(scene: Scene, bands: tuple[int, ...], mask: Scene | None, handles: Handles) -> Source:
    if scene.array is None:
        return SceneSource(scene, bands, mask, handles, range(scene.rows))
    return ArraySource(scene.array, nonzero_pixels(mask, read_rows(mask, handles, 0, scene.rows)) if mask else None)
