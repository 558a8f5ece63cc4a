"""Stand-ins for the curves that a layer may learn later, so that a bank for an untrained layer has room for them."""

from dataclasses import replace

import numpy as np

from knotsmith.banks.members import Members
from knotsmith.core.piecewise import PiecewisePolynomial
from knotsmith.functions import Curve

_COUNT = 8
_SPREAD = 0.05  # of the change at each knot, as a share of the knots' spacing: about the change in slope


def with_stand_ins(members: Members) -> Members:
    """Adds targets that belong to no channel: some of the layers' own curves, with every knot moved at random."""
    random = np.random.default_rng(0)
    learned = [target for target in members.targets if isinstance(target, Curve) and target.name == "spline"]
    chosen = [learned[k * len(learned) // _COUNT] for k in range(_COUNT)] if members.has_layer else []
    return replace(members, targets=[*members.targets, *(Curve(_moved(target.curve, random)) for target in chosen)])


def _moved(curve: PiecewisePolynomial, random: np.random.Generator) -> PiecewisePolynomial:
    """Plus a spline of the same degree through random values at the knots, with straight tails."""
    from scipy.interpolate import make_interp_spline

    knots, degree = curve.breakpoints, curve.degree
    values = random.normal(0, _SPREAD * np.diff(knots).mean(), len(knots))
    change = make_interp_spline(knots, values, k=degree, bc_type="natural" if degree == 3 else None)
    taylor = np.stack([change(knots, k) / factorial for k, factorial in enumerate([1, 1, 2, 6][: degree + 1])], axis=1)
    tails = taylor[[0, -1]] * (np.arange(degree + 1) < 2)
    return PiecewisePolynomial(knots, curve.coefficients + taylor[:-1], curve.tails + tails)
