"""The child process that `building` starts: it compiles kernels until it has been idle for a while."""

import contextlib
import os
import queue
import traceback

from kmr.platform.processes import listen_to_parent

_IDLE_SECONDS = 5


def serve() -> None:
    """A reply is object code, or the words of a failure."""
    inbox, reply = listen_to_parent()
    with contextlib.suppress(queue.Empty, KeyboardInterrupt):
        while request := inbox.get(timeout=_IDLE_SECONDS):
            try:
                from kmr.kernels.toolchain.compiler import compile_kernel

                reply(compile_kernel(*request))
            except Exception as error:
                reply("".join(traceback.format_exception_only(error)).strip())
    os._exit(0)
