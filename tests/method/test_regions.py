"""Step 6 against SciPy."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import small_blocks

from kmr.engine.blocks import ArraySource, Blocks, cut
from kmr.engine.threads import Threads
from kmr.method.classifier import CLASSES
from kmr.method.grow import grow, id_dtype


def grown(classes, connectivity, strip_rows):
    with small_blocks(strip_rows * classes.shape[1]):
        blocks = Blocks(cut([(ArraySource(classes[None]), (1, *classes.shape))], {}), Threads(2))
    for block in blocks.blocks:
        block.put(CLASSES, classes[block.start : block.stop].ravel())
    regions = grow(blocks, connectivity)
    ids = np.concatenate([strip for _, strip in regions.strips()])
    assert regions.count == ids.max()
    return ids


def spiral(side):
    classes = np.ones((side, side), "uint8")
    for ring in range(0, side // 2, 2):
        classes[ring, max(ring - 2, 0) : side - ring] = classes[side - 1 - ring, ring : side - ring] = 2
        classes[ring : side - ring, side - 1 - ring] = classes[ring + 2 : side - ring, ring] = 2
    return classes


ROWS, COLS = np.mgrid[:131, :131]
SHAPES = {
    "spiral": spiral(131),
    "checkerboard": 1 + (ROWS + COLS) % 2,
    "one region": np.ones((300, 400)),
    "comb joined at the bottom": 1 + ((COLS % 2 == 0) | (ROWS == 130)),
    "diagonals": (ROWS + COLS) % 3,
    "anti-diagonals": (ROWS - COLS) % 3,
    "nothing": np.zeros((5, 64)),
}


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("name", SHAPES)
def test_drawn_shapes(name, connectivity):
    classes = SHAPES[name].astype("uint8")
    for strip_rows in (1, 7, 1000):
        np.testing.assert_array_equal(grown(classes, connectivity, strip_rows), oracle.regions(classes, connectivity))


@given(
    seed=st.integers(0, 9999),
    rows=st.integers(1, 30),
    cols=st.sampled_from([1, 2, 15, 16, 17, 63, 64, 65, 128, 129, 200]),
    values=st.integers(2, 5),
    stretch=st.sampled_from([1, 3, 40]),
    strip_rows=st.integers(1, 12),
    connectivity=st.sampled_from([4, 8]),
    dtype=st.sampled_from(["uint8", "uint16"]),
)
def test_random_maps(seed, rows, cols, values, stretch, strip_rows, connectivity, dtype):
    classes = np.random.default_rng(seed).integers(0, values, (rows, cols)).repeat(stretch, axis=1)[:, :cols]
    classes = (classes * (256 if dtype == "uint16" else 1)).astype(dtype)
    np.testing.assert_array_equal(grown(classes, connectivity, strip_rows), oracle.regions(classes, connectivity))


def test_ids_widen_and_never_wrap():
    assert (id_dtype(1), id_dtype(2**32 - 1), id_dtype(2**32)) == (np.uint32, np.uint32, np.uint64)
