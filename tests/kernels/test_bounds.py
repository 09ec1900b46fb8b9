"""No kernel reads or writes outside its arrays: the kernels' tests run again on a build that traps if one does."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CHECKED = os.environ | {"KMR_CHECK_BOUNDS": "1"}


@pytest.mark.parametrize(
    "module",
    ["method", "projection", "spatial", "regions", "merging", "region_outputs", "validity", "fill", "wide_ids"],
)
def test_in_a_checked_build(module):
    command = [sys.executable, "-m", "pytest", "-qx", next(Path(__file__).parents[1].rglob(f"test_{module}.py"))]
    result = subprocess.run(command, env=CHECKED, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[:2000]


@pytest.mark.parametrize(("size", "is_stray"), [(4, False), (5, True)])
def test_a_checked_build_traps(size, is_stray):
    code = f"import numpy, kmr.kernels; kmr.kernels.number_sets(numpy.arange(9)[:4], {size})"
    assert (subprocess.call([sys.executable, "-c", code], env=CHECKED) not in (0, 1)) == is_stray
