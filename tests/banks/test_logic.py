"""A few functions in one unit."""

import numpy as np
import pytest
from scipy.special import erf, expit

import knotsmith as ks

EXACT = {
    "gelu": lambda x: x * (1 + erf(x / np.sqrt(2))) / 2,
    "silu": lambda x: x * expit(x),
    "sigmoid": expit,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "exp": np.exp,
    "sin(3*x)": lambda x: np.sin(3 * x),
    "sqrt": np.sqrt,
    "0": np.zeros_like,
}
FOUR = ["gelu", "silu", "sigmoid", "tanh"]


def errors(bank, names):
    codes, output = bank.input.codes(), bank.output
    exact = [EXACT[name](bank.input.decode(codes)) / output.scale for name in names]
    outputs = [bank.evaluate(codes, select=k) for k in range(len(names))]
    return np.abs(np.array(outputs) - np.clip(exact, output.min_code, output.max_code))


@pytest.fixture(scope="module")
def four():
    return ks.compile(FOUR, "s11.8", "s11.8", effort="quick")


def test_a_shared_core_is_smaller_than_separate_units(full_annealing):
    separate = sum(ks.compile(name, "s11.8", "s11.8", effort="quick").candidates[0].cost for name in FOUR)
    assert ks.compile(FOUR, "s11.8", "s11.8", effort="quick").winner.cost < 0.85 * separate


def test_four_activations_share_one_core(four):
    assert four.architecture in ("linear", "quadratic", "cubic")
    assert errors(four, FOUR).max() == pytest.approx(four.max_error_ulp)
    assert four.max_error_ulp < 1
    assert four.command == "knotsmith compile gelu silu sigmoid tanh " + (
        "--input s11.8 --output s11.8 --name gelu_silu_sigmoid_tanh_bank --effort quick"
    )


@pytest.mark.parametrize(
    ("names", "input", "output", "options"),
    [
        (["elu", "tanh", "relu"], "s9.6", "s9.6", {"architecture": "linear"}),  # with and without a symmetry
        (["gelu", "sigmoid"], "s10.7", "s7.4", {"architecture": "linear"}),  # a ramp with fraction bits
        (["tanh", "exp", "gelu"], "s10.4", "s9.5", {"architecture": "quadratic"}),  # long tails, and saturation
        (["sqrt", "sin(3*x)", "0"], "u8.6", "s9.6", {"architecture": "cubic", "device": "cpu"}),
        (["tanh", "silu", "tanh", "silu", "relu"], "s8.5", "s8.5", {"architecture": "linear", "reductions": False}),
        (["sigmoid", "tanh"], "s8.5", "s9.7", {"architecture": "linear", "rounding": "correct"}),
        (["gelu", "tanh"], "s6.3", "s6.3", {"architecture": "rom"}),
        (["relu", "0"], "s2.0", "u1.0", {}),
        (["tanh"], "s5.2", "s6.4", {}),
    ],
)
def test_any_mix_is_accurate_on_every_code(names, input, output, options):
    bank = ks.compile(names, input, output, effort="quick", **options)
    assert errors(bank, names).max() <= (0.5 if "rounding" in options else 1 - 1e-7)
    assert max(bank.rows) + 1 == len(set(names))


def test_tolerances_domains_and_monotony_apply_to_every_channel():
    names = ["sigmoid", "tanh"]
    bank = ks.compile(
        names, "s9.6", "s12.10", atol=0.01, domain=(-1, 3), monotone=True, architecture="linear", effort="quick"
    )
    x = np.arange(-64, 193) / 64
    for k, name in enumerate(names):
        assert np.abs(bank(x, k) - EXACT[name](x)).max() <= 0.01
        assert (np.diff(bank(x, k)) >= 0).all()


@pytest.mark.needs("cc")
@pytest.mark.parametrize(("input", "output"), [("s28.10", "s10.6"), ("e4m3", "e4m3")])
def test_any_format_has_a_bank_of_each_function_s_own_unit(input, output, tmp_path):
    names = ["tanh", "sigmoid", "tanh"]
    bank = ks.compile(names, input, output, effort="quick")
    x = bank.input.decode(bank.input.encode(np.r_[np.linspace(-9, 9, 500), -400, 400]))
    for k, name in enumerate(names):
        assert np.abs(bank(x, k) - EXACT[name](x)).max() < (1 / 8 if "m" in output else 1 / 64)
    assert bank.rows == (0, 1, 0)
    assert bank.verify(simulators="c")
    assert ks.Bank.load(bank.write(tmp_path)).summary() == bank.summary()
    with pytest.raises(ks.InputError, match="no RAM"):
        ks.compile(names, input, output, write_port=True)


def test_samples_hold_their_ends_in_a_bank_and_a_pair_of_arrays_is_no_bank():
    first, second = ([0, 8], [0, 16]), (np.array([2, 4, 6]), np.array([9, 5, 1]))
    bank = ks.compile([first, second], "u4.0", "u5.0", effort="quick")
    assert bank.evaluate([[1], [4], [15]], select=[0, 1]).tolist() == [[2, 9], [8, 5], [16, 1]]
    assert "holds the nearer end's value" in bank.summary()
    assert isinstance(ks.compile(list(first), "u4.0", "u5.0", effort="quick"), ks.Design)


@pytest.mark.needs("iverilog", "ghdl", "cc")
def test_every_back_end_agrees(four):
    assert len(four.verify(simulators=["icarus", "ghdl", "c"]).ran) == 3


def test_a_saved_bank_opens_whole(four, tmp_path):
    four.write(tmp_path)
    loaded = ks.Bank.load(tmp_path)
    assert loaded.files() == four.files()
    assert "select = 3: tanh" in loaded.summary()


@pytest.mark.parametrize("select", [4, -1, 0.5, True, "0", [0, 1, 2]])
def test_a_select_that_picks_no_channel_is_refused(four, select):
    with pytest.raises(ks.InputError, match="select"):
        four.evaluate([0, 1], select=select)


@pytest.mark.parametrize(
    ("targets", "options", "message"),
    [
        ([], {}, "1 to 65,536 channels"),
        (["tanh", "sigmod"], {}, "Channel 1: .*Did you mean sigmoid"),
        (["tanh", "log"], {}, "Channel 1: log is undefined"),
        (["tanh", "relu"], {"words": 8}, "takes no words"),
        (["tanh", "relu"], {"memory": "rom"}, "Did you mean 'ram'"),
        (["tanh", "relu"], {"memory": "logic", "write_port": True}, "needs a RAM"),
        (["tanh", "relu"], {"headroom": 2}, "write_port=True"),
        (["tanh", "relu"], {"write_port": True, "stages": 0}, "needs a clock"),
        (["tanh", "relu"], {"memory": "ram", "architecture": "rom"}, "linear, quadratic or cubic"),
        (["tanh", "relu"], {"interpolation": "pchip"}, "is for samples"),
        (["tanh"] * 200, {"input": "s24.20"}, "fewer input bits"),
    ],
)
def test_a_bad_request_names_the_way_out(targets, options, message):
    with pytest.raises(ks.KnotsmithError, match=message):
        ks.compile(targets, **{"input": "s6.3", "output": "s6.3"} | options)


def test_functions_with_centres_of_their_own_share_a_core():
    bank = ks.compile(["tanh(x - 1)", "tanh(x + 0.37)", "exp(-(x - 2)**2)"], "s11.7", "s11.9", effort="quick")
    x = bank.input.decode(bank.input.codes())
    for select, exact in enumerate([np.tanh(x - 1), np.tanh(x + 0.37), np.exp(-((x - 2) ** 2))]):
        assert np.abs(bank(x, select) - exact).max() < bank.output.scale
