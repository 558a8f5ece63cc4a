"""Each basis as one matrix, from a curve's control points to its coefficient table.

A table has `knots + 1` rows: the left tail, the segments, the right tail. A row holds ascending powers of `t`,
which runs from 0 to 1 across a segment. The tails are straight, and `t` carries on as if they were segments too:
it is 1 at the first knot in the left tail, and 0 at the last knot in the right tail.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from knotsmith.core.arrays import Floats

# Clamped ends make a basis of their own: two more control points, the end slopes per knot spacing, follow the knots'.
CLAMPED = "hermite-clamped"
BASES = ("hermite", "catmull-rom", "bspline", "linear", CLAMPED)


class Cells(NamedTuple):
    """Where x falls: `u = (x - origin) * scale`, `cell = clamp(floor(u), first, first + rows - 1)`, `t = u - cell`."""

    origin: float
    scale: float
    first: int  # the left tail's cell, so a cell's table row is `cell - first`


def locate_cells(low: float, high: float, knots: int) -> Cells:
    """Count from the knot nearest zero, so that small inputs keep their precision and a kink at 0 its place."""
    scale = (knots - 1) / (high - low)
    nearest = min(max(round(-low * scale), 0), knots - 1)
    origin = low + nearest / scale
    return Cells(0.0 if abs(origin * scale) < 1e-13 else origin, scale, -nearest - 1)


def count_knots(basis: str, points: int) -> int:
    return points - 2 if basis == CLAMPED else points


@lru_cache(maxsize=16)
def table_matrix(basis: str, points: int, order: int = 0) -> Floats:
    """(points, knots + 1, 4): each control point's share in the table of the curve's `order`-th derivative in t."""
    unit = np.eye(points)
    return _tabulate(unit, None, order) if basis == "linear" else _tabulate(*_values_and_slopes(basis, unit), order)


def table_factors(basis: str, points: int, order: int) -> list[Floats]:
    """Matrices whose product is the flat `table_matrix`, with fewer entries that are not zero."""
    if not basis.startswith("hermite"):
        return [table_matrix(basis, points, order).reshape(points, -1)]
    # Only the slopes depend on every point; a row of the table follows from two values and two slopes.
    at_knots = np.vstack(_values_and_slopes(basis, np.eye(points))).T
    values, slopes = np.split(np.eye(at_knots.shape[1]), 2)
    return [at_knots, _tabulate(values, slopes, order).reshape(at_knots.shape[1], -1)]


def _tabulate(values: Floats, slopes: Floats | None, order: int) -> Floats:
    """(columns, knots + 1, 4) from values and slopes (knots, columns). Without slopes the segments are straight."""
    rises = np.diff(values, axis=0)
    if slopes is None:
        slopes, segments = rises, [values[:-1], rises, 0 * rises, 0 * rises]
    else:
        left, right = slopes[:-1], slopes[1:]
        segments = [values[:-1], left, 3 * rises - 2 * left - right, left + right - 2 * rises]
    table = np.zeros((len(values) + 1, 4, values.shape[1]))
    table[1:-1] = np.stack(segments, axis=1)
    table[0, :2] = values[0] - slopes[0], slopes[0]
    table[-1, :2] = values[-1], slopes[-1]
    for _ in range(min(order, 4)):
        table = np.roll(table * np.arange(4)[:, None], -1, axis=1)
    return np.ascontiguousarray(table.transpose(2, 0, 1))


def _values_and_slopes(basis: str, points: Floats) -> tuple[Floats, Floats]:
    """A cubic basis's value and slope at each knot; slopes are per knot spacing."""
    values = points[: count_knots(basis, len(points))]
    # A phantom point continues each end in a straight line.
    padded = np.vstack([2 * values[0] - values[1], values, 2 * values[-1] - values[-2]])
    central = (padded[2:] - padded[:-2]) / 2
    if basis == "catmull-rom":
        return values, central
    if basis == "bspline":
        return (padded[:-2] + 4 * values + padded[2:]) / 6, central
    # C2 asks that d[i-1] + 4 d[i] + d[i+1] = 3 (y[i+1] - y[i-1]).
    knots = len(values)
    system, known = 4 * np.eye(knots) + np.eye(knots, k=1) + np.eye(knots, k=-1), 6 * central
    system[0, 1] = system[-1, -2] = 2  # natural ends: no curvature there
    if basis == CLAMPED:
        system[[0, -1]], known[[0, -1]] = np.eye(knots)[[0, -1]], points[-2:]
    slopes = np.linalg.solve(system, known)
    # A point's reach decays far below rounding error, and on into denormal numbers, which are slow to multiply.
    return values, np.where(np.abs(slopes) < 1e-18, 0, slopes)


def interpolate(basis: str, values: Floats, end_slopes: Floats) -> Floats:
    """Control points of the curves through `values` (curves, knots); only clamped ends use the slopes (curves, 2)."""
    if basis == CLAMPED:
        return np.hstack([values, end_slopes])
    if basis == "bspline":
        return np.linalg.solve(table_matrix(basis, values.shape[1])[:, 1:, 0].T, values.T).T.astype(np.float64)
    return values
