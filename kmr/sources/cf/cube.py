"""What the interpreter needs of a container, whichever library reads it."""

from typing import NamedTuple

import numpy as np

from kmr.errors import InputError
from kmr.sources.axes import axis_order, role_of, settle_axes
from kmr.sources.formats.containers import Container, Variable
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Reader

TIME_NAMES = "time", "t", "date"


class Axes(NamedTuple):
    """The places of a variable's axes. Any others have one index."""

    band: int | None
    """None for a single plane."""
    y: int
    x: int


class Cube(Container):
    is_file = False
    """A file's rows are put north up, and its values are physical unless it says otherwise. An object's are not."""
    mission: str | None = None
    """The name of the mission that knows it, if any does."""
    default_fill = False
    """Whether NetCDF's default fill values mean no data."""

    def reader(self, variable: Variable, axes: Axes, grid: Grid, is_flipped: bool) -> Reader:
        raise NotImplementedError

    def geolocation(self, shape: tuple[int, int]) -> dict[str, str]:
        """GDAL's metadata for arrays of longitude and latitude, if it has such arrays."""
        return {}


def long_axes(variable: Variable) -> list[int]:
    """Those that count. An axis of one index does not, if it is a time or a band, or a fourth with no known name."""
    shape, roles = variable.array.shape, list(map(role_of, variable.dimensions))
    idle = [n for n, role in enumerate(roles) if shape[n] == 1 and (role == "band" or (not role and len(shape) > 3))]
    return [axis for axis in range(len(shape)) if axis not in idle[: max(0, len(shape) - 2)]]


def axes_of(cube: Cube, variable: Variable, name: str, given: str | None, wavelengths: set[int]) -> Axes:
    """`given` is `--axes`, and `wavelengths` are the lengths of the container's lists of wavelengths."""
    long = long_axes(variable)
    shape, dimensions = [variable.array.shape[axis] for axis in long], [variable.dimensions[axis] for axis in long]
    if len(long) == 2:
        return Axes(None, *(long[::-1] if list(map(role_of, dimensions)) == ["x", "y"] else long))
    if len(long) != 3:
        raise too_deep(name, variable)
    if "MATLAB_class" in variable.attributes:  # It stores the axes in reverse, and its images are rows, columns, bands.
        order = tuple(2 - axis for axis in axis_order(given or "y,x,band"))
    elif given or not (cube.is_file or any(map(role_of, dimensions))):  # Unnamed axes are as a plain array's.
        order = axis_order(given or "band,y,x")
    else:
        order = settle_axes(name, shape, dimensions, wavelengths)
    return Axes(*(long[axis] for axis in order))


def time_axis(variable: Variable) -> int | None:
    times = (n for n, name in enumerate(variable.dimensions) if (name or "").lower() in TIME_NAMES)
    return next(times, None)


def too_deep(name: str, variable: Variable) -> InputError:
    if (axis := time_axis(variable)) is not None and (count := variable.array.shape[axis]) > 1:
        return InputError(f"{name} has {count} times: pass --series, or choose one, as with .isel(time=0)")
    shape = " x ".join(map(str, variable.array.shape))
    return InputError(f"{name} is {shape}, but kmr needs bands, rows and columns: choose one index of any other --axes")


def stored_dtype(variable: Variable) -> np.dtype:
    """Classic NetCDF has no unsigned types, and marks them by an attribute."""
    dtype = variable.array.dtype
    is_unsigned = dtype.kind == "i" and str(variable.attributes.get("_Unsigned")).lower() == "true"
    return np.dtype(dtype.str.replace("i", "u")) if is_unsigned else dtype
