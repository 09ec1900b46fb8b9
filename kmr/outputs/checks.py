"""Tell whether a published file is as kmr wrote it, was edited since, or is damaged."""

import os
from pathlib import Path

from isal import isal_zlib

from kmr.errors import InputError
from kmr.files.access import File, LocalFile, read_in_parts
from kmr.sources.formats.tiff import TiffImage

Check = dict[str, int]
_TEXT_ENDINGS = {".xml": b"Dataset>", ".json": b"}"}


def check_of(path: Path) -> Check:
    """`checksum` is of a few parts, for a quick look. `crc32` is of every byte."""
    with LocalFile(str(path)) as file:
        crc = 0
        for part in read_in_parts(file, 1 << 20):
            crc = isal_zlib.crc32(part, crc)
        return {"size": file.size, "checksum": file.sample_checksum(), "crc32": crc}


def may_hold_edits(path: Path, check: Check | None, summary: Path) -> bool:
    """Whether a file differs from what its run wrote, in any way but plain damage. `check` is from that summary."""
    try:
        with LocalFile(str(path)) as file:
            if _is_broken(file, path.suffix):
                return False
        if os.path.exists(log := f"{path}-wal") and os.path.getsize(log):  # SQLite's edits that are not yet merged.
            return True
        if check and not check.items() <= check_of(path).items():
            return True
        # Without a checksum of every byte, the times must tell: a summary is the last file that its run writes.
        return "crc32" not in (check or {}) and path.stat().st_mtime_ns > summary.stat().st_mtime_ns
    except (InputError, OSError):
        return True


def is_whole(path: Path, check: Check | None) -> bool:
    """False if a file is missing, cut short or blanked. One that was edited is whole.

    `check` is None where the summary predates checks.
    """
    try:
        with LocalFile(str(path)) as file:
            if _is_broken(file, path.suffix):
                return False
            if check and file.size == check["size"] and file.sample_checksum() == check["checksum"]:
                return True
            tail = file.read_at(max(0, file.size - 16), 16)
            if path.suffix in _TEXT_ENDINGS:
                return tail.rstrip().endswith(_TEXT_ENDINGS[path.suffix])
            if path.suffix in (".csv", ".hdr") and tail.endswith((b"\n", b"\r")):
                return True
            # A raster that has grown was edited, as by adding overviews.
            return path.suffix == ".gpkg" or not check or file.size > check["size"]
    except InputError:
        return False


def _is_broken(file: File, suffix: str) -> bool:
    """Whether no program could have saved it like this."""
    if not file.size or (suffix != ".img" and not file.read_at(0, 16).strip(b"\0")):
        return True
    if suffix == ".gpkg":  # SQLite's header has the size of a page, and the number of pages.
        return file.size < int.from_bytes(file.read_at(16, 2)) * int.from_bytes(file.read_at(28, 4))
    try:
        return suffix == ".tif" and TiffImage.of(file) is None
    except InputError:
        return True
