"""Rigorous bounds on a function's values and curvature over an interval."""

import math
from typing import NamedTuple

import numpy as np
from flint import arb

from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions.program import Program
from knotsmith.proof.intervals import spans
from knotsmith.proof.prover import arb_settings, horner_program
from knotsmith.proof.taylor import second_derivative


class Bend(NamedTuple):
    """Each is infinite where nothing could be shown."""

    least: float
    most: float
    curvature: float  # a bound on |f''|, so finite only where the function is smooth


def bound_bend(function: Program | PiecewisePolynomial, low: float, high: float) -> Bend:
    """A curve must keep to one piece from `low` to `high`."""
    if isinstance(function, PiecewisePolynomial):
        (origins, rows), piece = function.pieces, function.locate(np.array(low / 2 + high / 2))
        function = horner_program(float(origins[piece]), rows[piece])
    with arb_settings():
        span, second = spans(function, low, high)[-1], second_derivative(function, low, high)
        least, most = (-_above(-span[0]), _above(span[1])) if span else (-math.inf, math.inf)
        return Bend(least, most, math.inf if second is None else _above(second.abs_upper()))


def _above(exact: arb) -> float:
    return math.nextafter(float(exact), math.inf)
