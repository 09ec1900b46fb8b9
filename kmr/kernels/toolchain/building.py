"""Have kernels compiled by a child process, so that one source gives one build whoever asks for it.

Numba takes its settings from the environment when it is imported, and shares them with whatever else uses it. In a
process of its own it has kmr's, and its memory goes back to the job when it ends.
"""

import atexit
import contextlib
import os
import pickle
import subprocess
import sys

from kmr.errors import KmrError

_START = "import sys; sys.path[:] = sys.argv[1:]; from kmr.kernels.toolchain.serving import serve; serve()"
_SETTINGS = {"NUMBA_OPT": "0", "OPENBLAS_NUM_THREADS": "1"}
"""Numba need not optimise, since `compiler` does."""
FEATURES_VARIABLE = "KMR_TARGET_FEATURES"
"""Tells the child what the CPU has, before it imports the kernels."""
_child: subprocess.Popen | None = None


def build(module: str, name: str, signature: tuple, cpu: tuple[str, str]) -> bytes:
    """The object code that `compiler.compile_kernel` gives. For one thread at a time."""
    global _child
    for _ in range(2):  # The child may have ended for lack of work.
        _child = _child or _start(cpu[1])
        try:
            assert _child.stdin and _child.stdout
            _child.stdin.write(pickle.dumps((module, name, signature, cpu)))
            _child.stdin.flush()
            reply = pickle.load(_child.stdout)
        except (EOFError, BrokenPipeError):
            _stop()
            continue
        except BaseException:
            _stop()  # Its late reply would be taken for the next kernel's.
            raise
        if isinstance(reply, str):
            raise KmrError(f"cannot compile the kernels: {reply}")
        return reply
    raise KmrError("cannot compile the kernels: the compiler's process died, perhaps for lack of memory")


def _start(features: str) -> subprocess.Popen:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("NUMBA_")}
    environment |= _SETTINGS | {FEATURES_VARIABLE: features}
    command = [sys.executable, "-c", _START, *map(os.path.abspath, sys.path)]
    # From the root, since Numba would read a settings file in the working folder.
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, cwd="/")


@atexit.register
def _stop() -> None:
    global _child
    child, _child = _child, None
    if child:
        child.kill()
        with contextlib.suppress(BrokenPipeError), child:
            pass


def _disown() -> None:
    global _child
    if _child:
        _child.returncode = 0  # It is the parent's to use and to wait for.
    _child = None


os.register_at_fork(after_in_child=_disown)
