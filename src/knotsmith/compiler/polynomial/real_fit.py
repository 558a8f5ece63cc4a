"""The real polynomial that stays deepest inside a stretch of corridor: where the integer search starts."""

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.jit import compiled
from knotsmith.core.remez import remez

MAX_DEGREE = 3
_MAX_POINTS = 4096


@compiled
def deepest(low: Ints, high: Ints, start: int, count: int, unit: float, degree: int, result: Floats) -> None:
    """Fit `p((i - start) / unit)` between `low[i]` and `high[i] + 1`, over `count` positions, by Remez exchange.

    `result` gets the coefficients in ascending powers and, last, the margin left on either side: below 0, nothing fits.
    """
    result[:] = 0.0
    points = min(count, _MAX_POINTS)
    t, floor, ceiling = np.empty(points), np.empty(points), np.empty(points)
    narrowest = np.inf
    for k in range(points):
        i = k * (count - 1) // max(points - 1, 1)
        t[k], floor[k], ceiling[k] = i / unit, low[start + i], high[start + i] + 1.0
        narrowest = min(narrowest, ceiling[k] - floor[k])

    # The margin is wanted in proportion to the corridor's width, but no more where it is merely wide open.
    weight = np.empty(points)
    for k in range(points):
        weight[k] = min(ceiling[k] - floor[k], 2 * narrowest)
    terms = min(degree + 1, count)
    result[-1] = remez(t, floor, ceiling, weight, (np.nan, np.nan), np.inf, 1e-4, result[:terms])[1] * narrowest
