import numpy as np
import pytest
from scipy.special import erf, expit

import knotsmith as ks

CASES = {
    "sigmoid": (expit, "s12.7", "u9.9"),
    "tanh": (np.tanh, "s10.6", "s9.8"),
    "-tanh(x)": (lambda x: -np.tanh(x), "s10.6", "s9.8"),
    "gelu": (lambda x: x * (1 + erf(x / 2**0.5)) / 2, "s10.6", "s10.6"),
    "x*exp(-x*x)": (lambda x: x * np.exp(-x * x), "s10.7", "s7.6"),
    "elu(x) + 0.251": (lambda x: np.where(x > 0, x, np.expm1(x)) + 0.251, "s10.6", "s10.6"),
    "softplus": (lambda x: np.logaddexp(0, x), "s8.4", ks.Format(8, True, 0.04, -100)),
}


@pytest.mark.parametrize("target", CASES)
@pytest.mark.parametrize("options", [{}, {"atol": 0.05}, {"device": "cpu"}, {"architecture": "multipartite"}], ids=str)
def test_zero_stays_zero_and_settled_tails_are_exact(target, options):
    function, input, output = CASES[target]
    design = ks.compile(target, input, output, effort="quick", **options)
    codes, form = design.input.codes(), design.output
    exact = np.clip(function(design.input.decode(codes)) / form.scale + form.zero_point, form.min_code, form.max_code)
    outputs = design.evaluate(codes)
    assert (outputs[abs(exact - form.zero_point) < 1 / 8] == form.zero_point).all()
    longest = 0
    for values, given in ((exact, outputs), (exact[::-1], outputs[::-1])):
        tail = np.logical_and.accumulate(abs(values - round(values[0])) <= 1 / 8)
        assert (given[tail] == round(values[0])).all()
        longest = max(longest, tail.sum())
    assert longest > 10


def test_masked_logits_take_nothing_from_a_softmax():
    design = ks.compile("exp", "s12.7", "u8.8", domain=(-np.inf, 0), effort="quick")
    assert not design.evaluate(np.arange(-2048, -1000)).any()


@pytest.mark.parametrize("sign", ["", "-"])
def test_exact_tails_keep_a_symmetry_and_a_monotone_output(sign):
    design = ks.compile(f"sigmoid({sign}x)", "s12.7", "u9.9", monotone=True, effort="quick")
    assert "odd symmetry" in design.candidates[0].reductions
    assert design.monotone
    assert sorted(design([-10, 10])) == [0, 511 / 512]


def test_exact_tails_can_be_turned_off(command):
    words = "compile", "sigmoid", "--input", "s12.7", "--output", "u9.9", "--effort", "quick", "--no-exact-tails"
    assert "--no-exact-tails" in command(*words, "--json").json["command"]
    assert ks.Design.load("build").evaluate(-2048) == 1
