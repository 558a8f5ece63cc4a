"""Infinite domains: the outermost segment on such a side runs parallel to the function's asymptote."""

from dataclasses import replace

import numpy as np
from flint import arb, ctx

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InfeasibleError, InputError
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.core.target import Target
from knotsmith.fitting.problem import EPSILON, FitProblem
from knotsmith.functions.kinks import scan_points


def with_finite_ends(problem: FitProblem, atol: float) -> FitProblem:
    """Replace each infinite end by a point beyond which the function is its asymptote, to a small part of `atol`."""
    if problem.degree > 1:
        raise InputError(f"An infinite domain needs degree 0 or 1, not {problem.degree}. Give finite ends instead.")
    ends, lines = [problem.low, problem.high], list(problem.asymptotes)
    scan = scan_points(max(problem.low, -(2.0**50)), min(problem.high, 2.0**50))
    anchor = float(np.clip(0, problem.low, problem.high))
    for side, sign in enumerate((-1, 1)):
        if np.isfinite(ends[side]):
            continue
        slope, level = lines[side] = _asymptote(problem.target, sign, atol)
        if slope and not problem.degree:
            raise InfeasibleError(
                f"{problem.target.name} keeps rising or falling toward {sign * np.inf}. Use degree=1."
            )
        x = np.r_[anchor, scan[sign * (scan - anchor) > 0]]
        with np.errstate(invalid="ignore"):
            y = problem.target(x)
            apart = np.abs(y - slope * x - level) > 1e-4 * atol + 8 * EPSILON * np.abs(
                y
            ) + problem.target.rounding_error(x)
        ends[side] = anchor + sign * (1.25 * float(np.abs(x[apart] - anchor).max(initial=0)) + 1)
    return replace(problem, low=ends[0], high=ends[1], asymptotes=(lines[0], lines[1]))


def _asymptote(target: Target, sign: int, atol: float) -> tuple[float, float]:
    exact = target.ball(arb(0)) is not None
    far = sign * 2.0 ** (100 if exact else 30)
    with ctx.workprec(512):
        x = [far, 2 * far, 3.7 * far, 16 * far]
        y = [target.ball(arb(t)) for t in x] if exact else [arb(value) for value in target(np.array(x))]
        slope = float((y[1] - y[0]) / far)  # type: ignore[operator]
        slope = 0.0 if abs(slope * far) < atol else slope
        levels = np.array([float(value - arb(slope) * t) for value, t in zip(y, x, strict=True)])
    if not (np.isfinite(levels).all() and np.ptp(levels) <= 1e-2 * atol):
        raise InfeasibleError(
            f"{target.name} does not settle on a line, with a slope that a float can hold, toward {sign * np.inf}. "
            "Give the domain a finite end on that side."
        )
    return slope, float(levels[-1])


def far_points(problem: FitProblem, x: Floats, y: Floats, width: Floats) -> tuple[Floats, Floats, Floats]:
    """Add a point so far along each asymptote that the segment which reaches it must share its slope."""
    for line, index, sign in zip(problem.asymptotes, (0, -1), (-1, 1), strict=True):
        if line:
            far = x[index] + sign * 1e4 * (problem.high - problem.low)
            added = (far, line[0] * far + line[1], width[index])
            x, y, width = (
                np.r_[a, new] if index else np.r_[new, a] for a, new in zip((x, y, width), added, strict=True)
            )
    return x, y, width


def with_tails(problem: FitProblem, curve: PiecewisePolynomial) -> PiecewisePolynomial:
    """Give the outermost segments the asymptotes' exact slopes and a modest length, and continue them as tails."""
    left, right = problem.asymptotes
    points, rows, tails = curve.breakpoints.copy(), curve.coefficients.copy(), curve.tails.copy()
    terms = rows.shape[1]
    inner = points[bool(left) : len(points) - bool(right)]
    reach = (float(np.ptp(inner)) / 4 if len(inner) > 1 else 0) or 1.0
    if left:
        pivot = inner[0] if len(inner) else 0.0
        value = np.polynomial.polynomial.polyval(pivot - points[0], rows[0])
        points[0] = pivot - reach
        tails[0] = rows[0] = (value - left[0] * (pivot - points[0]), left[0])[:terms]
    if right:
        points[-1] = points[-2] + reach
        rows[-1] = (rows[-1, 0], right[0])[:terms]
        tails[1] = (rows[-1, 0] + right[0] * (points[-1] - points[-2]), right[0])[:terms]
    return PiecewisePolynomial(points, rows, tails)
