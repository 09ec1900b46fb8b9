"""Plan a batch, and spread what is pending over processes or a cluster."""

import contextlib
import os
import queue
import re
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

from kmr.batch import state
from kmr.batch.task import Settings
from kmr.batch.worker import clear_leftovers, dismiss, run_in_child
from kmr.engine.memory import MEGABYTE, megabytes
from kmr.errors import InputError, LimitError, OutputError, UsageError
from kmr.files import names
from kmr.files.publish import writing
from kmr.finding.discovery import Found, find_scenes, input_files
from kmr.finding.searching import read_list
from kmr.finding.series import find_series
from kmr.options import Resources, split_settings
from kmr.pipeline.budget import smallest_need
from kmr.pipeline.request import Request
from kmr.platform.limits import available_memory, available_threads
from kmr.platform.processes import take_interruptibly

_PARENT_BYTES = 90 * MEGABYTE
_SMALL_SCENE_BYTES = 40 * MEGABYTE


def parse_shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard takes I/N with I from 1 to N, not {text!r}: number the array's tasks from 1")
    return int(match[1]), int(match[2])


class Batch:
    """The scenes of this run, in `scenes`. Iterating does the work, and yields each status as it is known."""

    def __init__(
        self,
        inputs: Sequence[str],
        out_dir: str,
        *,
        list_file: str | None = None,
        recursive: bool = False,
        shard: str | None = None,
        stack: bool = False,
        dry_run: bool = False,
        overwrite: bool = False,
        **settings: Any,
    ) -> None:
        if not inputs and not list_file:
            raise UsageError("name the folders, files or globs to work on, or give --list")
        index, count = (1, 1) if shard is None else parse_shard(shard)
        request = Request.load(*split_settings(settings))
        if request.options.mosaic:
            raise UsageError("--mosaic makes one scene of all the files: use kmr segment")
        entries = [*inputs, *(read_list(list_file) if list_file else ())]
        if request.options.series:
            found = find_series(entries, recursive, request.files, out_dir, request.options.mask)
        else:
            found = find_scenes(entries, recursive, request.files, out_dir, stack, request.options.mask)
        self.scenes = [scene for scene in found if scene.shard(count) == index]
        protected = state.like_outputs([*input_files(found), *filter(None, [list_file])])
        planner = state.Planner(Path(out_dir), request.record(), overwrite, request.shared_inputs, protected)
        self._settings = Settings(request, planner, os.getcwd(), shares_machine=False)
        self._dry_run = dry_run

    def __iter__(self) -> Iterator[state.Status]:
        settings, out, pending = self._settings, self._settings.planner.out, []
        for found in self.scenes:
            if names.is_remote(names.absolute(found.path)) and not self._dry_run:
                pending.append(found)  # The children ask its server, side by side.
                continue
            plan = settings.planner.plan(found)
            if plan.status == state.PENDING and not self._dry_run:
                pending.append(found)
                continue
            if not self._dry_run:
                clear_leftovers(plan)
            yield plan.report()
        if pending:
            with writing(out):
                out.mkdir(parents=True, exist_ok=True)
            if not os.access(out, os.W_OK):
                raise OutputError(f"cannot write to {out}: Permission denied")
            yield from (_on_cluster if settings.request.resources.scheduler else _on_this_machine)(settings, pending)


def _on_this_machine(settings: Settings, scenes: list[Found]) -> Iterator[state.Status]:
    """Small scenes side by side, and then each large one with all threads and memory."""
    request = settings.request
    threads, memory = request.resources.threads or available_threads(), request.resources.memory or available_memory()
    smallest = smallest_need(request) + _SMALL_SCENE_BYTES
    if memory < _PARENT_BYTES + smallest:
        raise LimitError(f"a batch needs at least --memory {megabytes(_PARENT_BYTES + smallest)}")
    workers = min(threads, len(scenes), (memory - _PARENT_BYTES) // smallest)
    if workers > 1:
        share = Resources(threads=threads // workers, memory=(memory - _PARENT_BYTES) // workers)
        small, scenes = scenes, []
        shared = replace(settings, request=replace(request, resources=share), shares_machine=True)
        for found, status in _in_children(shared, small, workers):
            if status:
                yield status
            else:
                scenes.append(found)
    whole = replace(request, resources=Resources(threads=threads, memory=memory), overhead=_PARENT_BYTES)
    yield from (status for _, status in _in_children(replace(settings, request=whole), scenes, 1) if status)


def _in_children(settings: Settings, scenes: list[Found], workers: int) -> Iterator[tuple[Found, state.Status | None]]:
    pool, threads = uuid.uuid4().hex, ThreadPoolExecutor(workers)
    ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
    try:
        futures = {threads.submit(run_in_child, pool, settings, found): found for found in scenes}
        for future in futures:
            future.add_done_callback(ended.put)
        for _ in scenes:
            future = take_interruptibly(ended)
            yield futures[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        dismiss(pool)
        threads.shutdown()  # They clear up after children that were killed.


def _on_cluster(settings: Settings, scenes: list[Found]) -> Iterator[state.Status]:
    from kmr.engine.dask_client import connect, finished

    pool = uuid.uuid4().hex
    with connect(str(settings.request.resources.scheduler)) as client, contextlib.ExitStack() as stack:
        stack.callback(client.run, dismiss, pool, on_error="ignore")
        shared = client.submit(_same, settings, pure=False)
        futures = [client.submit(_on_worker, pool, shared, found, _seen_here(found), pure=False) for found in scenes]
        yield from finished(client, futures)


def _same(settings: Settings) -> Settings:
    """A task, so that the settings travel to each worker once and survive its loss."""
    return settings


def _seen_here(found: Found) -> list[str]:
    return [os.path.abspath(file) for file in found.files if os.path.exists(file)]


def _on_worker(pool: str, settings: Settings, found: Found, files: list[str]) -> state.Status | None:
    """Each of a worker's threads takes one scene, with its share of the worker's memory."""
    from distributed import get_worker

    from kmr.validity.pixels import require_visible

    try:
        require_visible(files)
    except InputError as error:
        return settings.planner.plan(found).report(state.FAILED, str(error))
    worker, asked = get_worker(), settings.request.resources
    memory = asked.memory or (worker.memory_manager.memory_limit or available_memory()) // worker.state.nthreads
    request = replace(settings.request, resources=Resources(threads=asked.threads or 1, memory=memory))
    return run_in_child(pool, replace(settings, request=request), found)
