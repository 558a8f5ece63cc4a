"""A piecewise polynomial as a target."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions import floats

if TYPE_CHECKING:
    from flint import arb


@dataclass(frozen=True)
class Curve:
    """A piecewise polynomial, with its float coefficients taken as exact."""

    curve: PiecewisePolynomial
    name: str = "curve"

    @property
    def domain(self) -> tuple[float, float]:
        return self.curve.domain

    def __call__(self, x: ArrayLike) -> Floats:
        return np.asarray(self.curve(x))

    def rounding_error(self, x: ArrayLike) -> Floats:
        origins, rows = self.curve.pieces

        def bound(block: Floats) -> Floats:
            piece = self.curve.locate(block)
            distance, size = np.abs(block - origins[piece]), np.zeros_like(block)
            for column in np.abs(rows.T[:0:-1]):
                size = (size + column[piece]) * distance
            # Each power adds three roundings: of the offset, of a product and of a sum.
            error = (size + np.abs(rows[piece, 0])) * (3 * rows.shape[1] * floats.ROUNDING) + floats.TINY
            return np.where(size > 0, error, 0.0)

        return floats.in_blocks(bound, x)

    def ball(self, x: "arb") -> "arb":
        from knotsmith.functions.balls import enclose_pieces

        origins, rows = self.curve.pieces
        return enclose_pieces(self.curve.breakpoints, lambda piece: (origins[piece], rows[piece]), x)

    def kinks(self, low: float, high: float) -> Floats:
        points = self.curve.breakpoints
        return points[(low < points) & (points < high)]
