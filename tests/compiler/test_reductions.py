"""Symmetries, ramps and windows anywhere in the range, on seeded random centres and formats."""

import math
from fractions import Fraction

import numpy as np
import pytest
from scipy.interpolate import CubicSpline
from scipy.special import erf, expit

import knotsmith as ks
from knotsmith.accuracy.corridor import Corridor
from knotsmith.accuracy.reference import FAITHFUL, Reference
from knotsmith.accuracy.settled import pin_settled
from knotsmith.circuit import graph
from knotsmith.circuit.circuit import Circuit
from knotsmith.circuit.evaluate import evaluate
from knotsmith.compiler.fixed import monotone_part
from knotsmith.compiler.operand import Operand
from knotsmith.compiler.reductions import reductions_of
from knotsmith.compiler.reductions.centre import Slopes, centres
from knotsmith.compiler.reductions.ramp import likely_ramps
from knotsmith.functions import as_target


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


def mish(x):
    return x * np.tanh(np.logaddexp(0, x))


# Each with the steps that its symmetry takes.
SYMMETRIC = {
    "sigmoid": (expit, {"odd symmetry"}),
    "falling tanh": (lambda x: -np.tanh(x), {"odd symmetry"}),
    "slow tails": (np.arctan, {"odd symmetry"}),
    "odd bumps": (lambda x: x * np.exp(-x * x / 2), {"odd symmetry"}),
    "gaussian": (lambda x: np.exp(-x * x / 2), {"even symmetry"}),
    "gelu": (gelu, {"ReLU part", "even symmetry"}),
    "silu": (lambda x: x * expit(x), {"ReLU part", "even symmetry"}),
    "falling softplus": (lambda x: np.logaddexp(0, -x), {"ReLU part", "even symmetry"}),
    "tanhshrink": (lambda x: x - np.tanh(x), {"linear part", "odd symmetry"}),
}


def corridor_of(function, input, output, domain=None, monotone=False):
    reference = Reference.of(as_target(function), input, output, domain)
    corridor = pin_settled(reference.corridor(FAITHFUL), reference)
    return monotone_part(corridor, reference) if monotone else corridor


def formats(*names):
    return [ks.Format.parse(name) for name in names]


def checked_reductions(corridor, input, output):
    """All that are offered. Each must be right around a core that keeps to either edge of its corridor."""
    found = list(reductions_of(corridor, output))
    for reduction in found:
        inner = reduction.corridor
        if inner.direction:
            inner = Corridor(inner.low.copy(), inner.high.copy(), inner.direction)
            inner.keep_monotone()
        assert inner.is_open, reduction.steps
        for words in (inner.low, inner.high):

            def core(operand, words=words):
                position = graph.add(operand.offset(0, operand.bits), operand.flip)
                return graph.add(graph.table(position, words), operand.carry)

            x = graph.port(input)
            y = reduction.around(core)(Operand(x, input.bits, input.signed))
            outputs = evaluate(Circuit((x,), (y,), (input,), (output,)), input.codes()[:, None])[:, 0]
            assert ((corridor.low <= outputs) & (outputs <= corridor.high)).all(), reduction.steps
            assert (corridor.direction * np.diff(outputs) >= 0).all(), reduction.steps
    return found


def random_formats(rng, finer):
    """An input that spans 16, its middle, and an output with `finer` more fraction bits."""
    bits, signed = int(rng.integers(9, 14)), bool(rng.integers(2))
    input, output = formats(f"{'us'[signed]}{bits}.{bits - 4}", f"s{bits + 2 + finer}.{bits - 4 + finer}")
    return input, 0 if signed else 8, output


@pytest.mark.parametrize("kind", SYMMETRIC)
@pytest.mark.parametrize("step", [1, 1 / 16, "half a code", "any"])
def test_a_symmetry_is_found_at_any_centre(kind, step):
    function, steps = SYMMETRIC[kind]
    rng = np.random.default_rng(len(kind))
    for _ in range(5):
        input, middle, output = random_formats(rng, int(rng.integers(0, 3)))
        grid = {"half a code": input.scale / 2, "any": 1e-9}.get(step, step)
        centre, offset = middle + round(rng.uniform(-3, 3) / grid) * grid, rng.choice([0, 0.3, rng.normal()])
        corridor = corridor_of(lambda x, c=centre, b=offset: function(x - c) + b, input, output)
        folds = [r for r in checked_reductions(corridor, input, output) if steps <= {*r.steps}]
        assert folds, (input, output, centre, offset)
        found = input.decode(input.min_code + folds[0].boundaries(np.array([0]))[0])
        assert abs(found - centre) <= 4 * input.scale
        if step in (1, 1 / 16):
            assert found == centre


@pytest.mark.parametrize("seed", range(12))
def test_every_reduction_of_a_random_curve_is_right(seed):
    """Small and narrow formats, clipping, domains and monotone outputs, where a symmetry may or may not survive."""
    rng = np.random.default_rng(seed)
    shapes = [*(function for function, _ in SYMMETRIC.values()), mish, np.abs, np.sin, lambda x: np.clip(x, -1, 1)]
    for _ in range(20):
        bits, fraction = int(rng.integers(2, 11)), int(rng.integers(0, 8))
        input, output = formats(
            f"{rng.choice(['s', 'u'])}{bits}.{bits - rng.integers(2, 7)}",
            f"{rng.choice(['s', 'u'])}{fraction + rng.integers(1, 5) + 1}.{fraction + rng.integers(0, 2)}",
        )
        x, index = input.decode(input.codes()), rng.integers(len(shapes))
        centre = rng.choice(x) + rng.choice([0, 0.5, rng.random()]) * input.scale
        domain = sorted(rng.choice(x, 2, replace=False)) if rng.random() < 0.25 else None
        monotone = index < 3 and rng.random() < 0.6
        corridor = corridor_of(lambda x, f=shapes[index], c=centre: f(x - c), input, output, domain, monotone)
        checked_reductions(corridor, input, output)


@pytest.mark.parametrize(
    ("function", "input", "output", "centre", "steps"),
    [
        (expit, "s12.7", "u8.8", 3, {"settled last bit", "odd symmetry", "flat tails"}),
        (np.tanh, "s10.6", "s10.9", -1.5, {"odd symmetry"}),
        (expit, "s12.8", "u12.12", 0.37, {"odd symmetry"}),
        (gelu, "s12.8", "s12.8", -2, {"saturation", "ReLU part", "even symmetry"}),
        (gelu, "s16.6", "s16.6", 201, {"ReLU part", "even symmetry", "flat tails"}),
        (lambda x: np.exp(-x * x), "u18.6", "u8.7", 2777.25, {"even symmetry", "flat tails"}),
        (np.sin, "u10.7", "s9.7", 0.3, {"input shift", "odd symmetry"}),
    ],
)
def test_clipping_and_long_tails_do_not_hide_a_shifted_symmetry(function, input, output, centre, steps):
    input, output = formats(input, output)
    corridor = corridor_of(lambda x: function(x - centre), input, output)
    assert any(steps <= {*reduction.steps} for reduction in checked_reductions(corridor, input, output))


def test_a_symmetry_inside_a_domain_comes_before_the_trivial_one_at_its_edge():
    corridor = corridor_of(lambda x: np.tanh(2 * x - 7), *formats("s10.6", "s10.8"), domain=(0, 8))
    assert next(centres(corridor)) == 512 + 3.5 * 64


@pytest.mark.parametrize(
    ("output", "centre", "chosen"),
    [("u6.5", 1.004, 1), ("u10.9", 1.004, 1 + 1 / 256), ("u14.13", 1 + 0.5 / 1024, 1 + 0.5 / 1024)],
)
def test_the_centre_is_the_roundest_that_the_accuracy_allows(output, centre, chosen):
    corridor = corridor_of(lambda x: expit(x - centre), *formats("s14.10", output))
    assert next(centres(corridor)) == (8 + Fraction(chosen)) * 1024


def test_a_straight_stretch_is_not_taken_for_a_centre():
    assert not list(centres(corridor_of(lambda x: np.where(x > 0, x, np.expm1(x)), *formats("s12.8", "s12.8"))))


@pytest.mark.parametrize(("centre", "knee"), [(0, 0), (0.1, 0), (1, 1), (2.1, 2), (-3, -3), (5.5, 5.5)])
def test_a_curve_without_symmetry_has_its_knee_at_a_round_code(centre, knee):
    input, output = formats("s12.8", "s13.8")
    corridor = corridor_of(lambda x: mish(x - centre), input, output)
    assert likely_ramps(corridor, output)[0] == ((8 + knee) * 256, Slopes(0, 1))
    assert not any("even symmetry" in r.steps for r in checked_reductions(corridor, input, output))


@pytest.mark.parametrize("function", [lambda x: np.where(x > 0, x, np.expm1(x)), lambda x: x - np.tanh(x)])
@pytest.mark.parametrize("form", ["s8.4", "s12.8"])
def test_a_centred_ramp_is_not_moved_for_a_small_gain(function, form):
    input, output = formats(form, form)
    assert [ramp.knee for ramp in likely_ramps(corridor_of(function, input, output), output)] == [-input.min_code]


@pytest.mark.parametrize("seed", range(6))
def test_a_learned_curve_leaves_little_after_its_ramp(seed):
    rng = np.random.default_rng(seed)
    input, middle, output = random_formats(rng, 0)
    knots, knee = np.linspace(-8, 8, 17), rng.uniform(-4, 4)
    curve = CubicSpline(middle + knots, np.logaddexp(0, 3 * (knots - knee)) / 3 + rng.normal(0, 0.05, 17))
    found = checked_reductions(corridor_of(curve, input, output), input, output)
    heights = [np.ptp(r.corridor.high) for r in found if "ReLU part" in r.steps and "saturation" not in r.steps]
    assert min(heights, default=math.inf) * output.scale < 1.25


@pytest.mark.parametrize("start", [-5, -3, 0.5, 1, 2.5])
def test_a_window_need_not_start_at_a_multiple_of_half_its_size(start):
    input, output = formats("s10.6", "u8.7")
    corridor = corridor_of(lambda x: np.clip((x - start - 0.1) / 3.8, 0, 1) ** 2, input, output)
    assert min(r.corridor.bits for r in checked_reductions(corridor, input, output) if r.steps == ("flat tails",)) == 8


@pytest.mark.parametrize(
    ("formula", "function", "output", "options"),
    [
        ("gelu(x - 1) + 0.3", lambda x: gelu(x - 1) + 0.3, "s10.6", {}),
        ("silu(x - 0.37)", lambda x: (x - 0.37) * expit(x - 0.37), "s10.6", {"goal": "speed"}),
        ("tanh(x - 0.37)", lambda x: np.tanh(x - 0.37), "s10.8", {"architecture": "rom"}),
        ("sigmoid(x + 2)", lambda x: expit(x + 2), "u10.10", {"monotone": True}),
    ],
)
def test_a_shifted_function_compiles_with_no_candidate_dropped(formula, function, output, options, errors_of):
    design = ks.compile(formula, "s10.6", output, effort="quick", **options)
    assert errors_of(design, function).max() < 1
    assert any("input shift" in candidate.reductions for candidate in design.candidates)
    assert all(design.input.min_code <= code <= design.input.max_code for code in design.boundaries)
