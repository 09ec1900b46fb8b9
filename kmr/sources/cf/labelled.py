"""An xarray DataArray or Dataset, as xarray, rioxarray, odc-stac and stackstac make them."""

from typing import Any

import numpy as np

from kmr.errors import InputError
from kmr.sources.cf.cube import Axes, Cube, long_axes, stored_dtype, time_axis, too_deep
from kmr.sources.formats.containers import Variable, plain
from kmr.sources.grid import Grid
from kmr.sources.readers.array import ArrayReader
from kmr.sources.readers.lazy import LazyReader
from kmr.sources.readers.reader import Reader


class LabelledCube(Cube):
    def __init__(self, given: Any) -> None:
        super().__init__()
        self._is_dataset = hasattr(given, "data_vars")
        arrays = dict(given.data_vars) if self._is_dataset else {given.name or "": given}
        self.name = "the Dataset" if self._is_dataset else f"the DataArray {given.name or ''}".strip()
        self.attributes[""] = dict(given.attrs) if self._is_dataset else {}
        self.variables = {str(key): _as_variable(str(key), each.variable) for key, each in given.coords.items()}
        self._arrays = [_as_variable(str(key), each.variable) for key, each in arrays.items()]
        self.variables |= {each.path: each for each in self._arrays if each.path not in self.variables}
        self.default_fill = any(str(each.encoding.get("source")).endswith((".nc", ".nc4")) for each in arrays.values())

    def measurements(self) -> list[Variable]:
        """A Dataset's rasters are the bands of one scene, in turn."""
        rasters = [each for each in self._arrays if len(each.array.shape) >= 2 or not self._is_dataset]
        if not rasters:
            raise InputError("the Dataset has no variable with rows and columns")
        for each in rasters:
            if len(each.array.shape) < 2 or not each.array.size or each.array.dtype.kind not in "buif":
                shape = dict(each.array.sizes)
                raise InputError(
                    f"{self.name} must hold real numbers in rows and columns, not {each.array.dtype} {shape}"
                )
            if len(rasters) > 1 and time_axis(each) in long_axes(each):
                raise too_deep(self.name, each)
        return rasters

    def reader(self, variable: Variable, axes: Axes, grid: Grid, is_flipped: bool) -> Reader:
        order = [str(variable.dimensions[axis]) for axis in axes if axis is not None]
        array = variable.array.isel({name: 0 for name in variable.dimensions if name not in order})
        if array.chunks is not None or not getattr(array, "_in_memory", True):
            return LazyReader(array, stored_dtype(variable), tuple(order), grid)
        values = array.transpose(*order).values.view(stored_dtype(variable))
        return ArrayReader(values if values.ndim == 3 else values[None], grid)


def _as_variable(name: str, array: Any) -> Variable:
    """When xarray decodes a variable, it moves the scale to its encoding but leaves the valid range as stored."""
    facts, encoding = {key: plain(value) for key, value in array.attrs.items()}, array.encoding
    facts |= {key: encoding[key] for key in ("grid_mapping",) if key in encoding}
    stored = np.dtype(encoding.get("dtype", array.dtype))
    if not facts.keys() & {"scale_factor", "add_offset"} and encoding.keys() & {"scale_factor", "add_offset"}:
        scale, offset = float(encoding.get("scale_factor", 1)), float(encoding.get("add_offset", 0))
        facts |= {"scale_factor": 1, "add_offset": 0}  # Its values are now physical.
    else:
        scale, offset = 1, 0
    for key, slack in {"valid_range": np.array([-0.5, 0.5]), "valid_min": -0.5, "valid_max": 0.5}.items():
        if key in facts and stored != array.dtype and stored.kind in "iu" and np.asarray(facts[key]).dtype.kind in "iu":
            is_unsigned = str(encoding.get("_Unsigned")).lower() == "true"
            limits = np.asarray(facts[key]) % 2 ** (8 * stored.itemsize) if is_unsigned else np.asarray(facts[key])
            facts[key] = (limits + slack) * scale + offset
    return Variable(name, array, tuple(map(str, array.dims)), facts)
