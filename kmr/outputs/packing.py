"""Compress both maps where their blocks are, and fill the GeoTIFFs that GDAL has made without pixels.

Given the pixels, GDAL would take them all through one thread of one machine. ISA-L also deflates maps two to four times
as fast as GDAL does, into files about a sixth larger.
"""

import contextlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from isal import isal_zlib

from kmr.arrays import Array
from kmr.engine.blocks import Block
from kmr.errors import OutputError
from kmr.files.access import LocalFile
from kmr.method.grow import MAP_ARRAYS, Regions, both_maps
from kmr.sources.formats.tiff import TiffImage

LEVEL = 1


class Chunking(NamedTuple):
    rows: int
    cols: int
    is_tiled: bool
    """A tile is padded to its full size, and a strip is not."""


def fill_maps(paths: Sequence[Path], regions: Regions, chunking: Chunking) -> None:
    """`paths` are those of the class map and of the region map."""
    rows, tallest = regions.blocks.blocks[-1].stop, regions.blocks.blocks[0].stop
    height = -(-tallest // chunking.rows) * chunking.rows
    spans = [range(top, min(top + height, rows)) for top in range(0, rows, height)]
    sizes: list[list[int]] = [[] for _ in paths]
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(path.open("ab")) for path in paths]
        starts = [file.tell() for file in files]
        for packed in regions.blocks.map_rows(_pack, MAP_ARRAYS, spans, chunking, regions.dtype):
            for file, own, (content, more) in zip(files, sizes, packed, strict=True):
                file.write(content)
                own += more
    for path, start, own in zip(paths, starts, sizes, strict=True):
        _record(path, "tile" if chunking.is_tiled else "strip", start, np.array(own))


def _record(path: Path, kind: str, start: int, sizes: Array) -> None:
    """Enter the chunks, which follow one another from `start`, in the file's directory."""
    with LocalFile(str(path)) as source:
        image = TiffImage.of(source)
    with path.open("r+b") as file:
        for name, values in ((f"{kind} offsets", start + np.cumsum(sizes) - sizes), (f"{kind} bytes", sizes)):
            if not image or len(image.sizes) != len(sizes) or values.max() > np.iinfo(image.places[name][1]).max:
                raise OutputError(f"{path.name} could not be written in full: the disk or a quota may be full")
            file.seek(image.places[name][0])
            file.write(values.astype(image.places[name][1]).tobytes())


def _pack(blocks: Sequence[Block], span: range, chunking: Chunking, dtype: np.dtype) -> list[tuple[bytes, list[int]]]:
    """For each map, the span's compressed chunks, from left to right and then down, and their sizes."""
    cols, across = blocks[0].cols, -(-blocks[0].cols // chunking.cols)
    height = -(-len(span) // chunking.rows) * chunking.rows if chunking.is_tiled else len(span)
    columns: list[Array] = []
    for block in blocks:
        top, bottom = max(span.start, block.start), min(span.stop, block.stop)
        strips = both_maps(block, dtype)
        columns = columns or [np.zeros((across, height, chunking.cols), strip.dtype) for strip in strips]
        for target, strip in zip(columns, strips, strict=True):
            target, strip = (
                target[:, top - span.start : bottom - span.start],
                strip[top - block.start : bottom - block.start],
            )
            whole = cols // chunking.cols
            target[:whole] = (
                strip[:, : whole * chunking.cols].reshape(len(strip), whole, chunking.cols).transpose(1, 0, 2)
            )
            target[whole:, :, : cols % chunking.cols] = strip[:, whole * chunking.cols :]
    tops = range(0, height, chunking.rows)
    packed = [[_deflate(column[top : top + chunking.rows]) for top in tops for column in each] for each in columns]
    return [(b"".join(chunks), list(map(len, chunks))) for chunks in packed]


def _deflate(chunk: Array) -> bytes:
    """The first bytes go in alone. With them, what ISA-L makes of a chunk would vary with the thread's address."""
    content, stream = chunk.data.cast("B"), isal_zlib.compressobj(LEVEL)
    head = stream.compress(content[:4]) + stream.flush(isal_zlib.Z_SYNC_FLUSH)
    return b"".join([head, stream.compress(content[4:]), stream.flush()])
