import itertools

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.optimize import linprog
from scipy.special import erf, expit

import knotsmith as ks
from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.reference import FAITHFUL, Reference
from knotsmith.accuracy.settled import pin_settled
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.compiler import decision_diagram
from knotsmith.compiler.cost import DEVICES
from knotsmith.compiler.operand import Operand, roundest
from knotsmith.compiler.polynomial.real_fit import deepest
from knotsmith.compiler.reductions import reductions_of
from knotsmith.compiler.search import ARCHITECTURES, PLAIN
from knotsmith.compiler.tabular import rom
from knotsmith.functions import as_target

WAVY = CubicSpline(np.linspace(-4, 4, 9), np.random.default_rng(1).normal(size=9))
FUNCTIONS = {
    "odd": (expit, "s10.6", "u10.10"),
    "odd, saturating unevenly": (np.tanh, "s9.4", "s9.8"),
    "odd about an odd sum": (lambda x: np.tanh(x) * 1.5 + 3 / 256, "s9.6", "s9.7"),
    "relu and bump": (lambda x: x * (1 + erf(x / 2**0.5)) / 2, "s10.6", "s10.6"),
    "relu and bump, coarser": (lambda x: x * expit(x), "s10.6", "s8.4"),
    "falling ramp": (lambda x: np.logaddexp(0, -x) - x / 2, "s9.6", "s10.6"),
    "even": (lambda x: np.exp(-x * x), "s9.5", "u9.9"),
    "clipped": (np.exp, "s9.6", "u8.4"),
    "clipped inside the range": (lambda x: np.clip(0.7 * x, -0.4, 1.3), "s9.6", "s9.7"),
    "off-centre window": (lambda x: expit(9 * (x - 2.1)), "s9.6", "u7.7"),
    "flat on both sides of a carry": (lambda x: np.logaddexp(0, x), "s5.4", "s4.4"),
    "odd between two codes": (lambda x: np.tanh(x - 0.37), "s8.5", "s9.7"),
    "unsigned": (np.sqrt, "u9.6", "u9.7"),
    "unsigned and symmetric": (lambda x: np.cos(np.pi * x), "u9.9", "s9.7"),
    "no symmetry": (WAVY, "s9.6", "s9.6"),
}


@pytest.mark.parametrize("kind", FUNCTIONS)
def test_every_core_under_every_reduction_is_faithful(kind):
    """The search checks only its winner, so here each candidate is built and none may be wrong."""
    function, *formats = FUNCTIONS[kind]
    input, output = map(ks.Format.parse, formats)
    codes = input.codes()
    exact = np.clip(function(codes * input.scale) / output.scale, output.min_code, output.max_code)
    reference = Reference.of(as_target(function), input, output, None)
    corridor = pin_settled(reference.corridor(FAITHFUL), reference)
    built = set()
    for reduction, (name, explore) in itertools.product(
        reductions_of(corridor, output), (ARCHITECTURES | PLAIN).items()
    ):
        walk = explore(reduction.corridor, DEVICES["lut4"], 0.02)
        walk.advance(40)
        for core in walk.cores(2):
            x = graph.port(input)
            y = reduction.around(core.build)(Operand(x, input.bits, input.signed))
            outputs = evaluate(Circuit((x,), (y,), (input,), (output,)), codes[:, None])[:, 0]
            assert np.abs(outputs - exact).max() < 1, (name, reduction.steps, core.summary)
            assert ((corridor.low <= outputs) & (outputs <= corridor.high)).all(), (name, reduction.steps)
            built.add(name)
    assert built == {*ARCHITECTURES, *PLAIN}


@pytest.mark.parametrize(
    ("kind", "step"),
    [
        ("odd", "odd symmetry"),
        ("odd, saturating unevenly", "odd symmetry"),
        ("odd, saturating unevenly", "settled last bit"),
        ("odd about an odd sum", "odd symmetry"),
        ("relu and bump", "ReLU part"),
        ("relu and bump", "even symmetry"),
        ("even", "even symmetry"),
        ("clipped", "saturation"),
        ("off-centre window", "flat tails"),
        ("unsigned and symmetric", "odd symmetry"),
    ],
)
def test_reductions_are_found_in_a_nameless_function(kind, step):
    assert step in steps_of(*FUNCTIONS[kind])


@pytest.mark.parametrize("function", [WAVY, lambda x: np.exp(-np.exp(-2 * x)), lambda x: np.tanh(x) + 0.1 * (x == 1)])
def test_symmetry_is_checked_and_not_assumed(function):
    assert not any("symmetry" in step for step in steps_of(function, "s9.6", "s9.6"))


def test_a_dropped_candidate_fails_whichever_test_meets_it(monkeypatch):
    def off_by_two(corridor, device, polish):
        return rom.explore(Corridor(corridor.low + 2, corridor.high + 2), device, polish)

    monkeypatch.setitem(ARCHITECTURES, "rom", off_by_two)
    with pytest.raises(UserWarning, match="failed its check and was dropped: rom"):
        ks.compile("tanh", "s5.2", "s6.4", architecture="rom", effort="quick")


def test_a_few_clipped_codes_do_not_hide_a_symmetry():
    assert "even symmetry" in steps_of(lambda x: np.logaddexp(0, x), "s16.12", "u16.13")


def steps_of(function, input, output):
    input, output = ks.Format.parse(input), ks.Format.parse(output)
    reference = Reference.of(as_target(function), input, output, None)
    corridor = pin_settled(reference.corridor(FAITHFUL), reference)
    return {step for reduction in reductions_of(corridor, output) for step in reduction.steps}


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, "plain-linear"])
def test_a_named_architecture_is_the_one_used(architecture, errors_of):
    design = ks.compile("sigmoid", "s9.5", "u9.9", architecture=architecture, effort="quick")
    assert design.architecture == architecture.removeprefix("plain-")
    assert errors_of(design, expit).max() < 1
    multiplies = any(node.op is graph.Op.MULTIPLY for node in design.circuit.nodes)
    assert multiplies == architecture.startswith("plain")


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_the_real_fit_has_the_margin_that_linear_programming_gives(degree):
    t = np.arange(40) / 40
    low = np.floor(30 * np.sin(2 * t)).astype(np.int64) - 20
    result = np.zeros(5)
    deepest(low, low + 40, 0, 40, 40.0, degree, result)
    powers, ones = np.vander(t, degree + 1, increasing=True), np.ones((40, 1))
    rows = np.block([[-powers, ones], [powers, ones]])
    best = linprog([0] * (degree + 1) + [-1], rows, np.concatenate([-low, low + 41]), bounds=(None, None))
    assert result[-1] == pytest.approx(-best.fun, abs=0.01)


def test_roundest_is_in_range_and_no_wider_than_needed():
    for low, high in itertools.combinations_with_replacement(range(-20, 21), 2):
        value = roundest(low, high)
        assert low <= value <= high
        assert abs(value) < 2 * min(map(abs, range(low, high + 1))) or value == 0
    assert (roundest(13, 19), roundest(5, 7), roundest(-19, -13)) == (16, 6, -16)


def test_a_diagram_counts_shared_and_inverted_branches_once():
    parity = np.array([address.bit_count() & 1 for address in range(64)])
    nodes, _ = decision_diagram.census(decision_diagram.columns(parity + 2 * (1 - parity), 2))
    assert nodes == [0, 0, 1, 1, 1, 1, 1]


def test_annealing_finds_a_simple_table_hidden_among_the_options():
    hidden = np.arange(64) >> 4
    options = np.stack([np.random.default_rng(0).integers(0, 4, 64), hidden], axis=1).ravel()
    chosen = options[decision_diagram.anneal_choices(np.arange(64), options, np.repeat(np.arange(64), 2), 2, 20_000)]
    sizes = [sum(decision_diagram.census(decision_diagram.columns(words, 2))[0]) for words in (chosen, options[::2])]
    assert sizes[0] < sizes[1] / 2
