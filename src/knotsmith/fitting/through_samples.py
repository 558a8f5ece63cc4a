"""Fitting samples. A tolerance holds to their interpolant, so between the rows as well as at them.

Lines against a linear interpolant need no more than the rows, since the band's walls are then straight. In every
other case the grid is refined until the curve's exact error, which has a closed form, agrees with the grid's.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.bound import GRACE, ErrorBound
from knotsmith.core.errors import InfeasibleError
from knotsmith.core.piecewise import PiecewisePolynomial, shifted
from knotsmith.fitting.band import Band, bounded_curve
from knotsmith.fitting.cloud import Cloud
from knotsmith.fitting.exact import padded
from knotsmith.fitting.grid import subdivide, with_points
from knotsmith.fitting.least_squares import first_knots
from knotsmith.fitting.minimax import TIE
from knotsmith.fitting.peaks import Peaks
from knotsmith.fitting.problem import FitProblem
from knotsmith.functions import Samples
from knotsmith.functions.kinks import first_change
from knotsmith.functions.turns import turning_points

MAX_SEGMENTS = 1_000_000
_FIRST_GRID = 1 << 13  # points, at least, where the band's walls or the segments are curved
_ADDED_POINTS = 1 << 20  # by one refinement, unless that leaves fewer than 8 to a segment
# The shares of the tolerance that successive attempts use. Rounding a coefficient or a breakpoint can break a tie, and
# a curve can stray between grid points; a slightly narrower band leaves room for either.
_STRAIGHT_SCALES = (TIE, 1 - 1e-9, 1 - 1e-6, 1 - 1e-3, 0.9)
_CURVED_SCALES = (TIE, TIE, TIE, 1 - 1e-4, 1 - 1e-3, 0.99, 0.97, 0.9, 0.8, 0.6, 0.4)


@dataclass(frozen=True)
class SampleFitter:
    problem: FitProblem
    samples: Samples

    def fewest(self) -> tuple[PiecewisePolynomial, bool]:
        """The curve, and whether its count is the minimum."""
        bound, x = self.problem.bound, self._first_grid()
        self.samples.require_agreement(bound.allowed, f"within {bound}", self.problem.domain)
        exact = self._interpolant()
        limit = min(len(exact) if exact else MAX_SEGMENTS, MAX_SEGMENTS)
        for scale in _STRAIGHT_SCALES if self._is_straight else _CURVED_SCALES:
            band = self._band(x)
            count = band.count(scale, limit)
            if count > limit:
                break
            curve = band.tightest(count, scale, self._precision)[1]
            peaks = self.peaks(curve, bound)
            if peaks.worst <= 1 + GRACE:
                if self._is_straight and scale == TIE:
                    return curve, True
                return curve, len(curve) <= self._lower_bound(band, TIE, count)
            x = self._refined(x, curve, peaks)
        if exact and len(exact) <= limit and self.peaks(exact, bound).worst <= 1 + GRACE:
            return exact, len(exact) <= self._lower_bound(band, TIE, limit)
        if count > limit == MAX_SEGMENTS and (band.width > 1e-15 * np.abs(band.y)).all():
            raise InfeasibleError(f"{bound} needs over {limit:,} segments for these samples. Set it above their noise.")
        raise InfeasibleError(f"{bound} is finer than float64 can resolve for these samples. Loosen it.")

    def least_error(self, segments: int) -> tuple[PiecewisePolynomial, bool]:
        """The curve, and whether its error is within 1% of the least. The tolerance gives only the band's shape."""
        x, tried = self._first_grid(), []
        band = self._band(x)
        if (exact := self._interpolant()) and len(exact) <= segments:
            tried.append((self.peaks(exact, self.problem.bound).worst, exact))
        scale = float(np.ptp(band.y) / band.width.max()) / segments ** (self.problem.degree + 1) or 1.0
        for _ in range(1 if self._is_straight else 8):
            scale, curve = band.tightest(segments, scale, self._precision)
            peaks = self.peaks(curve, self.problem.bound)
            tried.append((peaks.worst, curve))
            if self._is_straight or min(worst for worst, _ in tried) <= 1.002 * scale:
                break
            x = self._refined(x, curve, peaks)
            band = self._band(x)
        worst, curve = min(tried, key=lambda pair: pair[0])
        is_least = self._is_straight or self._lower_bound(band, worst / 1.01, segments) > segments
        return padded(curve, segments), is_least

    def least_squared_error(self, segments: int) -> PiecewisePolynomial:
        """A regression, in which every row counts alike."""
        rows, problem = Samples.sorted(*self.rows), self.problem
        cloud = Cloud(rows.xs, rows.ys, np.full(len(rows.xs), 1 / len(rows.xs)), problem.degree, problem.continuous)
        search = cloud.thinned(max(4096, 64 * segments))
        return cloud.curve(search.polished(search.best_knots(first_knots(search, segments))))

    @property
    def rows(self) -> tuple[Floats, Floats]:
        """The x and the y of the samples in the domain."""
        xs = self.samples.xs
        inside = slice(np.searchsorted(xs, self.problem.low), np.searchsorted(xs, self.problem.high, side="right"))
        return xs[inside], self.samples.ys[inside]

    def peaks(self, curve: PiecewisePolynomial, bound: ErrorBound) -> Peaks:
        """Every place where the error can peak, with the share of the tolerance that it uses there."""
        low, high = max(curve.breakpoints[0], self.problem.low), min(curve.breakpoints[-1], self.problem.high)
        corners, inner = self._corners, curve.breakpoints[1:-1]
        corners = corners[np.searchsorted(corners, low) : np.searchsorted(corners, high, side="right")]
        places = [corners, inner, np.nextafter(inner, -np.inf)]
        if not self._is_straight:
            cells = np.insert(corners, np.searchsorted(corners, inner), inner)
            # The error less its relative allowance is, up to its sign, one of these two polynomials.
            for extreme in self.samples.extremes:
                for gain in {1 - bound.rtol, 1 + bound.rtol}:
                    places.append(turning_points(lambda t, f=extreme, gain=gain: curve(t) - gain * f(t), cells))  # type: ignore[misc]
        x = np.clip(np.concatenate(places), low, high)
        fitted, shares = curve(x), np.zeros(len(x))
        for extreme in self.samples.extremes:
            y = extreme(x)
            allowed = np.maximum(bound.atol + bound.rtol * np.abs(y), 1e-300) if bound.rtol else bound.atol
            np.maximum(shares, np.abs(fitted - y) / allowed, out=shares)
        return Peaks(x, shares)

    @property
    def _is_straight(self) -> bool:
        return self.problem.degree <= 1 and self.samples.is_linear

    @property
    def _precision(self) -> float:
        """How closely the least error for a count is searched for."""
        return 1e-4 if len(self._corners) < 100_000 else 2e-3

    @cached_property
    def _corners(self) -> Floats:
        """Where the band's walls bend: at the rows, and under a relative tolerance at the zeros between them."""
        problem = self.problem
        x = np.r_[problem.low, problem.kinks, problem.high]
        if not problem.bound.rtol:
            return x
        zeros = []
        for extreme in self.samples.extremes:
            y = extreme(x)
            crossed = np.flatnonzero(np.sign(y[:-1]) * np.sign(y[1:]) < 0)
            starts_above = y[crossed] > 0
            roots = first_change(lambda t, f=extreme, s=starts_above: (f(t) > 0) != s, x[crossed], x[crossed + 1])[1]  # type: ignore[misc]
            zeros += [x[y == 0], roots]
        if not problem.bound.atol and len(places := np.concatenate(zeros)):
            raise problem.no_room(np.unique(places)[:3])
        return np.union1d(x, np.concatenate(zeros))

    def _first_grid(self) -> Floats:
        x = self._corners
        if self._is_straight or len(x) >= _FIRST_GRID:
            return x
        return subdivide(x, np.full(len(x) - 1, _FIRST_GRID / (len(x) - 1)))

    def _refined(self, x: Floats, curve: PiecewisePolynomial, peaks: Peaks) -> Floats:
        """Add the highest peaks, and spread points over each segment that has few."""
        if self._is_straight:
            return x
        wanted = np.clip(_ADDED_POINTS // len(curve), 8, 128)
        held = np.diff(np.searchsorted(x, curve.breakpoints))
        highest = peaks.places[peaks.shares > 0.9 * min(peaks.worst, 1)]
        new = np.union1d(subdivide(curve.breakpoints, np.where(held < wanted / 2, wanted, 1)), highest)
        return with_points(x, new)

    def _band(self, x: Floats) -> Band:
        extremes, problem = self.samples.extremes, self.problem
        if len(extremes) == 1:
            y = extremes[0](x)
        else:
            x, y = np.repeat(x, 2), np.stack([extreme(x) for extreme in extremes], axis=1).ravel()
        return Band(x, y, problem.width(y), problem.degree, problem.continuous, walled=True)

    def _lower_bound(self, band: Band, scale: float, limit: int) -> int:
        """Without its walls the band binds only at its points, which every curve must pass."""
        return replace(band, walled=self._is_straight).lower_bound(scale, limit)

    def _interpolant(self) -> PiecewisePolynomial | None:
        """The interpolant on the domain, where the degree allows it and the search might do no better."""
        problem = self.problem
        if self._is_straight or problem.degree < (1 if self.samples.is_linear else 3):
            return None
        whole, x = self.samples.interpolant(problem.degree), np.r_[problem.low, problem.kinks, problem.high]
        source = whole.locate(x[:-1]) - 1
        return bounded_curve(x, shifted(whole.coefficients[source], x[:-1] - whole.breakpoints[source]))
