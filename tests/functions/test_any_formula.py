"""Any text is a formula that works, or gets one of knotsmith's own errors."""

import random
from contextlib import suppress

import numpy as np
import pytest
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

import knotsmith as ks
from knotsmith.functions import as_target
from knotsmith.functions.catalogue import FUNCTIONS

X = np.array([-np.inf, -1e300, -2.5, -1, 0, 1e-310, 0.5, 1, 3, 800, np.inf, np.nan])
LEAVES = ["x"] * 9 + ["0", "1", "2", "-3", "0.5", "pi", "e", "1e-300", "9e307", "1048576"]
SHAPES = [f"({{}} {op} {{}})" for op in ("+", "-", "*", "/", "**", "<", ">=")] * 8
SHAPES += ["min({}, {})", "max({}, {}, {})", "where({} > {}, {}, {})", "({} if {} < 1 < {} else {})", "log({}, {})"] * 3
SHAPES += [
    f"{name}({{}})" for name, entry in FUNCTIONS.items() if name != "clamp" and None not in entry.defaults.values()
]
SHAPES += [f"{name}({{}}{''.join(f', {word}={{}}' for word in entry.defaults)})" for name, entry in FUNCTIONS.items()]
TOKENS = [*"x012e.,+-*/^()<>=[]:'_j \0\n²π\ud800", "sin(", "where(", "min(", " if ", " else ", "gain=", "np.", "**"]


def formula(chance, depth):
    if depth == 0 or chance.random() < 0.2:
        return chance.choice(LEAVES)
    shape = chance.choice(SHAPES)
    return shape.format(*(formula(chance, depth - 1) for _ in range(shape.count("{}"))))


def evaluate(text):
    """Whether the text was accepted."""
    try:
        target = as_target(text)
    except ks.InputError:
        return False
    values, errors = target(X), target.rounding_error(X)
    assert values.shape == errors.shape == X.shape
    for x, value, error in list(zip(X, values, errors, strict=True))[2:9]:
        ball = target.ball(arb(x))
        assert not (ball.is_finite() and np.isfinite([value, error]).all()) or ball.overlaps(arb(value, error)), text
    with suppress(ks.KnotsmithError):
        assert (np.abs(target.kinks(-2, 3) - 0.5) <= 2.5).all()
    return True


@settings(max_examples=300)
@given(st.text(max_size=12) | st.lists(st.sampled_from(TOKENS), max_size=10).map("".join))
def test_any_text_evaluates_or_gets_a_clear_error(text):
    evaluate(text)


def test_floats_and_balls_agree_on_any_well_formed_formula():
    assert all(evaluate(formula(random.Random(seed), 3)) for seed in range(200))


@pytest.mark.parametrize(
    "text",
    [
        "sin(" * 150 + "x" + ")" * 150,
        "mish(" * 60 + "x" + ")" * 60,
        "x" + "**1048575" * 150,
        "9" * 1999,
        "9**9**9**9**x",
        "where(" + "<".join(f"x*{k}" for k in range(150)) + ", x, 1)",
        "where(" * 40 + "x>0" + ", x>1, x<2)" * 40,
        "where(" * 40 + "x>0" + ", 1, 2)" * 40,
        "floor(x*1e300)",
    ],
    ids=lambda text: text[:12],
)
def test_an_outsized_formula_evaluates_or_gets_a_clear_error(text):
    evaluate(text)
