"""Turn a raster that the user gave as a mask into a reader of the pixels that it keeps."""

import functools

import numpy as np

from kmr.inputs.bands import Band
from kmr.inputs.missing import is_missing
from kmr.inputs.readers.derived import FlagReader
from kmr.inputs.readers.reader import Reader
from kmr.inputs.readers.stack import StackReader
from kmr.inputs.scene import Scene
from kmr.kernels.records import Array


def nonzero_reader(scene: Scene) -> Reader:
    """Where a mask or an edge map is set."""
    source = StackReader.of([scene.reader, scene.gaps], scene.grid) if scene.gaps else scene.reader
    return FlagReader(source, functools.partial(_is_set, scene.bands))


def _is_set(bands: tuple[Band, ...], cube: Array) -> Array:
    """Where any band holds a value other than 0, and nothing hides it. Planes beyond the bands are their gaps."""
    found, visible = np.zeros(cube.shape[1:], bool), ~cube[len(bands) :].any(axis=0)
    for band, values in zip(bands, cube, strict=False):
        if band.opaque is not None and len(bands) > 1:
            visible &= values != 0
        else:
            found |= (values != 0) & ~is_missing(values, band)
    return found & visible
