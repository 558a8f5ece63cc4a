import re

import numpy as np
import pytest
from scipy.optimize import linprog
from scipy.special import erf, expit

import knotsmith as ks
from knotsmith.functions import as_target

TOLERANCES = (1e-4, 5e-4, 1e-3, 5e-3, 1e-2, 5e-2, 0.1)
ORACLES = {
    "sigmoid": expit,
    "tanh": np.tanh,
    "gelu": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
    "silu": lambda x: x * expit(x),
}


def assert_within(curve, function, domain, atol=0.0, rtol=0.0):
    x = np.r_[np.linspace(*domain, 50_001), np.clip(curve.breakpoints, *domain)]
    assert (np.abs(curve(x) - function(x)) <= (atol + rtol * np.abs(function(x))) * (1 + 1e-9)).all()


def largest_jump(curve):
    inner = curve.breakpoints[1:-1]
    return np.abs(curve(inner) - curve(np.nextafter(inner, -np.inf))).max()


@pytest.mark.parametrize(
    ("kind", "domain", "continuous", "counts"),
    [
        ("atol", (0, 5), False, [26, 12, 9, 4, 3, 2, 1]),
        ("atol", (-5, 5), False, [52, 23, 17, 7, 5, 3, 2]),
        ("atol", (-5, 5), True, [53, 23, 17, 7, 5, 3, 3]),
        ("rtol", (0, 5), False, [29, 13, 10, 5, 3, 2, 2]),
        ("rtol", (-5, 5), False, [126, 56, 40, 18, 13, 6, 5]),
        ("rtol", (-5, 5), True, [126, 56, 41, 18, 13, 6, 5]),
    ],
)
def test_the_sigmoid_gets_the_fewest_segments(kind, domain, continuous, counts):
    for tolerance, count in zip(TOLERANCES, counts, strict=True):
        curve = ks.fit("sigmoid", domain, continuous=continuous, **{kind: tolerance})
        assert (len(curve), curve.status, curve.accuracy.optimal) == (count, "proved", True)
        assert_within(curve, expit, domain, **{kind: tolerance})
        assert not continuous or largest_jump(curve) < 1e-14


@pytest.mark.parametrize("continuous", [True, False])
@pytest.mark.parametrize("count", [1, 2, 7, 35, 100])
def test_a_parabola_gets_the_closed_form_count_even_at_a_tie(count, continuous):
    tie = (7 / count) ** 2 / 8
    assert len(ks.fit("x**2", (-3.5, 3.5), atol=tie, continuous=continuous)) == count
    assert len(ks.fit("x**2", (-3.5, 3.5), atol=tie * (1 - 1e-6), continuous=continuous)) == count + 1


@pytest.mark.parametrize("degree", [0, 2, 3])
def test_a_monomial_gets_chebyshev_s_error(degree):
    curve = ks.fit(f"x**{degree + 1}", (0, 5), segments=5, degree=degree, continuous=False)
    assert curve.max_error == pytest.approx(2 / 4 ** (degree + 1), rel=5e-3)
    assert len(ks.fit(f"x**{degree + 1}", (0, 5), atol=curve.max_error * 1.02, degree=degree, continuous=False)) == 5


@pytest.mark.parametrize("degree", [2, 3])
def test_higher_degrees_can_be_continuous(degree):
    curve = ks.fit("gelu", (-8, 8), atol=1e-5, degree=degree)
    assert_within(curve, ORACLES["gelu"], (-8, 8), atol=1e-5)
    assert curve.proved
    assert largest_jump(curve) < 1e-12
    assert curve.accuracy.optimal == (
        len(curve) == len(ks.fit("gelu", (-8, 8), atol=1e-5, degree=degree, continuous=False))
    )


@pytest.mark.parametrize(
    ("name", "worst", "squared"),
    [("sigmoid", 1.40e-3, 0.46e-6), ("tanh", 3.07e-3, 1.3e-6), ("gelu", 2.11e-3, 0.54e-6), ("silu", 3.30e-3, 2.1e-6)],
)
def test_sixteen_segments_reach_the_least_errors(name, worst, squared):
    x = np.linspace(-8, 8, 100_001)
    curve = ks.fit(name, (-8, 8), segments=16)
    assert np.abs(curve(x) - ORACLES[name](x)).max() == pytest.approx(worst, rel=0.01)
    assert curve.max_error == pytest.approx(worst, rel=0.01)
    curve = ks.fit(name, (-8, 8), segments=16, objective="l2")
    assert (len(curve), curve.proved) == (16, True)
    assert np.mean((curve(x) - ORACLES[name](x)) ** 2) == pytest.approx(squared, rel=0.05)


def test_the_slack_is_spent():
    curve = ks.fit("tanh", (-4, 4), atol=0.02)
    assert curve.max_error == pytest.approx(ks.fit("tanh", (-4, 4), segments=len(curve)).max_error, rel=5e-3)


def test_one_segment_is_the_linear_programme_s():
    x = np.linspace(0, 3, 2001)
    rows = np.c_[np.vander(x, 4), -np.ones_like(x)]
    best = linprog(
        [0, 0, 0, 0, 1],
        np.r_[rows, rows * [-1, -1, -1, -1, 1]],
        np.r_[np.sin(2 * x), -np.sin(2 * x)],
        bounds=(None, None),
    )
    assert ks.fit("sin(2*x)", (0, 3), segments=1, degree=3).max_error == pytest.approx(best.fun, rel=2e-3)


def test_inputs_draw_the_segments_to_where_they_fall():
    inputs = np.random.default_rng(0).normal(1, 0.3, 5000)
    plain, weighted = (ks.fit("gelu", (-8, 8), segments=8, objective="l2", inputs=given) for given in (None, inputs))
    errors = [np.mean((curve(inputs) - ORACLES["gelu"](inputs)) ** 2) for curve in (plain, weighted)]
    assert errors[1] < errors[0] / 10


@pytest.mark.parametrize("atol", [1e-2, 1e-7, 1e-14])
@pytest.mark.parametrize(("text", "kinks"), [("abs(x)", [0]), ("relu", [0]), ("hard_clip", [-1, 1])])
def test_kinks_are_exact(text, kinks, atol):
    curve = ks.fit(text, (-1.3, 2.7), atol=atol)
    assert (curve.breakpoints[1:-1].tolist(), curve.proved) == (kinks, True)


@pytest.mark.parametrize("degree", [0, 1, 2])
@pytest.mark.parametrize(("target", "count"), [("step", 2), ("sign(x)", 3), ("floor(x)", 4), (lambda x: x > 0.3, 2)])
def test_jumps_land_on_the_very_float(target, count, degree):
    curve = ks.fit(target, (-1, 2), atol=1e-3, continuous=False, degree=degree)
    x = np.array([-1, -5e-324, 0, 5e-324, 0.3, np.nextafter(0.3, 1), 1, 2])
    assert len(curve) == count
    np.testing.assert_allclose(curve(x), as_target(target)(x), atol=1e-3)


@pytest.mark.parametrize(
    ("target", "domain", "options", "message"),
    [
        ("step", (-1, 2), {"atol": 1e-3}, "jumps by 1 at x = 0,.*continuous=False"),
        (np.floor, (0.5, 1.7), {"segments": 4}, "jumps by 1 at x = 1,"),
        ("step", (-1, 2), {"segments": 3, "objective": "l2"}, "jumps by 1 at x = 0,"),
        ("sin(x)", (0, 6), {"rtol": 0.01}, "x = 3.14159.*atol"),
        ("(x - 0.3)**2", (0, 6), {"rtol": 0.01}, "x = 0.3,.*atol"),
        ("1/x", (-1, 1), {"atol": 0.1}, "unbounded at x = 0"),
        ("log(x)", (0, 1), {"atol": 0.1}, "at x = 0"),
        ("sqrt(x)", (-1, 1), {"atol": 0.1}, "undefined at x = -1"),
        ("tan(x)", (0, 2), {"segments": 9}, "x = 1.5708"),
        (np.tan, (0, 2), {"atol": 0.1}, "x = 1.5708"),
        (np.tan, (0, 2), {"segments": 9}, "x = 1.5708"),
        ("sigmoid", (-8, 8), {"atol": 1e-12}, "580,000 segments.*higher degree"),
        ("sigmoid", (-8, 8), {"atol": 1e-20, "degree": 3}, "float64"),
        ("sigmoid", (-8, 8), {"atol": 1e-4, "segments": 4}, "times what"),
        ("exp", (0, np.inf), {"atol": 0.1}, "toward inf"),
        ("sigmoid", (-np.inf, 0), {"rtol": 0.1}, "x = -inf"),
    ],
)
def test_an_impossible_request_says_where_and_why(target, domain, options, message):
    with pytest.raises(ks.InfeasibleError, match=message):
        ks.fit(target, domain, **options)


@pytest.mark.parametrize(
    ("domain", "options"),
    [
        ((0, 1), {}),
        ((0, 1), {"atol": 0}),
        ((1, 0), {"atol": 1}),
        ((0, np.nan), {"atol": 1}),
        (None, {"atol": 1}),
        (5, {"atol": 1}),
        ((0, 1), {"segments": 0}),
        ((0, 1), {"atol": 1, "degree": 4}),
        ((0, 1), {"atol": 1, "objective": "l2"}),
        ((0, 1), {"segments": 2, "inputs": [0.5]}),
    ],
)
def test_a_malformed_request_is_refused(domain, options):
    with pytest.raises(ks.InputError):
        ks.fit("sigmoid", domain, **options)


@pytest.mark.parametrize("options", [{"atol": 1e-3}, {"segments": 33}, {"segments": 33, "objective": "l2"}])
@pytest.mark.parametrize("width", [1e-4, 1e-7])
def test_a_narrow_spike_is_found(width, options):
    curve = ks.fit(f"exp(-((x - 0.3)/{width})**2)", (-8, 8), **options)
    assert (len(curve), curve.proved) == (33, True)
    assert_within(curve, lambda x: np.exp(-(((x - 0.3) / width) ** 2)), (0.3 - 9 * width, 0.3 + 9 * width), atol=3e-3)


@pytest.mark.parametrize(
    ("text", "oracle", "domain"),
    [
        ("sqrt(x)", np.sqrt, (0, 1)),
        ("sin(1000*x)", lambda x: np.sin(1000 * x), (0, 0.1)),
        ("log(1 + exp(x))", lambda x: np.logaddexp(0, x), (-20, 900)),
    ],
)
def test_awkward_formulas_are_proved(text, oracle, domain):
    curve = ks.fit(text, domain, atol=1e-3)
    assert curve.proved
    assert_within(curve, oracle, domain, atol=1e-3)


def test_scale_and_offset_do_not_change_the_count():
    assert len(ks.fit("1e-6*sigmoid(x)", (-5, 5), atol=1e-10)) == 53
    assert len(ks.fit("sigmoid(x - 1.7e9)", (1.7e9 - 5, 1.7e9 + 5), atol=1e-4)) == 53


@pytest.mark.parametrize("name", ["sigmoid", "silu", "softplus"])
def test_an_infinite_domain_gets_tails(name):
    curve = ks.fit(name, (-np.inf, np.inf), atol=1e-3)
    assert curve.proved
    for reach in (30, 1e6):
        assert_within(curve, ORACLES.get(name, lambda x: np.logaddexp(0, x)), (-reach, reach), atol=1e-3)


def test_a_black_box_is_only_sampled_and_a_curve_is_proved():
    boxed = ks.fit(expit, (-5, 5), atol=1e-3)
    assert (len(boxed), boxed.status) == (17, "sampled")
    spline = ks.fit("tanh", (-3, 3), segments=6, degree=3)
    lines = ks.fit(spline, atol=1e-3)
    assert lines.proved
    assert_within(lines, spline, (-3, 3), atol=1e-3)


@pytest.mark.parametrize("objective", ["max", "l2"])
def test_a_count_is_met_even_where_fewer_would_do(objective):
    curve = ks.fit("relu", (-1, 3), segments=7, objective=objective)
    assert len(curve) == 7
    assert curve.max_error < 1e-15


@pytest.mark.parametrize(
    ("formula", "domain", "complaint", "most"),
    [
        ("exp(x)", (-700, 300), "is below 1e-290", 1e-290),
        ("exp(-x*x)", (-40, 3), "is below 1e-290", 1e-290),
        ("x*exp(x)", (-1, 300), "x = 0, where", 1e-3),
        ("relu(x)*exp(x)", (-1, 100), "is 0", 1e-3),
        ("sigmoid", (-np.inf, 5), "x = -inf, where", 1e-6),
    ],
)
def test_the_floor_that_is_suggested_for_an_rtol_works_and_is_modest(formula, domain, complaint, most):
    with pytest.raises(ks.InfeasibleError, match=complaint) as refusal:
        ks.fit(formula, domain, rtol=0.1)
    atol = float(re.search(r"atol=([\d.e+-]*\d)", str(refusal.value))[1])
    assert atol <= most
    assert ks.fit(formula, domain, rtol=0.1, atol=atol).proved


@pytest.mark.parametrize(
    ("formula", "domain", "starts"),
    [
        ("floor(log2(x))", (1, 255), 2.0 ** np.arange(8)),
        ("floor(log(x)/log(3))", (1.5, 100), [1.5, 3, 9, 27, 81]),
        ("sin(pi*x) >= 0", (0.5, 3.5), [0.5, 1, 2, 3]),
    ],
)
def test_a_switch_that_falls_exactly_on_a_float_is_fitted(formula, domain, starts):
    assert ks.fit(formula, domain, atol=0.1, degree=0).breakpoints[:-1] == pytest.approx(starts, rel=1e-14)
