"""From the dates of a series to its periods, 16 pixels at a time in float32.

Every plane has `pitch` values, which is a multiple of LANES. Scratch space holds rows of LANES values.
"""

from kmr.arrays import Array
from kmr.kernels.records import LANES, Lanes
from kmr.kernels.toolchain.compiler import inline
from kmr.kernels.toolchain.vectors import bits, floats16, ints16, load16, magnitude, store, where

_ALL = (1 << LANES) - 1
_BEYOND = 2.0**100
"""It sorts after every measurement."""
_ROUNDER = 1.5 * 2**23
"""Adding this in float32 leaves no fraction."""
_TYPICAL_STEPS, _FEWEST_STEPS = 3, 16
_BRIGHTER, _DARKER = 1.4, 0.7


@inline
def _row(scratch: Array, index: int) -> Lanes:
    return load16(scratch, index * LANES)


@inline
def _one_if(condition: Lanes) -> Lanes:
    return where(condition, 1, floats16(0))


@inline
def _put(out: Array, at: int, value: Lanes, is_whole: int) -> None:
    if is_whole:
        store(out, at, ints16((value + _ROUNDER) - _ROUNDER))
    else:
        store(out, at, value)


@inline
def _are_measured(values: Array, planes: Array, facts: Array, date: int, bands: int, i: int, finds_fill: int) -> Lanes:
    """1 where a date has a value in every band, and is not one marker of fill in all of them. Elsewhere 0."""
    measured, first = floats16(1), floats16(load16(values, planes[date * bands] + i))
    is_flat = floats16(finds_fill)
    for band in range(date * bands, (date + 1) * bands):
        value = floats16(load16(values, planes[band] + i))
        is_outside = where(value < facts[4 * band], measured, where(value > facts[4 * band + 1], measured, floats16(0)))
        measured = where(magnitude(value) < 1e19, is_outside, floats16(0))
        is_flat = where(value == first, is_flat, floats16(0))
    is_marker = where(first == -999, 1, where(first <= -9999, 1, _one_if(first == 9999)))
    is_marker = where(first == 32767, 1, where(first == 65535, 1, where(first == 0, min(1, bands - 1), is_marker)))
    return measured - measured * is_flat * is_marker


@inline
def take_medians(
    values: Array,
    planes: Array,
    facts: Array,
    clear: Array,
    repeats: Array,
    finds_fill: int,
    is_whole: int,
    scratch: Array,
    out: Array,
    counts: Array,
) -> int:
    """For one period: each band's median over the dates that are clear and measured, and the count of those.

    For each band of each date, `planes` says where it starts in `values`, and `facts` has four numbers: the range of
    its nodata, and its gain and shift to the units of `out`. `repeats` marks a date that is another tile of the day
    before it, and so counts only where that has nothing.
    """
    dates, pitch = len(repeats), len(counts)
    bands = len(planes) // dates
    for i in range(0, pitch, LANES):
        count, taken = floats16(0), floats16(0)
        for date in range(dates):
            kept = _one_if(load16(clear, date * pitch + i) > 0)
            if bits(kept > 0):
                kept = kept * _are_measured(values, planes, facts, date, bands, i, finds_fill)
            taken = taken * repeats[date]
            kept = kept - kept * taken
            count, taken = count + kept, taken + kept
            store(scratch, (dates + date) * LANES, kept)
        store(counts, i, ints16(count))
        for band in range(bands):
            size = 0
            for date in range(dates):  # An insertion sort, of every lane at once.
                is_kept, own = _row(scratch, dates + date) > 0, date * bands + band
                if bits(is_kept):
                    value = floats16(load16(values, planes[own] + i)) * facts[4 * own + 2] + facts[4 * own + 3]
                    value = where(is_kept, value, floats16(_BEYOND))
                    for place in range(size):
                        other = _row(scratch, place)
                        store(scratch, place * LANES, where(value < other, value, other))
                        value = where(value < other, other, value)
                    store(scratch, size * LANES, value)
                    size += 1
            low, high = floats16(0), floats16(0)
            for place in range(min(size, size // 2 + 1)):
                low = where(count > 2 * place, _row(scratch, place), low)
                high = where(count > max(0, 2 * place - 1), _row(scratch, place), high)
            _put(out, band * pitch + i, (low + high) * 0.5, is_whole)
    return 0


@inline
def _forget_spikes(out: Array, pitch: int, periods: int, i: int, optical: Array, zero: Array, scratch: Array) -> None:
    """Set a period's count to 0 where it is a cloud or a shadow that the mask missed.

    docs/reference/series.md has the rule. The rows of `scratch` are each period's count, brightness,
    step from the one before, and that one's brightness.
    """
    bands = len(out) // pitch // periods
    for row in range(periods, 3 * periods):
        store(scratch, row * LANES, floats16(0))
    for index in range(len(optical)):
        last = floats16(_BEYOND)
        for period in range(periods):
            value = floats16(load16(out, (period * bands + optical[index]) * pitch + i)) - zero[index]
            is_known = _row(scratch, period) > 0
            step = where(is_known, where(last < _BEYOND, magnitude(value - last), floats16(0)), floats16(0))
            store(scratch, (periods + period) * LANES, _row(scratch, periods + period) + value)
            store(scratch, (2 * periods + period) * LANES, _row(scratch, 2 * periods + period) + step)
            last = where(is_known, value, last)
    total, steps, before = floats16(0), floats16(-1), floats16(_BEYOND)
    for period in range(periods):
        is_known = _row(scratch, period) > 0
        store(scratch, (3 * periods + period) * LANES, before)
        total, steps = total + _row(scratch, 2 * periods + period), steps + _one_if(is_known)
        before = where(is_known, _row(scratch, periods + period), before)
    after, step_after = floats16(_BEYOND), floats16(0)
    for period in range(periods - 1, -1, -1):
        count, own, step = _row(scratch, period), _row(scratch, periods + period), _row(scratch, 2 * periods + period)
        before = _row(scratch, 3 * periods + period)
        others = steps - _one_if(before < _BEYOND) - _one_if(after < _BEYOND)
        least = (total - step - step_after) / others * _TYPICAL_STEPS
        left, right = where(before < _BEYOND, before, after), where(after < _BEYOND, after, before)
        low, high = where(left < right, left, right), where(left < right, right, left)
        is_cloud = _one_if(own - high > least) * _one_if(own > high * _BRIGHTER)
        is_shadow = _one_if(low - own > least) * _one_if(own < low * _DARKER)
        may_be = _one_if(count < 3) * _one_if(others * len(optical) > _FEWEST_STEPS - 1)
        store(scratch, period * LANES, where((is_cloud + is_shadow) * may_be > 0, 0, count))
        after, step_after = where(count > 0, own, after), where(count > 0, step, step_after)


@inline
def fill_gaps(
    out: Array, counts: Array, periods: int, optical: Array, zero: Array, nodata: Array, is_whole: int, scratch: Array
) -> int:
    """Interpolate the periods that have no count. Before the first that has one, and after the last, its value holds.

    Missed clouds are sought in the `optical` bands, whose values are `zero` for no light. A pixel with no count at
    all gets `nodata[0]`.
    """
    pitch = len(counts) // periods
    bands = len(out) // pitch // periods
    for i in range(0, pitch, LANES):
        for period in range(periods):
            store(scratch, period * LANES, floats16(load16(counts, period * pitch + i)))
        if len(optical):
            _forget_spikes(out, pitch, periods, i, optical, zero, scratch)
        known, earlier = _ALL, floats16(-1)
        for period in range(periods):
            known &= bits(_row(scratch, period) > 0)
            earlier = where(_row(scratch, period) > 0, period, earlier)
            store(scratch, (periods + period) * LANES, earlier)
        if known == _ALL:
            continue
        later, has_any = floats16(-1), earlier > -1
        for period in range(periods - 1, -1, -1):  # The weight of the later value.
            later, earlier = where(_row(scratch, period) > 0, period, later), _row(scratch, periods + period)
            weight = where(later > earlier, (floats16(period) - earlier) / (later - earlier), floats16(0))
            store(scratch, (periods + period) * LANES, where(earlier < 0, 1, weight))
        for band in range(bands):
            value = floats16(0)
            for period in range(periods):
                own = floats16(load16(out, (period * bands + band) * pitch + i))
                value = where(_row(scratch, period) > 0, own, value)
                store(scratch, (2 * periods + period) * LANES, value)
            for period in range(periods - 1, -1, -1):
                before, is_known = _row(scratch, 2 * periods + period), _row(scratch, period) > 0
                value = where(is_known, before, value)
                if bits(is_known) != _ALL:
                    filled = before + (value - before) * _row(scratch, periods + period)
                    filled = where(has_any, filled, floats16(nodata[0]))
                    _put(out, (period * bands + band) * pitch + i, filled, is_whole)
    return 0
