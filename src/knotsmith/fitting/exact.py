"""Targets that are already piecewise polynomials, such as ReLU: their fit is themselves, with kinks to the last bit."""

import numpy as np

from knotsmith.core.piecewise import PiecewisePolynomial, shifted
from knotsmith.fitting.band import bounded_curve
from knotsmith.fitting.problem import EPSILON, MAX_SEGMENTS, FitProblem
from knotsmith.fitting.tails import with_tails


def exact_curve(problem: FitProblem) -> PiecewisePolynomial | None:
    jumps = problem.jumps
    if len(problem.kinks) > MAX_SEGMENTS or (problem.continuous and len(jumps)):
        return None
    starts = np.unique(np.r_[problem.low, np.setdiff1d(problem.kinks, jumps[:, 0]), jumps[:, 1]])
    ends = np.r_[starts[1:], problem.high]
    spans = np.maximum(np.where(np.isin(ends, jumps[:, 1]), np.nextafter(ends, -np.inf), ends) - starts, 0)
    x = np.r_[problem.seeds, starts + 0.382 * spans]
    y = problem.values(x)
    for degree in range(problem.degree + 1):  # The lowest that works leaves the higher terms exactly 0.
        shares = np.linspace(0, 1, degree + 1)
        values = problem.values(np.minimum(starts[:, None] + spans[:, None] * shares, problem.high))
        rows = np.zeros((len(starts), problem.degree + 1))
        rows[:, : degree + 1] = (values - values[:, :1]) @ np.linalg.inv(np.vander(shares, increasing=True)).T
        rows[:, 0] = values[:, 0]
        rows /= np.where(spans > 1e-100, spans, 1.0)[:, None] ** np.arange(problem.degree + 1)
        curve = bounded_curve(np.r_[starts, problem.high], rows)
        if np.abs(curve(x) - y).max() <= 4 ** (degree + 1) * EPSILON * np.abs(y).max():
            return with_tails(problem, curve)
    return None


def padded(curve: PiecewisePolynomial, segments: int) -> PiecewisePolynomial:
    """The same function on exactly this many segments, for when fewer already do as well."""
    points = curve.breakpoints
    while (missing := segments + 1 - len(points)) > 0:
        longest = np.argsort(-np.diff(points))[: min(missing, len(points) // 2)]
        finer = np.union1d(points, points[longest] / 2 + points[longest + 1] / 2)
        if len(finer) == len(points):
            break
        points = finer
    source = curve.locate(points[:-1]) - 1
    rows = shifted(curve.coefficients[source], points[:-1] - curve.breakpoints[source])
    return PiecewisePolynomial(points, rows, curve.tails)
