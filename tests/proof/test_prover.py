import mpmath as mp
import numpy as np
import pytest
from flint import arb, arb_poly

import knotsmith as ks
from knotsmith.core.bound import ErrorBound
from knotsmith.functions import as_target
from knotsmith.functions.primitives import PRIMITIVES
from knotsmith.proof import prove
from knotsmith.proof.taylor import taylor_model

NO_TAILS = np.full((2, 2), np.nan)


def verdict(text, curve, domain, **tolerance):
    return prove(as_target(text), curve, ErrorBound(**tolerance), domain)


@pytest.mark.parametrize("name", PRIMITIVES)
def test_a_taylor_model_encloses_its_function(name):
    oracles = {"logistic": lambda u: 1 / (1 + mp.exp(-u)), "log1pexp": lambda u: mp.log(1 + mp.exp(u))}
    oracles["log2"] = lambda u: mp.log(u, 2)
    oracle = oracles.get(name) or getattr(mp, name)
    for shift in [1.5] if name in ("acosh", "log2", "log10") else [0.25] if name in ("log", "sqrt") else [-0.875, 0.25]:
        model = arb_poly(taylor_model(as_target(f"{name}(x*x + {shift})").program, 0.375, 0.5, 5))
        for x in np.linspace(0.375, 0.5, 9):
            with mp.workprec(200):
                exact = arb(mp.nstr(oracle(mp.mpf(x) ** 2 + shift), 50))
            assert model(arb(x - 0.4375)).overlaps(exact)
            assert model(arb(x - 0.4375)).rad() < 0.01


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
@pytest.mark.parametrize("text", ["gelu", "elu", "sqrt(abs(x))", "max(sin(x), cos(x))"])
def test_the_proof_turns_exactly_at_the_true_error(text, degree):
    curve = ks.fit(text, (-3, 2), segments=6, degree=degree)
    assert verdict(text, curve, (-3, 2), atol=curve.max_error * 1.0001).status == "proved"
    wrong = verdict(text, curve, (-3, 2), atol=curve.max_error * 0.9999)
    assert wrong.status == "violated"
    x = np.array(wrong.places)
    assert (np.abs(curve(x) - as_target(text)(x)) > curve.max_error * 0.9999).all()


@pytest.mark.parametrize("tolerance", [{"atol": 1e-3}, {"rtol": 1e-2}])
def test_a_nudge_to_any_one_segment_is_rejected(tolerance):
    curve = ks.fit("sigmoid", (-5, 5), **tolerance)
    for k in range(len(curve)):
        rows = curve.coefficients.copy()
        rows[k, 0] += 1.5 * ErrorBound(**tolerance).allowed(rows[k, 0])
        wrong = ks.PiecewisePolynomial(curve.breakpoints, rows, NO_TAILS)
        assert verdict("sigmoid", wrong, (-5, 5), **tolerance).status == "violated"


@pytest.mark.parametrize("text", ["exp(-((x - 0.3)/1e-9)**2)", "0.3 < x < 0.3000001", "1e-12/(x - 0.3)", "x >= 1"])
def test_a_feature_that_no_grid_would_see_is_not_proved_away(text):
    flat = ks.PiecewisePolynomial([0, 1], [[0, 0]], NO_TAILS)
    assert verdict(text, flat, (0, 1), atol=0.1).status == "violated"


def test_a_tail_with_a_slightly_wrong_slope_is_rejected():
    curve = ks.fit("silu", (-np.inf, np.inf), atol=1e-2)
    wrong = ks.PiecewisePolynomial(curve.breakpoints, curve.coefficients, curve.tails * [1, 1 + 1e-15])
    assert verdict("silu", wrong, (-np.inf, np.inf), atol=1e-2).status == "violated"


def test_nothing_is_proved_of_a_black_box_or_beyond_a_curve():
    line = ks.PiecewisePolynomial([0, 1], [[0, 1]], NO_TAILS)
    assert verdict(lambda x: x, line, (0, 1), atol=1).status == "undecided"
    assert verdict("x", line, (0, 2), atol=1).status == "violated"
