"""Leave undecoded the chunks that masks hide. A real product's time is nearly all decoding, and much of it is cloud."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kmr.arrays import Array
from kmr.sources.readers.derived import Wrapping
from kmr.sources.readers.reader import WINDOW_BYTES, Handles, Reader, Window

_LEAST_PIECE_BYTES = 1 << 19
"""Below this, asking for a piece would take as long as decoding it."""


class Hidden(NamedTuple):
    shown: Callable[[Window], Array]
    """True where the masks keep a pixel."""
    nodata: Sequence[float | None]
    """For each band, what stands for the values that are not decoded."""


class Skipping(Wrapping):
    def __init__(self, source: Reader, hidden: Hidden) -> None:
        super().__init__(source)
        self._hidden = hidden

    def split(self, window: Window, itemsize: int) -> Iterator[Window]:
        """Into about one chunk each, by feigning large values."""
        return self.source.split(window, itemsize * (WINDOW_BYTES // _LEAST_PIECE_BYTES))

    def read(self, window: Window, out: Array, handles: Handles) -> None:
        if self._hidden.shown(window).any():
            self.source.read(window, out, handles)
            return
        for plane, band in zip(out, window.bands, strict=True):
            plane[:] = self._hidden.nodata[band] or 0
