"""Find the cube in a container, and describe it as a scene."""

import contextlib
import math
import re
from dataclasses import replace

import numpy as np

from kmr.files.standins import Location
from kmr.scene.scene import ContainerError, Scene, check_limits
from kmr.sources.axes import axis_order, settle_axes
from kmr.sources.cf import placing, spectral
from kmr.sources.formats.containers import Container, Variable
from kmr.sources.formats.raw import Layout
from kmr.sources.grid import Grid
from kmr.sources.readers.raw import RawReader
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.readers.variable import VariableReader

_SPECTRA = re.compile(r"refl|rfl|rad|rdn|rho|rrs|cube", re.IGNORECASE)
_ABOUT_SPECTRA = re.compile(r"unc|err|qual|flag|mask|noise|sigma|std", re.IGNORECASE)
_INTERLEAVES = {(0, 1, 2): "bsq", (1, 0, 2): "bil", (2, 0, 1): "bip"}


def describe_cube(name: str, stem: str, location: Location, path: str, axes: str | None, ortho: bool) -> Scene | None:
    """The variable at `path`, or with none the file's one evident cube. None if that is no cube."""
    with contextlib.closing(Container(location.file)) as container, container.reading():
        if not (variables := _cubes(container, name, path)):
            return None
        scene = _describe(container, variables, name, stem, location, axes)
        return placing.on_the_ground(scene, container, ortho)


def _cubes(container: Container, name: str, path: str) -> list[Variable]:
    """One variable, or PRISMA's two."""
    cubes = {
        key: variable
        for key, variable in container.variables.items()
        if variable.array.dtype.kind in "iuf" and len(_long_axes(variable)) == 3
    }
    if path:  # GDAL writes spaces as underscores, and may leave out the groups.
        keys = {key.replace(" ", "_"): key for key in container.variables}
        wanted = path.replace(" ", "_")
        found = (
            [keys[wanted]] if wanted in keys else [key for short, key in keys.items() if short.endswith(f"/{wanted}")]
        )
        return [cubes[found[0]]] if len(found) == 1 and found[0] in cubes else []
    if prisma := [cubes[key] for kind in ("VNIR", "SWIR") for key in cubes if re.search(f"_HCO/.*/{kind}_Cube$", key)]:
        return prisma
    measured = [cube for cube in cubes.values() if not _ABOUT_SPECTRA.search(cube.name)] or list(cubes.values())
    likely = [cube for cube in measured if _SPECTRA.search(cube.name)] or measured
    sizes = [math.prod(cube.array.shape) for cube in likely]
    largest = [cube for cube, size in zip(likely, sizes, strict=True) if 4 * size > max(sizes)]
    if len(largest) > 1:
        raise ContainerError(name, [placing.subdataset(container, name, cube.path) for cube in cubes.values()])
    planes = [math.prod(each.array.shape) for each in container.variables.values() if len(each.array.shape) == 2]
    return largest if largest and max(sizes) > max(planes, default=0) else []


def _long_axes(variable: Variable) -> list[int]:
    """Beyond three axes, those of one index, such as a single date, do not count."""
    shape = variable.array.shape
    long = [axis for axis, length in enumerate(shape) if length > 1]
    return list(range(3)) if len(shape) == 3 and len(long) > 1 else long


def _describe(
    container: Container, variables: list[Variable], name: str, stem: str, location: Location, given: str | None
) -> Scene:
    first = variables[0]
    axes = _axes(container, first, name, given, is_prisma=len(variables) > 1)
    check_limits(name, tuple(first.array.shape[axis] for axis in axes))
    georeference, is_flipped = placing.georeference_of(container, first, axes, location)
    grid = Grid(first.array.shape[axes[1]], first.array.shape[axes[2]], georeference)
    readers = [_reader(location, variable, axes, grid, is_flipped) for variable in variables]
    bands = [
        (band, (reader, index))
        for variable, reader in zip(variables, readers, strict=True)
        for index, band in enumerate(spectral.bands_of(container, variable, axes[0]))
    ]
    if len(readers) > 1:  # PRISMA stores each spectrometer's bands from the longest wavelength down.
        bands.sort(key=lambda pair: pair[0].wavelength or math.inf)
    reader = StackReader([source for _, source in bands], grid) if len(readers) > 1 else readers[0]
    scene = Scene(name, stem, tuple(band for band, _ in bands), reader, drivers=(placing.driver(container),))
    about = spectral.mission_of(container, first)
    return replace(scene, product=about, is_reflectance=bool(about))


def _axes(container: Container, variable: Variable, name: str, given: str | None, is_prisma: bool) -> tuple[int, ...]:
    long = _long_axes(variable)
    shape, dimensions = [variable.array.shape[axis] for axis in long], [variable.dimensions[axis] for axis in long]
    if "MATLAB_class" in variable.attributes:  # It stores the axes in reverse, and its images are rows, columns, bands.
        return tuple(2 - axis for axis in axis_order(given or "y,x,band"))
    if given or is_prisma or re.search("_HCO/.*_Cube$", variable.path):
        order = axis_order(given or "y,band,x")
    else:
        lengths = {each.array.shape[0] for each in spectral.wavelength_variables(container)}
        order = settle_axes(name, shape, dimensions, lengths)
    return tuple(long[axis] for axis in order)


def _reader(location: Location, variable: Variable, axes: tuple[int, ...], grid: Grid, is_flipped: bool) -> Reader:
    interleave = _INTERLEAVES.get(tuple(np.argsort(np.argsort(axes)).tolist()))
    if variable.offset is None or not interleave or is_flipped or variable.array.dtype.name == "float16":
        return VariableReader(location, variable, axes, grid, is_flipped)
    shape = variable.array.shape[axes[0]], grid.rows, grid.cols
    return RawReader(Layout(variable.offset, variable.array.dtype, shape, interleave), grid, location)
