"""Reach a Dask cluster, see that it can run kmr, and wait for its results."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from typing import Any

import distributed
from distributed import Client, KilledWorker
from distributed.client import FutureCancelledError
from distributed.comm import CommClosedError
from distributed.versions import VersionMismatchWarning

from kmr.errors import KmrError
from kmr.platform.host import SharedSetting, ignoring_warnings
from kmr.version import __version__

CONNECT_SECONDS = 5
WORKER_SECONDS = 120
"""How long a cluster may have no worker, as while they wait in a queue."""
_logger = logging.getLogger("distributed")
_log_level = SharedSetting(lambda: _logger.level, _logger.setLevel)


class ClosedByHand(Client):
    """Dask's client closes again when it is collected. If another is starting just then, both wait for one lock."""

    def __del__(self) -> None:
        pass


@contextlib.contextmanager
def connect(address: str) -> Iterator[Any]:
    """Dask's warnings, as of a large graph, are about choices that are kmr's and not the user's."""
    with _log_level.set_to(logging.CRITICAL), ignoring_warnings(UserWarning), ignoring_warnings(VersionMismatchWarning):
        try:
            with _client(address) as client:
                _require_same_versions(client, address)
                # An adaptive cluster starts its first worker only once it has a task.
                next(finished(client, [client.submit(int, pure=False)]))
                _require_same_versions(client, address)
                yield client
        except (KilledWorker, FutureCancelledError, CommClosedError) as error:
            raise KmrError(f"the Dask cluster at {address} failed: {str(error).splitlines()[0]}") from error


def _client(address: str) -> Any:
    try:
        return ClosedByHand(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        if address.startswith("tls://") and not distributed.Security().tls_ca_file:
            raise KmrError(
                f"{address} needs TLS settings: give Dask distributed.comm.tls.ca-file, client.cert and client.key"
            ) from error
        raise KmrError(f"cannot reach a Dask scheduler at {address}: {error}") from error


def _require_same_versions(client: Any, address: str) -> None:
    """Tasks travel as pickles, which other versions misread in ways that say nothing of the cause."""
    versions = client.get_versions()
    ours = {"distributed": distributed.__version__, "python": "{}.{}".format(*sys.version_info)}
    for member in (versions["scheduler"], *versions["workers"].values()):
        packages = member.get("packages", {})
        theirs = {name: str(packages.get(name) or version) for name, version in ours.items()}
        theirs["python"] = ".".join(theirs["python"].split(".")[:2])
        for name in (name for name in ours if theirs[name] != ours[name]):
            raise KmrError(f"the Dask cluster at {address} runs {name} {theirs[name]}, but this is {ours[name]}")
    # The workers may lack kmr, so nothing of it can be sent to ask them.
    found = client.run(eval, "__import__('kmr').__version__", on_error="return").values()
    if any(version != __version__ for version in found if not isinstance(version, OSError)):
        raise KmrError(f"every worker of {address} needs kmr {__version__} installed")


def finished(client: Any, futures: list[Any]) -> Iterator[Any]:
    """Each task's result in order, letting go of it then. Does not wait for ever on a cluster without workers."""
    futures.reverse()
    last_seen = time.monotonic()
    while futures:
        try:
            futures[-1].exception(timeout=5)
            # Each fetch is a round trip, so it takes along all that is ready behind it.
            ready = [futures.pop()]
            while futures and futures[-1].status == "finished":
                ready.append(futures.pop())
        except TimeoutError:
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > WORKER_SECONDS:
                raise KmrError(f"the Dask cluster has had no worker for {WORKER_SECONDS} seconds") from None
        else:
            yield from client.gather(ready)
            last_seen = time.monotonic()
