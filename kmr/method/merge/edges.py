"""The evidence for boundaries in one block: the steps between pixels, and the texture that they must stand out from."""

from dataclasses import dataclass

import numpy as np

from kmr import kernels
from kmr.arrays import Array
from kmr.kernels.records import LANES

_BLUR = np.array([1, 6, 12, 6, 1], np.float32)
_TEXTURE_RADIUS = 8
_BOX = np.ones(2 * _TEXTURE_RADIUS + 1, np.float32)
_TEXTURE_FLOOR = 0.12
"""In units of the scene's spread: keeps faint edges in flat areas from counting as strong."""
HALO = _TEXTURE_RADIUS + 1
"""The rows above and below a block that its edges depend on."""
_MARGIN = HALO + 2


@dataclass(frozen=True)
class Edges:
    """Flat planes in which each row is `pitch` long, and the block's first row starts at `first`."""

    shape: tuple[int, int]
    first: int
    pitch: int
    planes: Array
    """The blurred step from the pixel on the left, that from the pixel above, the mean of all four, and the texture."""

    @classmethod
    def of(cls, own: Array, above: Array, below: Array) -> "Edges":
        """From the coordinates of a block and of the rows around it. Nodata has no weight."""
        axes, rows, cols = own.shape
        pitch = cols + max(HALO, LANES)
        coordinates = np.full((axes, rows + 2 * _MARGIN, pitch), np.nan, np.float32)
        for part, top in ((above, _MARGIN - above.shape[1]), (own, _MARGIN), (below, _MARGIN + rows)):
            coordinates[:, top : top + part.shape[1], :cols] = part
        coordinates = coordinates.reshape(axes, -1)
        planes, scratch = np.zeros((4, coordinates.shape[1]), np.float32), np.zeros_like(coordinates[0])
        steps, gradient, texture = planes[:2], planes[2], planes[3]

        def span(more_above: int, more_below: int) -> tuple[int, int]:
            return (_MARGIN - more_above) * pitch, (_MARGIN + rows + more_below) * pitch

        def find_steps(reach: int) -> None:
            kernels.step_lengths(coordinates, 1, *span(reach, reach + 1), steps[0])
            kernels.step_lengths(coordinates, pitch, *span(reach, reach + 1), steps[1])
            kernels.mean_steps(steps, pitch, *span(reach, reach), gradient)

        def average(plane: Array, taps: Array, reach: int, out: Array) -> None:
            kernels.average(plane, taps, pitch, *span(reach, reach), scratch)
            scratch[: span(reach, reach)[0]] = np.nan
            kernels.average(scratch, taps, 1, *span(reach, reach), out)

        find_steps(_TEXTURE_RADIUS)
        # Square roots are averaged, so that a few strong edges nearby do not pass for texture.
        average(np.sqrt(gradient, out=gradient), _BOX, 0, texture)
        np.add(np.fmax(texture * texture, 0), np.float32(_TEXTURE_FLOOR), out=texture)
        for plane in coordinates:
            average(plane, _BLUR, 1, plane)
        find_steps(0)
        return cls((rows, cols), _MARGIN * pitch, pitch, planes)

    def basins(self, is_open: Array) -> Array:
        """A watershed of the gradient over the open pixels: labels from 2, and 0 elsewhere."""
        rows, cols = self.shape
        gradient = self.planes[2, self.first : self.first + rows * self.pitch].reshape(rows, -1)[:, :cols]
        heights = np.full((rows + 2, cols + 1), np.nan, np.float32)
        np.copyto(heights[1:-1, :-1], gradient, where=is_open)
        basins = np.empty(heights.shape, np.uint32)
        kernels.find_basins(heights, cols + 1, basins)
        return basins[1:-1, :-1] * is_open
