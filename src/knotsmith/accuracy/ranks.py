"""Targets as floating point sees them: with a value at infinity, and with results counted in ranks."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.core.floating import FloatLayout
from knotsmith.core.target import Target

if TYPE_CHECKING:
    from flint import arb

_FAR = np.array([1e60, 1e75, 1e90])  # beyond every format, and small enough to cube
_FAR_PRECISION = 2048  # bits
_OVERFLOWN = 1e40
_RANK_ROUNDING = 2.0**-36  # of a float64 that holds a 16-bit rank


@dataclass(frozen=True)
class _Wrapped:
    target: Target

    @property
    def name(self) -> str:
        return self.target.name

    def kinks(self, low: float, high: float) -> Floats:
        return self.target.kinks(low, high)


class WithLimits(_Wrapped):
    """At an infinite input, the target's limit, or NaN if it has none."""

    def __call__(self, x: Floats) -> Floats:
        values = np.array(self.target(x))
        # Floats give NaN for infinity times zero, as in GELU, where values at very large inputs still show the limit.
        for index in np.flatnonzero(np.isinf(x) & np.isnan(values)):
            far = np.array([self._far_value(place) for place in np.sign(x[index]) * _FAR])
            if np.allclose(far, far[-1], rtol=1e-9, atol=1e-50):
                values[index] = far[-1]
            elif (np.sign(far[-1]) * far > _OVERFLOWN).all():
                values[index] = np.sign(far[-1]) * np.inf
        return values

    def _far_value(self, x: float) -> float:
        """By a ball where that is sharp, since floats may overflow or cancel this far out."""
        from flint import arb, ctx

        with ctx.workprec(_FAR_PRECISION):
            ball = self.target.ball(arb(x))
            if ball is not None and ball.is_finite() and ball.rad() < 1e-60 * (1 + abs(ball)):
                return float(ball.mid()) if abs(ball.mid()) > 1e-100 else np.copysign(0, self._float(x))
        return self._float(x)

    def _float(self, x: float) -> float:
        return float(self.target(np.array([x]))[0])

    def rounding_error(self, x: Floats) -> Floats:
        return np.where(np.isinf(x), 0, self.target.rounding_error(x))

    def ball(self, x: "arb") -> "arb | None":
        return self.target.ball(x) if x.is_finite() else None


@dataclass(frozen=True)
class InRanks(_Wrapped):
    """The signed rank of the target's value, which a `Reference` can treat as an integer output."""

    layout: FloatLayout

    def __call__(self, x: Floats) -> Floats:
        values = self.target(x)
        return np.where(np.isinf(values), values, self.layout.rank(values))  # A pole must stay one.

    def rounding_error(self, x: Floats) -> Floats:
        values, error = self.target(x), self.target.rounding_error(x)
        with np.errstate(invalid="ignore"):
            spread = self.layout.rank(values + error) - self.layout.rank(values - error)
        return np.where(error == 0, 0, np.where(np.isfinite(values + error), spread + _RANK_ROUNDING, np.inf))

    def ball(self, x: "arb") -> "arb | None":
        from flint import arb

        value, layout = self.target.ball(x), self.layout
        if value is None or not value.is_finite():
            return value
        overflow = float(layout.at_rank(layout.top_rank))
        if abs(value) >= overflow:
            return layout.top_rank * value.sgn()

        def rank(end: arb) -> arb:
            size = abs(end).min(arb(overflow)).mid()
            mantissa, power = size.max(arb(2) ** layout.least_exponent).mid().man_exp()
            exponent = int(mantissa).bit_length() + int(power) - 1
            below = (exponent - layout.least_exponent) << layout.mantissa_bits
            return end.sgn() * (size * arb(2) ** (layout.mantissa_bits - exponent) + below)

        # Rank rises with value, so the ends of the ball enclose it.
        return rank(value.lower()).union(rank(value.upper()))
