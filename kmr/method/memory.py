"""The memory that the method's steps need, for a scene of a given shape."""

from kmr.engine.blocks import block_pixels, row_ranges
from kmr.engine.memory import Need
from kmr.method.spectra import EXACT_PIXELS, sample_size
from kmr.options import Options

_BYTES_PER_BLOCK_PIXEL = 40
"""A block's labels, distances, runs and painted IDs."""
_TALLY_BYTES_PER_VALUE = 24
"""An origin, a sum and a sum of squares in float64, for each class and band."""
_TALLY_PADDING = 12, 4
"""Classes and bands, to cover `-k auto` and the kernels' lanes."""
_TALLIES_SHARED, _TALLIES_PER_THREAD = 8, 4
_SEAM_BYTES_PER_COLUMN = 28
"""At worst, a block's first and last rows each have a new region at every pixel."""
_MERGE_BYTES_PER_BLOCK_PIXEL = 120
_OBJECT_BYTES_PER_BLOCK_PIXEL = 360
"""At worst, each of a block's pixels is a seed."""
_HALO_BYTES_PER_COLUMN = 1500
_BASIN_BYTES_PER_PIXEL = 16
"""Even in noise, basins hold five pixels, and a block merges most of them on its own."""
GRAPH_BYTES_PER_PIXEL = 100
"""At worst, every pixel is a region of the graph that merging holds."""


def held_throughout(shape: tuple[int, int, int], classes: int) -> Need:
    """What is in use from the first step to the last output."""
    tally = _TALLY_BYTES_PER_VALUE * (classes + _TALLY_PADDING[0]) * (shape[0] + _TALLY_PADDING[1])
    return Need(
        shared=_TALLIES_SHARED * tally,
        per_thread=_BYTES_PER_BLOCK_PIXEL * block_pixels(shape) + _TALLIES_PER_THREAD * tally,
        growing=_SEAM_BYTES_PER_COLUMN * shape[2] * len(row_ranges(shape)),
    )


def preprocessing_need(shape: tuple[int, int, int]) -> Need:
    """A thread holds a block of float64 spectra."""
    return Need(per_thread=8 * shape[0] * block_pixels(shape))


def steps_need(shape: tuple[int, int, int], itemsize: int, classes: int, options: Options) -> Need:
    """What initialisation and merging take on top."""
    bands, rows, cols = shape
    sampling = Need(shared=2 * sample_size(classes) * bands * itemsize * (rows * cols > EXACT_PIXELS))
    if options.mnf or options.method == "spatial":
        from kmr.method.mnf import mnf_need

        sampling = Need.in_turn(sampling, mnf_need(min(bands, options.blur_bands or bands), rows * cols))
    merging = Need(
        per_thread=_MERGE_BYTES_PER_BLOCK_PIXEL * block_pixels(shape), growing=GRAPH_BYTES_PER_PIXEL * rows * cols
    )
    if options.merge:
        merging = Need(
            per_thread=_OBJECT_BYTES_PER_BLOCK_PIXEL * block_pixels(shape) + _HALO_BYTES_PER_COLUMN * cols,
            growing=(_BASIN_BYTES_PER_PIXEL if options.merge == "auto" else 2 * GRAPH_BYTES_PER_PIXEL) * rows * cols,
        )
    return Need.in_turn(sampling, merging) if options.merges else sampling
