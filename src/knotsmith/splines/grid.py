"""A layer's basis and knots: everything but the control points that decides its curves."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError, require_choice, require_integer
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions import read_domain
from knotsmith.splines.basis import BASES, CLAMPED, interpolate, table_matrix

MAX_KNOTS = 1025


@dataclass(frozen=True)
class Grid:
    basis: str  # one of the kernels' BASES, where clamped ends count as a basis
    knots: int
    low: float
    high: float

    @classmethod
    def checked(cls, basis: str, ends: str, knots: int, domain: tuple[float, float]) -> "Grid":
        require_choice("basis", basis, [name for name in BASES if name != CLAMPED])
        require_choice("ends", ends, ("natural", "clamped"))
        if ends == "clamped" and basis != "hermite":
            raise InputError(
                f"ends='clamped' needs basis='hermite', not {basis!r}. Change the basis or leave ends out."
            )
        knots = require_integer("knots", knots, 2, MAX_KNOTS)
        return cls(CLAMPED if ends == "clamped" else basis, knots, *checked_ends(domain))

    @property
    def points(self) -> int:
        return self.knots + 2 * (self.basis == CLAMPED)

    @property
    def spacing(self) -> float:
        return (self.high - self.low) / (self.knots - 1)

    @property
    def positions(self) -> Floats:
        # Weighing the two ends puts the middle knot of a symmetric domain exactly at 0.
        steps = np.arange(self.knots)
        positions = (self.low * steps[::-1] + self.high * steps) / (self.knots - 1)
        positions[[0, -1]] = self.low, self.high
        return positions

    def sample(self, function: Callable[[Floats], Floats], name: str) -> Floats:
        """(1, points): control points of the curve that meets the function at every knot."""
        x = self.positions
        if self.basis == CLAMPED:
            # Second-order differences that look inward, since the function may end where the domain does.
            near = 1e-4 * self.spacing * np.array([1, 2])
            x = np.concatenate([x, self.low + near, self.high - near])
        y = function(x)
        if not np.isfinite(y).all():
            place = x[~np.isfinite(y)][0]
            raise InputError(f"init={name!r} is not finite at the knot x = {place:g}. Choose a domain where it is.")
        values, inward = y[None, : self.knots], y[self.knots :].reshape(-1, 2)
        slopes = np.zeros(2)
        if self.basis == CLAMPED:
            slopes = (inward @ [4, -1] - 3 * values[0, [0, -1]]) * [1, -1] / 2e-4
        return interpolate(self.basis, values, slopes[None])

    def curve(self, points: Floats) -> PiecewisePolynomial:
        table = np.tensordot(points, table_matrix(self.basis, len(points)), axes=1)
        table[0, 0] = table[1, 0]  # a curve's left tail is measured from the first knot
        table = (table / self.spacing ** np.arange(4))[:, : 2 if self.basis == "linear" else 4]
        return PiecewisePolynomial(self.positions, table[1:-1], table[[0, -1]])

    def covering(self, domain: tuple[float, float]) -> "Grid":
        """This grid, with whole segments added at either end as far as the domain needs."""
        low, high = checked_ends(domain)
        left, right = (max(math.ceil(gap / self.spacing - 1e-9), 0) for gap in (self.low - low, high - self.high))
        knots = self.knots + left + right
        if knots > MAX_KNOTS:
            raise InputError(f"domain={domain!r} needs {knots:,} knots, and the limit is {MAX_KNOTS:,}. Narrow it.")
        return Grid(self.basis, knots, self.low - left * self.spacing, self.high + right * self.spacing)

    def transfer(self, other: "Grid") -> Floats:
        """(points, other's points): to the least-squares closest curve on a grid that covers this one's domain."""
        inside = np.linspace(other.low, other.high, 3 * other.knots - 2)
        outside = other.spacing * np.array([-1, 0, 0, 1]) + [other.low, other.low, other.high, other.high]
        x = np.concatenate([inside, outside])
        # The tails weigh far more, since an error in their slope grows without limit.
        weights = np.concatenate([np.ones(len(inside)), np.full(4, 1e4)])[:, None]
        return np.linalg.lstsq(weights * other.shares(x), weights * self.shares(x))[0].T

    def shares(self, x: Floats) -> Floats:
        """(len(x), points): each control point's share in the value at x."""
        u = (x - self.low) / self.spacing
        cell = np.clip(np.floor(u), -1, self.knots - 1)
        matrix, rows = table_matrix(self.basis, self.points), cell.astype(int) + 1
        return np.sum([matrix[:, rows, power] * (u - cell) ** power for power in range(4)], axis=0).T


def checked_ends(domain: tuple[float, float]) -> tuple[float, float]:
    low, high = read_domain(domain)
    if not 1e-30 < high - low < 1e30:
        raise InputError(f"domain={domain!r} is not allowed. Give two finite numbers, low then high, as in (-4, 4).")
    return low, high
