"""The child process that `building` starts: it compiles kernels until it has been idle for a while."""

import contextlib
import os
import pickle
import select
import sys
import traceback

_IDLE_SECONDS = 5


def serve() -> None:
    """A reply is object code, or the words of a failure."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with contextlib.suppress(EOFError, BrokenPipeError, KeyboardInterrupt):
        while select.select([sys.stdin], [], [], _IDLE_SECONDS)[0]:
            request = pickle.load(sys.stdin.buffer)
            try:
                from kmr.kernels.toolchain.compiler import compile_kernel

                reply: bytes | str = compile_kernel(*request)
            except Exception as error:
                reply = "".join(traceback.format_exception_only(error)).strip()
            pickle.dump(reply, replies)
            replies.flush()
    os._exit(0)
