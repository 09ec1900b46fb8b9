"""Each block's record of its valid pixels. The inputs' rules decide it, and every step keeps to it."""

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block

_VALID = "valid pixels"
"""A bit for each pixel. A block whose pixels are all valid stores nothing."""


def store_valid(block: Block, valid: Array) -> int:
    """Record a flat mask, and return how many pixels it has."""
    count = int(np.count_nonzero(valid))
    if count == block.size:
        block.drop(_VALID)
    else:
        block.put(_VALID, np.packbits(valid))
    return count


def valid_mask(block: Block) -> Array:
    """A new flat array of uint8: 1 where a pixel is valid, and 0 where it is nodata."""
    bits = block.get(_VALID)
    return np.ones(block.size, np.uint8) if bits is None else np.unpackbits(bits, count=block.size)


def valid_count(block: Block) -> int:
    bits = block.get(_VALID)
    return block.size if bits is None else int(np.bitwise_count(bits).sum(dtype=np.int64))


def nth_valid(block: Block, ranks: Array) -> Array:
    """The raster indexes of the valid pixels with these ranks."""
    return ranks if block.get(_VALID) is None else np.flatnonzero(valid_mask(block).view(bool))[ranks]
