"""From whatever the user gave to a scene: a file, a product, an open dataset, a list of those, or an array."""

import os
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.errors import InputError, UsageError
from kmr.files import names
from kmr.files.gdal import gdal_session
from kmr.scene.scene import Scene, check_limits
from kmr.scene.stack import Choose, stack
from kmr.sources.axes import axis_order
from kmr.sources.bands import Band
from kmr.sources.drivers.product import read_product
from kmr.sources.drivers.raster import describe_raster
from kmr.sources.grid import Grid
from kmr.sources.readers.array import ArrayReader


@dataclass(frozen=True)
class Opening:
    """What must be known of a request before a scene's files are opened."""

    choose: Choose = lambda bands, name: None
    axes: str | None = None
    keeps_clouds: bool = False
    ortho: bool = False
    is_cropped: bool = False
    """Then only a part is wanted, so a remote archive is not worth fetching whole."""
    is_mosaic: bool = False


def describe_scene(source: Any, opening: Opening) -> Scene:
    """From metadata alone. A list is a stack of bands, or a mosaic's tiles."""
    sources = list(source) if isinstance(source, list | tuple) else [source]
    if not sources:
        raise InputError("the stack has no files")
    if opening.is_mosaic and len(sources) > 1:
        from kmr.scene.mosaic import mosaic

        return mosaic([describe_scene(tile, replace(opening, is_mosaic=False)) for tile in sources])
    if len(sources) > 1:
        return stack([_spectral(describe_map(each, opening)) for each in sources], opening.choose)
    if isinstance(sources[0], str | os.PathLike):
        name = os.fspath(sources[0])
        with gdal_session(f"cannot read {names.shown(name)}", source=name):
            if product := read_product(name):
                return product.scene(name, opening.choose, opening.keeps_clouds, opening.is_cropped)
    scene = _spectral(describe_map(sources[0], opening))
    return replace(scene, chosen=opening.choose(scene.bands, scene.name))


def describe_map(source: Any, opening: Opening | None = None) -> Scene:
    """One raster or array, whose values need not be spectra."""
    opening = opening or Opening()
    if isinstance(source, np.ndarray):
        return _array_scene(source, opening.axes)
    if any(kind.__module__.startswith("xarray.") for kind in type(source).__mro__):
        from kmr.sources.drivers.arrays import describe_xarray

        return describe_xarray(source, opening.axes)
    if isinstance(source, list | tuple):
        raise UsageError("expected one raster or array, not a list")
    return describe_raster(source, axes=opening.axes, ortho=opening.ortho)


def _spectral(scene: Scene) -> Scene:
    if scene.has_palette:
        raise InputError(
            f"{scene.name} is a palette image, whose values are colour indexes or classes and "
            "not spectra: to segment its colours, run gdal_translate -expand rgb on it"
        )
    return scene


def _array_scene(array: Array, axes: str | None) -> Scene:
    if array.ndim not in (2, 3) or not array.size or array.dtype.kind not in "buif":
        raise InputError(f"an array must hold real numbers as (bands, rows, cols), not {array.dtype} {array.shape}")
    is_bands_last = hasattr(array, "nbands") and hasattr(array, "nrows")  # As Spectral Python's images are.
    order = axis_order(axes or ("y,x,band" if is_bands_last else "band,y,x"))
    plain = np.asarray(array), np.asarray(getattr(array, "mask", False))
    cube, hidden = (each[None] if each.ndim == 2 else each.transpose(order) if each.ndim else None for each in plain)
    assert cube is not None
    check_limits("the array", cube.shape)
    grid = Grid(*cube.shape[1:])
    reader = ArrayReader(cube, grid)
    return Scene(
        "the array",
        "array",
        tuple(map(Band, reader.dtypes)),
        reader,
        None if hidden is None else ArrayReader(hidden, grid),
    )
