"""Beyond 4 billion regions, IDs take 64 bits. Small scenes are made to use that type, and large values."""

from unittest import mock

import numpy as np
import pytest
from support import assert_same_maps, small_blocks

import kmr
from kmr import kernels


@pytest.mark.parametrize("options", [{}, {"min_size": 6}, {"merge": "auto", "connectivity": 8}])
def test_every_step_and_output_with_64_bit_ids(scene, tmp_path, options):
    options |= {"band_stats": True, "polygons": True}
    with small_blocks():
        expected = kmr.segment(scene, tmp_path / "narrow", **options)
        with mock.patch("kmr.method.grow.id_dtype", return_value=np.dtype(np.uint64)):
            result = kmr.segment(scene, tmp_path / "wide", **options)
    assert result.regions.dtype == np.uint64
    assert_same_maps(result, expected)
    assert len({(tmp_path / each / "scene_regions.csv").read_text("utf-8") for each in ("narrow", "wide")}) == 1


def test_ids_above_32_bits_are_numbered_painted_and_paired():
    first = 2**40 + 1
    parents, absorbed = np.array([0, 1, 1, 3]), np.zeros(4, np.uint8)
    assert kernels.number_nodes(np.array([0, 1, 2, 4], np.uint32), 0, parents, first, absorbed) == 1
    assert parents.tolist() == [0, first, first, first + 2]

    ids, painted = np.array([0, first, first + 2**32], np.uint64), np.zeros(4 + 16, np.uint64)
    kernels.paint_runs(np.array([0b101]), 4, np.array([1, 2], np.uint32), ids, painted)
    assert painted[:4].tolist() == ids[[1, 1, 2, 2]].tolist()

    rows, ends, nothing = np.append(np.zeros(4, np.uint64), painted[:4]), np.zeros((9, 2), np.uint64), np.zeros(0, "f4")
    assert kernels.find_contacts(rows, 4, 2, nothing, 0, 0, np.zeros(8, np.uint32), ends, nothing) == 1
    assert ends[0].tolist() == ids[1:].tolist()
