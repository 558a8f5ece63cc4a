import numpy as np
import pandas as pd
import pytest

import knotsmith as ks
from knotsmith.tools.simulate import SIMULATORS


@pytest.fixture
def frame(command):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.normal(5000, 900, 400), "kind": random.choice(["flat", "house"], 400)})
    frame["price"] = 1e5 + 40 * frame["size"] + 3e4 * (frame["kind"] == "house") + random.normal(0, 9e3, 400)
    frame["band"] = np.where(frame["size"] > 5000, "large", "small")
    frame.to_csv("homes.csv", index=False)
    return frame


def train(command, target, other, *options):
    return command("train", "homes.csv", "--target", target, "--ignore", other, "--hidden", 3, "--steps", 200, *options)


def raw(frame):
    return np.stack([frame["size"], frame["kind"] == "flat", frame["kind"] == "house"], axis=1)


@pytest.mark.needs("cc")
def test_a_run_compiles_to_a_design_in_the_tables_own_units(command, frame, monkeypatch):
    monkeypatch.setattr("knotsmith.tools.simulate.SIMULATORS", {"c": SIMULATORS["c"]})
    trained = train(command, "price", "band", "--json").json
    result = command("compile", "run", "--stages", 2, "--verify", "--json").json
    assert [entry["name"] for entry in result["inputs"]] == ["size", "kind=flat", "kind=house"]
    assert result["scores"]["float_score"] == pytest.approx(trained["test_nrmse"], rel=1e-4)
    assert result["scores"]["fixed_score"] < 1.02 * trained["test_nrmse"]
    assert result["verification"]["ran"] == ["c"]
    error = ks.NetworkDesign.load("build")(raw(frame))[:, 0] - ks.load_run("run").predict(frame)
    assert error.std() < 0.04 * frame["price"].std()


def test_the_search_on_a_classifier_with_a_standard_activation(command, frame):
    assert train(command, "band", "price", "--activation", "tanh").status == 0
    result = command("compile", "run", "--max-loss", 0.02, "--name", "bands", "--json").json
    assert result["bits"] == result["trials"][-1]["bits"] < 8
    design = ks.NetworkDesign.load("build")
    labels = np.array(design.output_names)[design(raw(frame)).argmax(axis=1)]
    assert np.mean(labels == "band=" + frame["band"]) > 0.9
    assert "bands: 3-3-2 network" in (shown := design._repr_html_())
    assert "<svg" in shown
    assert "--device applies to one function" in command("compile", "run", "--device", "cpu").error
    assert "from 2 to 16" in command("compile", "run", "--bits", 40).error
