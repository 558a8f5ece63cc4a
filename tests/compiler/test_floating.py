"""Units with floating-point formats, against SciPy's values and ml_dtypes' own list of each format's numbers."""

import runpy
from functools import cache
from pathlib import Path

import ml_dtypes
import mpmath
import numpy as np
import pytest
from scipy import special

import knotsmith as ks

TYPES = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "e4m3": ml_dtypes.float8_e4m3fn, "e5m2": ml_dtypes.float8_e5m2}
FUNCTIONS = {
    "sigmoid": special.expit,
    "tanh": np.tanh,
    "gelu": lambda x: np.where(x < -1e3, -0.0, x * special.ndtr(x)),
    "silu": lambda x: np.where(x < -1e3, -0.0, x * special.expit(x)),
    "exp": np.exp,
    "log": np.log,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "1/x": lambda x: 1 / x,
    "sin": np.sin,
    "relu": lambda x: np.where(x <= 0, 0, x),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    "x": lambda x: x,
    "softplus(x) - 1": lambda x: np.logaddexp(0, x) - 1,
}

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@cache
def compiled(*arguments, **options):
    return ks.compile(*arguments, **{"effort": "quick", **options})


def values_of(codes, form):
    if not form.floating:
        return codes * form.scale
    with np.errstate(invalid="ignore"):
        return codes.astype(f"u{form.bits // 8}").view(TYPES[str(form)]).astype(np.float64)


def run(design):
    """The input, the output and the exact value at every pattern, and all the output's numbers."""
    codes = design.input.codes()
    x, numbers = values_of(codes, design.input), values_of(design.output.codes(), design.output)
    with np.errstate(all="ignore"):
        exact = FUNCTIONS[design.target](x)
    numbers = np.unique(numbers[~np.isnan(numbers)])
    return x, values_of(design.evaluate(codes), design.output), exact.clip(numbers[0], numbers[-1]), numbers


def assert_faithful(design, where=lambda x, exact: ~np.isnan(x)):
    x, y, exact, numbers = run(design)
    undefined = np.isnan(exact)
    assert np.isnan(y[undefined]).all() if design.output.floating else not y[undefined].any()
    kept = where(x, exact) & ~undefined
    y, exact = y[kept], exact[kept]
    room = np.nan_to_num(np.abs(exact), posinf=0) * 1e-13
    below = numbers[(np.searchsorted(numbers, exact - room, "right") - 1).clip(0)]
    above = numbers[np.searchsorted(numbers, exact + np.where(np.isinf(exact), 0, room)).clip(max=len(numbers) - 1)]
    assert ((below <= y) & (y <= above)).all()
    assert not design.output.floating or np.array_equal(np.signbit(y), np.signbit(exact))
    assert design.max_error_ulp < 1


@pytest.mark.parametrize("form", ["e4m3", "e5m2"])
@pytest.mark.parametrize("target", FUNCTIONS)
def test_an_8_bit_unit_is_faithful_on_every_pattern(target, form):
    assert_faithful(compiled(target, form, form))


@pytest.mark.parametrize(
    ("target", "input", "output", "reduction", "most"),
    [
        ("sigmoid", "bf16", "bf16", "exponential tails", 300),
        ("tanh", "bf16", "bf16", "binades that follow x", 170),
        ("gelu", "bf16", "bf16", "exponential tails", 480),
        ("exp", "bf16", "bf16", "exponential tails", 480),
        ("rsqrt", "bf16", "bf16", "scaling by the exponent", 250),
        ("relu", "bf16", "bf16", "binades that follow x", 35),
        ("tanh", "fp16", "fp16", "constant binades", 260),
        ("silu", "e4m3", "bf16", None, 400),
        ("gelu", "bf16", "e4m3", None, 250),
        ("x", "bf16", "e4m3", None, 120),
        ("x", "e5m2", "fp16", "binades that follow x", 15),
        ("sigmoid", "bf16", "u8.8", "constant binades", 200),
        ("gelu", "e4m3", "s10.5", None, 120),
        ("tanh", "s10.6", "bf16", None, 200),
        ("exp", "s8.4", "e4m3", None, 80),
    ],
)
def test_wide_and_mixed_formats_are_faithful_and_small(target, input, output, reduction, most, full_annealing):
    design = ks.compile(target, input, output, effort="quick")
    assert_faithful(design)
    assert reduction is None or reduction in design.candidates[0].reductions
    assert design.candidates[0].cost < most


@pytest.mark.parametrize("options", [{"effort": "normal"}, {"reductions": False}, {"device": "cpu"}, {"goal": "speed"}])
def test_other_options_stay_faithful(options):
    assert_faithful(compiled("silu", "e5m2", "e5m2", **options))


def test_the_reductions_come_from_values_and_not_from_a_name():
    design = ks.compile(lambda x: 3 * special.expit(1.7 * x + 0.4), "bf16", "bf16", effort="quick")
    assert {"constant binades", "exponential tails"} <= {*design.candidates[0].reductions}


def test_a_formula_that_overflows_inside_is_still_right():
    design = compiled("exp(x) / (1 + exp(x))", "e5m2", "e5m2")
    assert design([-np.inf, -57344, 0, 1024, np.inf]).tolist() == [0, 0, 0.5, 1, 1]
    assert not compiled("log(1 + exp(x))", "e5m2", "e5m2").evaluate(np.arange(0xD0, 0xFD)).any()  # +0, not -0
    assert compiled("x * (exp(1/x) - 1)", "e5m2", "e5m2")(np.inf) == 1


def test_tails_are_exact():
    _, y, exact, _ = run(compiled("sigmoid", "bf16", "bf16"))
    assert not y[exact < 2.0**-133 / 8].any()
    assert (y[1 - exact < 2.0**-8 / 8] == 1).all()


def test_correct_rounding_decides_what_floats_cannot():
    # For a subnormal x, GELU is x/2 and a hair, so every odd pattern is a hair off a tie.
    design = compiled("gelu", "bf16", "bf16", rounding="correct", domain=(-1e-38, 1e-38))
    assert design.evaluate([1, 3, 5, 0x8001, 0x8003]).tolist() == [1, 2, 3, 0x8000, 0x8001]
    x, y, _, numbers = run(compiled("gelu", "e5m2", "e5m2", rounding="correct"))
    with mpmath.workdps(40):
        for value, given in zip(x[np.isfinite(x)], y[np.isfinite(x)], strict=True):
            exact = value * mpmath.ncdf(value)
            near = numbers[max(np.searchsorted(numbers, float(exact)) - 1, 0) :][:3]
            assert abs(given - exact) == min(abs(number - exact) for number in near)


def test_a_tolerance_holds_and_saves_area():
    design = compiled("gelu", "bf16", "bf16", atol=1e-3, rtol=0.01)
    x, y, exact, _ = run(design)
    finite = np.isfinite(x)
    assert (np.abs(y[finite] - exact[finite]) <= 1e-3 + 0.01 * np.abs(exact[finite])).all()
    assert design.candidates[0].cost < 0.5 * compiled("gelu", "bf16", "bf16").candidates[0].cost
    assert 0.5 < design.fields()["share_of_tolerance"] <= 1


def test_a_tolerance_that_underflow_breaks_is_told_one_that_works():
    with pytest.raises(ks.InfeasibleError, match=r"rtol=0\.0625 and atol=0\.0009765625"):
        compiled("sigmoid", "e4m3", "e4m3", rtol=0.1)
    assert compiled("sigmoid", "e4m3", "e4m3", rtol=0.0625, atol=0.0009765625).max_error_ulp < 2


@pytest.mark.parametrize(("target", "form", "normal"), [("silu", "bf16", 2.0**-126), ("log", "e4m3", 2.0**-6)])
def test_flushing_reads_and_gives_no_subnormal(target, form, normal):
    design = compiled(target, form, form, flush_subnormals=True)
    x, y, exact, _ = run(design)
    assert not ((np.abs(y) > 0) & (np.abs(y) < normal)).any()
    assert not y[np.abs(exact) < 0.9 * normal].any()
    assert (y[np.abs(x) < normal] == y[0]).all()
    kept = (np.abs(x) >= normal) & (np.abs(exact) >= normal) & np.isfinite(exact)
    assert y[kept] == pytest.approx(exact[kept], rel=2.0**-design.output.layout.mantissa_bits)
    assert "flushed to zero" in str(design)


@pytest.mark.parametrize(("target", "input", "output"), [("tanh", "bf16", "bf16"), ("sigmoid", "e4m3", "u6.6")])
def test_monotone_on_request(target, input, output):
    design = compiled(target, input, output, monotone=True)
    x, y, _, _ = run(design)
    assert (np.diff(y[np.argsort(x)[: np.count_nonzero(~np.isnan(x))]]) >= 0).all()
    assert_faithful(design)


def test_a_domain_frees_the_rest_and_samples_hold_their_ends():
    design = compiled("exp", "bf16", "bf16", domain=(-np.inf, 0))
    assert_faithful(design, lambda x, _: x <= 0)
    assert "don't-cares" in str(design)
    samples = ks.compile(([-1, 0, 2], [3, 1, -2]), "e5m2", "e5m2", effort="quick")
    assert samples([-np.inf, -7, 0, 1, 99, np.inf]).tolist() == [3, 3, 1, -0.5, -2, -2]
    with pytest.raises(ks.InfeasibleError, match="from y = 10 to 90"):
        ks.compile(([0, 1, 1, 2], [0, 10, 90, 0]), "e5m2", "e5m2", effort="quick")


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("tanh", "fp32", "fp32"), {}, "Use bf16, fp16"),
        (("tanh", np.float32, "bf16"), {}, "Use bf16, fp16"),
        (("tanh", "float8_e4m3fnuz", "bf16"), {}, "Use bf16, fp16"),
        (("tanh", "s24.16", "bf16"), {}, "up to 20"),
        (("log", "bf16", "s16.8"), {}, "undefined .* domain="),
        (("tanh", "s8.4", "s8.7"), {"flush_subnormals": True}, "no subnormals"),
        (("tanh", None, "bf16"), {"words": 8, "domain": (0, 1)}, "fixed-point formats"),
        (("sqrt(-1 - x*x)", "e4m3", "e4m3"), {}, "undefined on every code"),
    ],
)
def test_what_cannot_be_met_is_refused_with_what_would_work(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        ks.compile(*arguments, **options)


def test_a_runtime_table_takes_no_float():
    with pytest.raises(ks.InputError, match="not e4m3"):
        ks.runtime_table("tanh", "e4m3", "e4m3", runtime="tflite")


def test_the_command_writes_a_design_that_opens_again(command):
    fields = command("compile", "exp", "--input", "e5m2", "--output", "float16", "--effort", "quick", "--json").json
    assert (fields["input"], fields["output"], fields["inputs_checked"]) == ("e5m2", "fp16", 256)
    assert "--input e5m2 --output fp16" in fields["command"]
    design = ks.Design.load("build")
    assert_faithful(design)
    assert "is infinite on" in str(design)


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize(("form", "stages"), [("bf16", 0), ("e4m3", 2)])
def test_the_back_ends_agree(form, stages):
    design = compiled("gelu", form, form, **({"stages": stages} if stages else {}))
    design.verify(design.input.codes()[:: 1 if stages else 13], simulators=["icarus", "ghdl", "c"])


def test_the_softmax_example_gives_masked_logits_nothing():
    example = runpy.run_path(Path(__file__).parents[2] / "examples" / "softmax.py")
    logits = example["causal_logits"](512)
    probabilities = example["hardware_softmax"](logits, *example["compile_units"]("quick"))
    assert not probabilities[np.isneginf(logits)].any()
    assert np.abs(probabilities - special.softmax(logits, axis=-1)).max() < 0.01
