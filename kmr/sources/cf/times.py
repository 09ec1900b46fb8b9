"""A cube's axis of time: its dates, and the cube at one of them."""

import contextlib
import datetime
import math
import re
from typing import NamedTuple

import numpy as np

from kmr.errors import InputError
from kmr.sources.cf.cube import TIME_NAMES, Cube, time_axis
from kmr.sources.formats.containers import Variable, plain

_UNITS = re.compile(r"(\w+?)s? since (\d+)-(\d+)-(\d+)(?:[t ](\d+):(\d+))?")
_IN_A_DAY = {"day": 1, "hour": 24, "minute": 1440, "second": 86400, "millisecond": 864e5}
_IN_A_DAY |= {"microsecond": 864e8, "nanosecond": 864e11}
_REAL_CALENDARS = ("standard", "gregorian", "proleptic_gregorian")


def times_of(cube: Cube, name: str) -> tuple[str | None, list[str]]:
    """The name of the axis of time, and the date of each index. A cube of one date may have that without an axis."""
    axis = next((each.dimensions[n] for each in cube.variables.values() if (n := time_axis(each)) is not None), None)
    times = cube.named(re.escape(axis) if axis else "|".join(TIME_NAMES))
    if times is None or len(times.array.shape) > (1 if axis else 0):
        if axis:
            raise InputError(f"{name} has an axis {axis}, but no dates along it")
        return None, []
    values = np.ravel(np.asarray(times.array[...]))
    if values.dtype.kind == "M":
        return axis, np.datetime_as_string(values, "D").tolist()
    if values.dtype.kind not in "iuf":
        return axis, [str(plain(value)) for value in values.tolist()]
    units = _UNITS.match(str(times.attributes.get("units", "")).lower().strip())
    if units and str(times.attributes.get("calendar", "standard")).lower() in _REAL_CALENDARS:
        with contextlib.suppress(KeyError, ValueError, OverflowError):
            year, month, day, hour, minute = (int(part or 0) for part in units.groups()[1:])
            epoch, days = datetime.datetime(year, month, day, hour, minute), values / _IN_A_DAY[units[1]]
            return axis, [(epoch + datetime.timedelta(each)).date().isoformat() for each in days.tolist()]
    raise InputError(f"the times of {name} are no real dates: they need units such as 'days since 2020-01-01'")


class _OneTime(NamedTuple):
    """Describes an array as it is at one time. Readers take the values from the file."""

    shape: tuple[int, ...]
    dtype: np.dtype
    size: int


def at_one_time(variable: Variable) -> Variable:
    axis, array = time_axis(variable), variable.array
    if axis is None or len(array.shape) < 3:
        return variable
    shape = (*array.shape[:axis], 1, *array.shape[axis + 1 :])
    return variable._replace(array=_OneTime(shape, array.dtype, math.prod(shape)), offset=None)
