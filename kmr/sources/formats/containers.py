"""The variables of an HDF5, NetCDF or Zarr file, in one form whichever library reads them."""

import contextlib
import os
import re
from typing import Any, NamedTuple

import numpy as np

from kmr.errors import IncompleteError
from kmr.files import names
from kmr.files.access import open_file
from kmr.platform.host import ignoring_warnings
from kmr.sources.formats.integrity import classic_netcdf_size

_DIMENSION_ONLY = "This is a netCDF dimension but not a netCDF variable"


class Variable(NamedTuple):
    path: str
    """Within the file, with no leading slash."""
    array: Any
    """Has a shape and a type, and can be sliced."""
    dimensions: tuple[str | None, ...]
    attributes: dict[str, Any]
    chunks: tuple[int, ...] | None = None
    offset: int | None = None
    """Where it starts in the file, if it lies there whole and plain."""

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def values(self) -> Any:
        return plain(np.asarray(self.array[...] if self.array.shape else self.array[()]))


class Container:
    """Variables with named dimensions and attributes, in groups."""

    def __init__(self) -> None:
        self.variables: dict[str, Variable] = {}
        self.attributes: dict[str, dict[str, Any]] = {}
        """By group. The root's path is empty."""

    def named(self, pattern: str) -> Variable | None:
        """The first variable of any group whose name matches."""
        return next((each for each in self.variables.values() if re.fullmatch(pattern, each.name, re.IGNORECASE)), None)

    def nearest(self, start: Variable, name: str | None) -> Variable | None:
        """The variable of that name in the group of `start`, or in one that holds it."""
        groups = start.path.split("/")[:-1]
        paths = ("/".join([*groups[:depth], (name or "").lstrip("/")]) for depth in range(len(groups), -1, -1))
        return next((self.variables[path] for path in paths if path in self.variables), None) if name else None


class ContainerFile(Container):
    """Open until it is closed."""

    def __init__(self, file: str) -> None:
        super().__init__()
        self.file, self._stack = file, contextlib.ExitStack()
        try:
            with self.reading(), ignoring_warnings():
                if os.path.isdir(file):
                    self._open_zarr()
                elif (stream := self._stack.enter_context(open_file(file))).read_at(0, 3) == b"CDF":
                    self._open_classic(stream)
                else:
                    self._open_hdf5(stream)
        except BaseException:
            self.close()
            raise

    @contextlib.contextmanager
    def reading(self) -> Any:
        try:
            yield
        except (OSError, RuntimeError, ValueError, KeyError, TypeError) as error:
            raise IncompleteError(f"{names.shown(self.file)} is truncated or damaged: {error}") from error

    def close(self) -> None:
        self.variables.clear()
        with ignoring_warnings():
            self._stack.close()

    def _open_hdf5(self, stream: Any) -> None:
        import h5py

        is_local = os.path.isfile(self.file)
        root = self._stack.enter_context(h5py.File(self.file, locking=False) if is_local else h5py.File(stream))

        def visit(path: str, item: Any) -> None:
            attributes = {key: plain(item.attrs[key]) for key in item.attrs if not key.endswith("_LIST")}
            if isinstance(item, h5py.Group):
                self.attributes[path] = attributes
            elif isinstance(item, h5py.Dataset) and not str(attributes.get("NAME")).startswith(_DIMENSION_ONLY):
                dimensions = tuple(
                    axis[0].name.rpartition("/")[2] if len(axis) else axis.label or None for axis in item.dims
                )
                offset = None if root.userblock_size else item.id.get_offset()
                self.variables[path] = Variable(path, item, dimensions, attributes, item.chunks, offset)

        visit("", root)
        root.visititems(visit)

    def _open_classic(self, stream: Any) -> None:
        from scipy.io import netcdf_file

        stream.require_size(classic_netcdf_size(stream))
        stream.seek(0)
        root = self._stack.enter_context(netcdf_file(stream, mmap=os.path.isfile(self.file)))
        self.attributes[""] = {key: plain(value) for key, value in root._attributes.items()}
        for name, item in root.variables.items():
            attributes, values = {key: plain(value) for key, value in item._attributes.items()}, item.data
            is_plain = root.use_mmap and values.flags.c_contiguous and values.ndim > 1
            offset = values.ctypes.data - root._mm_buf.ctypes.data if is_plain else None
            self.variables[name] = Variable(name, values, item.dimensions, attributes, None, offset)

    def _open_zarr(self) -> None:
        import zarr

        root = zarr.open(self.file, mode="r")
        members = root.members(max_depth=None) if isinstance(root, zarr.Group) else []
        for path, item in [("", root), *members]:
            attributes: dict[str, Any] = dict(item.attrs)
            if isinstance(item, zarr.Group):
                self.attributes[path] = attributes
                continue
            dimensions = attributes.get("_ARRAY_DIMENSIONS") or getattr(item.metadata, "dimension_names", None)
            if item.metadata.zarr_format == 2 and item.metadata.fill_value and item.dtype.kind in "iuf":
                attributes.setdefault("_FillValue", item.metadata.fill_value)
            self.variables[path] = Variable(
                path, item, tuple(dimensions or [None] * item.ndim), attributes, item.chunks
            )


def plain(value: Any) -> Any:
    """Text as str, one number as a Python number, and several as an array in memory."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.item() if value.size == 1 else np.array(value)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
