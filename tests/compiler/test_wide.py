"""Wide inputs. The method suits any width, so it is also run on widths at which every code can be tried."""

import shlex

import numpy as np
import pytest
from scipy import special

import knotsmith as ks
from knotsmith.accuracy.polyline import MARGIN, trace_polyline
from knotsmith.circuit import graph
from knotsmith.compiler.wide import octaves
from knotsmith.functions import as_target

Q = "s32.16"
ORACLES = {
    "sigmoid": special.expit,
    "gelu": lambda x: x * special.ndtr(x),
    "selu": lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(np.minimum(x, 0))),
    "softplus": lambda x: np.logaddexp(0, x),
    "clip(0.3 * x + 1, -20, 50)": lambda x: np.clip(0.3 * x + 1, -20, 50),
    "1/x": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "log(x)": np.log,
    "log(abs(x))": lambda x: np.log(np.abs(x)),
    "x * x": np.square,
    "atan(x)": np.arctan,
    "log(1 + abs(x)) + tanh(x)": lambda x: np.log1p(np.abs(x)) + np.tanh(x),
    "exp(-((x - 3) / 0.0001)**2)": lambda x: np.exp(-(((x - 3) / 0.0001) ** 2)),
}


def exact_codes(design, function, codes):
    with np.errstate(all="ignore"):
        values = function(design.input.decode(codes)) / design.output.scale + design.output.zero_point
    return np.clip(values, design.output.min_code, design.output.max_code)


def spread_codes(form, count=200_000):
    """Both ends, and draws from every octave."""
    distances = (2 ** np.random.default_rng(1).uniform(0, form.bits, count)).astype(np.int64)
    codes = np.r_[form.min_code, form.max_code, 0, distances, -distances]
    return np.unique(np.clip(codes, form.min_code, form.max_code))


@pytest.fixture
def as_if_wide(monkeypatch):
    monkeypatch.setattr("knotsmith.compiler.driver.MAX_LISTED_BITS", 8)


@pytest.mark.usefixtures("as_if_wide")
@pytest.mark.parametrize(
    ("target", "input", "output", "options", "step"),
    [
        ("sigmoid", "s20.12", "u8.8", {"monotone": True}, "flat tails, less"),
        ("gelu", "s20.8", "s20.8", {}, "straight tails"),
        ("gelu", "s20.6", "s16.6", {"rounding": "correct"}, "straight tails"),
        ("gelu", ks.Format(20, scale=1.3e-4, zero_point=777), ks.Format(8, scale=0.05, zero_point=-3), {}, "less"),
        ("selu", "s20.7", "s20.7", {}, "straight tails"),
        ("softplus", "s20.10", "u16.6", {"monotone": True}, "straight tails"),
        ("softplus", "s20.8", "s20.10", {"atol": 0.01, "domain": (-3, 900)}, "straight tails"),
        ("clip(0.3 * x + 1, -20, 50)", "s20.10", "s20.12", {}, "straight tails"),
        ("1/x", "s20.8", "s14.8", {}, "a shift for each"),
        ("rsqrt", "u20.8", "u12.8", {"monotone": True}, "a shift for each"),
        ("rsqrt", "s20.10", "u20.14", {"rtol": 0.004, "atol": 2**-14, "domain": (0.01, 400)}, "a shift for each"),
        ("log(x)", "u20.9", "s12.7", {"monotone": True}, "an offset for each"),
        ("log(abs(x))", ks.Format(20, scale=0.003, zero_point=-5), "s9.6", {}, "an offset for each"),
        ("x * x", "s20.10", "u20.1", {"rtol": 0.01, "atol": 0.5}, "normalising"),
        ("atan(x)", "s20.10", "s8.6", {}, "a part of the core"),
        ("log(1 + abs(x)) + tanh(x)", "s20.10", "s9.5", {}, "a part of the core"),
    ],
    ids=str,
)
def test_every_code_is_as_accurate_as_the_few_that_were_run(target, input, output, options, step):
    design = ks.compile(target, input, output, effort="quick", **options)
    assert step in design.candidates[0].reductions[0]
    codes, (low, high) = design.input.codes(), options.get("domain", (-np.inf, np.inf))
    codes = codes[(low <= design.input.decode(codes)) & (design.input.decode(codes) <= high)]
    exact, y = exact_codes(design, ORACLES[target], codes), design.evaluate(codes)
    errors, zero = np.abs(y - exact), design.output.zero_point
    allowed = options.get("atol", 0) / design.output.scale + options.get("rtol", 0) * np.abs(exact - zero)
    assert (errors <= allowed).all() if allowed.any() else errors.max() < (0.5001 if "rounding" in options else 1)
    assert (y[np.abs(exact - zero) < 1 / 8] == zero).all()
    assert design.max_error_ulp <= errors.max() + 1e-6 <= design.max_error_ulp + 0.05
    assert design.monotone == bool((np.diff(y) >= 0).all() or (np.diff(y) <= 0).all()) >= ("monotone" in options)
    assert (design.errors.checked, design.errors.sampled) == (len(codes), False)


@pytest.mark.parametrize("target", [*ORACLES, "where(x < 1.3, x**2, 2 * x)", "floor(x / 40)", "abs(sin(x / 9))"])
def test_the_polyline_keeps_within_its_margin_on_every_code(target):
    function, input, output = as_target(target), ks.Format.parse("u21.14"), ks.Format.parse("s12.7")
    line = trace_polyline(function, input, output, range(1 << 21))
    exact = np.clip(function(input.decode(input.codes())) / output.scale, output.min_code, output.max_code)
    assert line.proved
    assert len(line.corners) < 1 << 15
    assert np.abs(np.interp(input.codes(), line.corners, exact[line.corners]) - exact).max() <= MARGIN / 2


@pytest.fixture(scope="module")
def units():
    options = {"effort": "quick", "stages": 2}
    return {"gelu": ks.compile("gelu", Q, "s24.8", **options), "1/x": ks.compile("1/x", Q, "s16.8", **options)}


@pytest.mark.parametrize("target", ["gelu", "1/x"])
def test_a_32_bit_unit_is_faithful_says_how_it_was_checked_and_loads(units, target, tmp_path):
    design, codes = units[target], spread_codes(units[target].input)
    assert np.abs(design.evaluate(codes) - exact_codes(design, ORACLES[target], codes)).max() < 1
    assert "faithful on all 4,294,967,296 input codes" in str(design)
    assert "Ball arithmetic proves" in design.sources()[f"{design.name}.v"]
    design.write(tmp_path)
    assert np.array_equal(ks.Design.load(tmp_path).evaluate(codes), design.evaluate(codes))


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize("target", ["gelu", "1/x"])
def test_the_sources_agree_on_vectors_that_reach_the_core(units, target):
    vectors = units[target].hardware.test_codes[:1500, 0]
    assert len(np.unique(units[target].evaluate(vectors))) > 300
    units[target].verify(vectors, simulators=["icarus", "ghdl", "c"])


def test_a_spike_between_any_samples_is_found():
    design = ks.compile(spike := "exp(-((x - 3) / 0.0001)**2)", Q, "u8.7", effort="quick")
    codes = (3 << 16) + np.arange(-200, 200)
    assert np.abs(design.evaluate(codes) - exact_codes(design, ORACLES[spike], codes)).max() < 1


def test_curves_and_samples_are_proved_and_a_callable_is_only_sampled():
    curve = ks.PiecewisePolynomial([-1, 0, 2], [[-1, 0.3, 0.7], [0, 1, -0.2]], [[-1, -0.37, 0], [1.2, 0.61, 0]])
    rows = [-1, 0.5, 3], [2, -1, 0.25]
    for target, oracle in ((curve, curve), (rows, lambda x: np.interp(x, *rows)), (np.tanh, np.tanh)):
        design = ks.compile(target, Q, "s24.6", effort="quick")
        codes = spread_codes(design.input)
        assert np.abs(design.evaluate(codes) - exact_codes(design, oracle, codes)).max() < 1
        assert design.errors.sampled == ("as far as sampling shows" in str(design)) == (target is np.tanh)


def test_a_wrong_circuit_fails_the_check(monkeypatch):
    normalise = octaves._normalise
    monkeypatch.setattr(octaves, "_normalise", lambda value, width: normalise(graph.shift(value, -1), width))
    with pytest.raises(ks.KnotsmithError, match="fails its check"):
        ks.compile("log(x)", "u32.16", "s8.3", effort="quick")


@pytest.mark.parametrize(
    ("target", "input", "output", "options", "message"),
    [
        ("sin(x)", Q, Q, {}, r"an input such as s24.8 or s24.16; a domain within \[-16, 15.9999847\]"),
        ("tanh", "s32.24", "s32.24", {}, "atol=3.0517578125e-05, or an output with 9 fewer fraction bits"),
        ("log(x)", "u32.16", "s8.3", {"rounding": "correct"}, "What would fit: faithful rounding"),
        ("log(x - 1.3)", Q, Q, {}, "--domain 1.3000030517578125 32767.99998474121"),
        ("gelu", Q, Q, {"monotone": True}, "turns back"),
        ("sigmoid", Q, Q, {"rtol": 0.01}, "cannot hold at x"),
        ("sigmoid", Q, Q, {"domain": (1e6, 2e6)}, "No code of s32.16"),
    ],
    ids=str,
)
def test_what_cannot_be_met_is_refused_with_what_would_work(target, input, output, options, message):
    with pytest.raises(ks.InfeasibleError, match=message):
        ks.compile(target, input, output, **options)


@pytest.mark.parametrize(
    ("words", "input", "output"),
    [
        ("--dtype int8 --input-scale 0.05 --input-zero-point -3 --output-scale 0.02", (8, 1, 0.05, -3), (8, 1, 0.02)),
        (
            "--input int32 --input-scale 1.3e-5 --output uint8 --output-scale 0.02 --output-zero-point 9",
            *((32, 1, 1.3e-5), (8, 0, 0.02, 9)),
        ),
        ("--input s8.4 --output int8 --output-scale 0.02", (8, 1, 1 / 16), (8, 1, 0.02)),
    ],
)
def test_the_command_takes_scales_and_zero_points_and_its_header_reruns(command, words, input, output):
    first = command("compile", "gelu", *words.split(), "--effort", "quick", "--json").json
    design = ks.Design.load("build")
    assert (design.input, design.output) == (ks.Format(*input), ks.Format(*output))
    assert command(*shlex.split(first["command"])[1:], "--json").json == first


def test_a_bank_takes_scales_too(command):
    words = "compile", "relu", "tanh", "--input-scale", 0.1, "--output", "s6.3", "--effort", "quick", "--json"
    assert command(*words, "--input", "int5").json["input"] == "s5 (scale 0.1, zero point 0)"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--dtype int8 --input-scale 0.05", "output's quantisation is missing"),
        ("--input s8.4 --input-scale 0.05 --output s8.4", "already sets"),
        ("--dtype float --input-scale 1 --output-scale 1", "Unknown dtype"),
        ("--dtype int8 --input int16 --input-scale 1 --output-scale 1", "not of --dtype"),
    ],
)
def test_a_quantisation_that_is_incomplete_or_at_odds_is_refused(command, words, message):
    assert message in command("compile", "gelu", *words.split()).error
