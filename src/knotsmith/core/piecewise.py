"""Piecewise polynomials: a learned spline and a fit are both this type."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats


@dataclass(frozen=True, eq=False)
class PiecewisePolynomial:
    """Segment `i` covers `[breakpoints[i], breakpoints[i + 1])`; the last one includes its right end.

    Coefficients are in ascending powers of `x - breakpoints[i]`. The two tails hold outside the breakpoints,
    in powers of the distance from the first and from the last.
    """

    breakpoints: Floats  # (segments + 1,)
    coefficients: Floats  # (segments, degree + 1)
    tails: Floats  # (2, degree + 1)

    def __len__(self) -> int:
        return len(self.coefficients)

    def __call__(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=np.float64)
        piece = np.searchsorted(self.breakpoints[:-1], x, side="right") + (x > self.breakpoints[-1])
        rows = np.vstack([self.tails[0], self.coefficients, self.tails[1]])
        offset = x - self.breakpoints[np.maximum(piece - 1, 0)]
        value = np.zeros_like(x)
        for column in rows.T[::-1]:
            value = value * offset + column[piece]
        return value
