import json
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from torch import nn

import knotsmith as ks
from knotsmith.circuit.evaluate import evaluate
from knotsmith.circuit.serial import from_fields
from knotsmith.network.quantizing.formats import lattice
from knotsmith.network.quantizing.search import widest

pytestmark = pytest.mark.filterwarnings("ignore::knotsmith.SaturationWarning")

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


def test_the_integer_network_follows_torch_and_more_bits_follow_it_closer(design, model, rows):
    designs = [ks.compile_network(model, rows[:1000], bits) for bits in (4, 7, 10)]
    errors = [deviation(each, model, rows[:1000]) for each in designs]
    assert errors[0] > 3 * errors[1] > 9 * errors[2]
    assert errors[1] < 0.08
    assert [widest(each.network) for each in designs] == [4, 7, 10]
    assert deviation(design, model, rows[:1000]) < 0.02
    assert deviation(design, model, rows[1000:]) < 0.03
    exact = floats(model, rows[:1000])
    assert design.scores.deviation**2 == pytest.approx(np.mean((design(rows[:1000]) - exact) ** 2 / exact.var(axis=0)))


def test_the_graph_equals_the_matrix_arithmetic_on_extreme_inputs(design):
    codes = design.test_codes()
    assert (evaluate(design.circuit, codes) == design.evaluate(codes)).all()


@pytest.mark.needs("iverilog", "ghdl", "cc")
@pytest.mark.parametrize("bits", [2, 9])
def test_the_back_ends_agree(model, rows, bits):
    design = ks.compile_network(model, rows, bits, stages=bits // 4)
    assert design.verify(simulators=["icarus", "ghdl", "c"]).vectors == 512


def test_inputs_past_the_calibrated_range_saturate(design):
    tops = [form.max_code for form in design.input_formats]
    assert design.encode([[1e9] * 6, [-np.inf] * 6]).tolist() == [tops, [0] * 6]


def test_counts_and_flags_are_exact_in_few_bits(design, rows):
    assert [form.bits for form in design.input_formats[2:5]] == [4, 1, 1]
    for index in (2, 3, 4):
        assert design.input_formats[index].decode(design.encode(rows)[:, index]) == pytest.approx(rows[:, index])


def test_a_few_distinct_values_are_not_taken_for_even_steps():
    assert lattice(np.arange(8.0), 0, 7, 8) is None
    assert lattice(np.repeat([0, 1, 2.7183], 50), 0, 2.7183, 8) is None
    assert lattice(np.repeat([0.0, 8], 50), 0, 8, 8).scale == 1
    assert lattice(np.zeros(50), 0, 523.7, 8) is None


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
    assert design(x) == pytest.approx(floats(model, x), abs=0.02)
    assert design.verify(simulators=["icarus", "ghdl", "c"])


@pytest.mark.parametrize(("offset", "scale"), [(1.7e9, 1.0), (0, 1e-9), (0, 1e9)])
def test_the_units_of_the_inputs_do_not_matter(rows, offset, scale):
    model = seeded(lambda: [nn.BatchNorm1d(2, eps=1e-60), nn.Linear(2, 3), nn.Tanh(), nn.Linear(3, 1)])
    model[0].running_mean[:], model[0].running_var[:] = offset, scale**2
    x = rows[:, :2] * scale + offset
    assert deviation(ks.compile_network(model, x), model, x) < 0.03


def test_a_loss_is_kept_and_buys_area():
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
    assert list(design.trials.items())[-1] == (design.bits, design.scores)
    assert design.estimates["lut4"] < 0.8 * ks.compile_network(model, x[::2]).estimates["lut4"]
    with pytest.raises(ks.InfeasibleError, match="No width up to 2 bits"):
        ks.compile_network(model, x[::2], 2, test=(x[1::2], y[1::2]), max_loss=0.01)


def test_bad_arguments_are_refused(model, design, rows):
    for options, message in [
        ({"calibration": rows[:3]}, "at least 8 rows"),
        ({"calibration": rows[:, :5]}, "6"),
        ({"calibration": np.vstack([rows[:20], [np.nan] * 6])}, "Row 20"),
        ({"calibration": "data.csv"}, "as numbers"),
        ({"bits": 1}, "from 2 to 16"),
        ({"name": "signal"}, "Try"),
        ({"max_loss": 0.02}, "held-out"),
        ({"max_loss": 2, "test": (rows, rows[:, :3])}, "such as 0.02"),
        ({"test": (rows, rows[:, 0])}, "class numbers"),
        ({"test": (rows, rows[:5, :3])}, "shape of the test targets"),
        ({"input_names": ["a"]}, "one for each"),
        ({"input_names": ["a"] * 6}, "one for each"),
        ({"device": "arduino"}, "Unknown device"),
    ]:
        with pytest.raises(ks.InputError, match=message):
            ks.compile_network(model, **{"calibration": rows} | options)
    for call, values in [(design.evaluate, rows), (design.evaluate, [999] * 6), (design, [np.nan] * 6), (design, [1])]:
        with pytest.raises(ks.InputError):
            call(values)


def test_a_classifiers_scores_are_not_compared_with_its_probabilities():
    model, x = nn.Sequential(nn.Linear(3, 2), nn.Softmax(1)), torch.randn(20, 3)
    with pytest.raises(ks.InputError, match="gives a class or its scores"):
        ks.compile_network(model, x, test=(x, model(x)), metric="nrmse")


def test_a_saved_design_gives_the_same_sources_and_keeps_names_as_text(design, tmp_path):
    design.write(tmp_path)
    assert ks.NetworkDesign.load(tmp_path).sources() == design.sources()
    assert "<b>" not in (tmp_path / "report.html").read_text()
    saved = json.loads((tmp_path / "design.json").read_text())
    assert [entry["low_bit"] for entry in saved["inputs"]][:2] == [0, design.input_formats[0].bits]


def test_the_first_file_format_still_opens():
    design = ks.NetworkDesign.load(FIXTURE)
    assert design([[0.5, -0.25], [-1, 1]]).ravel() == pytest.approx([-0.02293023, 0.09172093])
    # Every input code, by the arithmetic that version 1 documents.
    codes = expected = np.indices((32, 32)).reshape(2, -1).T
    for layer in json.loads(FIXTURE.read_text())["layers"]:
        expected = expected @ np.array(layer["weights"]).T + layer["biases"] >> layer["shifts"]
        for index, unit in enumerate(map(from_fields, layer["units"])):
            expected[:, [index]] = evaluate(unit, expected[:, [index]].clip(0, unit.input_formats[0].max_code))
    assert (design.evaluate(codes) == expected).all()
    assert (evaluate(design.circuit, codes) == expected).all()


@pytest.mark.parametrize(
    ("right", "wrong"),
    [('"shifts": [', '"shifts": [1, '), ('"weights": [[', '"weights": [[0.5], ['), ('"rows"', '"row"'), ("]\n}", "")],
)
def test_a_damaged_file_gets_one_clear_error(right, wrong, tmp_path):
    (tmp_path / "design.json").write_text(FIXTURE.read_text().replace(right, wrong))
    with pytest.raises(ks.InputError, match="damaged"):
        ks.NetworkDesign.load(tmp_path)


def test_the_second_file_format_opens():
    design = ks.NetworkDesign.load(FIXTURE.with_name("network_v2.json"))
    # Codes 3 and 3: the table's address is (9 - 1 + 1) >> 1 mod 4 = 0, so the curve reads (3 - 0) >> 1 = 1, or 0.5.
    assert design([0.5, 3]).tolist() == [3, 3]
    assert design.classifier.labels == ("p", "q")
