"""What is recorded of a file, so that a later look can tell whether it has changed."""

import os
from collections.abc import Sequence
from typing import Any

from kmr.files import names
from kmr.files.access import VirtualFile
from kmr.files.remote import MissingError, forget

Stamp = dict[str, Any]


def stamp_file(file: str, with_checksum: bool = True) -> Stamp:
    """The size and time of a local file. For a remote one: its size, and what its server says of its version.

    A server that gives no ETag may miss a change, so a checksum of a few parts is then taken too.
    """
    if os.path.isdir(file):  # A Zarr store.
        parts = [os.stat(os.path.join(folder, name)) for folder, _, listed in os.walk(file) for name in listed]
        return {
            "path": file,
            "size": sum(p.st_size for p in parts),
            "mtime_ns": max((p.st_mtime_ns for p in parts), default=0),
        }
    if not names.is_remote(file):
        status = os.stat(file) if os.path.exists(file) else None
        return {"path": file, "size": status and status.st_size, "mtime_ns": status and status.st_mtime_ns}
    stamp: Stamp = {"path": names.shown(file), "query": names.query_digest(file), "size": None, "mtime_ns": None}
    try:
        with VirtualFile(file) as opened:
            stamp |= {"size": opened.size, "version": (version := opened.version())}
            if with_checksum and not (version or "").endswith('"'):
                stamp["checksum"] = opened.sample_checksum()
    except MissingError:
        pass
    return stamp


def are_unchanged(files: Sequence[str], stamps: Sequence[Stamp]) -> bool:
    """A quick look, during a run."""
    for file in filter(names.is_remote, files):
        forget(file)
    pairs = zip(files, stamps, strict=True)
    return all(stamp_file(file, with_checksum=False).items() <= stamp.items() for file, stamp in pairs)
