"""Greedy longest segments of degree 2 or 3 through a band, each decided by Remez's exchange."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled
from knotsmith.core.piecewise import shifted

# How a segment meets the next: with a jump, at the band's centre, or wherever it happens to end.
JUMP, CENTRED, FREE = range(3)


@compiled
def _eliminate(system: Floats, size: int) -> None:
    """Solve in place, leaving the solution in column `size`."""
    for k in range(size):
        pivot = k
        for row in range(k + 1, size):
            if abs(system[row, k]) > abs(system[pivot, k]):
                pivot = row
        for column in range(size + 1):
            system[k, column], system[pivot, column] = system[pivot, column], system[k, column]
        for column in range(size, k - 1, -1):
            system[k, column] /= system[k, k]
        for row in range(size):
            if row != k:
                for column in range(size, k - 1, -1):
                    system[row, column] -= system[row, k] * system[k, column]


@compiled
def _fits(
    x: Floats, y: Floats, width: Floats, start: float, finish: float, row: Floats, system: Floats, reference: Ints
) -> bool:
    """Whether a polynomial stays within `width` of y, with `start` and `finish` as end values unless they are NaN.

    If so it is left in `row`, in powers of the share of the way along.
    """
    first, last = int(start == start), len(x) - 1 - int(finish == finish)
    pins = first + len(x) - 1 - last
    terms = min(len(row), len(x))
    free = terms - pins
    count = min(free + 1, last - first + 1)  # One short of free + 1 means plain interpolation.
    span = x[-1] - x[0] if len(x) > 1 else 1.0
    for k in range(count):
        reference[k] = first + (k * (last - first)) // max(count - 1, 1)
    for _ in range(60):
        size = count + pins
        for k in range(size):
            i = reference[k] if k < count else (0 if k == count and first else len(x) - 1)
            power = 1.0
            for j in range(terms):
                system[k, j] = power
                power *= (x[i] - x[0]) / span
            system[k, terms] = (1 - 2 * (k % 2)) * width[i] if k < count else 0.0
            system[k, size] = (start if k == count and first else y[i]) - y[0]
        _eliminate(system, size)
        level = system[terms, size] if size > terms else 0.0
        if not abs(level) <= 1:
            return False
        worst, place = 0.0, first
        for i in range(first, last + 1):
            t, value = (x[i] - x[0]) / span, 0.0
            for j in range(terms - 1, -1, -1):
                value = value * t + system[j, size]
            error = (y[i] - y[0] - value) / width[i]
            if abs(error) > abs(worst):
                worst, place = error, i
        if abs(worst) <= 1 or size == terms:
            for j in range(len(row)):
                row[j] = system[j, size] if j < terms else 0.0
            row[0] += y[0]
            return True
        # Swap the worst point in so that the signs still alternate.
        k = 0
        while k < count and reference[k] < place:
            k += 1
        agrees = (worst > 0) == ((level >= 0) == (k % 2 == 0))  # with the sign at reference k
        if k == 0 and not agrees:
            for j in range(count - 1, 0, -1):
                reference[j] = reference[j - 1]
        elif k == count and agrees:
            for j in range(count - 1):
                reference[j] = reference[j + 1]
            k -= 1
        elif not agrees:
            k -= 1
        reference[k] = place
    return False


@compiled
def _jumps(x: Floats, y: Floats, width: Floats, i: int) -> bool:
    return abs(y[i] - y[i - 1]) > width[i] + width[i - 1] and np.nextafter(x[i - 1], x[i]) == x[i]


@compiled
def trace_polynomials(
    x: Floats, y: Floats, width: Floats, meeting: int, walled: bool, rows: Floats, ends: Ints, system: Floats
) -> int:
    """Fill `rows`, and `ends` with each segment's first and last point; one too many if they run out.

    In a walled band neighbours share a point, so that nothing between two points is left unchecked.
    """
    reference = np.empty(len(system), np.int64)
    first = count = cliff = 0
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
            if _fits(x[part], y[part], width[part], start, finish, rows[count], system, reference):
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
