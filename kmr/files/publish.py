"""Publish a set of files so that no crash leaves a partial file, or a mix of two runs that looks finished.

Files are written in a hidden folder beside their final place, under a lock that the kernel drops when its holder dies.
The file that marks the set as finished goes first when replacing, and comes last. In between, a journal names the
files of the set, so that the next run may clear up after a kill. Each of these steps is on the disk before the next
begins, so the order holds through a power failure too.
"""

import contextlib
import filecmp
import hashlib
import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from kmr.errors import OutputError
from kmr.files.standins import literal_folder
from kmr.platform.system import flush, is_too_long, locked, move, obstacle_to_replacing, remove

_LOCK, _JOURNAL = "lock", "journal"
_LOCK_TRIES = 1000
_STEM, _OTHER = "STEM", "FILE_"
"""Drafts go by these in place of the user's names, which a library might take for syntax."""
_SIDECARS = {
    ".tif": ("{name}.aux.xml", "{name}.ovr", "{name}.msk", "{name}.vat.dbf", "{stem}.aux"),
    ".img": ("{name}.aux.xml", "{name}.ovr", "{name}.msk", "{name}.hdr", "{name}.enp", "{stem}.sta"),
    ".png": ("{name}.aux.xml",),
    ".gpkg": ("{name}-wal", "{name}-shm", "{name}-journal"),
}


class BusyError(OutputError):
    """Another run is writing the same outputs."""


class Publication:
    """`check` the names, write each file to `draft(name)`, then `commit`."""

    def __init__(self, folder: Path, stem: str, drafts: Path, inputs: Iterable[str], overwrite: bool) -> None:
        self.folder, self._stem, self._drafts, self._overwrite = folder, stem, drafts, overwrite
        self._journal = staging_folder(folder, stem) / _JOURNAL
        self._inputs = {_identity(path) for path in inputs} - {None}
        self._earlier: set[str] = set()
        self._edited: list[str] = []
        with contextlib.suppress(FileNotFoundError, ValueError):
            self.succeed(json.loads(self._journal.read_text()))
        self._interrupted = set(self._earlier)

    def succeed(self, names: Iterable[str]) -> None:
        """These files are an earlier run's set. They may be remade, and must not stay beside the new set otherwise."""
        self._earlier |= {os.path.basename(name) for name in names}

    def check(self, names: Iterable[str]) -> None:
        """Refuse now what `commit` could not or must not replace."""
        for name in names:
            path = self.folder / name
            if is_too_long(self.folder / f"{name}.aux.xml"):
                raise OutputError(f"cannot write {path}: the name is too long")
            if not os.path.lexists(path):
                continue
            self._refuse_input(name)
            if path.is_dir():
                raise OutputError(f"cannot write {path}: it is a folder")
            if not self._overwrite and name not in self._earlier:
                raise OutputError(f"{path} exists: pass --overwrite to replace it")
            self._require_replaceable(name)

    def draft(self, name: str) -> Path:
        return self._drafts / (_STEM + name[len(self._stem) :] if name.startswith(self._stem) else _OTHER + name)

    def drafted(self) -> list[str]:
        return sorted(
            self._stem + name[len(_STEM) :] if name.startswith(_STEM) else name[len(_OTHER) :]
            for name in os.listdir(self._drafts)
        )

    def spare_edits(self, may_hold_edits: Callable[[str], bool]) -> list[str]:
        """Unless overwriting, have `commit` set aside the edited files that a draft would replace. Returns them."""
        replaced = () if self._overwrite else set(self.drafted()) - self._interrupted
        self._edited = [
            name
            for name in sorted(replaced)
            if os.path.isfile(self.folder / name)
            and may_hold_edits(name)
            and not filecmp.cmp(self.folder / name, self.draft(name), shallow=False)
        ]
        return self._edited

    def set_aside(self, last: str) -> dict[str, str]:
        """The files that `commit` will rename and not remove, each with its new name. None when overwriting."""
        spared = {name: self._spare_name(name) for name in self._edited}
        for name in () if self._overwrite else self._outdated(last):
            database, _, ending = name.rpartition("-")  # SQLite finds its log by the database's name.
            spared[name] = f"{spared[database]}-{ending}" if database in spared else self._spare_name(name)
        return spared

    def commit(self, last: str) -> None:
        """Move the drafts into place, `last` last."""
        new = [name for name in self.drafted() if name != last]
        outdated, kept = self._outdated(last), self.set_aside(last)
        for name in (*new, last):
            self._refuse_input(name)
        for name in (*new, *outdated, last):
            self._require_replaceable(name)
        if new or outdated:
            self.draft(_JOURNAL).write_text(json.dumps(sorted({*new, *self._earlier} - {last})))
        flush(*self._drafts.iterdir())
        for name in self._edited:  # Before the journal names them, after which a next run would replace them.
            move(self.folder / name, self.folder / kept[name])
        if new or outdated:
            move(self.draft(_JOURNAL), self._journal)
            if os.path.lexists(self.folder / last):
                remove(self.folder / last)
                flush(self._journal.parent, self.folder)
        for name in outdated:
            if name in kept:
                move(self.folder / name, self.folder / kept[name])
            else:
                remove(self.folder / name)
        for name in new:
            move(self.draft(name), self.folder / name)
        if new:
            flush(self.folder)
        move(self.draft(last), self.folder / last)
        self._journal.unlink(missing_ok=True)

    def _outdated(self, last: str) -> list[str]:
        """What would misdescribe the new set if it stayed: the rest of the earlier set, and sidecars of both."""
        new, found = {*self.drafted(), last}, set()
        for name in (new | self._earlier) - {last}:
            stem, suffix = os.path.splitext(name)
            found |= {each.format(name=name, stem=stem) for each in ("{name}", *_SIDECARS.get(suffix, ()))}
        paths = {name: os.path.join(self.folder, name) for name in sorted(found - new)}
        present = (name for name, path in paths.items() if os.path.lexists(path) and not os.path.isdir(path))
        return [name for name in present if _identity(paths[name]) not in self._inputs]

    def _spare_name(self, name: str) -> str:
        spares = (f"{name}.old{number or ''}" for number in itertools.count())
        return next(spare for spare in spares if not os.path.lexists(self.folder / spare))

    def _require_replaceable(self, name: str) -> None:
        if obstacle := obstacle_to_replacing(self.folder / name):
            raise OutputError(f"{self.folder / name} {obstacle}. Nothing was replaced")

    def _refuse_input(self, name: str) -> None:
        if _identity(self.folder / name) in self._inputs:
            raise OutputError(f"{self.folder / name} is an input of this run: choose another output with -o")


def staging_folder(folder: Path, stem: str) -> Path:
    return folder / f".kmr-{hashlib.sha256(os.fsencode(stem)).hexdigest()[:16]}"


@contextlib.contextmanager
def publishing(folder: Path, stem: str, inputs: Iterable[str] = (), overwrite: bool = False) -> Iterator[Publication]:
    staging = staging_folder(folder, stem)
    with writing(folder), _locked(staging, folder / stem):
        _clear_drafts(staging)
        try:
            (drafts := staging / os.urandom(4).hex()).mkdir()
            with literal_folder(drafts) as literal:
                yield Publication(folder, stem, literal, inputs, overwrite)
        finally:
            _clear_drafts(staging)


@contextlib.contextmanager
def single_file(path: Path, overwrite: bool, inputs: Iterable[str] = ()) -> Iterator[Path]:
    """Check `path`, yield where to write it, and publish that."""
    with publishing(path.parent, path.name, inputs, overwrite) as publication:
        publication.check([path.name])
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
    staging.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as stack:
        stack.callback(_remove_if_empty, staging)
        for tries_left in range(_LOCK_TRIES, -1, -1):
            with contextlib.suppress(FileExistsError):
                staging.mkdir()
            try:
                stack.enter_context(locked(staging / _LOCK))
                break
            except FileNotFoundError:  # The last holder has just removed it, unless the path is too long.
                if not tries_left:
                    raise
            except BlockingIOError:
                raise BusyError(f"another kmr run is writing {subject}") from None
        yield


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _clear_drafts(staging: Path) -> None:
    for entry in staging.iterdir():
        if entry.is_dir():
            shutil.rmtree(entry, ignore_errors=True)


def _identity(file: str | Path) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return status.st_dev, status.st_ino
