import ctypes
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import knotsmith as ks
from knotsmith.circuit.evaluate import evaluate
from knotsmith.network.calibration import lattice

FIXTURE = Path(__file__).with_name("network_v1.json")


def floats(model, rows):
    return model(torch.tensor(rows)).detach().numpy()


def deviation(design, model, rows):
    exact = floats(model, rows)
    return np.sqrt(np.mean((design(rows) - exact) ** 2)) / exact.std(axis=0).max()


def seeded(build):
    with torch.random.fork_rng():
        torch.manual_seed(1)
        return nn.Sequential(*build()).double().eval()


def output(line, folder):
    done = subprocess.run(line.split(), cwd=folder, capture_output=True, text=True, check=True)
    return done.stdout + done.stderr


def test_the_integer_network_follows_torch_and_more_bits_follow_it_closer(design, model, rows):
    coarse, fine = (ks.compile_network(model, rows[:1000], bits) for bits in (5, 12))
    errors = [deviation(each, model, rows[:1000]) for each in (coarse, design, fine)]
    assert errors[0] > 3 * errors[1] > 15 * errors[2]
    assert errors[1] < 0.04
    assert deviation(design, model, rows[1000:]) < 0.06
    exact = floats(model, rows[:1000])
    assert design.scores.deviation**2 == pytest.approx(np.mean((design(rows[:1000]) - exact) ** 2 / exact.var(axis=0)))


def test_the_graph_equals_the_matrix_arithmetic_on_extreme_inputs(design):
    codes = design.test_codes()
    assert (evaluate(design.circuit, codes) == design.evaluate(codes)).all()


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize("bits", [2, 8, 11])
def test_the_back_ends_agree(model, rows, bits):
    design = ks.compile_network(model, rows, bits, stages=bits // 4)
    assert design.verify(simulators=["icarus", "ghdl", "c"]).vectors == 512


@pytest.mark.needs("cc", "verilator", "arm-none-eabi-gcc")
@pytest.mark.parametrize("bits", [8, 10])
def test_the_output_is_clean_and_the_c_calls_no_library_on_a_cortex_m0(model, rows, bits, tmp_path):
    ks.compile_network(model, rows, bits, stages=2).write(tmp_path)
    assert output("verilator --lint-only -Wall network.v", tmp_path) == ""
    assert output("cc -std=c99 -Wall -Wextra -pedantic -fsanitize=undefined network.c network_tb.c", tmp_path) == ""
    assert output("./a.out", tmp_path) == "PASS: 512 vectors\n"
    for level in ("-Os", "-O2"):
        output(f"arm-none-eabi-gcc -mcpu=cortex-m0 -mthumb {level} -std=c99 -c network.c", tmp_path)
        assert output("arm-none-eabi-nm -u network.o", tmp_path) == ""


@pytest.mark.needs("cc")
def test_the_c_helpers_take_raw_values_to_the_same_outputs(design, rows, tmp_path):
    design.write(tmp_path)
    (tmp_path / "user.c").write_text(
        '#include "network.h"\nint predict(const double *raw, double *out) { uint8_t x[6]; int16_t y[3];\n'
        "int saturated = (int)network_encode(raw, x); network(x, y);\n"
        "for (int i = 0; i < 3; i++) out[i] = network_decode(y[i]); return saturated; }"
    )
    output("cc -std=c99 -Werror -shared -fPIC user.c network.c -o user.so", tmp_path)
    predict, result = ctypes.CDLL(str(tmp_path / "user.so")).predict, np.zeros(3)
    for row in [*rows[:200], np.full(6, 1e300), np.full(6, -np.inf)]:
        saturated = predict(row.ctypes, result.ctypes)
        assert (result == design(row)).all()
    assert saturated == 6


def test_inputs_past_the_calibrated_range_saturate(design):
    tops = [form.max_code for form in design.input_formats]
    assert design.encode([[1e9] * 6, [-np.inf] * 6]).tolist() == [tops, [0] * 6]


def test_counts_and_flags_are_exact_in_few_bits(design, rows):
    assert [form.bits for form in design.input_formats[2:5]] == [4, 1, 1]
    for index in (2, 3, 4):
        assert design.input_formats[index].decode(design.encode(rows)[:, index]) == pytest.approx(rows[:, index])


def test_a_few_distinct_values_are_not_taken_for_even_steps():
    assert lattice(np.arange(8.0), 8) is None
    assert lattice(np.repeat([0, 1, 2.7183], 50), 8) is None
    assert lattice(np.repeat([0.0, 8], 50), 8).scale == 1


@pytest.mark.parametrize(
    "build",
    [
        lambda: [nn.Linear(6, 1, bias=False)],
        lambda: [nn.Tanh(), nn.Flatten(), nn.Linear(6, 2), nn.Sigmoid()],
        lambda: [nn.Linear(6, 3), nn.PReLU(3), nn.Linear(3, 3), nn.ReLU6(inplace=True), nn.GELU(), nn.Linear(3, 2)],
        lambda: [nn.Linear(6, 3), same := nn.SiLU(), nn.Linear(3, 3), same, nn.Linear(3, 1)],
        lambda: [nn.Linear(6, 2), ks.nn.Spline(init="gelu", domain=(-1, 1)), nn.Linear(2, 2), nn.ReLU()],
    ],
)
def test_other_layouts(build, rows):
    model = seeded(build)
    design = ks.compile_network(model, torch.tensor(rows, dtype=torch.float32), 9)
    assert deviation(design, model, rows) < 0.05
    assert (evaluate(design.circuit, design.test_codes()) == design.evaluate(design.test_codes())).all()


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize("bias", [-100, 0, 100])
def test_one_input_and_a_dead_or_constant_network(bias):
    model, x = seeded(lambda: [nn.Linear(1, 2), nn.ReLU(), nn.Linear(2, 1)]), np.linspace(-1, 1, 99)[:, None]
    model[0].bias.data[:] = bias
    design = ks.compile_network(model, x, stages=1)
    assert design(x) == pytest.approx(floats(model, x), abs=0.01)
    assert design.verify(simulators=["icarus", "ghdl", "c"])


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0, 1e-9), (0, 1e9)])
def test_the_units_of_the_inputs_do_not_matter(rows, offset, scale):
    model = seeded(lambda: [nn.BatchNorm1d(2, eps=1e-60), nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)])
    model[0].running_mean[:], model[0].running_var[:] = offset, scale**2
    x = rows[:, :2] * scale + offset
    assert deviation(ks.compile_network(model, x), model, x) < 0.03


def test_the_search_returns_the_first_width_within_the_loss():
    x, y = (torch.tensor(array) for array in load_digits(return_X_y=True))
    x /= 16
    model = seeded(lambda: [nn.Linear(64, 12), nn.ReLU(), nn.Linear(12, 10)])
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for _ in range(150):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[::2]), y[::2]).backward()
        optimiser.step()
    design = ks.compile_network(model, x[::2], test=(x[1::2], y[1::2]), max_loss=0.01)
    reference = (model(x[1::2]).argmax(1) == y[1::2]).double().mean().item()
    assert design.scores.float_score == reference > 0.9
    assert np.mean(design.evaluate(design.encode(x[1::2])).argmax(1) == y[1::2].numpy()) >= reference - 0.01
    assert list(design.trials) == list(range(2, design.bits + 1))
    assert all(design.trials[bits].fixed_score < reference - 0.01 for bits in range(2, design.bits))
    with pytest.raises(ks.InfeasibleError, match="No width up to 2 bits"):
        ks.compile_network(model, x[::2], 2, test=(x[1::2], y[1::2]), max_loss=0.01)


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        (nn.LayerNorm(2), r"model\.1 \(LayerNorm\)"),
        (nn.Softmax(1), "Leave it out"),
        (Doubled(2, 2), "Doubled"),
        (nn.BatchNorm1d(2, track_running_stats=False), "no statistics"),
        (nn.Linear(3, 1), "takes 3 values, but gets 2"),
        (nn.utils.spectral_norm(nn.Linear(2, 2)), "hook"),
        (nn.Linear(2, 100_000), "at most"),
    ],
)
def test_an_unsupported_layer_is_refused_by_name(layer, message, rows):
    with pytest.raises(ks.InputError, match=message):
        ks.compile_network(nn.Sequential(nn.Linear(6, 2), layer, nn.ReLU()), rows)


def test_bad_arguments_are_refused(model, design, rows):
    for options, message in [
        ({"calibration": rows[:3]}, "at least 8 rows"),
        ({"calibration": rows[:, :5]}, "takes 6 values, but gets 5"),
        ({"calibration": np.vstack([rows[:20], [np.nan] * 6])}, "Row 20"),
        ({"calibration": "data.csv"}, "as numbers"),
        ({"bits": 1}, "from 2 to 16"),
        ({"name": "signal"}, "Try"),
        ({"max_loss": 0.02}, "held-out"),
        ({"max_loss": 2, "test": (rows, rows[:, :3])}, "such as 0.02"),
        ({"test": (rows, rows[:, 0])}, "class numbers"),
        ({"test": (rows, rows[:5, :3])}, "shape of the test targets"),
        ({"input_names": ["a"]}, "one for each"),
    ]:
        with pytest.raises(ks.InputError, match=message):
            ks.compile_network(model, **{"calibration": rows} | options)
    for call, values in [(design.evaluate, rows), (design.evaluate, [999] * 6), (design, [np.nan] * 6), (design, [1])]:
        with pytest.raises(ks.InputError):
            call(values)


def test_a_saved_design_gives_the_same_sources_and_keeps_names_as_text(design, tmp_path):
    design.write(tmp_path)
    assert ks.NetworkDesign.load(tmp_path).sources() == design.sources()
    assert "<b>" not in (tmp_path / "report.html").read_text()
    saved = json.loads((tmp_path / "design.json").read_text())
    assert [entry["low_bit"] for entry in saved["inputs"]][:2] == [0, design.input_formats[0].bits]


def test_the_first_file_format_still_opens():
    design = ks.NetworkDesign.load(FIXTURE)
    assert design([[0.5, -0.25], [-1, 1]]).ravel() == pytest.approx([-0.02293023, 0.09172093])


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"shifts": [', '"shifts": [1, '), ('"weights": [[', '"weights": [[0.5], ['), ('"rows"', '"row"'), ("]\n}", "")],
)
def test_a_damaged_file_gets_one_clear_error(right, wrong, tmp_path):
    (tmp_path / "design.json").write_text(FIXTURE.read_text().replace(right, wrong))
    with pytest.raises(ks.InputError, match="damaged"):
        ks.NetworkDesign.load(tmp_path)
