"""The smooth functions of one argument that every formula is built from, each defined once for every arithmetic."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from knotsmith.core.arrays import Floats


@dataclass(frozen=True)
class Primitive:
    floats: Callable[[Floats], Floats]
    ball: Callable[[Any], Any]
    # The derivative, as a function of an Arb power series.
    slope: Callable[[Any], Any]
    # Rising and falling are monotone. A wave stays in [-1, 1], and so does its slope.
    shape: Literal["rising", "falling", "wave"] = "rising"
    # A generous bound on the float routine's error, in units of 2**-53 of the value.
    roundings: int = 16


def _special(name: str) -> Callable[[Floats], Floats]:
    def evaluate(x: Floats) -> Floats:
        from scipy import special

        return getattr(special, name)(x)

    return evaluate


def _logistic(x: Floats) -> Floats:
    return 1 / (1 + np.exp(-x))


def _logistic_ball(a: Any) -> Any:
    return a.exp() / (1 + a.exp()) if a < -64 else 1 / (1 + (-a).exp())


def _softplus_ball(a: Any) -> Any:
    return a + (-a).exp().log1p() if a > 64 else a.exp().log1p()


def _decay(u: Any) -> Any:
    """exp(-|u|), with the sign taken at the centre: the even slopes below then stay tight on both sides."""
    return (u if u[0].mid() < 0 else -u).exp()


def _logistic_slope(u: Any) -> Any:
    decay = _decay(u)
    return decay / ((1 + decay) * (1 + decay))


def _softplus_slope(u: Any) -> Any:
    share = 1 / (1 + _decay(u))
    return 1 - share if u[0].mid() < 0 else share


def _erf_slope(u: Any) -> Any:
    return (-u * u).exp() * (2 / u[0].const_sqrt_pi())


PRIMITIVES = {
    "exp": Primitive(np.exp, lambda a: a.exp(), lambda u: u.exp()),
    "expm1": Primitive(np.expm1, lambda a: a.expm1(), lambda u: u.exp()),
    "log": Primitive(np.log, lambda a: a.log(), lambda u: 1 / u),
    # Primitives of their own, since Arb then gives the logarithm of a power of the base exactly.
    "log2": Primitive(np.log2, lambda a: a.log_base(2), lambda u: 1 / (u * u[0].const_log2())),
    "log10": Primitive(np.log10, lambda a: a.log_base(10), lambda u: 1 / (u * u[0].const_log10())),
    "log1p": Primitive(np.log1p, lambda a: a.log1p(), lambda u: 1 / (1 + u)),
    "sqrt": Primitive(np.sqrt, lambda a: a.sqrt(), lambda u: u.rsqrt() / 2, roundings=2),
    "sin": Primitive(np.sin, lambda a: a.sin(), lambda u: u.cos(), "wave"),
    "cos": Primitive(np.cos, lambda a: a.cos(), lambda u: -u.sin(), "wave"),
    "asin": Primitive(np.arcsin, lambda a: a.asin(), lambda u: (1 - u * u).rsqrt()),
    "acos": Primitive(np.arccos, lambda a: a.acos(), lambda u: -(1 - u * u).rsqrt(), "falling"),
    "atan": Primitive(np.arctan, lambda a: a.atan(), lambda u: 1 / (1 + u * u)),
    "asinh": Primitive(np.arcsinh, lambda a: a.asinh(), lambda u: (1 + u * u).rsqrt()),
    "acosh": Primitive(np.arccosh, lambda a: a.acosh(), lambda u: (u * u - 1).rsqrt()),
    "atanh": Primitive(np.arctanh, lambda a: a.atanh(), lambda u: 1 / (1 - u * u)),
    "tanh": Primitive(np.tanh, lambda a: a.tanh(), lambda u: 4 * _logistic_slope(2 * u)),
    "logistic": Primitive(_logistic, _logistic_ball, _logistic_slope),
    "log1pexp": Primitive(lambda x: np.logaddexp(0, x), _softplus_ball, _softplus_slope),
    "erf": Primitive(_special("erf"), lambda a: a.erf(), _erf_slope, roundings=64),
    "erfc": Primitive(_special("erfc"), lambda a: a.erfc(), lambda u: -_erf_slope(u), "falling", roundings=2048),
}
