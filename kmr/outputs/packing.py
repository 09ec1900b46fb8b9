"""Compress both maps where their blocks are, and fill the GeoTIFFs that GDAL has made without pixels.

Given the pixels, GDAL would take them all through one thread of one machine.
"""

import contextlib
import ctypes
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kmr.engine.blocks import Block
from kmr.errors import OutputError
from kmr.files.access import LocalFile
from kmr.inputs.formats.tiff import TiffImage
from kmr.kernels.records import Array
from kmr.method.grow import MAP_ARRAYS, Regions, both_maps
from kmr.platform.libgdal import libgdal

LEVEL = 1
_SLACK = 256
"""Deflate can add this much to a chunk, and a thousandth of its size."""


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
                file.write(content.data)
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


def _pack(blocks: Sequence[Block], span: range, chunking: Chunking, dtype: np.dtype) -> list[tuple[Array, list[int]]]:
    """For each map, the span's chunks one after another, and their sizes."""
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
    return [_deflate(each, chunking.rows) for each in columns]


def _deflate(columns: Array, rows: int) -> tuple[Array, list[int]]:
    """Cut (columns, rows, cols) every so many rows, and compress the pieces from left to right and then down."""
    count, height, _ = columns.shape
    out = np.empty(columns.nbytes + columns.nbytes // 1000 + _SLACK * count * -(-height // rows), np.uint8)
    source, target, used, sizes = columns.ctypes.data, out.ctypes.data, 0, []
    deflate, size = libgdal().CPLZLibDeflate, ctypes.c_size_t()
    for top in range(0, height, rows):
        for column in range(count):
            start, length = (
                column * columns.strides[0] + top * columns.strides[1],
                min(rows, height - top) * columns.strides[1],
            )
            if not deflate(source + start, length, LEVEL, target + used, len(out) - used, ctypes.byref(size)):
                raise MemoryError
            sizes.append(size.value)
            used += size.value
    return out[:used], sizes
