"""The tolerance that a fit or a circuit is held to."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError

# Lets an exact tie survive float rounding.
GRACE = 1e-9


def figure_beside(value: float, *bounds: float) -> str:
    """Three significant digits, or as many more as it takes not to round onto a bound or across it."""
    figures = (f"{value:.{digits}g}" for digits in range(3, 18))
    return next(text for text in figures if all(np.sign(float(text) - b) == np.sign(value - b) for b in bounds))


@dataclass(frozen=True)
class ErrorBound:
    """`|p - f| <= atol + rtol * |f|`, as in NumPy."""

    atol: float = 0.0
    rtol: float = 0.0

    def __post_init__(self) -> None:
        for name in ("atol", "rtol"):
            value = getattr(self, name)
            if not (isinstance(value, Real) and 0 <= float(value) < math.inf):
                raise InputError(f"{name}={value!r} is not a tolerance. Give a positive number, such as {name}=1e-3.")
            object.__setattr__(self, name, float(value))
        if self.atol == self.rtol == 0:
            raise InputError("A tolerance of 0 cannot be met. Give a positive atol or rtol, such as atol=1e-3.")

    def allowed(self, values: ArrayLike) -> Floats:
        """The error allowed where the function has these values, grace included."""
        return (self.atol + self.rtol * np.abs(np.asarray(values, dtype=np.float64))) * (1 + GRACE)

    def __str__(self) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in (("atol", self.atol), ("rtol", self.rtol)) if value)
