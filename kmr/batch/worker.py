"""Run scenes in child processes, so that a crash in a native library costs one scene and no more.

A child starts once and takes scene after scene. It is a new interpreter, since a fork after GDAL has started can hang.
"""

import contextlib
import gc
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from typing import Any

from kmr.batch import state
from kmr.batch.task import Settings, run_task
from kmr.errors import OutputError
from kmr.files.gdal import gdal_session
from kmr.files.publish import publishing, staging_folder
from kmr.finding.discovery import Found
from kmr.platform.limits import OWN_PROCESS

_START = "import sys; sys.path[:] = sys.argv[1:]; from kmr.batch.worker import serve; serve()"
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
        command, environment = [sys.executable, "-c", _START, *sys.path], os.environ | OWN_PROCESS
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
        self.all.append(child)
        _send(child.stdin, settings)
        return child


def run_in_child(pool_name: str, settings: Settings, found: Found) -> state.Status | None:
    """`run_task`, in an idle child of that pool. A pool has one `settings`."""
    pool = _pools.setdefault(pool_name, _ChildPool())
    child = pool.take(settings)
    try:
        _send(child.stdin, found)
        status = pickle.load(child.stdout)
    except (EOFError, pickle.UnpicklingError):
        code, plan = child.wait(), settings.planner.plan(found)
        clear_leftovers(plan)
        cause = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"
        return plan.report(state.FAILED, f"the process that was reading it {cause}")
    pool.idle.append(child)
    return status


def clear_leftovers(plan: state.Plan) -> None:
    if staging_folder(plan.folder, plan.stem).exists():
        with contextlib.suppress(OutputError), publishing(plan.folder, plan.stem):
            pass


def dismiss(pool_name: str) -> None:
    children = _pools.pop(pool_name, _ChildPool()).all
    for child in children:
        child.terminate()
    for child in children:
        child.wait()
        for pipe in filter(None, (child.stdin, child.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


def _send(pipe: Any, message: Any) -> None:
    with contextlib.suppress(BrokenPipeError):  # The next read tells of it.
        pickle.dump(message, pipe)
        pipe.flush()


def serve() -> None:
    """The child's side."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides when to stop.
    signal.signal(signal.SIGIO, signal.SIG_IGN)  # Sent if a writer arrives while we hold a lease.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    inbox: queue.SimpleQueue = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(1)  # The parent is gone, and an orphan would hold its scene against the next run.

    try:
        threading.Thread(target=listen, daemon=True).start()
        settings = inbox.get()
        gc.freeze()
        gc.set_threshold(100_000)
        with gdal_session("cannot start GDAL"):
            while True:
                _send(replies, run_task(settings, inbox.get()))
    except KeyboardInterrupt:
        os._exit(128 + signal.SIGTERM)
