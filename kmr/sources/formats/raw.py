"""Uncompressed cubes, used where they lie: no decoding and, where the file can be mapped, no copy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from kmr.arrays import Array
from kmr.platform.system import map_range

_AXES = {"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}


def _new_bytes(size: int) -> Array:
    return np.empty(size, np.uint8)


@dataclass(frozen=True)
class Layout:
    """Where a (bands, rows, cols) cube lies in a file.

    In ENVI's words, a major frame is one step along the file's slowest axis, and a minor frame one along the next.
    """

    offset: int
    dtype: np.dtype
    shape: tuple[int, int, int]
    interleave: str
    major_padding: tuple[int, int] = (0, 0)
    """Bytes before and after each major frame."""
    minor_padding: tuple[int, int] = (0, 0)

    @property
    def nbytes(self) -> int:
        """Of the values alone."""
        return self.shape[0] * self.shape[1] * self.shape[2] * self.dtype.itemsize

    @property
    def is_padded(self) -> bool:
        return any(self.major_padding + self.minor_padding)

    @property
    def stored_shape(self) -> list[int]:
        """The axes' lengths, slowest first."""
        return [self.shape[axis] for axis in _AXES[self.interleave]]

    @property
    def frame_bytes(self) -> tuple[int, int]:
        """Of a major and a minor frame, with their padding."""
        _, minors, values = self.stored_shape
        minor = values * self.dtype.itemsize + sum(self.minor_padding)
        return minors * minor + sum(self.major_padding), minor

    @property
    def end(self) -> int:
        """How long the file must be."""
        return self.offset + self.stored_shape[0] * self.frame_bytes[0]

    def arrange(self, flat: Array) -> Array:
        """View values that are in the file's order, for any number of rows, as (bands, rows, cols)."""
        shape = (self.shape[0], -1, self.shape[2])
        return self._as_cube(flat.reshape([shape[axis] for axis in _AXES[self.interleave]]))

    def map(self, descriptor: int, start: int, stop: int, writable: bool = False) -> Array:
        """Map those rows of a file without padding. They leave the process's memory when the array does."""
        is_planar = self.interleave == "bsq"
        row_bytes = self.nbytes // self.shape[1]
        first, size = (0, self.nbytes) if is_planar else (start * row_bytes, (stop - start) * row_bytes)
        cube = self.arrange(np.frombuffer(map_range(descriptor, self.offset + first, size, writable), self.dtype))
        return cube[:, start:stop] if is_planar else cube

    def read(
        self,
        read_into: Callable[[Array, int], None],
        start: int,
        stop: int,
        bands: Sequence[int] | None = None,
        allocate: Callable[[int], Array] = _new_bytes,
    ) -> Array:
        """Copy those rows, in the machine's byte order. `read_into(bytes, offset)` reads the file."""
        major, minor = self.frame_bytes
        bands = range(self.shape[0]) if bands is None else bands
        if self.interleave == "bsq":
            frames = allocate(len(bands) * (stop - start) * minor).reshape(-1, (stop - start) * minor)
            for band, target in zip(bands, frames, strict=True):
                read_into(target, self.offset + band * major + self.major_padding[0] + start * minor)
        else:
            frames = allocate((stop - start) * major).reshape(-1, major)
            read_into(frames.reshape(-1), self.offset + start * major)
            frames = frames[:, self.major_padding[0] : major - self.major_padding[1]]
        stored = frames.reshape(len(frames), -1, minor)[..., self.minor_padding[0] : minor - self.minor_padding[1]]
        values = np.ascontiguousarray(stored).view(self.dtype)
        cube = self._as_cube(values.astype(self.dtype.newbyteorder("="), copy=False))
        return cube if self.interleave == "bsq" or list(bands) == list(range(len(cube))) else cube[list(bands)]

    def _as_cube(self, stored: Array) -> Array:
        return stored.transpose([_AXES[self.interleave].index(axis) for axis in range(3)])
