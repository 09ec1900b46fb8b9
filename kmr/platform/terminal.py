"""Set up the streams and signals of a process that is kmr's alone."""

import io
import os
import signal
import sys
from types import FrameType
from typing import NoReturn

from kmr.platform.system import STOP_SIGNAL


def take_over_process(quietens_libraries: bool) -> None:
    """libtiff and HDF5 print their own lines about failures that kmr then reports. Python keeps the real stderr."""
    if sys.stderr and quietens_libraries:
        sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has an encoding that lacks most letters.
        sys.stdout.reconfigure(errors="backslashreplace")
    signal.signal(STOP_SIGNAL, _interrupt)


def exit_status_of(stop: KeyboardInterrupt) -> int:
    return 128 + (stop.args[0] if stop.args else signal.SIGINT)


def _interrupt(number: int, frame: FrameType | None) -> NoReturn:
    raise KeyboardInterrupt(number)
