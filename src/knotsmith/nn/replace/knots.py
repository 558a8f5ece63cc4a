"""The basis, knots and domain on which a spline starts as a given activation."""

import math
from collections.abc import Callable

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.splines.grid import Grid

Function = Callable[[Floats], Floats]

# Up to 31 knots, a table fits the fastest kernels.
_FEW_KNOTS, _MANY_KNOTS = (21, 31), (45, 65, 129, 257, 513, 1025)
_FAR = 1e4


def choose_grid(
    function: Function,
    bulk: tuple[float, float],
    extreme: float,
    tolerance: float,
    basis: str | None,
    knots: int | None,
) -> tuple[Grid, float]:
    """The first grid within the tolerance, else the closest, and its sampled error relative to max(1, |f|).

    Inputs mostly lie in `bulk` and never passed `extreme`. Training moves them, so the error is taken further out.
    """
    kinks = _find_kinks(function)
    x = _spread(max(2 * extreme, 8, *(2 * abs(kink) for kink in kinks)), 4001)
    y = function(x)
    bends = [-_straight_from(-x[::-1], y[::-1], tolerance), _straight_from(x, y, tolerance), *kinks, -1, 1]
    # Knots go where the inputs are, unless that leaves too few where the function bends.
    wide, narrow = [*bends, *bulk], [*bends, *np.clip(bulk, -4, 4)]
    few, many = ((knots,), ()) if knots else (_FEW_KNOTS, () if basis and kinks else _MANY_KNOTS)
    # "hermite" has the same curves as "bspline", but under Adam it ripples and tilts where no input has been.
    default, tried = "linear" if kinks else "bspline", []
    for count, places in [*((count, wide) for count in few), *((count, narrow) for count in (*few, *many))]:
        grid = Grid.checked(basis or default, "natural", count, _domain(places, kinks, count))
        start = grid.curve(grid.sample(function, "the activation")[0])
        tried.append((grid, float(np.max(np.abs(start(x) - y) / np.maximum(1, np.abs(y))))))
        if tried[-1][1] <= tolerance:
            return tried[-1]
    return min(tried, key=lambda pair: pair[1])


def _spread(reach: float, count: int) -> Floats:
    """Points on [-reach, reach], closest together near 0."""
    return np.sinh(np.linspace(-1, 1, count) * np.arcsinh(reach))


def _find_kinks(function: Function) -> list[float]:
    """Where the slope jumps: it turns far more there than at the samples beside."""
    x = _spread(_FAR, 8000)
    slopes = np.diff(function(x)) / np.diff(x)
    turns = np.abs(np.diff(slopes))  # at x[1:-1]
    noise = 1e-6 * np.maximum(1, np.abs(slopes[2:-3]))
    kinks = set()
    for peak in np.flatnonzero(turns[2:-2] > 10 * (turns[:-4] + turns[4:]) + noise) + 3:
        near = x[[peak - 1, peak + 1]]
        for _ in range(5):
            near = np.linspace(near[0], near[-1], 41)
            centre = int(np.argmax(np.abs(np.diff(function(near), 2)))) + 1
            near = near[centre - 1 : centre + 2]
        kinks.add(round(float(near[1]), 6) + 0.0)
    return sorted(kinks)


def _straight_from(x: Floats, y: Floats, tolerance: float) -> float:
    """The least x >= 0 from which on any tangent would do as the right tail."""
    slopes = np.diff(y) / np.diff(x)
    allowed = tolerance / 4 * np.maximum(1, np.abs(y))
    for i in range(len(x) - 2, len(x) // 2, -8):
        if (np.abs(y[i] + slopes[i] * (x[i:] - x[i]) - y[i:]) > allowed[i:]).any():
            return float(x[i])
    return 0.0


def _domain(places: list[float], kinks: list[float], knots: int) -> tuple[float, float]:
    """A domain about the places with knots on the outer kinks, and a segment past them to set the tails' slopes."""
    low, high = min(places), max(places)
    if not kinks or knots < 2 + min(len(kinks), 2):
        return math.floor(4 * low) / 4, math.ceil(4 * high) / 4
    spacing, between = (high - low) / max(knots - 3, 1), 0  # `between` counts segments from the first kink to the last
    if len(kinks) == 1 and knots <= _FEW_KNOTS[-1]:
        spacing = 2.0 ** math.ceil(math.log2(spacing))  # exact in floats, so ReLU is kept bit for bit
    elif len(kinks) > 1:
        between = min(max(math.floor((kinks[-1] - kinks[0]) / spacing), 1), knots - 3)
        spacing = (kinks[-1] - kinks[0]) / between
    # The other segments go to the two sides in proportion to the places there, at least one to each.
    spare, left, right = knots - 1 - between, kinks[0] - low, high - kinks[-1]
    before = min(max(round(spare * (left + spacing) / (left + right + 2 * spacing)), 1), spare - 1)
    return kinks[0] - before * spacing, kinks[0] + (knots - 1 - before) * spacing
