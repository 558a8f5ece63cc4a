"""Piecewise polynomials: a learned spline and a fit are both this type."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError


@dataclass(frozen=True, eq=False)
class PiecewisePolynomial:
    """Segment `i` covers `[breakpoints[i], breakpoints[i + 1])`; the last one includes its right end.

    Coefficients are in ascending powers of `x - breakpoints[i]`. The two tails hold outside the breakpoints,
    in powers of the distance from the first and from the last. A tail of NaN leaves that side undefined.
    """

    breakpoints: Floats  # (segments + 1,)
    coefficients: Floats  # (segments, degree + 1)
    tails: Floats  # (2, degree + 1)

    def __post_init__(self) -> None:
        for name in ("breakpoints", "coefficients", "tails"):
            array = np.array(getattr(self, name), dtype=np.float64)
            array.flags.writeable = False
            object.__setattr__(self, name, array)
        points, rows = self.breakpoints, self.coefficients
        if rows.ndim != 2 or not rows.size or (points.shape, self.tails.shape) != ((len(rows) + 1,), (2, len(rows.T))):
            raise InputError(
                f"Breakpoints {points.shape}, coefficients {rows.shape} and tails {self.tails.shape} make no curve. "
                "Give the shapes (segments + 1,), (segments, degree + 1) and (2, degree + 1)."
            )
        if not (np.isfinite(points).all() and (np.diff(points) > 0).all() and np.isfinite(rows).all()):
            raise InputError("A curve needs finite, ascending breakpoints and finite coefficients. Check for NaN.")

    def __len__(self) -> int:
        return len(self.coefficients)

    @property
    def degree(self) -> int:
        return self.coefficients.shape[1] - 1

    @property
    def domain(self) -> tuple[float, float]:
        """Where the curve is defined: infinite on a side that has a tail."""
        left, right = (np.isfinite(tail).all() for tail in self.tails)
        return -np.inf if left else float(self.breakpoints[0]), np.inf if right else float(self.breakpoints[-1])

    @cached_property
    def pieces(self) -> tuple[Floats, Floats]:
        """The origin and the coefficients of the left tail, of each segment and of the right tail."""
        return np.r_[self.breakpoints[0], self.breakpoints], np.vstack(
            [self.tails[0], self.coefficients, self.tails[1]]
        )

    def locate(self, x: Floats) -> Ints:
        """The index into `pieces` of each x."""
        return np.searchsorted(self.breakpoints[:-1], x, side="right") + (x > self.breakpoints[-1])

    def __call__(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=np.float64)
        origins, rows = self.pieces
        piece = self.locate(x)
        offset, value = x - origins[piece], rows[:, -1][piece]
        with np.errstate(all="ignore"):
            for column in rows.T[-2::-1]:
                # A zero stays zero at an infinite x, which then follows the tail.
                value = np.where(value == 0, 0.0, value * offset) + column[piece]
        return np.where(np.isnan(x), np.nan, value)[()]


def shifted(rows: Floats, distance: Floats) -> Floats:
    """The same polynomials, about origins moved right by `distance`."""
    rows = rows.copy()
    for low in range(rows.shape[1] - 1):
        for k in range(rows.shape[1] - 2, low - 1, -1):
            rows[:, k] += distance * rows[:, k + 1]
    return rows
