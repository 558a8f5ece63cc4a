import csv
import io
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError

import knotsmith.tables.names
from knotsmith import InputError, SplineRegressor, UnseenDataWarning, load_run
from knotsmith.training.data.encoding import Encoding, Feature, Response
from knotsmith.training.perceptron import Layer, Perceptron
from knotsmith.training.prediction import predict_table

SAVED = Path(__file__).parent / "run-v1"


@pytest.fixture
def linear(command):
    """Saves a run whose outputs are exactly `weights @ inputs`, for inputs above -100."""

    def save(features, weights, target):
        weights = np.array(weights, dtype=np.float32, ndmin=2)
        lift, rows = np.full(len(weights), 1024, dtype=np.float32), np.zeros((1, weights.shape[1]), dtype=np.float32)
        network = Perceptron([Layer(weights, lift), Layer(np.diag(lift / 1024), -lift)], "relu", np.empty(0))
        features = [Feature(each, high=10) if isinstance(each, str) else each for each in features]
        parts = {"network": network, "encoding": Encoding(features, numbered_by_place=True), "target": target}
        run = replace(load_run(SAVED), **parts, calibration=rows, test_inputs=rows, test_targets=np.zeros(1, dtype=int))
        return run.save("run")

    return save


@pytest.fixture
def predict(command):
    def run(text, *words):
        Path("new.csv").write_text(text)
        return command("predict", "run", "new.csv", *words)

    return run


@pytest.mark.parametrize("row", ["2,?,5,7", "2,,5,7", "2,,5", "2 ? 5 7"])
def test_a_gap_in_a_lone_row_does_not_shift_the_columns(linear, predict, row):
    linear(["column 1", "column 2", "column 3"], [1, 0, 1], Response("column 4"))
    result = predict(row, "--json").json
    assert result["predictions"] == [7]
    assert "'column 2' has 1 empty cell, in row 1" in result["notes"][0]


def test_a_run_of_the_first_release_still_skips_a_leading_empty_column(linear, predict):
    path = linear(["column 1", "column 2"], [1, 10], Response("column 3")) / "run.json"
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "numbered_by_place"}))
    assert predict(",1,2,0\n,3,4,0\n", "--json").json["predictions"] == [21, 43]
    assert predict("1,,0\n", "--json").json["predictions"] == [1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ticket,grade,size,y\n# 1,Good,2,\n# 2,Average,3,\n", [12, 3]),
        ("ticket,grade,size,y\n1,Good,1,\n# 2,Good,2,\n3,Good,3,\n", [11, 12, 13]),
        ("grade,size\nGood,1\nGood,3\nAverage,2\n", [11, 13, 2]),
        ("grade,size\nGood,1\nGood,3\nTotal,5\n", [11, 13, 5]),
        ("grade,size\nGood,1\nGood,3\nTotal,4\n", [11, 13]),
        ("grade,size\nAverage,\nGood,3\n,?\n", [0, 13, 0]),
        ("grade,size\n# a comment\nGood,3\n", [13]),
    ],
)
def test_each_row_that_can_be_data_gets_a_prediction(linear, predict, text, expected):
    linear([Feature("grade", ["Average", "Good"]), "size"], [0, 10, 1], Response("y"))
    assert predict(text, "--json").json["predictions"] == expected


def test_matching_names_takes_work_in_proportion_to_their_number(linear, monkeypatch):
    names = [f"band {n}" for n in range(300)]
    run, keys = load_run(linear(names, np.ones(300), Response("y"))), []
    Path("new.csv").write_text(",".join(names).upper() + "\n" + ",".join("1" * 300))
    name_key = knotsmith.tables.names.name_key
    monkeypatch.setattr(knotsmith.tables.names, "name_key", lambda name: keys.append(name) or name_key(name))
    assert predict_table(run, "new.csv").predictions.tolist() == [300]
    assert 300 <= len(keys) <= 5 * 300


def test_no_cell_or_name_becomes_a_formula(linear, predict):
    linear(["x"], [[1], [-1]], Response("=label", ["+SUM(A1)", "-5"]))
    outcome = predict("@id,x\n=1+1,1\n-2.5,-1\n", "--keep", "@id")
    assert list(csv.reader(io.StringIO(outcome.out))) == [["'@id", "'=label"], ["'=1+1", "'+SUM(A1)"], ["-2.5", "-5"]]
    assert predict("@id,x\n=1+1,1\n", "--keep", "@id", "--json").json["kept"] == {"@id": ["=1+1"]}


@pytest.mark.parametrize(
    ("mean", "scale", "printed"), [(0, 3e6, "1000000"), (1e9, 300, "1000000100.0"), (0, 1e-9, "3.3333e-10")]
)
def test_digits_follow_the_targets_spread(linear, predict, mean, scale, printed):
    linear(["x"], [1], Response("y", None, mean, scale))
    assert predict("x\n0.33333333\n").out.split() == ["y", printed]


@pytest.mark.parametrize(
    ("classes", "words", "expected"),
    [
        (["no", "yes"], (), ["no", "no", "yes"]),
        (["no", "yes"], ("--threshold", 0.2), ["no", "yes", "yes"]),
        (["no", "yes"], ("--threshold", 0.2, "--positive", "No"), ["no", "no", "no"]),
        ([0, 1], ("--threshold", 0.9, "--positive", 1), [0, 0, 0]),
    ],
)
def test_a_threshold_decides_the_positive_class(linear, predict, classes, words, expected):
    linear(["x"], [[0], [1]], Response("y", classes))  # The second class has the probabilities 0.12, 0.27 and 0.73.
    assert predict("x\n-2\n-1\n1\n", "--json", *words).json["predictions"] == expected


def test_a_threshold_needs_its_class_among_three(linear, predict):
    linear(["x"], [[0], [1], [2]], Response("y", ["a", "b", "c"]))
    assert "--positive" in predict("x\n1\n", "--threshold", 0.2).error
    assert "threshold=20" in predict("x\n1\n", "--threshold", 20, "--positive", "b").error
    assert predict("x\n1\n-3\n", "--threshold", 0.2, "--positive", "b", "--json").json["predictions"] == ["b", "a"]


@pytest.mark.parametrize(("change", "message"), [({"district": "east"}, "'east'"), ({"size": 1e5}, "Check the unit")])
def test_a_run_warns_of_what_training_never_saw(change, message):
    with pytest.warns(UnseenDataWarning, match=message):
        load_run(SAVED).predict(pd.DataFrame([{"size": 50, "age": 10, "district": "west"} | change]))


@pytest.mark.parametrize("fitted_before", [False, True])
def test_after_a_failed_fit_the_estimator_is_not_fitted(houses, fitted_before):
    model = SplineRegressor(2, steps=1)
    if fitted_before:
        model.fit(houses[["age"]], houses.price)
    with pytest.raises(InputError):
        model.fit(houses[["size"]] * np.inf, houses.price)
    with pytest.raises(NotFittedError):
        model.predict(houses[["size"]])


def test_a_file_without_names_is_read_in_the_models_order_only_when_asked(linear, predict):
    linear(["b", Feature("code", ["007", "7"]), "a"], [1, 20, 40, 2], Response("y"))
    assert "needs the columns 'b', 'code', 'a'. Add their names" in predict("1,007,3\n2,7,3\n").error
    result = predict("1,007,3,\n2,7,3,\n", "--no-header", "--json").json
    assert result["predictions"] == [27, 48]
    assert "in order: 'b', 'code', 'a'" in result["notes"][0]
    assert "has 4 columns, and the model takes 3" in predict("1,7,3,9\n", "--no-header").error
    assert "has 2 columns, and the model takes 3" in predict("1,7\n", "--no-header").error
