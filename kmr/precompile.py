"""Fill the kernel cache ahead of a job, by running every stage on a tiny scene."""

import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator
from importlib.util import find_spec

import numpy as np

from kmr.api import segment
from kmr.errors import OutputError
from kmr.kernels.jit import cache_directory


def precompile(dtypes: Iterable[str]) -> Iterator[str]:
    """Yield each type once its kernels are stored."""
    folder = cache_directory()
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
    if not folder or not os.access(folder, os.W_OK):
        raise OutputError(f"cannot write to the kernel cache ({folder or 'no home folder'}): set KMR_CACHE_DIR")
    values = np.random.default_rng(0).integers(1, 100, (3, 24, 24))
    for dtype in dtypes:
        # Above 254 classes, labels take a wider type.
        for k, standardize in itertools.product((5, 255), (False, True)):
            settings = {"k": k, "standardize": standardize, "init": "kmeans++", "max_iter": 2, "nodata": 1}
            with tempfile.TemporaryDirectory() as scratch:
                extras = {"table": True, "band_stats": True, "polygons": all(map(find_spec, ("pyogrio", "pyarrow")))}
                segment(values.astype(dtype), scratch, merge=3, **settings, **extras)
            segment(values.astype(dtype), **settings | {"init": "informed"})
        yield dtype
