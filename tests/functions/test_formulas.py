import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
from flint import arb, ctx

from knotsmith import InputError, PiecewisePolynomial
from knotsmith.functions import CATALOGUE, as_target

X = np.r_[np.random.default_rng(0).uniform(-7, 7, 40), -30, -3, 0.5, 3, 30]


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def elu(x, alpha=1):
    return x if x > 0 else alpha * mp.expm1(x)


ORACLES = {
    "sigmoid": sigmoid,
    "bipolar_sigmoid": lambda x: 2 * sigmoid(x) - 1,
    "tanh": mp.tanh,
    "linear": lambda x: x,
    "linear_threshold": lambda x: min(max(x, 0), 1),
    "hard_clip": lambda x: min(max(x, -1), 1),
    "step": lambda x: int(x >= 0),
    "gaussian": lambda x: mp.exp(-x * x / 2),
    "relu": lambda x: max(x, 0),
    "relu6": lambda x: min(max(x, 0), 6),
    "leaky_relu": lambda x: x if x > 0 else 0.01 * x,
    "elu": elu,
    "celu": elu,
    "selu": lambda x: 1.0507009873554805 * elu(x, 1.6732632423543772),
    "gelu": lambda x: x * mp.ncdf(x),
    "gelu_tanh": lambda x: x / 2 * (1 + mp.tanh(mp.sqrt(2 / mp.pi) * (x + 0.044715 * x**3))),
    "quick_gelu": lambda x: x * sigmoid(1.702 * x),
    "silu": lambda x: x * sigmoid(x),
    "mish": lambda x: x * mp.tanh(mp.log(1 + mp.exp(x))),
    "softplus": lambda x: mp.log(1 + mp.exp(x)),
    "log_sigmoid": lambda x: mp.log(sigmoid(x)),
    "softsign": lambda x: x / (1 + abs(x)),
    "hardsigmoid": lambda x: min(max(x + 3, 0), 6) / mp.mpf(6),
    "hardswish": lambda x: x * min(max(x + 3, 0), 6) / 6,
    "exp": mp.exp,
    "log": mp.log,
    "reciprocal": lambda x: 1 / x,
    "sqrt": mp.sqrt,
    "rsqrt": lambda x: 1 / mp.sqrt(x),
}
FORMULAS = {
    "sigmoid(x, gain=4, center=1)": lambda x: sigmoid(4 * (x - 1)),
    "Sigmoid(gain=2)": lambda x: sigmoid(2 * x),
    "-x^2 + 2^x": lambda x: -(x**2) + 2**x,
    "y = np.sin(pi*x)/(e + cosh(x))": lambda x: mp.sin(mp.pi * x) / (mp.e + mp.cosh(x)),
    "x if 0 < x <= 3 else -1": lambda x: x if 0 < x <= 3 else -1,
    "(exp(x*1e-9) - 1)/x": lambda x: mp.expm1(x * 1e-9) / x,
    "atan(x)**-3 + floor(x/3)": lambda x: mp.atan(x) ** -3 + mp.floor(x / 3),
    "x**1.5 + log(x, 2)": lambda x: x**1.5 + mp.log(x, 2),
}


@pytest.mark.parametrize("text", [*CATALOGUE, *FORMULAS])
def test_floats_and_balls_enclose_the_exact_value(text):
    target, oracle = as_target(text), (ORACLES | FORMULAS)[text]
    with mp.workprec(4000), ctx.workprec(128):
        for x, value, error in zip(X, target(X), target.rounding_error(X), strict=True):
            exact = mp.mpmathify(oracle(mp.mpf(x)))
            if exact.imag:
                assert (np.isnan(value), error) == (True, 0)
                continue
            assert abs(value - exact) <= error < 1e-5 * max(1, abs(exact))
            assert target.ball(arb(x)).overlaps(arb(mp.nstr(exact, 60)))


@pytest.mark.parametrize("word", ["Leaky-ReLU", "leakyrelu", " LEAKY_RELU ", "leaky relu"])
def test_names_are_forgiving(word):
    assert as_target(word).name == "leaky_relu"


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("2x", "2\\*x"),
        ("sigmod", "Did you mean sigmoid"),
        ("sin*2", "Write sin\\(x\\)"),
        ("__import__('os')", "unknown"),
        ("x.real", "not allowed"),
        ("x # + 1", "Cannot read"),
        ("sigmoid(x, gian=2)", "gain=1"),
        ("sin(x", "brackets"),
        ("1e999*x", "too large"),
        ("", "Cannot read"),
        ("x+" * 2000 + "x", "2,000"),
        ("-" * 1900 + "x", "nested"),
    ],
)
def test_what_cannot_be_read_is_refused_with_a_way_out(text, hint):
    with pytest.raises(InputError, match=hint):
        as_target(text)


def test_a_pole_is_exact_but_an_overflow_is_not():
    assert (as_target("1/x")(0.0), as_target("1/x").rounding_error(0.0)) == (np.inf, 0)
    overflowing = as_target("log(1 + exp(x))")
    assert overflowing.rounding_error(800.0) == np.inf
    assert float(overflowing.ball(arb(800))) == pytest.approx(800)
    assert not as_target("relu").rounding_error(X).any()


@pytest.mark.parametrize(
    ("text", "kinks"),
    [("hardswish", [-3, 3]), ("abs(x - 0.3)", [0.3]), ("floor(x/3)", [-6, -3, 0, 3, 6]), ("gelu", [])],
)
def test_kinks_are_found_exactly(text, kinks):
    assert as_target(text).kinks(-8, 8).tolist() == kinks


def test_samples_mean_their_interpolant_and_nothing_outside():
    target = as_target(([2, 0, 1], [4, 1, 0]))
    np.testing.assert_array_equal(target(np.array([-1, 0.5, 1.5, 2])), [np.nan, 0.5, 2, 4])
    assert (target.domain, target.ball(arb(1.5))) == ((0, 2), 2)


def test_a_curve_has_balls_and_follows_its_tails():
    target = as_target(PiecewisePolynomial([0, 1, 2], [[0, 1], [1, 2]], [[0, 0], [3, 1]]))
    np.testing.assert_array_equal(target(np.array([-np.inf, 1.5, 4, np.nan])), [0, 2, 5, np.nan])
    assert [target.ball(arb(x)) for x in (-1, 1.5, 2, 4)] == [0, 2, 3, 5]


def test_a_torch_module_is_evaluated_without_being_changed():
    torch = pytest.importorskip("torch")
    module = torch.nn.PReLU(init=0.25)
    assert as_target(module)(np.array([-2.0, 3.0])).tolist() == [-0.5, 3]
    assert (module.weight.dtype, module.training) == (torch.float32, True)


def test_floats_need_neither_flint_nor_scipy():
    code = "import sys, knotsmith.functions as f; f.as_target('mish')(1); print({'flint', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
