"""Divide a memory limit between the program, its threads, and the data that it may keep."""

from collections.abc import Sequence
from dataclasses import dataclass

from kmr.engine.blocks import block_height, row_ranges
from kmr.engine.pixels import padded
from kmr.engine.store import MEGABYTE, megabytes
from kmr.errors import LimitError
from kmr.inputs.readers.gdal import WINDOW_BYTES, chunk_bytes
from kmr.inputs.scene import Scene
from kmr.inputs.source import MAPPED_PLANES
from kmr.method.initialise import EXACT_PIXELS, sample_size
from kmr.outputs.maps import TILE
from kmr.pipeline.request import Request
from kmr.platform.limits import address_space_limit, available_memory, available_threads, reserved_address_space

PROGRAM_BYTES = 265 * MEGABYTE
"""Python, GDAL and LLVM, with the compiler loaded as on a first run."""
EXTRA_BYTES = {"preview": 110 * MEGABYTE, "polygons": 190 * MEGABYTE}
_DASK_BYTES = 60 * MEGABYTE
_EXTRA_SPACE = {"preview": 50 * MEGABYTE, "polygons": 400 * MEGABYTE}
_THREAD_SPACE = 2 * (8 + 64) * MEGABYTE
"""Address space for a stack and a malloc arena: for one of kmr's threads, and one of those that GDAL compresses on."""
_LEAST_RESERVE = 24 * MEGABYTE
_BYTES_PER_BLOCK_PIXEL = 40
_BYTES_PER_PIXEL_FOR_REGIONS = 100


@dataclass(frozen=True)
class Budget:
    limit: int
    threads: int
    gdal_cache: int
    room: int
    """For pixels and labels."""
    reserve: int
    """Held back for what grows with the regions: seams, the graph and outlines."""
    for_more_threads: int
    """What more threads would take first, if the limit were raised."""


def program_bytes(request: Request) -> int:
    extras = sum(size for name, size in EXTRA_BYTES.items() if getattr(request.options, name))
    return PROGRAM_BYTES + extras + _DASK_BYTES * bool(request.resources.scheduler) + request.overhead


def plan_budget(scenes: Sequence[Scene], request: Request) -> Budget:
    """Use fewer threads if that is what fits, and refuse a limit that one thread would exceed."""
    resources = request.resources
    limit = resources.memory or available_memory()
    shared = program_bytes(request) + _LEAST_RESERVE + max(_shared_bytes(scene, request) for scene in scenes)
    each = max(_thread_bytes(scene, request) for scene in scenes)
    if limit < shared + each:
        raise LimitError(f"{scenes[0].name} needs at least --memory {megabytes(shared + each)}, not {megabytes(limit)}")
    wanted = resources.threads or available_threads()
    if space := address_space_limit():
        limit, wanted = _within_address_space(space, limit, wanted, shared, each, request)
    # With more than one thread, results wait for their turn: one for each thread, and one more.
    waiting = max(_result_bytes(scene, request) for scene in scenes)
    threads = max(1, min(wanted, (limit - shared - waiting) // (each + waiting)))
    spare = limit - shared - threads * each - (threads + 1) * waiting * (threads > 1)
    pixels = sum(scene.rows * scene.cols for scene in scenes)
    # At worst, a block's first and last rows have a new region at each pixel.
    reserve = 28 * scenes[0].cols * len(row_ranges(scenes[0].shape))
    reserve += _BYTES_PER_PIXEL_FOR_REGIONS * pixels * (request.options.merges or request.options.polygons)
    reserve = min(spare, reserve)
    return Budget(
        limit,
        threads,
        threads * max(map(_cache_bytes, scenes)),
        spare - reserve,
        reserve + _LEAST_RESERVE,
        (wanted - threads) * (each + waiting) + 2 * waiting * (threads == 1 < wanted),
    )


def _within_address_space(space: int, limit: int, threads: int, shared: int, each: int, request: Request) -> tuple:
    """The memory and the threads that `ulimit -v` leaves. Threads get at most half of what is spare."""
    reserved = reserved_address_space() + sum(
        size for name, size in _EXTRA_SPACE.items() if getattr(request.options, name)
    )
    spare = space - reserved - shared - each
    if spare < 0:
        raise LimitError(f"this run needs ulimit -v {(space - spare) // 1024 + 1} or more, not {space // 1024}")
    threads = max(1, min(threads, spare // 2 // (each + _THREAD_SPACE)))
    return min(limit, space - reserved - _THREAD_SPACE * threads * (threads > 1)), threads


def _tally_bytes(scene: Scene, request: Request) -> int:
    return 24 * (request.classes + 12) * (len(scene.bands) + 4)


def _shared_bytes(scene: Scene, request: Request) -> int:
    bands, rows, cols = scene.shape
    sample = 2 * sample_size(request.classes) * bands * scene.dtype.itemsize * (rows * cols > EXACT_PIXELS)
    writing = 12 * min(rows, TILE) * cols
    return max(sample, writing) + 8 * _tally_bytes(scene, request)


def _cache_bytes(scene: Scene) -> int:
    return max(
        [8 * MEGABYTE, *(2 * chunk_bytes(raster) for raster in scene.rasters if not (raster.layout or raster.unpacker))]
    )


def _result_bytes(scene: Scene, request: Request) -> int:
    """One block's measures, if each pixel is a region."""
    (bands, rows, cols), options = scene.shape, request.options
    per_region = 90 * (options.table or options.polygons) + 16 * padded(bands) * options.band_stats
    return per_region * min(rows, block_height(bands, cols)) * cols


def _thread_bytes(scene: Scene, request: Request) -> int:
    (bands, rows, cols), options = scene.shape, request.options
    pixels = min(rows, block_height(bands, cols)) * cols
    block = 2 * pixels * bands * scene.dtype.itemsize + 4 * MEGABYTE * (bands if bands <= MAPPED_PLANES else 1)
    has_features = options.standardize or options.blur_bands or options.distance == "angle" or request.model
    doubles = 8 * pixels * (bands * bool(has_features) + 3 * padded(bands) * options.band_stats)
    by_region = pixels * max(120 * options.merges, 220 * options.table, 400 * options.polygons)
    working = block + _BYTES_PER_BLOCK_PIXEL * pixels + doubles + by_region + 4 * _tally_bytes(scene, request)
    is_plain = len(scene.rasters) == 1 and scene.rasters[0].is_mappable
    chunks = [0 if raster.layout else chunk_bytes(raster) for raster in scene.rasters if not is_plain]
    decoding = (
        block + 2 * min(WINDOW_BYTES, rows * cols * bands * scene.dtype.itemsize) + 3 * max(chunks) if chunks else 0
    )
    return _cache_bytes(scene) + max(working, decoding)
