"""Remez's exchange: the polynomial that keeps furthest inside a floor and a ceiling at given points."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled

_MAX_EXCHANGES = 40
_SINGULAR = 1e-30  # a pivot


@compiled
def remez(
    t: Floats,
    floor: Floats,
    ceiling: Floats,
    weight: Floats,
    pins: tuple[float, float],
    enough: float,
    precision: float,
    coefficients: Floats,
) -> tuple[float, float]:
    """Maximise the margin m in `floor + m * weight <= p(t) <= ceiling - m * weight`, at ascending t.

    `pins` are the values that p must take at the first and the last point, or NaN to leave that end free.
    `coefficients` gets p in ascending powers; its length sets the degree, and is at most the number of points.

    Returns the margin that p has, and one that no polynomial beats. The search stops once the first reaches `enough`,
    the two are within `precision`, or the second is below 0, which shows that nothing fits.
    """
    terms = len(coefficients)
    first, last = int(pins[0] == pins[0]), len(t) - 1 - int(pins[1] == pins[1])  # of the points that are not pinned
    if first > last:
        coefficients[1] = (pins[1] - pins[0]) / (t[1] - t[0])
        coefficients[0] = pins[0] - coefficients[1] * t[0]
        return np.inf, np.inf

    # At the reference points p is at the margin from the floor (side 1) and from the ceiling (side -1) in turn.
    size = terms + 1 - first - (len(t) - 1 - last)
    reference, sides = np.empty(size, np.int64), np.empty(size)
    for j in range(size):
        reference[j], sides[j] = first + j * (last - first) // (size - 1), 1.0 - 2.0 * (j & 1)
    system = np.empty((terms + 1, terms + 2))  # The unknowns are the coefficients and the margin.
    reached, best = -np.inf, 0.0
    for _ in range(_MAX_EXCHANGES):
        for j in range(terms + 1):
            if j < size:
                k = reference[j]
                system[j, terms] = -sides[j] * weight[k]
                system[j, terms + 1] = floor[k] if sides[j] > 0 else ceiling[k]
            else:
                k = 0 if j == size and first else len(t) - 1
                system[j, terms], system[j, terms + 1] = 0.0, pins[1] if k else pins[0]
            power = 1.0
            for column in range(terms):
                system[j, column], power = power, power * t[k]
        if not _solve(system):
            break
        for column in range(terms):
            coefficients[column] = system[column, terms + 1]
        reached, best = -np.inf, system[terms, terms + 1]
        if not best >= 0:
            break
        reached, where, side = np.inf, 0, 1.0
        for k in range(first, last + 1):
            value = 0.0
            for column in range(terms - 1, -1, -1):
                value = value * t[k] + coefficients[column]
            margin = min(value - floor[k], ceiling[k] - value) / weight[k]
            if margin < reached:
                reached, where, side = margin, k, 1.0 if value - floor[k] < ceiling[k] - value else -1.0
        if reached >= min(enough, best - precision):
            break
        _exchange(reference, sides, where, side)
    return reached, best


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
        if abs(pivot) < _SINGULAR:
            return False
        for k in range(size + 1):
            system[column, k], system[best, k] = system[best, k], system[column, k]
            system[column, k] /= pivot
        for row in range(size):
            factor = system[row, column] if row != column else 0.0
            for k in range(size + 1):
                system[row, k] -= factor * system[column, k]
    return True
