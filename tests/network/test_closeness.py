"""By default the hardware is close to its model: in any row within the training ranges, and for each class."""

import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from torch import nn

import knotsmith as ks
from knotsmith.functions import as_target
from knotsmith.network.floating import FloatNetwork, Maxima, Sums
from knotsmith.network.quantizing.survey import survey_of
from knotsmith.training.hardware import float_network

pytestmark = pytest.mark.filterwarnings("error::knotsmith.SaturationWarning")


def trained(command, table, *options, compile=()):
    table.to_csv("table.csv", index=False)
    quick = "--hidden", 4, "--steps", 400, "--learning-rate", 0.03, "--weight-decay", 0
    assert command("train", "table.csv", "--target", table.columns[-1], *quick, *options).status == 0
    assert command("compile", "run", *compile).status == 0
    return ks.load_run("run"), ks.NetworkDesign.load("build")


def random_chain(widths, curve):
    random, function = np.random.default_rng(7), as_target(curve)
    layers = [
        (random.normal(0, (2 / before) ** 0.5, (after, before)), random.normal(0, 0.3, after), [function] * after)
        for before, after in pairwise(widths)
    ]
    return FloatNetwork.chain([*layers[:-1], (*layers[-1][:2], ())])


def test_a_row_with_every_input_high_is_covered_and_one_beyond_is_reported(command):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(2000, 4)), columns=[*"abcd"])
    run, design = trained(command, table.assign(y=table.sum(axis=1)))
    rows = pd.DataFrame([[2.5] * 4, [-2.5] * 4, [2.5, -2.5] * 2], columns=[*"abcd"])
    assert design(rows)[:, 0] == pytest.approx(run.predict(rows), abs=0.1)
    assert design.saturated(rows.assign(c=[0, 9, 0])).tolist() == [False, True, False]
    for call in (design, design.encode):
        with pytest.warns(ks.SaturationWarning, match="1 of 3 rows saturate the input 'c'"):
            call(rows.assign(c=[0, 9, 0]))


@pytest.mark.parametrize(
    ("widths", "curve"),
    [((6, 8, 8, 8, 2), "relu"), ((30, 4, 3, 1), "gelu"), ((3, 4, 4, 1), "tanh"), ((10, 300, 30, 4), "relu")],
)
def test_no_corner_of_the_ranges_is_far_off_in_a_deeper_network(widths, curve):
    model, random = random_chain(widths, curve), np.random.default_rng(1)
    rows = random.normal(size=(500, widths[0]))
    design, typical = ks.compile_network(model, rows), model(rows)
    corners = np.where(random.random((500, widths[0])) < 0.5, rows.min(axis=0), rows.max(axis=0))
    scale = typical.std(axis=0) + np.abs(model(corners) - np.median(typical, axis=0))
    assert np.abs((design(corners) - model(corners)) / scale).mean(axis=1).max() < 0.15
    assert design.scores.deviation < 0.021


def test_a_neuron_that_saturates_to_fit_its_bits_is_reported():
    model, rows = random_chain((60, 3, 1), "relu"), np.random.default_rng(0).normal(size=(500, 60))
    design = ks.compile_network(model, rows, bits=5)
    corner = np.where(model.layers[0].weight.toarray()[:1] > 0, 1.5, -1.5)
    assert "Leave out bits" in str(design)
    with pytest.warns(ks.SaturationWarning, match="saturate some neurons"):
        assert abs(design(corner) - model(corner)).item() > 1
    assert ks.compile_network(model, rows)(corner) == pytest.approx(model(corner), rel=0.03)


@pytest.mark.parametrize("options", [(), ("--bits", 8), ("--max-loss", 0.02)])
@pytest.mark.parametrize("size", [1, 7.3])
def test_a_rare_input_that_the_kept_rows_miss_still_counts(command, monkeypatch, options, size):
    monkeypatch.setattr("knotsmith.training.run.MAX_CALIBRATION_ROWS", 100)
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.normal(size=4000), "flag": size * (np.arange(4000) % 400 == 7), "fixed": 5.0})
    table["y"] = 30 + 8 * table["a"] + 60 * table["flag"] / size + random.normal(size=4000)
    run, design = trained(command, table, compile=options)
    assert not np.ptp(run.calibration[:, 1])
    flagged = table[table["flag"] > 0]
    assert design(flagged)[:, 0] == pytest.approx(run.predict(flagged), abs=3)


def test_an_input_that_is_dropped_is_named():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 2)), columns=["big", "tiny"]).assign(fixed=3.0)
    design = ks.compile_network(FloatNetwork.chain([([[1, 1e-6, 1]], [0], ())]), rows.to_numpy(), input_names=[*rows])
    assert design.notes == (
        "Inputs left out as constant in calibration: fixed.",
        "Inputs left out as of too little effect on the outputs: tiny.",
    )
    assert design.saturated(rows.assign(fixed=3.1)).all()
    assert not design.saturated(rows).any()


def test_a_count_past_its_range_is_reported_even_where_its_format_has_room():
    rows = np.random.default_rng(0).integers(0, 17, (400, 2))
    design = ks.compile_network(FloatNetwork.chain([([[1, 0.7]], [-3], [as_target("relu")])]), rows)
    assert design.saturated([[16, 16], [0, 0], [30, 30]]).tolist() == [False, False, True]


def test_a_heavy_tail_does_not_blur_the_typical_rows(command):
    random = np.random.default_rng(0)
    table = pd.DataFrame({"amount": 52 * random.lognormal(0, 1.8, 3000), "rate": random.uniform(0, 5, 3000)})
    run, design = trained(command, table.assign(fee=0.1 * table["amount"] + table["rate"]), "--activation", "relu")
    rows = pd.DataFrame({"amount": [10.0, 50], "rate": 2.0})
    assert design(rows)[:, 0] == pytest.approx(run.predict(rows), abs=0.5)
    assert design.scores.deviation_in_range < max(0.35 * design.scores.float_score, 0.001)


def test_a_model_that_no_width_can_follow_is_refused_with_the_reason():
    rows = np.random.default_rng(0).lognormal(0, 12, (400, 1))
    with pytest.raises(ks.InfeasibleError, match=r"off by .* logarithm"):
        ks.compile_network(FloatNetwork.chain([([[1]], [0], [as_target("log(x)")])]), rows)


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize("max_loss", [None, 0.02])
def test_a_rare_class_is_not_lost(outputs, max_loss):
    rows = np.random.default_rng(0).normal(size=(12_000, 5))
    weight = np.array([[0] * 5, [1, 0.7, -0.5, 0.3, 0.9]])
    edge = np.sort(rows @ weight[1])[-50:-48].mean()
    model, is_fraud = FloatNetwork.chain([(weight[-outputs:], [0, -edge][-outputs:], ())]), rows @ weight[1] > edge
    test = rows[9000:], is_fraud[9000:]
    design = ks.compile_network(model, rows[:9000], test=test, metric="accuracy", max_loss=max_loss, argmax=True)
    with warnings.catch_warnings(action="ignore"):
        assert np.count_nonzero(design.classify(rows) != is_fraud) <= 0.15 * is_fraud.sum()


def test_columns_are_read_by_name(houses):
    x = houses.drop(columns="price")
    estimator = ks.SplineRegressor((3,), steps=100, learning_rate=0.03, weight_decay=0).fit(x, houses["price"])
    design = ks.compile_network(estimator, houses[houses.columns[::-1]], test=(x, houses["price"]))
    result = design(x)
    assert result[:, 0] == pytest.approx(estimator.predict(x), abs=0.08 * houses["price"].std())
    assert (design(houses[houses.columns[::-1]]) == result).all()
    assert design(x.iloc[3][::-1]) == design(x.iloc[3].to_dict()) == result[3]
    with pytest.raises(ks.InputError, match="no column 'age'"):
        design(x.rename(columns={"age": "years"}))


def test_dates_and_stray_spellings_mean_what_they_do_in_predict():
    days = pd.to_timedelta(np.random.default_rng(0).integers(0, 700, 200), "D")
    x = pd.DataFrame({"day": pd.Timestamp("2022-01-01") + days, "kind": ["flat", "house"] * 100})
    estimator = ks.SplineRegressor((2,), steps=100).fit(x, days.days / 700 + (x["kind"] == "flat"))
    design, expected = ks.compile_network(estimator, x), estimator.predict(x)
    assert design(x)[:, 0] == pytest.approx(expected, abs=0.05)
    assert (design(x.assign(day=x["day"].astype(str), kind=x["kind"].str.upper())) == design(x)).all()
    assert design(x.iloc[3]) == design(x)[3]


def test_under_a_limit_on_the_bits_only_a_rare_flag_adds_rows_to_the_typical_ones():
    rows = np.random.default_rng(0).normal(size=(500, 3)) * [1, 1, 0]
    low, high = np.array([-30.0, -30, 0]), np.array([30.0, 30, 1])
    survey = survey_of(random_chain((3, 4, 1), "relu"), rows, low, high, np.array([0.02]), covers=False)
    added = survey.trace.values[:3, survey.typical : survey.plausible]
    assert added[2].max() == 1
    assert np.abs(added[:2]).max() < 30


def test_a_frame_names_the_inputs_of_a_module():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(99, 2)), columns=["a", "b"])
    model = nn.Linear(2, 1).double()
    model.weight.data[:] = torch.tensor([[1.0, -0.3]])
    design = ks.compile_network(model, frame, test=(frame[["b", "a"]], model(torch.tensor(frame.to_numpy()))))
    assert design.scores.float_score < 1e-9
    assert (design(frame[["b", "a"]]) == design(frame.to_numpy())).all()
    assert (design(pd.DataFrame(frame.to_numpy())) == design(frame)).all()


def test_a_tie_is_rounded_as_by_its_format():
    counts = np.random.default_rng(0).integers(0, 8, (400, 2))
    design = ks.compile_network(FloatNetwork.chain([([[1, 1]], [0], ())]), counts)
    by_format = [form.encode(value).item() for form, value in zip(design.input_formats, [2.5, 4.5], strict=True)]
    assert design.encode([2.5, 4.5]).tolist() == by_format == [3, 5]


@pytest.mark.parametrize(
    ("curve", "offset"),
    [("step", 0), ("sqrt(x)", 6), ("exp(x)", 0), ("abs(x)", 0), ("clip(1 - 2*x, 0, 1)", 0), ("sin(3*x)", 0)],
)
def test_curves_with_jumps_edges_and_steep_ends(curve, offset):
    random = np.random.default_rng(3)
    first = random.normal(0, 0.4, (2, 6)), [offset] * 2, [as_target(curve)] * 2
    model, rows = FloatNetwork.chain([first, ([[1, -0.6]], [0], ())]), random.normal(size=(300, 6))
    assert ks.compile_network(model, rows).scores.deviation <= 0.02


def test_maxima_and_outputs_may_mix_values_of_any_scale():
    curves = as_target("relu"), as_target("tanh")
    sums = Sums(sparse.csr_array([[3.0, 0.1], [0.5, -0.5]]), np.zeros(2), curves)
    model = FloatNetwork(("a", "b"), (sums, Maxima(np.array([[2, 3, 1], [0, 0, 0]]))), (4, 0, 3, 5, 4), (*"pqrst",))
    rows = np.random.default_rng(0).normal(size=(300, 2)) * [1, 0.3]
    design = ks.compile_network(model, rows)
    assert len(set(design.output_formats)) == 1
    assert (np.abs(design(rows) - model(rows)).max(axis=0) < 0.1 * model(rows).std(axis=0)).all()


def test_compiled_activations_keep_their_circuits():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        unit = ks.compile("tanh", input="s6.3", output="s6.5", effort="quick")
        model, rows = nn.Sequential(nn.Linear(3, 4), ks.nn.Compiled(unit), nn.Linear(4, 1)), torch.randn(400, 3)
    design = ks.compile_network(model, rows)
    assert [neuron.unit for neuron in design.network.neurons] == [unit.circuit] * 4 + [None]
    assert design.scores.deviation <= 0.02


@pytest.mark.parametrize("shape", ["fan-in", "diagonal", "deep"])
def test_wide_and_deep_networks_stay_close(shape):
    random = np.random.default_rng(0)
    layers = {
        "fan-in": [(random.normal(size=(1, 1000)), [0], ())],
        "diagonal": [(sparse.diags_array(random.uniform(1, 2, 1000)), np.ones(1000), ())],
        "deep": [(np.eye(3) + random.normal(0, 0.02, (3, 3)), [0.02] * 3, [as_target("relu")] * 3) for _ in range(60)],
    }[shape]
    model = FloatNetwork.chain(layers)
    assert ks.compile_network(model, random.normal(size=(64, len(model.input_names)))).scores.deviation <= 0.02


def test_a_run_of_the_first_format_becomes_a_float_network_with_the_same_outputs():
    run = ks.load_run(Path(__file__).parents[1] / "training" / "run-v1")
    raw = run.calibration * run.encoding.input_scale + run.encoding.input_mean
    expected = run.network(run.calibration) * run.target.scale + run.target.mean
    assert float_network(run)(raw) == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("gain", [1, -2])
def test_a_staircase_of_one_count_is_exact_at_its_jumps(gain):
    stairs = [as_target("sin(7*floor(x))")] * 2
    model = FloatNetwork.chain([([[gain, 0], [0, 1]], [0, 3], stairs), ([[1, 0.5]], [0], ())])
    design = ks.compile_network(model, np.random.default_rng(0).integers(0, 11, (300, 2)))
    assert [neuron.unit.input_formats[0].bits for neuron in design.network.neurons[:2]] == [4, 4]
    assert design.scores.deviation <= 0.02
