"""The least squared error: coefficients by linear least squares, and breakpoints by descent from several starts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.jit import compiled
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.fitting.band import bounded_curve

MAX_SEGMENTS = 1000
# 1 - t and t, with t(1 - t) and t(1 - t)(1 - 2t) between them, in powers of t. Joined segments share their ends.
_BASES = (
    np.array([[1.0]]),
    np.array([[1.0, -1], [0, 1]]),
    np.array([[1.0, -1, 0], [0, 1, -1], [0, 1, 0]]),
    np.array([[1.0, -1, 0, 0], [0, 1, -1, 0], [0, 1, -3, 2], [0, 1, 0, 0]]),
)


@compiled
def _first_point(edges: Floats, i: int, knot: float) -> int:
    """The first point from i on whose cell reaches the knot."""
    while i < len(edges) - 2 and edges[i + 1] < knot:
        i += 1
    return i


@compiled
def _share(edges: Floats, x: Floats, i: int, left: float, right: float, split: bool) -> float:
    """How much of point i a segment gets. Splitting a point's cell makes the error smooth in a jump's place."""
    if split:
        return max(min(edges[i + 1], right) - max(edges[i], left), 0.0) / (edges[i + 1] - edges[i])
    return 1.0 if left <= x[i] and (x[i] < right or right == x[-1]) else 0.0


@compiled
def _moments(knots: Floats, x: Floats, y: Floats, w: Floats, edges: Floats, split: bool, sums: Floats) -> None:
    """For each segment, the weighted sums of t**k and of y * t**k, into `sums` of (segments, 2, 2 * degree + 1)."""
    first = 0
    for k in range(len(knots) - 1):
        first = _first_point(edges, first, knots[k])
        i, scale = first, 1 / (knots[k + 1] - knots[k])
        while i < len(x) and edges[i] <= knots[k + 1]:
            t, term = (x[i] - knots[k]) * scale, w[i] * _share(edges, x, i, knots[k], knots[k + 1], split)
            for j in range(sums.shape[2]):
                sums[k, 0, j] += term
                sums[k, 1, j] += term * y[i]
                term *= t
            i += 1


@compiled
def _residuals(
    knots: Floats,
    x: Floats,
    y: Floats,
    w: Floats,
    edges: Floats,
    split: bool,
    rows: Floats,
    errors: Floats,
    pull: Floats,
) -> None:
    """Each segment's squared error, and the derivative of their sum in each knot."""
    first = 0
    for k in range(len(knots) - 1):
        first = _first_point(edges, first, knots[k])
        i, scale = first, 1 / (knots[k + 1] - knots[k])
        while i < len(x) and edges[i] <= knots[k + 1]:
            t, value, slope = (x[i] - knots[k]) * scale, 0.0, 0.0
            for j in range(rows.shape[1] - 1, -1, -1):
                slope = slope * t + value
                value = value * t + rows[k, j]
            miss = value - y[i]
            weighted = w[i] * miss * _share(edges, x, i, knots[k], knots[k + 1], split)
            errors[k] += weighted * miss
            pull[k] -= 2 * weighted * slope * scale * (1 - t)
            pull[k + 1] -= 2 * weighted * slope * scale * t
            if split:
                density = w[i] * miss * miss / (edges[i + 1] - edges[i])
                pull[k] -= density * (edges[i] <= knots[k] < edges[i + 1])
                pull[k + 1] += density * (edges[i] <= knots[k + 1] < edges[i + 1])
            i += 1


@compiled
def _solve(sums: Floats, basis: Floats, stride: int, band: Floats, values: Floats, rows: Floats) -> None:
    """Assemble the banded normal equations and solve them. `values` starts as a prior for terms that no point sees."""
    terms, size = len(basis), len(values)
    for i in range(size):
        values[i] *= band[i, 0]
    for k in range(len(sums)):
        for a in range(terms):
            for p in range(terms):
                values[k * stride + a] += basis[a, p] * sums[k, 1, p]
                for b in range(a, terms):
                    for q in range(terms):
                        band[k * stride + a, b - a] += basis[a, p] * basis[b, q] * sums[k, 0, p + q]
    for i in range(size):
        for j in range(1, min(terms, size - i)):
            factor = band[i, j] / band[i, 0]
            values[i + j] -= factor * values[i]
            for m in range(j, terms):
                band[i + j, m - j] -= factor * band[i, m]
    for i in range(size - 1, -1, -1):
        for j in range(1, min(terms, size - i)):
            values[i] -= band[i, j] * values[i + j]
        values[i] /= band[i, 0]
    for k in range(len(sums)):
        for a in range(terms):
            for p in range(terms):
                rows[k, p] += basis[a, p] * values[k * stride + a]


@dataclass(frozen=True)
class Cloud:
    """Weighted points at ascending x. The weights sum to 1."""

    x: Floats
    y: Floats
    weights: Floats
    degree: int
    continuous: bool

    def curve(self, knots: Floats) -> PiecewisePolynomial:
        rows = self._fit(knots, split=False)[0]
        rows[:, 0] += self._mean
        return bounded_curve(knots, rows / np.diff(knots)[:, None] ** np.arange(self.degree + 1))

    def error(self, knots: Floats) -> float:
        return float(self._fit(knots, split=False)[1].sum())

    def best_knots(self, starts: list[Floats]) -> Floats:
        """Descend from each start. Descent cannot carry a knot past an inflection, so then move single knots."""
        descended = [self._descend(start) for start in starts]
        error, knots = min(descended, key=lambda pair: pair[0])
        tries = 0
        for _ in range(int(np.clip(600 / len(knots), 2, 12)) if len(knots) > 4 else 0):
            errors = self._fit(knots, split=False)[1]
            needy = np.argsort(-errors)[tries % 2]
            idle = [k for k in np.argsort(errors[:-1] + errors[1:]) + 1 if k not in (needy, needy + 1)]
            moved = np.union1d(np.delete(knots, idle[tries // 2 % len(idle)]), knots[needy : needy + 2].mean())
            trial = self._descend(moved) if len(moved) == len(knots) else (np.inf, knots)
            tries = 0 if trial[0] < 0.999 * error else tries + 1
            error, knots = min((error, knots), trial, key=lambda pair: pair[0])
            if tries == 4:
                break
        return knots

    def polished(self, knots: Floats) -> Floats:
        return self._descend(knots, gradient=0.003)[1]

    def thinned(self, count: int) -> "Cloud":
        """The means of runs of points: enough to place the knots, and with no x repeated."""
        starts = np.unique(np.searchsorted(self.x, self.x[:: -(-len(self.x) // count)]))
        starts = np.union1d(starts, np.searchsorted(self.x, np.linspace(self.x[0], self.x[-1], count // 4)))
        starts = np.union1d(starts, np.searchsorted(self.x, self.x[0], side="right"))
        weights = np.add.reduceat(self.weights, starts)
        x, y = (np.add.reduceat(self.weights * v, starts) / weights for v in (self.x - self.x[0], self.y))
        return Cloud(np.r_[self.x[0], self.x[0] + x[1:-1], self.x[-1]], y, weights, self.degree, self.continuous)

    def _descend(self, start: Floats, gradient: float = 0.1) -> tuple[float, Floats]:
        from scipy.optimize import fmin_l_bfgs_b

        # The unknowns are the logarithms of the segments' widths, so the knots stay in order. Widths are measured
        # along a stretched axis on which the starting segments are about equal: on the true axis, a small relative
        # change to one wide segment would shift all the narrow ones by more than their widths.
        count = len(start) - 1
        axis = np.linspace(0, 1, 32 * count + 1)
        middles = axis[:-1] + axis[1] / 2
        stretch = np.exp(np.interp(middles, (np.arange(count) + 0.5) / count, np.log(np.diff(start))))
        stretch *= (start[-1] - start[0]) / stretch.mean()
        positions = np.r_[start[0], start[0] + np.cumsum(stretch[:-1]) * axis[1], start[-1]]

        def place(logs: Floats) -> tuple[Floats, Floats, Floats]:
            widths = np.exp(logs - logs.max()) + 1e-12
            widths /= widths.sum()
            along = np.concatenate(([0], widths[:-1].cumsum(), [1]))
            return np.interp(along, axis, positions), along, widths

        def objective(logs: Floats) -> tuple[float, Floats]:
            knots, along, widths = place(logs)
            _, errors, pull = self._fit(knots, split=not self.continuous)
            total = errors.sum() + 1e-300
            if not np.isfinite(total):
                return 1e9, np.zeros_like(logs)
            later = (pull * np.interp(along, middles, stretch))[:0:-1].cumsum()[::-1]
            return count * np.log(total), widths * (later - widths @ later) * (count / total)

        first = np.log(np.diff(np.interp(start, positions, axis)) + 1e-300)
        logs = fmin_l_bfgs_b(objective, first, factr=1e3, pgtol=gradient, maxfun=25 if gradient > 0.01 else 100)[0]
        options = [knots for knots in (start, place(logs)[0]) if np.diff(knots).all()]
        return min(((self.error(knots), knots) for knots in options), key=lambda pair: pair[0])

    @cached_property
    def _mean(self) -> float:
        return float(self.weights @ self.y)

    @cached_property
    def _points(self) -> tuple[Floats, Floats, Floats, Floats]:
        edges = np.r_[self.x[0], self.x[:-1] / 2 + self.x[1:] / 2, self.x[-1]]
        return self.x, self.y - self._mean, self.weights, edges

    def _fit(self, knots: Floats, *, split: bool) -> tuple[Floats, Floats, Floats]:
        count, terms = len(knots) - 1, self.degree + 1
        stride = terms - self.continuous
        sums, rows = np.zeros((count, 2, 2 * terms - 1)), np.zeros((count, terms))
        band, values = np.zeros((count * stride + self.continuous, terms)), np.zeros(count * stride + self.continuous)
        band[:, 0] = 1e-13 / len(self.x)
        levels = np.interp(knots, *self._points[:2])
        values[: count * stride : stride], values[terms - 1 :: stride] = levels[:-1], levels[1:]
        errors, pull = np.zeros(count), np.zeros(count + 1)
        _moments(knots, *self._points, split, sums)
        _solve(sums, _BASES[self.degree], stride, band, values, rows)
        _residuals(knots, *self._points, split, rows, errors, pull)
        return rows, errors, pull
