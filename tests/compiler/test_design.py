import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import knotsmith as ks
from knotsmith.circuit.graph import Op
from knotsmith.compiler.cost import word_bytes

RELEASED = Path(__file__).parent / "design_v1.json"


@pytest.fixture(scope="module")
def design():
    return ks.compile("sigmoid", input="s12.8", output="u12.12")


def test_the_search_is_deterministic(design):
    assert ks.compile("sigmoid", input="s12.8", output="u12.12").sources() == design.sources()


def test_candidates_are_listed_with_the_reason(full_annealing):
    design = ks.compile("sigmoid", input="s12.8", output="u12.12")
    assert {"linear", "quadratic"} <= {entry.architecture for entry in design.candidates}
    assert design.candidates[0].cost <= min(entry.cost for entry in design.candidates) * 1.05
    assert "best found for area" in design.reason


@pytest.mark.needs("yosys")
def test_the_cost_model_is_near_yosys_and_the_unit_is_small(design):
    counted = design.synthesize(families="ice40", timing=False).lut4
    assert design.candidates[0].cost == pytest.approx(counted, rel=0.2)
    plain = ks.compile("sigmoid", "s12.8", "u12.12", architecture="plain-linear", reductions=False, effort="quick")
    assert counted < 0.65 * plain.synthesize(families="ice40", timing=False).lut4


@pytest.mark.needs("yosys")
def test_high_effort_picks_by_real_counts():
    design = ks.compile("tanh", "s6.3", "s6.5", effort="high")
    counts = [entry.measured for entry in design.candidates if entry.measured is not None]
    assert len(counts) > 1
    assert design.synthesize(families="ice40", timing=False).lut4 == counts[0] <= min(counts) + 1


def test_the_device_and_the_goal_steer_the_search(design):
    def ops(other):
        return [node.op for node in other.circuit.nodes]

    assert Op.MULTIPLY not in ops(design)
    processor = ks.compile("sigmoid", "s16.12", "u16.16", device="cpu", goal="speed", effort="quick")
    assert Op.MULTIPLY in ops(processor)
    assert (
        sum(len(node.words) * word_bytes(node.width) for node in processor.circuit.nodes if node.op is Op.TABLE) < 2048
    )
    assert ops(ks.compile("sigmoid", "s6.2", "u8.8", device="cpu", goal="speed", effort="quick")).count(Op.TABLE) == 1
    fast = ks.compile("sigmoid", "s12.8", "u12.12", goal="speed", effort="quick")
    assert fast.candidates[0].delay_ns < 0.9 * design.candidates[0].delay_ns


def random_cases(count):
    random = np.random.default_rng(7)
    shapes = ["tanh({a}*x+{b})", "{a}*gelu(x)", "sin({a}*x)*{b}", "abs(x-{b})*{a}", "{a}*exp(-x*x)", "max({a}*x,{b})"]
    for number in range(count):
        a, b = random.uniform(-2, 2, 2).round(2)
        bits, out = random.integers(2, 12, 2)
        formats = (f"{random.choice(['s', 's', 'u'])}{n}.{n - random.integers(-1, 5)}" for n in (bits, out))
        options = {
            "device": ["lut4", "cpu", "asic", "blocks", "lut6"][number % 5],
            "stages": int(random.integers(0, 4)),
        }
        yield shapes[number % len(shapes)].format(a=f"({a})", b=f"({b})"), *formats, options


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize(("formula", "input", "output", "options"), list(random_cases(24)))
def test_back_ends_agree_on_random_designs(formula, input, output, options):
    design = ks.compile(formula, input, output, effort="quick", **options)
    assert design.max_error_ulp < 1
    assert design.verify(simulators=["icarus", "ghdl", "c"]).vectors == 1 << design.input.bits


@pytest.mark.needs("iverilog", "verilator", "ghdl", "cc")
def test_verify_says_which_simulators_ran(design):
    assert str(design.verify()) == "icarus, verilator, ghdl, c matched the model on all 4,096 inputs."


def test_evaluate_keeps_the_shape_and_refuses_what_is_not_a_code(design):
    assert design.evaluate([[0, 0]]).tolist() == [[2048, 2048]]
    assert design.evaluate([]).shape == (0,)
    for wrong in ([2048], [0.5], [float("nan")], ["1"]):
        with pytest.raises(ks.InputError, match="-2048 to 2047"):
            design.evaluate(wrong)


def test_a_design_is_channel_0_of_itself(design):
    assert design.evaluate(5, select=0) == design.evaluate(5)
    with pytest.raises(ks.InputError, match="select=1"):
        design.evaluate(5, select=1)


def test_another_kinds_loader_names_the_right_one(design, tmp_path):
    with pytest.raises(ks.InputError, match=r"opens with knotsmith\.Design\.load"):
        ks.Bank.load(design.write(tmp_path))


def test_real_inputs_saturate(design):
    assert design([-100, 0.3, 100]) == pytest.approx(expit([-8, 0.3, 8]), abs=6e-4)


def test_a_written_design_opens_again(design, tmp_path):
    folder = design.write(tmp_path / "build")
    expected = {"sigmoid.v", "sigmoid.vhd", "sigmoid.c", "sigmoid.h", "sigmoid_tb.v", "design.json", "report.html"}
    assert expected <= {path.name for path in folder.iterdir()}
    again = ks.Design.load(folder)
    assert again.sources() == design.sources()
    assert again.fields() == design.fields()


def test_a_rom_comes_with_a_memory_file_addressed_by_x(tmp_path):
    design = ks.compile("tanh", "s8.4", "s8.7", architecture="rom", name="unit", effort="quick")
    words = [int(word, 16) for word in (design.write(tmp_path) / "unit.hex").read_text().split()]
    assert words == [design.evaluate(address - 256 * (address > 127)) % 256 for address in range(256)]


def test_a_design_from_the_first_format_version_opens(errors_of):
    assert errors_of(ks.Design.load(RELEASED), expit).max() < 1


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "cut short"),
        (lambda text: json.dumps(json.loads(text) | {"format_version": 99}), "Upgrade"),
        (lambda text: json.dumps(json.loads(text) | {"candidates": []}), "damaged"),
    ],
)
def test_a_damaged_design_is_refused(damage, message, tmp_path):
    (tmp_path / "design.json").write_text(damage(RELEASED.read_text()))
    with pytest.raises(ks.InputError, match=message):
        ks.Design.load(tmp_path)


def test_a_name_from_a_user_stays_text(tmp_path):
    def function(x):
        return x

    function.__name__ = "<script>*/\nendmodule"
    design = ks.compile(function, "s4.0", "s4.0", effort="quick")
    assert "<script>" not in (design.write(tmp_path) / "report.html").read_text() + design._repr_html_()
    assert design.sources()[f"{design.name}.v"].count("\nendmodule") == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input": "s33.8"}, "2 to 32"),
        ({"input": "s1.0"}, "2 to 32"),
        ({"output": "s33.8"}, "at most 32"),
        ({"input": None}, "input format or words"),
        ({"name": "tanh"}, "tanh_unit"),
        ({"name": "2fast"}, "Try"),
        ({"architecture": "ROM"}, "Did you mean 'rom'"),
        ({"device": "gpu"}, "lut4"),
        ({"atol": 0}, "tolerance of 0"),
        ({"atol": -1}, "atol=-1"),
        ({"atol": 0.1, "rounding": "correct"}, "only one"),
        ({"domain": (3, 1)}, "ascending"),
        ({"domain": (100, 200)}, "No code"),
        ({"stages": -1}, "stages=-1"),
        ({"input": None, "words": 16}, "domain"),
    ],
)
def test_a_bad_request_names_the_value_and_the_way_out(options, message):
    with pytest.raises(ValueError, match=message):
        ks.compile("tanh", **{"input": "s8.4", "output": "s8.7", **options})
