import io
import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from knotsmith import load_run

QUICK = ("--hidden", 3, "--steps", 20)


@pytest.fixture
def train(command, houses_csv):
    return lambda *words, target="price": command("train", houses_csv, "--target", target, *words)


def test_train_reports_the_error_that_predict_then_makes(command, train, houses):
    result = train("--hidden", 8, "--steps", 500, "--json", target="Price").json
    assert (result["task"], result["training_rows"], result["test_rows"]) == ("regression", 272, 80)
    assert result["test_nrmse"] < 0.1
    shuffled = houses[["district", "price", "age", "size"]].rename(columns=str.upper).assign(remark="about 5")
    shuffled.to_csv("new.csv", sep=";", decimal=",", index=False)
    printed = pd.read_csv(io.StringIO(command("predict", "run", "new.csv").out))
    assert np.std(printed["price"] - houses["price"]) < 0.1 * np.std(houses["price"])
    np.testing.assert_allclose(
        command("predict", "run", "new.csv", "--json").json["predictions"], printed["price"], atol=0.05
    )


def test_a_classifier_predicts_labels_and_probabilities(command, train, houses):
    outcome = train("--hidden", 8, "--steps", 300, target="district")
    assert "Task: classification ('district' holds 3 labels)" in outcome.out
    houses.assign(id=[f"{n:04}" for n in houses.index]).to_csv("new.csv", index=False)
    assert command("predict", "run", "new.csv", "--keep", "ID", "--probabilities", "--out", "out.csv").status == 0
    written = pd.read_csv("out.csv", dtype={"id": str})
    assert written["id"][7] == "0007"
    assert ((written["district"] == "west") == (houses["district"] == "west")).mean() > 0.97
    np.testing.assert_allclose(written.filter(like="probability of").sum(axis=1), 1, atol=2e-6)


def test_predict_reports_what_the_model_has_not_seen(command, train):
    train(*QUICK)
    Path("new.csv").write_text("size,age,district\n50,,West\n50,10,east\n50000,10,west\n")
    notes = command("predict", "run", "new.csv").err
    assert "'age' has 1 empty cell, in row 2" in notes
    assert "'district' has 1 unknown cell, in row 3" in notes
    assert "'size' has 1 outlying cell, in row 4" in notes
    Path("new.csv").write_text("size,district\n50,west\n")
    assert "no column 'age'" in command("predict", "run", "new.csv").error
    assert "is not a run" in command("predict", "nowhere", "new.csv").error


def test_predict_never_replaces_a_file_unasked(command, train, houses_csv):
    train(*QUICK)
    before = houses_csv.read_bytes()
    assert "--force" in command("predict", "run", houses_csv, "--out", houses_csv).error
    assert houses_csv.read_bytes() == before


def test_an_earlier_run_is_replaced_only_when_asked(train):
    train(*QUICK)
    assert "--force" in train(*QUICK, "--seed", 1).error
    assert load_run("run").record["seed"] == 0
    assert train(*QUICK, "--seed", 1, "--force").status == 0
    assert load_run("run").record["seed"] == 1


def test_ctrl_c_saves_the_best_model_so_far(train, ctrl_c):
    ctrl_c(after=100)
    outcome = train("--hidden", 4)
    assert outcome.status == 130
    record = load_run("run").record
    assert (record["ending"], record["test_nrmse"] < 0.5) == ("interrupted", True)
    assert "was interrupted" in outcome.out


def test_ctrl_c_before_anything_is_learned_writes_nothing(command, train, houses_csv, ctrl_c):
    ctrl_c(after=0)
    assert train().status == command("study", houses_csv, "--target", "price").status == 130
    assert [path.name for path in Path().iterdir()] == ["houses.csv"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--ignore", "sise"), "Did you mean 'size'"),
        (("--activation", "hermit"), "Did you mean 'hermite'"),
        (("--hidden", 0), "hidden=0"),
        (("--test-fraction", 1), "test_fraction=1"),
        (("--seed", -1), "seed=-1"),
        (("--out", "houses.csv"), "not a writable folder"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(train, words, message):
    assert message in train(*words).error
    assert not Path("run").exists()


def test_names_from_the_table_stay_text_in_the_report(command, houses):
    name = "<script>$x$</script>"
    houses.rename(columns={"price": name, "district": "<img src=x>"}).to_csv("odd.csv", index=False)
    assert command("train", "odd.csv", "--target", name, *QUICK).status == 0
    report = Path("run/report.html").read_text()
    assert "&lt;script&gt;$x$" in report
    assert "<script>$" not in report
    assert "<img" not in report


def test_a_study_keys_its_results_by_activation_and_its_command_repeats_it(command, houses_csv):
    words = ("--target", "price", *QUICK, "--seeds", 2, "--equal-parameters", "--no-early-stopping", "--domain", -3, 3)
    result = command("study", houses_csv, *words, "--json").json
    for name in ("tanh", "relu", "catmull-rom", "hermite", "bspline"):
        assert result[name]["test_nrmse"] == pytest.approx(np.mean(result[name]["test_nrmse_by_seed"]))
        assert 1 <= result[name]["steps_to_common_loss"] <= 20
    assert 0 <= result["relu-wide"]["parameters"] - result["hermite"]["parameters"] < 7  # one neuron has 7
    assert json.loads(Path("study/study.json").read_text())["hermite"] == result["hermite"]
    assert "Learned activations" in Path("study/report.html").read_text()
    again = shlex.split(result["command"])[1:]
    assert "--force" in command(*again).error
    assert f"{result['hermite']['test_nrmse']:.4f} ±" in command(*again, "--force").out


def test_no_test_rows_are_kept_when_asked(command, train):
    result = train(*QUICK, "--test-fraction", 0, "--json").json
    assert (result["training_rows"] + result["validation_rows"], result["test_rows"]) == (400, 0)
    assert "test_nrmse" not in result
    assert "No test rows were kept" in str(load_run("run"))


@pytest.mark.parametrize("target", ["price", "district"])
def test_test_rows_come_from_a_file(command, houses, target):
    houses[:300].to_csv("train.csv", index=False)
    test = houses[299:].assign(district=houses.district.str.title())
    test[test.columns[::-1]].to_csv("test.csv", sep=";", index=False)
    words = ("train", "train.csv", "--target", target, "--test", "test.csv", *QUICK)
    result = command(*words, "--json").json
    assert (result["training_rows"] + result["validation_rows"], result["test_rows"]) == (300, 101)
    predicted, actual = load_run("run").predict(houses[299:]), houses[target][299:]
    if target == "price":
        assert result["test_rmse"] == pytest.approx(np.sqrt(np.mean((predicted - actual) ** 2)))
    else:
        assert result["test_accuracy"] == np.mean(predicted == actual)
        assert "1 of its 101 rows are also training rows" in result["notes"][-1]
    assert "Give one of them" in command(*words, "--test-fraction", 0.1, "--force").error


def test_a_number_names_the_column_in_that_place_even_if_a_cell_holds_it(command, houses):
    houses.assign(age=houses.age % 5).to_csv("bare.csv", index=False, header=False)
    result = command("train", "bare.csv", "--target", 4, *QUICK, "--json").json
    assert result["target"] == "column 4"
    assert result["training_rows"] + result["validation_rows"] + result["test_rows"] == 400
