"""Have kernels compiled by a child process, so that one source gives one build whoever asks for it.

Numba takes its settings from the environment when it is imported, and shares them with whatever else uses it. In a
process of its own it has kmr's, and its memory goes back to the job when it ends.
"""

import atexit
import os
import pickle
import subprocess

from kmr.errors import KmrError
from kmr.platform.processes import send, start_child, stop_children
from kmr.platform.system import on_fork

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
            assert _child.stdout
            send(_child.stdin, (module, name, signature, cpu))
            reply = pickle.load(_child.stdout)
        except EOFError:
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
    # From the root, since Numba would read a settings file in the working folder.
    return start_child("kmr.kernels.toolchain.serving", environment, "/")


@atexit.register
def _stop() -> None:
    global _child
    child, _child = _child, None
    if child:
        child.kill()
        stop_children(child)


def _disown() -> None:
    global _child
    if _child:
        _child.returncode = 0  # It is the parent's to use and to wait for.
    _child = None


on_fork(after_in_child=_disown)
