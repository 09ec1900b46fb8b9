"""Run scenes in child processes, so that a crash in a native library costs one scene and no more.

A child starts once and takes scene after scene.
"""

import contextlib
import gc
import os
import pickle
import subprocess
from typing import Any

from kmr.batch import state
from kmr.batch.task import Settings, run_task
from kmr.errors import OutputError
from kmr.files.gdal import gdal_session
from kmr.files.publish import publishing, staging_folder
from kmr.finding.discovery import Found
from kmr.platform.limits import OWN_PROCESS
from kmr.platform.processes import how_it_ended, listen_to_parent, send, start_child, stop_children

_pools: dict[str, "_ChildPool"] = {}


class _ChildPool:
    def __init__(self) -> None:
        self.idle: list[subprocess.Popen] = []
        self.all: list[subprocess.Popen] = []

    def take(self, settings: Settings) -> Any:
        with contextlib.suppress(IndexError):
            while (child := self.idle.pop()).poll() is not None:
                pass
            return child
        child = start_child(__name__, os.environ | OWN_PROCESS)
        self.all.append(child)
        send(child.stdin, settings)
        return child


def run_in_child(pool_name: str, settings: Settings, found: Found) -> state.Status | None:
    """`run_task`, in an idle child of that pool. A pool has one `settings`."""
    pool = _pools.setdefault(pool_name, _ChildPool())
    child = pool.take(settings)
    try:
        send(child.stdin, found)
        status = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        cause, plan = how_it_ended(child), settings.planner.plan(found)
        clear_leftovers(plan)
        return plan.report(state.FAILED, f"the process that was reading it {cause}")
    pool.idle.append(child)
    return status


def clear_leftovers(plan: state.Plan) -> None:
    if staging_folder(plan.folder, plan.stem).exists():
        with contextlib.suppress(OutputError), publishing(plan.folder, plan.stem):
            pass


def dismiss(pool_name: str) -> None:
    stop_children(*_pools.pop(pool_name, _ChildPool()).all)


def serve() -> None:
    """The child's side."""
    try:
        inbox, reply = listen_to_parent()
        settings = inbox.get()
        gc.freeze()
        gc.set_threshold(100_000)
        with gdal_session("cannot start GDAL"):
            while True:
                reply(run_task(settings, inbox.get()))
    except KeyboardInterrupt:
        os._exit(1)
