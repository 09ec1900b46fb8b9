"""Open scenes as blocks whose valid pixels are marked, on this machine or on a Dask cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import cast

from kmr.engine.blocks import Block, Blocks, cut, row_ranges
from kmr.engine.memory import Budget, Need
from kmr.engine.monitor import Monitor, Progress
from kmr.engine.store import SpillingStore
from kmr.engine.threads import Threads
from kmr.errors import InputError, UsageError
from kmr.files.gdal import block_cache, gdal_session
from kmr.method.linear import Linear
from kmr.method.memory import preprocessing_need
from kmr.method.methods import BandFacts, Method, prepare_method
from kmr.method.preprocess import Features
from kmr.method.say import Say
from kmr.method.spectra import Spectra
from kmr.options import Options
from kmr.pipeline.budget import plan_budget
from kmr.pipeline.request import Request
from kmr.pipeline.roles import say_of
from kmr.scene.matching import BandSet
from kmr.scene.scene import Scene, candidate_bands
from kmr.sources.bands import Role
from kmr.validity.pixels import SceneLoader, SceneSource
from kmr.validity.selection import Selection, select

_WITHOUT_SHADE = Role.ELEVATION, Role.THERMAL
_MOST_MAPPED_SCENES = 100
"""Each holds a file descriptor."""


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
    def stored(self) -> Spectra:
        """The valid pixels in the used bands, before any preprocessing."""
        return Spectra(self.blocks, Features.plain(self.selection.bands), self.selection.valid)

    @property
    def notes(self) -> list[str]:
        return [*dict.fromkeys(note for scene in self.scenes for note in scene.origin.notes), *self.selection.notes]

    @property
    def physical(self) -> Linear | None:
        """From the first scene's stored values in the used bands to physical ones, if it can say."""
        return BandSet.of(self.scenes[0]).physical(self.selection.bands)

    @property
    def say(self) -> Say | None:
        return say_of(self.scenes[0], self.selection.bands, self.request.options)

    def prepared(self, options: Options) -> Method:
        """The method that the options name, ready to classify these pixels."""
        scene = self.scenes[0]
        is_linear = tuple(scene.bands[band].role in _WITHOUT_SHADE for band in self.selection.bands)
        return prepare_method(self.stored, options, self.physical, self.say, BandFacts(scene.has_periods, is_linear))

    @property
    def reporting(self) -> Linear:
        """From the values that the blocks give to those that are reported: stored ones, or a product's reflectances."""
        stored = self.conversion_of(scene := self.scenes[0]).inverse()
        return stored.then(physical) if scene.units != "stored" and (physical := self.physical) else stored

    def conversion_of(self, scene: Scene) -> Linear:
        """From a scene's stored values in the used bands to those that its blocks give."""
        return Linear.of(*zip(*(scene.conversions.get(band, (1, 0)) for band in self.selection.bands), strict=True))

    def converted(self, changes: Sequence[Linear], *notes: str) -> "Job":
        """With the values that the blocks give in the used bands changed further. Each scene has its own change."""
        self.store.require(
            self.budget.threads * preprocessing_need(self.scenes[0].shape).per_thread, "converting values"
        )
        scenes = list(self.scenes)
        for index, change in enumerate(changes):
            if not change.is_identity:
                whole = self.conversion_of(scenes[index]).then(change)
                by_band = dict(zip(self.selection.bands, zip(whole.gains, whole.shifts, strict=True), strict=True))
                scenes[index] = replace(scenes[index], conversions=by_band)
        scenes[0] = replace(scenes[0], origin=scenes[0].origin.noting(*notes))
        self.blocks.apply(_convert, each=(scene.conversions for scene in scenes for _ in row_ranges(scene.shape)))
        return replace(self, scenes=scenes)

    def of_scene(self, index: int) -> "Job":
        """The part that is one of its scenes. On a cluster, its blocks cannot be mapped over."""
        own = slice(self.blocks.scenes[index].start, self.blocks.scenes[index].stop)
        blocks = Blocks(self.blocks.blocks[own], self.blocks.threads, self.blocks.monitor)
        selection = replace(self.selection, valid=self.selection.valid[own])
        return replace(self, scenes=[self.scenes[index]], blocks=blocks, selection=selection)

    @property
    def is_clouded(self) -> bool:
        """Whether the scene is finished, though it has nothing to classify.

        Under a model, one that came with its clouds already blanked counts too. One that only lacks a band does not.
        """
        return not self.selection.with_data and bool(self.scenes[0].masks_clouds or self.request.model)

    def require_pixels(self) -> None:
        if not self.valid_pixels:
            reasons = "; ".join(self.selection.notes)
            raise InputError(f"{self.scenes[0].name} has no valid pixel ({reasons}): see --nodata, --bands and --mask")


def _convert(block: Block, conversions: dict[int, tuple[float, float]]) -> None:
    cast(SceneSource, block.source).conversions = conversions


@contextlib.contextmanager
def open_job(
    scenes: Sequence[Scene], request: Request, progress: Progress | None = None, further: Need | None = None
) -> Iterator[Job]:
    """`scenes` come from `request.describe`. `further` is the memory for what the caller does beyond a usual run."""
    budget, monitor, address = (
        plan_budget(scenes, request, further or Need()),
        Monitor(progress),
        request.resources.scheduler,
    )
    bands, may_map = candidate_bands(scenes), len(scenes) <= _MOST_MAPPED_SCENES and not address
    loaders = [SceneLoader(scene, bands, may_map, is_on_worker=bool(address)) for scene in scenes]
    with contextlib.ExitStack() as stack:
        stack.enter_context(gdal_session(f"cannot read {scenes[0].name}"))
        stack.enter_context(block_cache.set_to(budget.gdal_cache))
        store = SpillingStore(budget.limit, budget.room, budget.reserve, budget.for_more_threads)
        stack.enter_context(contextlib.closing(store))
        threads = stack.enter_context(contextlib.closing(Threads(budget.threads)))
        with monitor.stage("read"):
            if address:
                sources, blocks = [], stack.enter_context(_on_cluster(address, loaders, threads, monitor))
            else:
                sources = [loader.load(range(loader.shape[1]), store, threads, monitor) for loader in loaders]
                blocks = Blocks(cut(zip(sources, (s.shape for s in scenes), strict=True), store), threads, monitor)
        with monitor.stage("mask"):
            selection = select(blocks, scenes, store.require)
        for source in sources:
            source.release_masks(store)
        yield Job(
            scenes, request, budget, store, blocks, selection, sources[-1].pixels.storage if sources else "cluster"
        )


@contextlib.contextmanager
def _on_cluster(address: str, loaders: Sequence[SceneLoader], threads: Threads, monitor: Monitor) -> Iterator[Blocks]:
    from kmr.engine.dask_blocks import DaskBlocks
    from kmr.engine.dask_client import connect

    if not all(loader.scene.origin.identity for loader in loaders):
        raise UsageError("a cluster's workers read the scene themselves, so give it as a path")
    with connect(address) as client:
        yield DaskBlocks(client, loaders, threads, monitor)
