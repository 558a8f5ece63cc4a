"""Inputs at which a formula lands exactly on a switch or on the edge of its domain, which no precision can show."""

import numpy as np
import pytest
from flint import arb

import knotsmith as ks
from knotsmith.functions import as_target


@pytest.mark.parametrize(
    ("formula", "input", "domain", "exact"),
    [
        ("floor(log2(x))", "u8.0", (1, 255), lambda code: code.bit_length() - 1),
        ("ceil(log(x, 3))", "u7.0", (1, 127), lambda code: sum(3**k < code for k in range(5))),
        ("floor(log10(x))", "u7.0", (1, 127), lambda code: len(str(code)) - 1),
        ("sign(sin(pi*x))", "s6.2", None, lambda code: [0, 1, 1, 1, 0, -1, -1, -1][code % 8]),
        ("floor(x/3*3)", "u4.0", None, lambda code: code),
        ("floor(sqrt(x)**2)", "u4.0", None, lambda code: code),
        ("sqrt(sin(pi*x))", "u3.1", (0, 1), lambda code: code % 2),
        ("acos(cos(pi*x/3)*2)/pi", "u3.0", (1, 2), lambda code: code - 1),
        ("cbrt(sin(pi*x))", "u3.1", None, lambda code: [0, 1, 0, -1][code % 4]),
    ],
)
def test_a_tie_compiles_to_its_exact_value(formula, input, domain, exact):
    design = ks.compile(formula, input, "s6.0", domain=domain, architecture="rom", effort="quick")
    codes = design.input.codes()
    codes = codes if domain is None else codes[np.clip(x := design.input.decode(codes), *domain) == x]
    assert design.evaluate(codes).tolist() == [exact(code) for code in codes.tolist()]


def test_a_near_miss_is_no_tie():
    assert as_target("sign(sin(pi*x) + 1e-300)").ball(arb(1)) == 1
    assert as_target("floor(log(x, 3) - exp(-1000))").ball(arb(9)) == 1
