import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import CubicSpline

from knotsmith import InputError, SplineRegressor, load_run

SAVED = Path(__file__).parent / "run-v1"
ROWS = pd.DataFrame({"size": [50, 180], "age": [10, 60], "district": ["west", "north"]})


@pytest.fixture
def copied(tmp_path):
    return Path(shutil.copytree(SAVED, tmp_path / "run"))


def test_a_saved_model_predicts_as_it_did_and_keeps_its_test_rows(houses, tmp_path):
    x, y = houses.drop(columns="price"), houses.price
    model = SplineRegressor((5, 3), steps=50).fit(x[:300], y[:300])
    run = load_run(model.save(tmp_path / "run", x[300:], y[300:]))
    np.testing.assert_array_equal(run.predict(x[["district", "size", "age"]]), model.predict(x))
    nrmse = np.sqrt(np.mean((model.predict(x[300:]) - y[300:]) ** 2)) / np.std(y[300:])
    assert run.record["test_nrmse"] == pytest.approx(nrmse)
    outputs = model.to_torch()(torch.tensor(run.test_inputs)).detach().numpy()
    assert run.test_score(outputs) == pytest.approx(nrmse, rel=1e-4)
    with pytest.raises(InputError, match="different result"):
        model.save(tmp_path / "run", x[310:], y[310:])


def test_a_run_keeps_a_bounded_number_of_rows():
    x = np.random.default_rng(0).normal(size=(12_000, 2))
    run = SplineRegressor(2, steps=1).fit(x, x[:, 0]).to_run(x, x[:, 0])
    assert (len(run.calibration), len(run.test_inputs), run.record["test_rows"]) == (4096, 10_000, 12_000)


def test_a_run_of_format_version_1_still_opens():
    np.testing.assert_allclose(load_run(SAVED).predict(ROWS), [153029.25, 134053.94], rtol=1e-6)


def test_a_curve_is_the_natural_spline_through_its_control_points():
    run, x = load_run(SAVED), np.linspace(-4, 4, 101)
    expected = CubicSpline(run.network.knots, run.network.layers[0].points[2], bc_type="natural")
    np.testing.assert_allclose(run.curve("0:2")(x), expected(x), atol=1e-12)


@pytest.mark.parametrize("activation", ["1:0", "0:3", "0", "0:-1", "a:b"])
def test_a_curve_that_does_not_exist_is_refused_with_the_range(activation):
    with pytest.raises(InputError, match="from 0:0 to 0:2"):
        load_run(SAVED).curve(activation)


def test_predicting_needs_neither_torch_nor_scikit_learn(houses_csv):
    code = (
        "import sys; from knotsmith.cli import main; "
        "sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules or 'sklearn' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, "predict", SAVED, houses_csv], check=True, capture_output=True)


@pytest.mark.parametrize("name", ["run.json", "model.safetensors", "rows.safetensors"])
def test_a_truncated_file_is_named(copied, name):
    (copied / name).write_bytes((copied / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=f"{name} is .*cut short"):
        load_run(copied)


def test_a_newer_run_asks_for_an_upgrade(copied):
    path = copied / "run.json"
    path.write_text(path.read_text().replace('"format_version": 1', '"format_version": 3'))
    with pytest.raises(InputError, match="Upgrade"):
        load_run(copied)


@given(st.data(), st.sampled_from([None, 0, -1, "x", "1", [], [1], {}, 1e999]))
def test_any_damaged_field_gives_a_working_run_or_a_clear_error(tmp_path_factory, data, value):
    folder = Path(shutil.copytree(SAVED, tmp_path_factory.getbasetemp() / "damaged", dirs_exist_ok=True))
    fields = json.loads((folder / "run.json").read_text())
    holder = data.draw(st.sampled_from([fields, fields["target"], *fields["features"]]))
    holder[data.draw(st.sampled_from(sorted(holder)))] = value
    (folder / "run.json").write_text(json.dumps(fields))
    try:
        predictions = load_run(folder).predict(ROWS)
    except InputError:
        return
    assert predictions.shape == (2,)
