"""Training for area as users call it. `--effort` is tiny, so the scores asked for are loose."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures

import knotsmith as ks
from knotsmith.area.search import Search

QUICK = ("--effort", 0.02)


def train(command, table, *words):
    return command("train", table, "--target", "price", *QUICK, *words)


@pytest.mark.needs("iverilog", "verilator", "ghdl", "cc")
def test_the_trained_model_is_the_circuit(command, houses, tmp_path):
    houses.loc[::9, "age"] = np.nan
    houses.to_csv("houses.csv", index=False)
    trained = train(command, "houses.csv", "--area", 120, "--json").json
    assert trained["area"] <= 120
    assert trained["test_nrmse"] < 0.2 < trained["linear_model"]["nrmse"]
    assert list(trained["column_bits"]) == ["size", "age", "district"]

    assert command("compile", "run", "--name", "net", "--out", "build").status == 0
    design, run = ks.NetworkDesign.load("build"), ks.load_run("run")
    assert design.network.to_fields() == run.network.integers.to_fields()
    raw = pd.get_dummies(houses.drop(columns="price"), prefix_sep="=", dtype=float)
    raw = raw.fillna(run.encoding.features[1].mean)
    codes = design.evaluate(design.encode(raw))
    predicted = np.array(command("predict", "run", "houses.csv", "--json").json["predictions"])
    assert np.array_equal(design.output_formats[0].encode(predicted), codes[:, 0])
    assert np.allclose(predicted, design.decode(codes)[:, 0], rtol=1e-12)
    assert len(design.verify().ran) == 4
    flag = json.loads((tmp_path / "build/design.json").read_text())["inputs"][2]
    assert (flag["name"], flag["bits"], flag["scale"], flag["zero_point"]) == ("district=north", 1, 1, 0)

    assert "bits are settled" in command("compile", "run", "--bits", 6).error
    assert (
        "trained for area"
        in command("compile", "run", "--activation", "0:0", "--input", "s8.4", "--output", "s8.4").error
    )
    circuit = tmp_path / "run/circuit.json"
    circuit.write_text(circuit.read_text().replace('"bias":0', '"bias":1', 1))
    assert "circuit.json" in command("predict", "run", "houses.csv").error


def test_a_front_has_a_run_for_each_area_and_repeats_itself(command, houses_csv, tmp_path):
    runs = train(command, houses_csv, "--area", 100, 12, "--no-teacher", "--json").json["runs"]
    assert [run["budget"] for run in runs] == [12, 100]
    assert runs[0]["area"] <= 12 < runs[1]["area"] <= 100
    assert runs[1]["test_nrmse"] < runs[0]["test_nrmse"] < 1
    report = (tmp_path / "run/report.html").read_text()
    assert report.count("<svg") == 3
    assert "--area 100 12" in report
    assert "12, 100" in command("predict", "run", houses_csv).error
    assert "12, 100" in command("compile", "run").error
    assert "exists already" in train(command, houses_csv, "--area", 50).error

    for folder, seed in (("same", 0), ("other", 1)):
        train(command, houses_csv, "--area", 100, 12, "--no-teacher", "--seed", seed, "--out", folder)
    first, same, other = ((tmp_path / folder / "100/circuit.json").read_bytes() for folder in ("run", "same", "other"))
    assert first == same != other


def test_ctrl_c_keeps_the_best_network_within_the_budget(command, houses_csv, monkeypatch):
    refresh, batches = Search.refresh, iter(range(230))

    def interruptible(self):
        if next(batches, None) is None:
            raise KeyboardInterrupt
        refresh(self)

    monkeypatch.setattr(Search, "refresh", interruptible)
    outcome = train(command, houses_csv, "--area", 60, "--no-teacher")
    record = ks.load_run("run").record
    assert (outcome.status, record["ending"]) == (130, "interrupted")
    assert record["area"] <= 60
    assert record["test_nrmse"] < 0.5


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--area", 5), "too small for a useful network"),
        (("--area", 200, "--device", "cpu"), "200 bytes of flash is too small"),
        (("--area", 0), "area=0"),
        (("--area", 50_000), "at most 20,000"),
        (("--area", 100, "--hidden", 8), "hidden applies to a float network"),
        (("--area", 100, "--activation", "tanh"), "'tanh'"),
        (("--area", 100, "--device", "gpu"), "'gpu'"),
        (("--device", "lut6"), "Give an area too"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(command, houses_csv, tmp_path, words, message):
    assert message in train(command, houses_csv, *words).error
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("device", "area", "key"),
    [("lut4", 60, "logic_cells"), ("lut6", 50, "lut6"), ("asic", 300, "gates"), ("cpu", 900, "bytes")],
)
def test_each_device_counts_its_own_unit(houses, tmp_path, device, area, key):
    labels = pd.qcut(houses.pop("price"), 3, labels=["low", "middle", "high"]).astype(str)
    model = ks.SplineClassifier(area=area, device=device, effort=0.02, teacher=False).fit(houses[:300], labels[:300])
    assert 0.5 * area < model.record_["area"] <= area
    assert model.score(houses[300:], labels[300:]) > 0.7
    assert ks.compile_network(model).estimates[key] == model.record_["area"]
    design = ks.compile_network(model, argmax=True)
    total = ks.NetworkDesign.load(design.write(tmp_path)).estimates[key]
    assert total > model.record_["area"]
    assert f"about {total:,} " in design.summary()
    assert f"takes {total - model.record_['area']} of those {total:,} " in str(design)
    assert (f"{total - area} over" if total > area else "within") + f" the budget of {area}." in str(design)
    assert (design.device, ks.compile_network(model, device="lut4").device) == (device, "lut4")
    chosen = design(pd.get_dummies(houses, prefix_sep="=", dtype=float))[:, 0].astype(int)
    assert np.array_equal(model.classes_[chosen], model.predict(houses))


def test_extreme_rows_saturate_and_never_wrap():
    x = np.random.default_rng(0).normal(size=(4000, 4))
    model = ks.SplineRegressor(area=120, effort=0.03).fit(x, x.sum(axis=1))
    design = ks.compile_network(model)
    assert design(np.full(4, 1e9))[0] > 6
    assert design(np.full(4, -1e9))[0] < -6
    assert design(np.full(4, 2.0))[0] == pytest.approx(8, abs=1.5)


def test_a_search_compiles_to_its_best_circuit():
    x = np.random.default_rng(0).normal(size=(200, 2))
    search = GridSearchCV(ks.SplineRegressor(effort=0.005, teacher=False), {"area": [20]}, cv=2).fit(x, x[:, 0])
    design = ks.compile_network(search, stages=1)
    assert design(x)[:, 0] == pytest.approx(search.predict(x))
    assert "leaves out registers" in str(design)
    assert "far off" not in design.files()["network.h"]


def test_a_rare_class_is_ranked_well():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(7000, 6))
    y = (x[:, 0] > 1) & (np.abs(x[:, 1]) < 0.2)
    model = ks.SplineClassifier(area=40, effort=0.05).fit(x[:4000], y[:4000])
    assert roc_auc_score(y[4000:], model.predict_proba(x[4000:])[:, 1]) > 0.97
    assert model.predict(x[4000:])[y[4000:]].mean() > 0.7


def test_the_smallest_and_oddest_tables_train():
    x = pd.DataFrame({"flag": [0.0, 1] * 6, "same": 3.0, "time": 1.7e9 + np.arange(12), "gaps": [np.nan] * 11 + [1]})
    y = 5e6 + 10 * x["flag"]
    assert ks.SplineRegressor(area=20, effort=0.02).fit(x, y).score(x, y) > 0.95
    labels = ["a", "b"] * 5 + ["a", "lone"]
    assert ks.SplineClassifier(area=30, effort=0.02).fit(x, labels).score(x, labels) > 0.9


def test_a_given_teacher_is_learned_from_beyond_the_rows(houses):
    y = houses.pop("price")
    columns = make_column_transformer((OneHotEncoder(), ["district"]), (PolynomialFeatures(2), ["size", "age"]))
    teacher = make_pipeline(columns, LinearRegression()).fit(houses, y)
    model = ks.SplineRegressor(area=150, effort=0.02, teacher=teacher).fit(houses[:25], y[:25])
    assert model.score(houses[25:], y[25:]) > 0.9


def test_a_module_or_a_classifier_can_teach():
    x = np.random.default_rng(0).normal(size=(1000, 2))
    y = np.where(x[:, 0] > x[:, 1], "yes", "no")
    module = torch.nn.Sequential(torch.nn.Dropout(0.9), torch.nn.Linear(2, 1, bias=False))
    module[1].weight.data = torch.tensor([[9.0, -9.0]])
    for teacher in (module, RandomForestClassifier(10, random_state=0).fit(x, y)):
        model = ks.SplineClassifier(area=40, effort=0.03, teacher=teacher).fit(x[:30], y[:30])
        assert model.score(x, y) > 0.92
    assert module.training


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        ("trees", "Give a fitted model"),
        (torch.nn.Linear(2, 5), "must give 2 numbers a row"),
        (RandomForestClassifier(1).fit([[0, 0], [1, 1]], ["cat", "dog"]), "the class 'cat'"),
    ],
)
def test_a_teacher_that_does_not_fit_is_refused(teacher, message):
    with pytest.raises(ks.InputError, match=message):
        ks.SplineClassifier(area=40, teacher=teacher).fit(np.arange(40.0).reshape(20, 2), [0, 1] * 10)


def test_a_teacher_is_given_the_labels_and_the_dtype_of_the_users_own_frame():
    sizes = pd.Categorical(["small", "large", "medium"] * 20 + ["huge"], ["small", "medium", "large", "huge"])
    x = pd.DataFrame({"size": sizes, "noise": np.random.default_rng(0).normal(size=61)})

    class ByRank:
        def predict(self, rows):
            assert rows["size"].dtype == sizes.dtype
            assert rows["size"].notna().all()
            return rows["size"].cat.codes.to_numpy(float)

    model = ks.SplineRegressor(area=20, effort=0.02, teacher=ByRank()).fit(x, sizes.codes)
    assert model.predict(x[:3]) == pytest.approx([0, 2, 1], abs=0.2)
    with pytest.raises(ks.InputError, match="at least 5"):
        model.fit(x[:3], sizes.codes[:3])


def test_without_a_teacher_a_large_budget_does_not_learn_noise():
    generator = np.random.default_rng(0)
    x = generator.normal(size=(2400, 5))
    y = x[:, 0] + generator.normal(size=2400)
    model = ks.SplineRegressor(area=300, effort=0.02, teacher=False).fit(x[:400], y[:400])
    assert model.score(x[400:], y[400:]) > 0.3  # the best possible is 0.5
