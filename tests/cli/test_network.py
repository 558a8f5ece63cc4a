import subprocess
import sys

import numpy as np
import onnx
import pandas as pd
import pytest
from onnx import helper, numpy_helper

import knotsmith as ks
from knotsmith.tools.simulate import SIMULATORS

pytestmark = pytest.mark.filterwarnings("ignore::knotsmith.SaturationWarning")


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
    assert error.std() < 0.02 * frame["price"].std()
    assert "predicts a number" in command("compile", "run", "--argmax").error
    assert "--argmax applies to a whole run" in command("compile", "gelu", "--argmax").error


def test_the_search_on_a_classifier_with_a_standard_activation(command, frame):
    assert train(command, "band", "price", "--activation", "tanh").status == 0
    result = command("compile", "run", "--max-loss", 0.02, "--name", "bands", "--json").json
    assert result["bits"] == result["trials"][-1]["bits"] < 10
    design = ks.NetworkDesign.load("build")
    labels = np.array(design.output_names)[design(raw(frame)).argmax(axis=1)]
    assert np.mean(labels == "band=" + frame["band"]) > 0.9
    assert "bands: 3-" in (shown := design._repr_html_())
    assert "<svg" in shown
    assert "--goal applies to one function" in command("compile", "run", "--goal", "speed").error
    assert "has its own rows" in command("compile", "run", "--calibration", "homes.csv").error
    chip = command("compile", "run", "--device", "cpu", "--argmax", "--out", "chip").out
    assert "bytes of flash" in chip
    assert "3-3-2 network with argmax" in chip
    decided = ks.NetworkDesign.load("chip")
    assert decided.output_names == ["class"]
    assert np.mean(np.array(decided.classifier.labels)[decided.classify(frame)] == frame["band"]) > 0.9
    assert "from 2 to 16" in command("compile", "run", "--bits", 40).error


@pytest.fixture
def scores(command):
    """model.onnx, a classifier that ends in a softmax, with rows.csv; gives a function for its scores."""
    random = np.random.default_rng(0)
    first, second = (random.normal(size=shape).astype(np.float32) for shape in ((3, 5), (5, 3)))
    steps = [("MatMul", ["x", "first"], "a"), ("Tanh", ["a"], "b"), ("MatMul", ["b", "second"], "c")]
    nodes = [helper.make_node(kind, reads, [result]) for kind, reads, result in [*steps, ("Softmax", ["c"], "y")]]
    ports = ([helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", 3])] for name in "xy")
    weights = [numpy_helper.from_array(first, "first"), numpy_helper.from_array(second, "second")]
    onnx.save(helper.make_model(helper.make_graph(nodes, "model", *ports, weights)), "model.onnx")

    def of(frame):
        return np.tanh(frame[["Mass (kg)", "b", "c"]].to_numpy() @ first) @ second

    table = pd.DataFrame(random.normal(size=(300, 3)), columns=["Mass (kg)", "b", "c"])
    table.insert(1, "kind", of(table).argmax(axis=1))
    table.to_csv("rows.csv", index=False)
    table[["c", "kind", "b", "Mass (kg)"]].to_csv("test.csv", index=False)
    return of


def test_an_onnx_file_compiles_without_torch(scores):
    words = ["compile", "model.onnx", "--calibration", "rows.csv", "--target", "kind", "--name", "net"]
    program = f"import sys; sys.modules['torch'] = None; from knotsmith.cli import main; sys.exit(main({words}))"
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert "LUT4s" in printed
    assert "softmax" in printed.lower()
    design, table = ks.NetworkDesign.load("build"), pd.read_csv("test.csv")
    assert np.abs(design(table) - scores(table)).max() < 0.1 * scores(table).std()
    assert "] mass_kg = x[" in design.sources()["net.v"]


def test_an_onnx_file_is_scored_and_gives_the_class(command, scores):
    given = "compile", "model.onnx", "--calibration"
    result = command(*given, "rows.csv", "--target", "kind", "--test", "test.csv", "--argmax", "--json").json
    assert (result["scores"]["float_score"], result["outputs"][0]["bits"]) == (1, 2)
    assert result["scores"]["fixed_score"] > 0.97
    table = pd.read_csv("rows.csv")
    assert np.mean(ks.NetworkDesign.load("build")(table)[:, 0] == table["kind"]) == result["scores"]["fixed_score"]
    np.save("rows.npy", table.drop(columns="kind"))
    table.drop(columns="kind").to_csv("bare.csv", index=False, header=False)
    first, second = (command(*given, name, "--out", name[:4], "--json").json for name in ("rows.npy", "bare.csv"))
    assert [port["scale"] for port in first["inputs"]] == pytest.approx([port["scale"] for port in second["inputs"]])


def test_an_onnx_file_with_the_wrong_rows_is_refused(command, scores):
    table = pd.read_csv("rows.csv")
    table.assign(b=table["b"].mask(table.index == 6)).to_csv("gap.csv", index=False)
    np.save("objects.npy", np.array([{}]))
    for options, message in [
        ((), "--calibration rows.csv"),
        (("--calibration", "rows.csv"), "4 columns of inputs, and the model takes 3"),
        (("--calibration", "gap.csv", "--ignore", "kind"), "row 8: column 'b' has no value"),
        (("--calibration", "objects.npy"), "numpy.save"),
        (("--calibration", "absent.npy"), "absent.npy"),
        (("--calibration", "rows.csv", "--test", "test.csv"), "--target NAME"),
        (("--calibration", "rows.csv", "--max-loss", 0.1), "--test rows.csv"),
    ]:
        assert message in command("compile", "model.onnx", *options).error
    assert "absent.onnx" in command("compile", "absent.onnx", "--calibration", "rows.csv").error


def test_a_table_fixes_a_length_that_the_model_leaves_open(command):
    graph = "graph (float[N, 1, T] x) => (float[N, 1, 1] y) { y = GlobalAveragePool(x) }"
    onnx.save(onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}'), "mean.onnx")
    np.savetxt("rows.csv", np.random.default_rng(0).normal(size=(40, 4)), delimiter=",", header="a,b,c,y", comments="")
    assert command("compile", "mean.onnx", "--calibration", "rows.csv", "--target", "y", "--out", "build").status == 0
    assert ks.NetworkDesign.load("build")([[0.1, 0.2, 0.6]]) == pytest.approx(0.3, abs=0.05)


def test_a_model_in_another_format_is_told_how_to_get_onnx(command):
    assert "torch.onnx.export" in command("compile", "model.pt", "--calibration", "rows.csv").error
