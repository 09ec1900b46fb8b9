"""Try again after a passing network fault, and name the fault that does not pass."""

import os
import re
import time
from collections.abc import Callable, Iterable
from typing import TypeVar

from kmr.errors import InputError
from kmr.files import names
from kmr.files.gdal import GDAL_ERRORS, complaints, gdal_settings, root_cause
from kmr.platform.libgdal import libgdal
from kmr.redaction import without_secrets

T = TypeVar("T")
PAUSES = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0)
"""Seconds before each further try."""
_SETTINGS = {
    "GDAL_DISABLE_READDIR_ON_OPEN": "YES",  # A listing that fails would hide the sidecars.
    "GDAL_HTTP_MAX_RETRY": "1",  # For the warning that comes with it, since GDAL says nothing of a failed read.
    "GDAL_HTTP_RETRY_DELAY": "0.05",
    "GDAL_HTTP_CONNECTTIMEOUT": "30",
    "GDAL_HTTP_LOW_SPEED_LIMIT": "1",  # With the next: give up on a server that has stalled for a minute.
    "GDAL_HTTP_LOW_SPEED_TIME": "60",
}
_STATUS = re.compile(r"(?:response[ _]code|error code)(?: on \S+)?[:=] ?(\d+)")
_SHORT_METADATA = re.compile(r"IO error during reading|Cannot read offset/size")
_ABSENT = {400, 401, 403, 404, 405, 410}
"""Object stores answer 403 for a missing file too, and 400 or 403 for one that a signature does not cover."""
_process = os.getpid()


class NetworkFault(Exception):
    """One try has failed."""


class MissingError(InputError):
    """There is no such file, or it is not ours to read."""


def with_retries(name: str, call: Callable[[], T], others: Iterable[str] = ()) -> T:
    """The result of a call that reads `name`, from a try in which no request failed. Needs a GDAL session.

    `others` are any further files that the call may read.
    """
    if not names.is_remote(name):
        return call()
    _drop_inherited_connections()
    settings = {key: os.environ.get(key, value) for key, value in _SETTINGS.items()}
    for pause in (*PAUSES, None):
        with gdal_settings(settings), complaints() as heard:
            try:
                result = call()
                if not (fault := next(filter(_is_fault, heard), None)):
                    return result
            except (NetworkFault, *GDAL_ERRORS) as error:
                fault = root_cause(error)
        status = _status(fault) or _status(" ".join(heard))
        cause = f"the server answered HTTP {status}" if status >= 400 else without_secrets(fault, name)
        failure = f"cannot read {names.shown(name).removeprefix('/vsicurl/')}"
        if _status(fault) in _ABSENT:
            raise MissingError(f"{failure}: {cause}")
        for file in filter(names.is_remote, {name, *others}):
            forget(file)
        if pause is not None:
            time.sleep(pause)
    raise InputError(f"{failure} in {len(PAUSES) + 1} tries over the network: {cause}")


def forget(name: str) -> None:
    """GDAL keeps what a server said of a file and its sidecars, failures and short replies included."""
    path = names.split_query(names.outer_file(name))[0]
    libgdal().VSICurlPartialClearCache(os.fsencode(path if "?" in path else os.path.splitext(path)[0]))


def _is_fault(warning: str) -> bool:
    """Some failures only make GDAL warn, and then go on without a sidecar or a tag."""
    is_failed_request = _STATUS.search(warning) and "Retrying" not in warning and _status(warning) not in _ABSENT
    return bool(is_failed_request or _SHORT_METADATA.search(warning))


def _status(text: str) -> int:
    """The last HTTP status that GDAL's words give, or 0."""
    return int(([0, *_STATUS.findall(text)])[-1])


def _drop_inherited_connections() -> None:
    """After a fork, parent and child would each take replies meant for the other."""
    global _process
    if _process != os.getpid():
        _process = os.getpid()
        libgdal().VSICurlClearCache()
