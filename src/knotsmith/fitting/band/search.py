"""A band, and the search for the narrowest one that a count of segments can stay inside."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.fitting.band.lines import assemble_lines, trace_levels, trace_lines
from knotsmith.fitting.band.polynomials import CENTRED, FREE, JUMP, assemble_polynomials, trace_polynomials


def bounded_curve(breakpoints: Floats, coefficients: Floats) -> PiecewisePolynomial:
    """A curve without tails. Segments of no width go, but a last one, for a jump at the very end, gets one float."""
    if breakpoints[-1] == breakpoints[-2]:
        breakpoints = np.r_[breakpoints[:-1], np.nextafter(breakpoints[-1], np.inf)]
    kept = np.diff(breakpoints) > 0
    tails = np.full((2, coefficients.shape[1]), np.nan)
    return PiecewisePolynomial(breakpoints[np.r_[kept, True]], coefficients[kept], tails)


@dataclass(frozen=True)
class Band:
    """The band `y ± scale * width` at ascending x, which may repeat. A walled one also binds between its points."""

    x: Floats
    y: Floats
    width: Floats
    degree: int
    continuous: bool
    walled: bool

    def count(self, scale: float, limit: int) -> int:
        """The segments that this method needs, or `limit + 1` for any more than `limit`."""
        return self._trace(scale, limit)[0]

    def lower_bound(self, scale: float, limit: int) -> int:
        """A count that no curve beats. Above degree 1 it is that of the same points with jumps allowed."""
        relaxed = self if self.degree <= 1 else replace(self, continuous=False, walled=False)
        return relaxed.count(scale, limit)

    def tightest(self, segments: int, scale: float, precision: float) -> tuple[float, PiecewisePolynomial]:
        """The least scale that `segments` can meet, searched for from `scale`, and its curve."""
        floor = self._noise
        # `good` is a scale that was met and `bad` one that was not: stride until both are known, and then bisect.
        good, bad, step = math.inf, 0.0, 1 + 2 * (self.degree + 1) / segments
        while good > max(bad * (1 + precision), floor):
            count, traced = self._trace(scale, segments)
            if count <= segments:
                good, best = scale, traced
            else:
                bad = scale
            step = min(step * step, 1e4)
            scale = (
                bad * step if good == math.inf else max(good / step, floor) if bad == 0 else bad * (good / bad) ** 0.5
            )
        if self.degree <= 1:
            breakpoints, rows = assemble_lines(best[0], self.x[0], self.continuous)
            return good, bounded_curve(breakpoints, rows[:, : self.degree + 1])
        return good, bounded_curve(*assemble_polynomials(self.x[self._starts], *best))

    @cached_property
    def _noise(self) -> float:
        """The scale below which the band is only rounding."""
        return max(float(np.max(np.abs(self.y) / self.width)) * 2.0**-50, 1e-30)

    @cached_property
    def _hulls(self) -> Floats:
        return np.empty((2, len(self.x) + 2, 2))

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.flatnonzero(np.r_[True, self.x[1:] != self.x[:-1]])

    def _trace(self, scale: float, limit: int) -> tuple[int, tuple[np.ndarray, ...]]:
        if self.degree == 1:
            links = np.empty((limit, 4))
            count = trace_lines(self.x, self.y, self.width, scale, self.continuous, self.walled, links, self._hulls)
            return count, (links[:count],)
        x, y, width = self.x, self.y, scale * self.width
        if len(self._starts) < len(x):
            low, high = np.maximum.reduceat(y - width, self._starts), np.minimum.reduceat(y + width, self._starts)
            x, y, width = x[self._starts], (low + high) / 2, (high - low) / 2
        best: tuple[int, tuple[np.ndarray, ...]] = (limit + 1, ())
        if width.min() <= 0:
            return best
        if self.degree == 0:
            links = np.empty((limit, 4))
            count = trace_levels(x, y, width, self.walled, links)
            return count, (links[:count],)
        # A best cubic errs the same way at both ends, so cubics join best at the band's edge, where each ends anyway.
        # A parabola errs in opposite ways, so parabolas join best at its centre. Both are tried.
        for meeting in (CENTRED, FREE) if self.continuous else (JUMP,):
            rows, ends = np.empty((best[0] - 1, self.degree + 1)), np.empty((best[0] - 1, 2), np.int64)
            count = trace_polynomials(x, y, width, meeting, self.walled, rows, ends)
            best = min(best, (count, (rows[:count], ends[:count])), key=lambda traced: traced[0])
        return best
