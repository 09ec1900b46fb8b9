"""kmr's own process, and the children that it talks to over pipes."""

import contextlib
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any

from kmr.platform.system import IGNORED_BY_CHILDREN

_START = "import sys; sys.path[:] = sys.argv[1:]; from {0} import serve; serve()"


def start_child(module: str, environment: Mapping[str, str], folder: str | None = None) -> subprocess.Popen:
    """A new interpreter that runs the module's `serve`. It is no fork, which can hang once GDAL has started."""
    command = [sys.executable, "-c", _START.format(module), *map(os.path.abspath, sys.path)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, cwd=folder)


def send(pipe: Any, message: Any) -> None:
    """If the other side has gone, the next read tells of it."""
    with contextlib.suppress(OSError):
        pickle.dump(message, pipe)
        pipe.flush()


def stop_children(*children: subprocess.Popen) -> None:
    """They get a KeyboardInterrupt. On Windows they end at once, so they must be safe to kill."""
    for child in children:
        child.terminate()
    for child in children:
        child.wait()
        for pipe in filter(None, (child.stdin, child.stdout)):
            with contextlib.suppress(OSError):
                pipe.close()


def how_it_ended(child: subprocess.Popen) -> str:
    code = child.wait()
    return f"was killed ({signal.strsignal(-code)})" if code < 0 else f"ended with status {code}"


def listen_to_parent() -> tuple[queue.SimpleQueue, Callable[[Any], None]]:
    """In a child: the queue of its parent's messages, and a function that replies. It ends when its parent does."""
    # Libraries must not print into the replies. On Windows, loading one would hang while a thread reads stdin.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "r+") as nowhere:
        os.dup2(nowhere.fileno(), 0)
        os.dup2((sys.stderr or nowhere).fileno(), 1)
    for number in IGNORED_BY_CHILDREN:
        signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    inbox: queue.SimpleQueue = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                inbox.put(pickle.load(requests))
        finally:
            os._exit(1)  # An orphan would hold its scene against the next run.

    threading.Thread(target=listen, daemon=True).start()
    return inbox, lambda message: send(replies, message)


def take_interruptibly(items: queue.SimpleQueue) -> Any:
    """The next item, however long it takes. On Windows, Ctrl-C does not end a wait that has no time limit."""
    while True:
        with contextlib.suppress(queue.Empty):
            return items.get(timeout=0.2)
