"""Stand-ins in a temporary folder, for files that a library cannot be trusted with under their own names.

rasterio takes only UTF-8 names, and pyogrio reads `!` and `;` as parts of a URI: these get links. Some of GDAL's
drivers read zeros in place of a failed request: their remote files get checked copies.
"""

import contextlib
import os
import re
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

from kmr.errors import OutputError
from kmr.files import names
from kmr.files.access import open_file, read_in_parts
from kmr.files.sidecars import sidecars
from kmr.files.stamps import stamp_file
from kmr.platform.system import is_never_a_uri, make_link, on_fork, slashed

_NOT_UTF8 = re.compile("[\ud800-\udfff]")
_NOT_LITERAL = re.compile("[!;?\t\r\n\ud800-\udfff]")
_copies: "weakref.WeakValueDictionary[tuple, _StandIn]" = weakref.WeakValueDictionary()
_copying = threading.Lock()


class _StandIn:
    """A temporary folder that lasts as long as this object."""

    def __init__(self, outer: str, is_copy: bool) -> None:
        self.originals: dict[str, str] = {}
        try:
            folder = tempfile.mkdtemp(prefix="kmr-")
            weakref.finalize(self, _remove, folder, os.getpid())
            self.file = self._copy(outer, folder) if is_copy else self._link(outer, folder)
        except OSError as error:
            raise OutputError(f"no scratch space for {names.shown(outer)} ({error.strerror}): set TMPDIR") from error

    def _copy(self, outer: str, folder: str) -> str:
        copies = {}
        for file in (outer, *sidecars(outer)):
            copies[file] = slashed(os.path.join(folder, names.allowed(os.path.basename(names.shown(file))) or "scene"))
            with open_file(file) as source, open(copies[file], "wb") as target:
                target.writelines(read_in_parts(source))
        self.originals = {copy: file for file, copy in reversed(copies.items())}
        return copies[outer]

    def _link(self, outer: str, folder: str) -> str:
        parent, base = os.path.split(outer)
        link = os.path.join(folder, "folder")
        make_link(parent, link)
        self.originals = {link: parent}
        if not _NOT_UTF8.search(base):
            return os.path.join(link, base)
        stem = os.path.splitext(base)[0]
        for sibling in sorted((name for name in os.listdir(parent) if name.startswith(stem)), reverse=True):
            alias = os.path.join(folder, "scene" + sibling[len(stem) :].encode(errors="backslashreplace").decode())
            make_link(os.path.join(link, sibling), alias)
            self.originals[alias] = os.path.join(parent, sibling)
        return next(alias for alias, original in self.originals.items() if original == outer)


class Location:
    """Where a dataset is. `name` holds in any process and working folder; `opened` is what to give GDAL in this one.

    With `is_copied`, the remote file is fetched whole, once. A stand-in lasts as long as this object.
    """

    def __init__(self, name: str, is_copied: bool = False) -> None:
        self.name, self.is_copied = name, is_copied
        self._stand_in: _StandIn | None = None

    @property
    def opened(self) -> str:
        if not (self.is_copied or _NOT_UTF8.search(self.name)):
            return self.name
        outer = names.outer_file(self.name)
        with _copying:
            if self._stand_in is None:
                # All members of an archive, and all of a Dask worker's tasks, share the copy of one version.
                key = outer, *stamp_file(outer, with_checksum=False).values(), os.getpid()
                known = _copies.get(key) if self.is_copied else None
                self._stand_in = _copies[key] = known or _StandIn(outer, self.is_copied)
        return names.with_part(self.name, outer, self._stand_in.file)

    @property
    def file(self) -> str:
        """What kmr's own readers open, which take any name."""
        return self.opened if self.is_copied else self.name

    def original(self, text: str) -> str:
        """A name that GDAL has reported, with the real file in place of its stand-in."""
        for stand_in, original in self._stand_in.originals.items() if self._stand_in else ():
            if stand_in in text:
                return text.replace(stand_in, original)
        return text

    def __reduce__(self) -> tuple:
        return Location, (self.name, self.is_copied)


def _unlock() -> None:
    global _copying
    _copying = threading.Lock()


on_fork(after_in_child=_unlock)


def _remove(folder: str, owner: int) -> None:
    if os.getpid() == owner:  # A forked child must leave it to its parent.
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def literal_folder(folder: Path) -> Iterator[Path]:
    """The folder, under a name that every library takes as it stands."""
    folder = folder.absolute()
    if is_never_a_uri(str(folder)) or not _NOT_LITERAL.search(str(folder)):
        yield folder
        return
    parent = "/tmp" if _NOT_LITERAL.search(tempfile.gettempdir()) else None
    with tempfile.TemporaryDirectory(prefix="kmr-", dir=parent) as scratch:
        make_link(folder, Path(scratch, "folder"))
        yield Path(scratch, "folder")
