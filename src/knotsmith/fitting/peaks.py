"""Where a curve strays furthest from its target, by sampling and then closing in on each peak."""

from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.fitting.problem import FitProblem


@dataclass(frozen=True)
class Peaks:
    """Local maxima of the error, as shares of the tolerance."""

    places: Floats
    shares: Floats

    @property
    def worst(self) -> float:
        return float(self.shares.max())

    @property
    def at(self) -> float:
        return float(self.places[self.shares.argmax()])


def shares_at(problem: FitProblem, curve: PiecewisePolynomial, x: Floats) -> Floats:
    y = problem.values(x)
    return np.abs(curve(x) - y) / np.maximum(problem.width(y), 1e-300)


def find_peaks(problem: FitProblem, curve: PiecewisePolynomial, x: Floats) -> Peaks:
    corners = curve.breakpoints[1:-1]
    inner = curve.breakpoints[:-1, None] + np.diff(curve.breakpoints)[:, None] * np.linspace(0, 1, 9)[1:-1]
    x = np.unique(np.clip(np.r_[x, corners, np.nextafter(corners, -np.inf), inner.ravel()], problem.low, problem.high))
    shares = shares_at(problem, curve, x)
    padded = np.r_[-1, shares, -1]
    tops = np.flatnonzero((shares >= padded[:-2]) & (shares >= padded[2:]) & (shares >= 0.5 * shares.max()))
    tops = tops[np.argsort(-shares[tops])[: 8 * len(curve) + 32]]  # Rounding noise makes countless small ones.
    left, places, right = x[np.maximum(tops - 1, 0)], x[tops], x[np.minimum(tops + 1, len(x) - 1)]
    rows, thirds = np.arange(len(tops)), np.arange(4) / 4
    for _ in range(6):
        trial = np.c_[
            left[:, None] + np.outer(places - left, thirds), places[:, None] + np.outer(right - places, thirds)
        ]
        found = shares_at(problem, curve, trial)
        best, trial = found.argmax(axis=1), np.c_[trial, right]
        left, places, right = trial[rows, np.maximum(best - 1, 0)], trial[rows, best], trial[rows, best + 1]
    return Peaks(places, found.max(axis=1))
