"""The files that decide how a raster reads: its own, its sidecars, and those behind a VRT."""

import os
from collections.abc import Iterator
from xml.etree import ElementTree

from kmr.errors import IncompleteError, InputError
from kmr.files import names
from kmr.files.access import exists, open_file
from kmr.files.remote import forget
from kmr.platform.system import slashed

_APPENDED = (".aux.xml", ".msk", ".hdr")
_REPLACING = (".hdr", ".wld", ".prj", ".aux", ".rpb", "_rpc.txt", ".tab")
_DEEPEST_VRT = 32


def sidecars(file: str) -> list[str]:
    """Those that exist beside a file, whether or not its format uses them."""
    path, query = names.split_query(file)
    if "?" in path and names.is_virtual(path):
        return []
    stem, suffix = os.path.splitext(path)
    world_files = (suffix[:2].lower() + suffix[-1:].lower() + "w", suffix.lower() + "w") if suffix else ()
    pairs = [(path, end) for end in _APPENDED] + [(stem, end) for end in (*_REPLACING, *world_files)]
    if not names.is_remote(file):  # Each name costs a server a request.
        pairs += [(base, end.upper()) for base, end in pairs]
    candidates = dict.fromkeys(base + end + query for base, end in pairs)
    is_there = exists if file.startswith("/vsi") else os.path.exists
    found = [name for name in candidates if name != file and is_there(name)]
    # Where letter case does not count, each file is found under both of its names.
    return [name for n, name in enumerate(found) if not any(_is_alias(name, other) for other in (file, *found[:n]))]


def _is_alias(name: str, other: str) -> bool:
    return name.lower() == other.lower() and os.path.exists(name) and os.path.samefile(name, other)


def vrt_sources(file: str) -> list[tuple[str, bool]]:
    """The datasets that a VRT names, and whether each is a raster, as opposed to bytes that the VRT describes."""
    with open_file(file) as opened:
        if b"<VRTDataset" not in opened.read_at(0, 1024):
            return []
        try:
            root = ElementTree.fromstring(opened.read_at(0, opened.size).decode(errors="replace"))
        except ElementTree.ParseError as error:
            raise IncompleteError(f"{names.shown(file)} is truncated or damaged: {error}") from error
    folder = os.path.dirname(os.path.realpath(file) if os.path.islink(file) else names.split_query(file)[0])
    found = {}
    for parent in root.iter():
        for element in (child for child in parent if child.tag in ("SourceFilename", "SourceDataset") and child.text):
            source = str(element.text).strip()
            if {key.lower(): value for key, value in element.items()}.get("relativetovrt") == "1":
                own = names.file_of(source)
                source = names.with_part(source, own, slashed(os.path.join(folder, own)))
            found[names.absolute(source)] = parent.get("subClass") != "VRTRawRasterBand"
    return list(found.items())


def is_vrt(dataset: str) -> bool:
    return names.split_query(names.file_of(dataset))[0].lower().endswith(".vrt")


def files_behind(dataset: str) -> list[str]:
    """The files on disks and servers that a dataset stands on, its own first. It opens no raster."""
    return list(dict.fromkeys(_files_behind(dataset, set(), 0)))


def _files_behind(dataset: str, seen: set[str], depth: int) -> Iterator[str]:
    file, outer = names.file_of(dataset), names.outer_file(dataset)
    if file in seen:
        return
    if depth > _DEEPEST_VRT:
        raise InputError(f"{names.shown(dataset)} lies behind more than {_DEEPEST_VRT} VRTs")
    seen.add(file)
    if names.is_remote(outer):
        forget(outer)  # What GDAL remembers may be from an earlier run in this process.
        yield outer
        # A VRT may name thousands of remote tiles, and itself holds what their sidecars would say.
        yield from sidecars(outer) if outer == file and not depth else ()
    elif os.path.exists(outer):
        yield from (outer, *sidecars(outer))
    if is_vrt(dataset) and not (outer != file and names.is_remote(outer)) and exists(file):
        for source, _ in vrt_sources(file):
            yield from _files_behind(source, seen, depth + 1)
