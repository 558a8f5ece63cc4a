"""Greedy longest segments of degree 2 or 3 through a band, each decided by Remez's exchange."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled
from knotsmith.core.piecewise import shifted
from knotsmith.core.remez import remez

# How a segment meets the next: with a jump, at the band's centre, or wherever it happens to end.
JUMP, CENTRED, FREE = range(3)


@compiled
def _fits(x: Floats, y: Floats, width: Floats, start: float, finish: float, row: Floats) -> bool:
    """Whether a polynomial stays within `width` of y, with `start` and `finish` as end values unless they are NaN.

    If so it is left in `row`, in powers of the share of the way along.
    """
    # Measured from the first point and in units of its width, the numbers are modest at any offset and scale.
    base, per_unit, per_span = y[0], 1 / width[0], 1 / (x[-1] - x[0])
    t, floor, ceiling, weight = np.empty(len(x)), np.empty(len(x)), np.empty(len(x)), np.empty(len(x))
    for i in range(len(x)):
        t[i], weight[i] = (x[i] - x[0]) * per_span, width[i] * per_unit
        floor[i], ceiling[i] = (y[i] - base - width[i]) * per_unit, (y[i] - base + width[i]) * per_unit
    found = np.empty(min(len(row), len(x)))
    pins = (start - base) * per_unit, (finish - base) * per_unit
    if not remez(t, floor, ceiling, weight, pins, 0.0, 0.0, found)[0] >= 0:
        return False
    for j in range(len(row)):
        row[j] = found[j] / per_unit if j < len(found) else 0.0
    row[0] += base
    return True


@compiled
def _jumps(x: Floats, y: Floats, width: Floats, i: int) -> bool:
    """Whether the band breaks apart between point i and the float just before it."""
    return abs(y[i] - y[i - 1]) > width[i] + width[i - 1] and np.nextafter(x[i - 1], x[i]) == x[i]


@compiled
def trace_polynomials(x: Floats, y: Floats, width: Floats, meeting: int, walled: bool, rows: Floats, ends: Ints) -> int:
    """Fill `rows`, and `ends` with each segment's first and last point; one too many if they run out.

    In a walled band neighbours share a point, so that nothing between two points is left unchecked.
    """
    first = count = cliff = 0  # `cliff` is the next point that no segment may reach: one past a jump, or the end.
    start, guess = np.nan, 8
    while count < len(rows):
        while cliff <= first or (cliff < len(x) and not (meeting == JUMP and walled and _jumps(x, y, width, cliff))):
            cliff += 1
        good, bad, stride = first, cliff, max(guess // 16, 1)
        last = min(first + guess, bad - 1)
        for j in range(rows.shape[1]):
            rows[count, j] = y[first] if j == 0 else 0.0
        while bad - good > 1:  # Gallop from the last segment's length, then bisect.
            finish = y[last] if meeting == CENTRED and last < len(x) - 1 else np.nan
            part = slice(first, last + 1)
            if _fits(x[part], y[part], width[part], start, finish, rows[count]):
                good, last = last, min(last + stride, (last + bad + 1) // 2, bad - 1)
            else:
                bad, last = last, max(last - stride, (good + last) // 2, good + 1)
            stride *= 2
        ends[count, 0], ends[count, 1] = first, good
        count += 1
        if good == len(x) - 1:
            return count
        if meeting != JUMP:
            start = 0.0
            for j in range(rows.shape[1]):
                start += rows[count - 1, j]
        shared = meeting != JUMP or (walled and good > first and np.nextafter(x[good], np.inf) < x[good + 1])
        guess, first = max(good - first, 1), good + 1 - int(shared)
    return count + 1


def assemble_polynomials(x: Floats, rows: Floats, ends: Ints) -> tuple[Floats, Floats]:
    """The breakpoints and coefficients of traced segments. One that shares no point starts in the middle of the gap."""
    first, last = x[ends.T]
    middles = last[:-1] / 2 + first[1:] / 2
    breakpoints = np.r_[first[0], np.where(middles > last[:-1], middles, first[1:]), last[-1]]
    spans = np.where(last > first, last - first, 1.0)
    return breakpoints, shifted(rows / spans[:, None] ** np.arange(rows.shape[1]), breakpoints[:-1] - first)
