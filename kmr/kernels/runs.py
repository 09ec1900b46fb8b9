"""Flood a strip run by run. A run is a stretch of one class in a row; a piece is a region as far as the strip goes.

A strip is kept as `starts`, a bit per pixel that marks where a run starts (rows padded to whole 64-bit words), and
`pieces`, the piece of each run. Runs and pieces count from 1.
"""

from kmr.arrays import Array
from kmr.kernels.records import LANES
from kmr.kernels.sets import number_sets, unite
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, count_bits, fill16, load64_clipped, lowest_bit


@inline
def label_runs(labels: Array, cols: int, diagonal: int, starts: Array, pieces: Array) -> int:
    """Fill `starts` and `pieces`, and return the number of pieces. Runs of label 0 belong to piece 0."""
    words = (cols + 63) >> 6
    pieces[0] = 0
    run = above_run = word = 0
    for row in range(len(labels) // cols):
        carry = 1
        for col in range(0, cols, 64):
            at = row * cols + col
            inside = -1 if cols - col >= 64 else (1 << cols - col) - 1
            here = load64_clipped(labels, at)
            ends = ~bits(here == load64_clipped(labels, at + 1))
            begins = (ends << 1 | carry) & inside
            carry = ends >> 63 & 1
            starts[word] = begins
            for new in range(run + 1, run + 1 + count_bits(begins)):
                pieces[new] = new
            empty = bits(here == 0)
            events = begins & empty
            while events:
                pieces[run + count_bits(begins & (events ^ events - 1))] = 0
                events &= events - 1

            if row:
                above = starts[word - words]
                touching = bits(here == load64_clipped(labels, at - cols)) & ~empty
                # A run that starts below its own class joins it with no search: the commonest link by far.
                events = touching & begins
                while events:
                    upto = events ^ events - 1
                    pieces[run + count_bits(begins & upto)] = pieces[above_run + count_bits(above & upto)]
                    events &= events - 1
                events = touching & above & ~begins
                while events:
                    upto = events ^ events - 1
                    unite(pieces, run + count_bits(begins & upto), above_run + count_bits(above & upto))
                    events &= events - 1
                # Runs touch by a corner alone only where both rows change class at one column.
                events = begins & above & ~touching & (-1 if col else -2) if diagonal else 0
                while events:
                    upto = events ^ events - 1
                    pixel = at + lowest_bit(events)
                    lower, upper = run + count_bits(begins & upto), above_run + count_bits(above & upto)
                    if labels[pixel] == labels[pixel - cols - 1]:
                        unite(pieces, lower, upper - 1)
                    if labels[pixel - 1] == labels[pixel - cols]:
                        unite(pieces, lower - 1, upper)
                    events &= events - 1
                above_run += count_bits(above)
            run += count_bits(begins)
            word += 1
    return number_sets(pieces, run + 1)


@inline
def paint_runs(starts: Array, cols: int, pieces: Array, values: Array, out: Array) -> int:
    """Give each pixel the value of its piece. `pieces` starts at the first run, and `out` has LANES spare values."""
    run = word = 0
    value = values[0]
    for row in range(len(starts) // ((cols + 63) >> 6)):
        for col in range(0, cols, 64):
            # Each fill spills over, and the next one corrects it: no branch depends on a run's length.
            at = row * cols + col
            for quarter in range(0, 64 if cols - col > 64 else cols - col, LANES):
                fill16(out, at + quarter, value)
                events = starts[word] >> quarter & 0xFFFF
                while events:
                    value = values[pieces[run]]
                    fill16(out, at + quarter + lowest_bit(events), value)
                    events &= events - 1
                    run += 1
            word += 1
    return run


@inline
def fill_runs(starts: Array, stops: Array, values: Array, out: Array, covered: Array) -> int:
    """Give each run its value, in order. If `covered` has room, mark there each value that another replaces."""
    for run in range(len(starts)):
        value = values[run]
        if len(covered):
            for at in range(starts[run], stops[run]):
                if out[at] != value and out[at] != 0:
                    covered[out[at]] = 1
        for at in range(starts[run], stops[run]):
            out[at] = value
    return 0
