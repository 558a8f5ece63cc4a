import re
from dataclasses import replace

import mpmath
import numpy as np
import pytest
from scipy.special import erf, expit

import knotsmith as ks


def compiled(*arguments, **options):
    return ks.compile(*arguments, effort="quick", **options)


def gelu(x):
    return x * (1 + erf(x / 2**0.5)) / 2


@pytest.mark.parametrize(
    ("target", "function", "input", "output"),
    [
        ("sigmoid", expit, "s8.3", "u8.8"),  # reaches 1.0
        ("tanh", np.tanh, "s10.4", "s8.7"),  # -1 has a code and +1 has none
        ("exp", np.exp, "s10.6", "u8.4"),
        ("sqrt", np.sqrt, "u10.6", "u10.8"),
        ("tanh", np.tanh, "s2.1", "s12.10"),
        ("sigmoid", expit, "u2.0", "u1.1"),
        ("sin(x/100)", lambda x: np.sin(x / 100), "s8.-2", "s8.6"),
        ("x*x", np.square, "s8.0", "u8.-6"),
        ("tanh", np.tanh, "s8.12", "s8.12"),
        ("sigmoid", expit, "s5.2", "u32.32"),
        ("gelu", gelu, "s16.12", "s3.0"),
        (
            "selu",
            lambda x: 1.0507009873554805 * np.where(x > 0, x, 1.6732632423543772 * np.expm1(x)),
            "s10.11",
            "s12.12",
        ),
        ("leaky_relu", lambda x: np.maximum(x, 0.01 * x), "s10.6", "s12.9"),
        ("leaky_relu", lambda x: np.maximum(x, 0.01 * x), "s10.6", "s7.3"),
        ("sigmoid(x, center=1.3)", lambda x: expit(x - 1.3), "s10.6", "u10.10"),
        ("1/x", lambda x: 1 / x, "s10.6", "s10.4"),
        ("log", np.log, "u10.6", "s10.6"),
        ("step(x - 0.3)", lambda x: 1.0 * (x > 0.3), "s14.10", "u9.8"),
        ("x", lambda x: x, "u8.0", "u7.0"),  # the threshold is one past the output's maximum
        ("x**3", lambda x: x**3, "s10.0", "s28.0"),
        ("log(1 + exp(x))", lambda x: np.logaddexp(0, x), "s12.0", "u12.1"),  # overflows in floats
        ("tanh", np.tanh, ks.Format(8, True, 0.037, -11), ks.Format(8, False, 1 / 127, 128)),
    ],
)
def test_hard_formats_are_faithful_on_every_code(target, function, input, output, errors_of):
    design = compiled(target, input, output)
    errors = errors_of(design, function)
    assert errors.max() < 1
    assert design.max_error_ulp == pytest.approx(errors.max(), abs=1e-5)


def test_a_value_on_a_code_gets_that_code():
    design = compiled("relu", "s12.8", "s12.8")
    codes = design.input.codes()
    assert np.array_equal(design.evaluate(codes), np.maximum(codes, 0))
    assert compiled("sigmoid", "s10.6", "u10.10").evaluate(0) == 512


def test_a_constant_function_is_a_constant():
    design = compiled("sigmoid(x + 100)", "s8.4", "u8.7")
    assert design.circuit.outputs[0].low == design.circuit.outputs[0].high == 128


def test_correct_rounding_decides_what_floats_cannot():
    # GELU(x) is x less a hair, so every odd code is a hair under a tie; float64 loses the hair from x = 8.3 on.
    design = compiled("gelu", "s9.4", "s8.3", rounding="correct")
    with mpmath.workdps(120):
        exact = [mpmath.mpf(code) / 2 * mpmath.ncdf(mpmath.mpf(code) / 16) for code in range(-256, 256)]
        expected = [min(int(mpmath.nint(value)), 127) for value in exact]
    assert design.evaluate(design.input.codes()).tolist() == expected


def test_a_formula_that_cancels_in_floats_is_still_right():
    design = compiled("(exp(x * 1e-14) - 1) * 1e14", "s8.4", "s10.6")
    assert np.array_equal(design.evaluate(design.input.codes()), 4 * design.input.codes())


@pytest.mark.parametrize("tolerance", [{"atol": 0.02}, {"atol": 0.0007}, {"atol": 0.001, "rtol": 0.03}])
def test_a_tolerance_holds(tolerance, errors_of):
    design = compiled("sigmoid", "s9.5", "u10.10", **tolerance)
    allowed = tolerance["atol"] + tolerance.get("rtol", 0) * expit(design.input.codes() / 32)
    assert (errors_of(design, expit) / 1024 <= allowed).all()


def test_the_error_is_given_in_the_terms_asked_for():
    def worst(**tolerance):
        design = compiled("rsqrt", "u8.6", "u16.12", domain=(0.1, 4), **tolerance)
        x = np.arange(7, 256) / 64
        figure, terms = re.search(r"the worst error is (\S+) (.*)at x", str(design)).groups()
        assert f"worst error {figure} {terms}" in design.header()[0]
        return float(figure), terms, np.abs(design(x) - x**-0.5), x**-0.5

    figure, terms, errors, exact = worst(rtol=0.004)
    assert (figure, terms) == (pytest.approx(max(errors / exact), rel=0.005), "relative ")
    assert figure < 0.004
    figure, terms, errors, exact = worst(atol=0.01)
    assert (figure, terms) == (pytest.approx(max(errors), rel=0.005), "")
    _, terms, errors, exact = worst(atol=0.01, rtol=0.01)
    assert float(terms[1:].split("%")[0]) == pytest.approx(max(errors / (0.01 + 0.01 * exact)) * 100, rel=0.005)


@pytest.mark.parametrize(
    ("error", "figure"), [(0.9997, "0.9997"), (0.9412, "0.941"), (1.0003, "1.0003"), (0.50002, "0.50002"), (0.5, "0.5")]
)
def test_an_error_is_never_rounded_across_its_bound(error, figure):
    design = compiled("x", "s2.0", "s2.0")
    assert replace(design, errors=replace(design.errors, max_error_ulp=error)).worst_error == f"{figure} ULP"


def test_a_looser_tolerance_is_never_larger():
    costs = [compiled("silu", "s9.5", "s11.7", atol=ulps / 128).candidates[0].cost for ulps in (1, 1.5, 3, 4, 11, 40)]
    assert costs == sorted(costs, reverse=True)
    assert costs[-1] < costs[0] / 2


def test_a_tolerance_between_two_codes_says_where_and_what_works():
    with pytest.raises(ks.InfeasibleError, match=r"x = -8, .*atol=0.001953125"):
        compiled("sigmoid", "s8.4", "u8.8", rtol=0.01)


@pytest.mark.parametrize(("target", "function"), [("sigmoid", expit), ("exp(-x)", lambda x: np.exp(-x))])
@pytest.mark.parametrize("architecture", ["auto", "linear", "quadratic", "rom"])
def test_monotone_on_request(target, function, architecture, errors_of):
    design = compiled(target, "s10.6", "u9.9", monotone=True, architecture=architecture)
    steps = np.diff(design.evaluate(design.input.codes()))
    assert (steps * np.sign(function(1) - function(0)) >= 0).all()
    assert design.monotone
    assert errors_of(design, function).max() < 1


def test_a_target_that_turns_cannot_be_monotone():
    assert not compiled("gelu", "s10.6", "s10.6").monotone
    with pytest.raises(ks.InfeasibleError, match="turns back"):
        compiled("gelu", "s10.6", "s10.6", monotone=True)


def test_undefined_codes_are_refused_unless_outside_the_domain(errors_of):
    with pytest.raises(ks.InfeasibleError, match=r"undefined on 128 .* x = -8 .*domain=\(0.0, 7.9375\)"):
        compiled("log", "s8.4", "s8.4")
    design = compiled("log", "s8.4", "s8.4", domain=(0, 7.9375))
    assert errors_of(design, np.log)[128:].max() < 1
    assert np.abs(design.evaluate(design.input.codes()) + 0.5).max() < 128
    assert "128 codes outside" in str(design)


def test_samples_mean_their_linear_interpolant(errors_of):
    xs, ys = [0.5, 1, 2.5, 3.5], [3, 1, 1.25, -2]
    design = compiled((xs, ys), "u8.6", "s9.6")
    assert errors_of(design, lambda x: np.interp(x, xs, ys)).max() < 1  # which holds the end values too
    assert "covers [0.5, 3.5]" in str(design)
    assert compiled((xs, ys), "u8.6", "s9.6", domain=(0.5, 3.5)).errors.checked == 193
    with pytest.raises(ks.InfeasibleError, match="No code"):
        compiled((xs, ys), "u8.10", "s9.6")


def test_a_fit_holds_its_end_values_even_where_they_are_ties(errors_of):
    curve = ks.fit("x + 0.0625", (-1, 2), atol=1e-3)
    design = compiled(curve, "s6.3", "s6.3", rounding="correct")
    assert errors_of(design, lambda x: curve(np.clip(x, -1, 2))).max() <= 0.5 + 1e-9


@pytest.mark.parametrize(("domain", "checked"), [((0.1, np.inf), 31), ((-np.inf, 0), 33), ((-np.inf, np.inf), 64)])
def test_an_infinite_domain_is_saved(domain, checked, tmp_path):
    design = ks.Design.load(compiled("tanh", "s6.3", "s6.5", domain=domain).write(tmp_path))
    assert design.errors.checked == compiled("tanh", "s6.3", "s6.5", domain=design.request.domain).errors.checked
    assert design.errors.checked == checked


def test_a_rom_covers_samples_whose_start_no_float_step_reaches():
    design = ks.compile(([-0.09, 6.1], [0, 1]), output="s8.5", words=39, effort="quick")
    assert design([-0.09, 6.1]) == pytest.approx([0, 1], abs=1 / 32)


def test_a_rom_over_a_range_centres_each_cell():
    design = ks.compile("sigmoid", output="u8.7", words=256, domain=(-5, 5))
    x = np.linspace(-5, 5, 100_000, endpoint=False)
    worst = np.abs(design(x) - expit(x)).max()
    assert worst == pytest.approx(0.0084, abs=1e-4)
    assert design.fields()["max_error_between_addresses"] == pytest.approx(worst, abs=3e-5)
    assert design.input.min_code == -128


def test_a_rom_takes_any_number_of_words_over_any_range(tmp_path):
    design = ks.compile("sigmoid(x, gain=2, center=1)", output="u8.7", words=100, domain=(-0.73, 3.2), name="lut")
    edges = expit(2 * (np.linspace(-0.73, 3.2, 101) - 1)) * 128
    expected = np.rint((edges[:-1] + edges[1:]) / 2).astype(int)
    assert np.array_equal(design.evaluate(np.arange(100)), expected)
    rows = [line.split() for line in (design.write(tmp_path) / "lut_listing.txt").read_text().splitlines()[1:]]
    assert [(int(row[0], 2), int(row[1], 2)) for row in rows] == list(enumerate(expected))


def test_a_tolerance_holds_on_a_wide_input(errors_of):
    design = compiled("tanh", "s15.12", "s6.5", atol=0.07)
    assert errors_of(design, np.tanh).max() / 32 <= 0.07


@pytest.mark.parametrize("sign", ["", "-"])
def test_a_monotone_fold_meets_itself_the_right_way_round(sign, monkeypatch):
    monkeypatch.setattr("knotsmith.compiler.search._LARGE_BITS", 0)  # so that the unfolded design is not tried
    # The centre lies between two codes, so each half alone could round toward the other.
    design = compiled(f"{sign}tanh(x/4) + 1/16", "s12.8", "s5.3", monotone=True, architecture="linear")
    assert "odd symmetry" in design.candidates[0].reductions
    assert design.monotone
