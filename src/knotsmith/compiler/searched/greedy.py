"""From left to right, the longest segments whose integer coefficients keep Horner's rule inside the corridor."""

from typing import NamedTuple

import numpy as np

from knotsmith.compiler.polynomial.real_fit import MAX_DEGREE, deepest
from knotsmith.core.arrays import Ints
from knotsmith.core.jit import borrowing, compiled

_HUGE = 1 << 62
_MAX_FACTOR = 1 << 36  # times any t, this still fits the evaluator's integers


class Horner(NamedTuple):
    """The output is `c0 + (t * (c1 + (t * (c2 + ...) >> shift)) >> shift) >> guard`, for t from a segment's start."""

    degree: int
    shift: int
    guard: int
    grid: int  # segments start at multiples of 2**grid, which can halve the table of starts
    coefficient_bits: int  # of c1, c2 and c3, with their signs
    product_bits: int  # 32 or 64


@compiled
def longest_segments(low: Ints, high: Ints, direction: int, form: Horner, checked: int, rows: Ints) -> int:
    """Fill `rows` with (start, c0, c1, ...). Returns how many it took, or -1 if they run out or a cell has no fit.

    At most `checked` positions of a segment are looked at. `direction` is the corridor's.
    """
    count, start, guess, last = 0, 0, 1, -_HUGE
    trial = np.zeros(form.degree + 1, np.int64)
    while start < len(low):
        if count == len(rows):
            return -1
        # Lengths are in cells of the grid. They double from the previous segment's until one fails, and then bisect.
        cells = ((len(low) - start - 1) >> form.grid) + 1
        good, bad, length = 0, cells + 1, 0
        while bad - good > 1:
            tried = (good + bad) // 2 if bad <= cells else min(max(2 * good, guess), cells)
            size = min(tried << form.grid, len(low) - start)
            if _fits(low[start : start + size], high[start : start + size], direction, last, form, checked, trial):
                good, length = tried, size
                for k in range(len(trial)):
                    rows[count, 1 + k] = trial[k]
            else:
                bad = tried
        if not good:
            return -1
        rows[count, 0] = start
        last = direction * ((rows[count, 1] + _above_constant(form, rows[count, 1:], length - 1)) >> form.guard)
        count, start, guess = count + 1, start + length, good
    return count


@compiled
def _fits(low: Ints, high: Ints, direction: int, last: int, form: Horner, checked: int, chosen: Ints) -> bool:
    """Whether a constant, or coefficients next to the best real ones, pass. If so they are in `chosen`."""
    chosen[:] = 0
    if _passes(low, high, direction, last, form, checked, chosen):
        return True
    real, span = np.zeros(MAX_DEGREE + 2), (len(low) - 1) / 2.0**form.shift
    deepest(low, high, 0, len(low), float(len(low)), form.degree, real)
    if real[-1] < 0:
        return False
    for k in range(1, form.degree + 1):
        real[k] *= 2.0**form.guard * (2.0**form.shift / len(low)) ** k
    limit, ideal = 2.0 ** (form.coefficient_bits - 1), 0.0
    for k in range(form.degree, 0, -1):
        ideal = real[k] + 0.5 * (k < form.degree)  # the product that joins it is rounded down
        if not np.isfinite(ideal):
            return False
        chosen[k] = int(min(max(np.floor(ideal + 0.5), -limit), limit - 1))
        # Lower coefficients make up for this one's error, which leaves a Chebyshev polynomial over the segment.
        error = chosen[k] - ideal
        if k == 3:
            real[2] -= error * 1.5 * span
            real[1] += error * 9 / 16 * span**2
        elif k == 2:
            real[1] -= error * span
    nearest, side = chosen[1], 1 if ideal > chosen[1] else -1
    for slope in (nearest, nearest + side, nearest - side):
        chosen[1] = slope
        if -limit <= slope < limit and _passes(low, high, direction, last, form, checked, chosen):
            return True
    return False


@compiled
@borrowing
def _passes(low: Ints, high: Ints, direction: int, last: int, form: Horner, checked: int, chosen: Ints) -> bool:
    """Whether some c0 suits the other coefficients, and if so set it. `last` is the previous output times direction."""
    least, most, guard = -_HUGE, _HUGE, form.guard
    if direction > 0 and last > -_HUGE:
        least = last << guard
    elif direction < 0 and last > -_HUGE:
        most = ((1 - last) << guard) - 1
    stride = (len(low) - 1) // checked + 1
    # The last position comes first: a segment that is too long most often fails there.
    for t in range(len(low) - 1, -stride, -stride):
        at = max(t, 0)
        rest = _above_constant(form, chosen, at)
        least, most = max(least, (low[at] << guard) - rest), min(most, ((high[at] + 1) << guard) - 1 - rest)
        if least > most or rest == _HUGE:
            return False
    # The lowest c0 of a rising output, and the highest of a falling one, leave the next segment the most room.
    chosen[0] = least if direction > 0 else most if direction < 0 else min(max(0, least), most)
    for t in range(0, len(low) * abs(direction), stride):
        output = direction * ((chosen[0] + _above_constant(form, chosen, t)) >> guard)
        if output < last:
            return False
        last = output
    return True


@compiled
@borrowing
def _above_constant(form: Horner, coefficients: Ints, t: int) -> int:
    """All of the polynomial but c0, or `_HUGE` if a product is too wide."""
    total = 0
    for k in range(form.degree, 0, -1):
        factor = coefficients[k] + total
        if abs(factor) >= _MAX_FACTOR or abs(factor * t) >> (form.product_bits - 1):
            return _HUGE
        total = (factor * t) >> form.shift
    return total
