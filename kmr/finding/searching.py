"""Turn what the user named into files: lists, folders and globs."""

import glob
import os
import re
import sys
from collections import deque
from collections.abc import Iterable, Iterator

from kmr.errors import InputError
from kmr.files.documents import decoded, read_text
from kmr.files.names import file_of, is_virtual
from kmr.platform.system import slashed
from kmr.sources.opening import product_driver

_SYSTEMS_OWN = "lost+found", "System Volume Information"


def read_list(path: str) -> list[str]:
    """A path or a glob per line. Relative ones are tried from the working folder, then from the list's."""
    entries = []
    text = (
        decoded(sys.stdin.buffer, "the list", "surrogateescape") if path == "-" else read_text(path, "surrogateescape")
    )
    for line in text.split("\n"):
        entry = line.strip()
        if not os.path.lexists(entry):
            entry = re.sub(r"""^(["'])(.*)\1$""", r"\2", entry.rstrip(",;\t "))
        if entry and not entry.startswith("#"):
            entry = os.path.expanduser(entry)
            beside = os.path.join(os.path.dirname(path), entry)
            entries.append(
                beside if not os.path.lexists(entry) and (os.path.lexists(beside) or glob.glob(beside)) else entry
            )
    return entries


def expand(entry: str, recursive: bool, out: str | None) -> tuple[str | None, Iterable[str]]:
    """The folder that an entry searches, if it searches, and the files. `out` is a folder not to search."""
    if os.path.isdir(entry) and not is_folder_scene(entry):
        skipped = {os.path.realpath(out)} - {os.path.realpath(entry)} if out else set()
        return entry, (path for folder in _folders(entry, recursive, skipped) for path in _files(folder))
    if os.path.lexists(file_of(entry)) or is_virtual(entry) or not re.search(r"[*?[]", entry):
        return None, [entry]
    root = os.path.dirname(re.split(r"[*?[]", entry)[0]) or "."
    if not os.path.isdir(root):
        raise InputError(f"cannot search {entry}: {root} is not a folder")
    return root, [file for match in sorted(set(_matches(entry))) for file in expand(match, recursive, out)[1]]


def is_folder_scene(path: str) -> bool:
    """A Zarr store or a product, which may still be arriving."""
    return os.path.abspath(path).lower().endswith(".zarr") or bool(product_driver(path))


def _matches(pattern: str) -> Iterator[str]:
    """As `glob` with `**`, which would itself follow links that form loops almost for ever."""
    parts = slashed(pattern).split("/")
    if "**" not in parts:
        yield from glob.iglob(pattern)
        return
    head, tail = "/".join([*parts[: parts.index("**")], ""]), "/".join(parts[parts.index("**") + 1 :])
    for top in glob.glob(head) if head else ["."]:
        for folder in _folders(top, True, set()):
            yield from _matches(os.path.join(glob.escape(folder if head else os.path.relpath(folder)), tail or "*"))


def _folders(top: str, recursive: bool, visited: set[str]) -> Iterator[str]:
    """Each folder once, and under its own name before that of a link to it."""
    waiting, links = [top], deque[str]()
    while waiting or links:
        folder = waiting.pop() if waiting else links.popleft()
        if os.path.realpath(folder) in visited:
            continue
        visited.add(os.path.realpath(folder))
        yield folder
        for entry in _entries(folder) if recursive and _is_readable(folder) else ():
            if entry.is_dir() and not is_folder_scene(entry.path):
                (links if entry.is_symlink() else waiting).append(entry.path)


def _files(folder: str) -> list[str]:
    if not _is_readable(folder):
        return [] if os.path.basename(folder) in _SYSTEMS_OWN else [os.path.join(folder, "*.tif")]  # To fail by name.
    return [entry.path for entry in _entries(folder) if not entry.is_dir() or is_folder_scene(entry.path)]


def _entries(folder: str) -> list[os.DirEntry]:
    """Hidden names are passed over: rsync's partial files and kmr's drafts are among them."""
    entries = (entry for entry in os.scandir(folder) if not entry.name.startswith((".", "$RECYCLE.BIN")))
    return sorted(entries, key=lambda entry: (entry.is_symlink(), entry.name))


def _is_readable(folder: str) -> bool:
    try:
        os.scandir(folder).close()  # On Windows, `os.access` allows any folder.
    except PermissionError:
        return False
    return os.access(folder, os.X_OK)
