"""Uncompressed cubes, used where they lie: no decoding and, where the file can be mapped, no copy."""

import mmap
import os
from dataclasses import dataclass

import numpy as np

from kmr.errors import InputError
from kmr.kernels.records import Array

_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


@dataclass(frozen=True)
class Layout:
    """Where a (bands, rows, cols) cube lies in a file."""

    offset: int
    dtype: np.dtype
    shape: tuple[int, int, int]
    interleave: str

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2] * self.dtype.itemsize

    def arrange(self, flat: Array) -> Array:
        """View values that are in the file's order, for any number of rows, as (bands, rows, cols)."""
        axes, shape = _AXES[self.interleave], (self.shape[0], -1, self.shape[2])
        return flat.reshape([shape[axis] for axis in axes]).transpose([axes.index(axis) for axis in range(3)])

    def map(self, descriptor: int, start: int, stop: int, access: int = mmap.ACCESS_READ) -> Array:
        """Map those rows. They leave the process's memory when the array does."""
        is_planar = self.interleave == "bsq"
        row_bytes = self.nbytes // self.shape[1]
        first, size = (0, self.nbytes) if is_planar else (start * row_bytes, (stop - start) * row_bytes)
        slack = (self.offset + first) % mmap.ALLOCATIONGRANULARITY
        if os.fstat(descriptor).st_size < self.offset + self.nbytes:
            raise InputError("the file shrank while it was being read")
        mapped = mmap.mmap(descriptor, size + slack, access=access, offset=self.offset + first - slack)
        cube = self.arrange(np.frombuffer(mapped, self.dtype, offset=slack))
        return cube[:, start:stop] if is_planar else cube

    def read(self, descriptor: int, start: int, stop: int) -> Array:
        """Copy those rows, in the machine's byte order."""
        parts = self.shape[0] if self.interleave == "bsq" else 1
        row_bytes = self.nbytes // self.shape[1] // parts
        data = np.empty((parts, (stop - start) * row_bytes), np.uint8)
        for part, target in enumerate(data):
            read_into(descriptor, target, self.offset + (part * self.shape[1] + start) * row_bytes)
        values = data.reshape(-1).view(self.dtype)
        return self.arrange(values.astype(self.dtype.newbyteorder("="), copy=False))


def read_into(descriptor: int, target: Array, offset: int) -> None:
    """Fill a byte array."""
    while count := os.preadv(descriptor, [target.data], offset):
        if count == len(target):
            return
        target, offset = target[count:], offset + count
    if len(target):
        raise InputError("the file shrank while it was being read")


def require_size(name: str, actual: int, needed: int) -> None:
    if actual < needed:
        raise InputError(f"{name} is truncated: it holds {actual:,} bytes of the {needed:,} that its header describes")
