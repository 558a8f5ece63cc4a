"""The real polynomial that stays deepest inside a stretch of corridor: where the integer search starts."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled

MAX_DEGREE = 3
_MAX_POINTS = 4096


@compiled
def deepest(low: Ints, high: Ints, start: int, count: int, unit: float, degree: int, result: Floats) -> None:
    """Fit `p((i - start) / unit)` between `low[i]` and `high[i] + 1`, over `count` positions, by Remez exchange.

    `result` gets the coefficients in ascending powers and, last, the margin left on either side: below 0, nothing fits.
    """
    result[:] = 0.0
    size = min(degree, count - 1) + 2
    points = min(count, _MAX_POINTS)
    t, floor, ceiling = np.empty(points), np.empty(points), np.empty(points)
    narrowest = np.inf
    for k in range(points):
        i = k * (count - 1) // max(points - 1, 1)
        t[k], floor[k], ceiling[k] = i / unit, low[start + i], high[start + i] + 1.0
        narrowest = min(narrowest, ceiling[k] - floor[k])

    # The margin is wanted in proportion to the corridor's width, but no more where it is merely wide open.
    reference, sides = np.empty(size, np.int64), np.empty(size)
    for j in range(size):
        reference[j], sides[j] = j * (points - 1) // (size - 1), 1.0 - 2.0 * (j & 1)
    system = np.empty((size, size + 1))
    for _ in range(40):
        for j in range(size):
            k, power = reference[j], 1.0
            for column in range(size - 1):
                system[j, column], power = power, power * t[k]
            system[j, size - 1] = -sides[j] * min(ceiling[k] - floor[k], 2 * narrowest)
            system[j, size] = floor[k] if sides[j] > 0 else ceiling[k]
        if not _solve(system):
            break
        for column in range(size - 1):
            result[column] = system[column, size]
        bound, worst, where, side = system[size - 1, size], np.inf, 0, 1.0
        for k in range(points):
            value = ((result[3] * t[k] + result[2]) * t[k] + result[1]) * t[k] + result[0]
            margin = min(value - floor[k], ceiling[k] - value) / min(ceiling[k] - floor[k], 2 * narrowest)
            if margin < worst:
                worst, where, side = margin, k, 1.0 if value - floor[k] < ceiling[k] - value else -1.0
        result[-1] = bound * narrowest
        if bound < 0 or worst >= bound - 1e-4:
            break
        _exchange(reference, sides, where, side)


@compiled
def _exchange(reference: Ints, sides: Floats, point: int, side: float) -> None:
    """Bring a point in, keeping the reference sorted and its sides alternating."""
    size, after = len(reference), 0
    while after < size and reference[after] < point:
        after += 1
    if after < size and sides[after] == side:
        place = after
    elif after == 0:
        place = 0
        for j in range(size - 1, 0, -1):
            reference[j], sides[j] = reference[j - 1], sides[j - 1]
    elif sides[after - 1] == side:
        place = after - 1
    else:
        place = size - 1
        for j in range(size - 1):
            reference[j], sides[j] = reference[j + 1], sides[j + 1]
    reference[place], sides[place] = point, side


@compiled
def _solve(system: Floats) -> bool:
    """Gauss-Jordan in place, leaving the solution in the last column. LAPACK would cost more to load than to run."""
    size = len(system)
    for column in range(size):
        best = column
        for row in range(column + 1, size):
            if abs(system[row, column]) > abs(system[best, column]):
                best = row
        pivot = system[best, column]
        if abs(pivot) < 1e-30:
            return False
        for k in range(size + 1):
            system[column, k], system[best, k] = system[best, k], system[column, k]
            system[column, k] /= pivot
        for row in range(size):
            factor = system[row, column] if row != column else 0.0
            for k in range(size + 1):
                system[row, k] -= factor * system[column, k]
    return True
