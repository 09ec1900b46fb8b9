"""Publish a set of files so that no crash leaves a partial file, or a mix of two runs that looks finished.

Files are written in a hidden folder beside their final place, under a lock that the kernel drops when its holder dies.
The file that marks the set as finished goes first when replacing, and comes last. In between, a journal names the
files of the set, so that the next run may clear up after a kill.
"""

import contextlib
import errno
import fcntl
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from kmr.errors import OutputError

_LOCK, _JOURNAL = "lock", "journal"
_SIDECARS = {
    ".tif": ("{name}.aux.xml", "{name}.ovr", "{name}.msk", "{name}.vat.dbf", "{stem}.aux"),
    ".img": ("{name}.aux.xml", "{name}.ovr", "{name}.msk", "{name}.hdr", "{name}.enp", "{stem}.sta"),
    ".png": ("{name}.aux.xml",),
    ".gpkg": ("{name}-wal", "{name}-shm", "{name}-journal"),
}


class BusyError(OutputError):
    """Another run is writing the same outputs."""


class Publication:
    """Write each file to `draft(name)`, then `commit`."""

    def __init__(self, folder: Path, staging: Path, inputs: Iterable[str]) -> None:
        self.folder, self._staging = folder, staging
        self._drafts = staging / os.urandom(4).hex()
        self._drafts.mkdir()
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._unfinished: list[str] = []
        with contextlib.suppress(FileNotFoundError):
            self._unfinished = json.loads((staging / _JOURNAL).read_text())

    def check(self, names: Iterable[str], overwrite: bool) -> None:
        """Refuse now what `commit` could not or must not replace."""
        for name in names:
            path = self.folder / name
            if len(os.fsencode(f"{name}.aux.xml")) > os.pathconf(self.folder, "PC_NAME_MAX"):
                raise OutputError(f"cannot write {path}: the name is too long")
            if not os.path.lexists(path):
                continue
            if _identity(path) in self._inputs:
                raise OutputError(f"{path} is an input of this run: choose another output with -o")
            if path.is_dir():
                raise OutputError(f"cannot write {path}: it is a folder")
            if not overwrite and name not in self._unfinished:
                raise OutputError(f"{path} exists: pass --overwrite to replace it")

    def draft(self, name: str) -> Path:
        return self._drafts / name

    def drafted(self) -> list[str]:
        return sorted(os.listdir(self._drafts))

    def commit(self, last: str, outdated: Iterable[str] = ()) -> None:
        """Move the drafts into place, `last` last. `outdated` names the files of the set that this one replaces."""
        new = [name for name in self.drafted() if name != last]
        owned = {os.path.basename(name) for name in (*new, *outdated, *self._unfinished)} - {last}
        if owned:
            journal = self._drafts / _JOURNAL
            journal.write_text(json.dumps(sorted(owned)))
            journal.replace(self._staging / _JOURNAL)
            (self.folder / last).unlink(missing_ok=True)
        for name in owned:
            stem, suffix = os.path.splitext(name)
            for stale in ("{name}", *_SIDECARS.get(suffix, ())):
                path = os.path.join(self.folder, stale.format(name=name, stem=stem))
                if os.path.lexists(path) and _identity(path) not in self._inputs and not os.path.isdir(path):
                    os.unlink(path)
        for name in (*new, last):
            os.replace(self._drafts / name, self.folder / name)
        (self._staging / _JOURNAL).unlink(missing_ok=True)


def staging_folder(folder: Path, stem: str) -> Path:
    return folder / f".kmr-{hashlib.sha256(os.fsencode(stem)).hexdigest()[:16]}"


@contextlib.contextmanager
def publishing(folder: Path, stem: str, inputs: Iterable[str] = ()) -> Iterator[Publication]:
    staging = staging_folder(folder, stem)
    with writing(folder), _locked(staging, folder / stem):
        _clear_drafts(staging)
        try:
            yield Publication(folder, staging, inputs)
        finally:
            _clear_drafts(staging)


@contextlib.contextmanager
def single_file(path: Path, overwrite: bool, inputs: Iterable[str] = ()) -> Iterator[Path]:
    """Check `path`, yield where to write it, and publish that."""
    with publishing(path.parent, path.name, inputs) as publication:
        publication.check([path.name], overwrite)
        yield publication.draft(path.name)
        publication.commit(path.name)


@contextlib.contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror or error
        raise OutputError(f"cannot write to {folder}: {cause}") from error


@contextlib.contextmanager
def _locked(staging: Path, subject: Path) -> Iterator[None]:
    path = staging / _LOCK
    staging.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with contextlib.suppress(FileExistsError):
            staging.mkdir()
        try:
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        except FileNotFoundError:  # The last holder has just removed the folder.
            continue
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise BusyError(f"another kmr run is writing {subject}") from None
            except OSError as error:
                # Some cluster file systems have no locks. Drafts are still private and renames atomic.
                if error.errno not in (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP):
                    raise
            if _identity(path) != _identity(descriptor):
                continue
            try:
                yield
            finally:
                path.unlink(missing_ok=True)
            return
        finally:
            os.close(descriptor)
            with contextlib.suppress(OSError):
                staging.rmdir()


def _clear_drafts(staging: Path) -> None:
    for entry in staging.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino
