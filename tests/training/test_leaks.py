"""What a table holds beside its signal must not reach the test score, and what it holds as signal must."""

import numpy as np
import pandas as pd
import pytest

from knotsmith import SplineRegressor
from knotsmith.training.data.dataset import read_dataset
from knotsmith.training.data.learning_set import LearningSet


def noise(rows, columns=3):
    return pd.DataFrame(np.random.default_rng(0).normal(size=(rows, columns))).add_prefix("x").round(4)


@pytest.fixture
def read(tmp_path):
    def run(frame, target="y", header=True, **options):
        frame.to_csv(tmp_path / "t.csv", index=False, header=header)
        return read_dataset(tmp_path / "t.csv", target, **options)

    return run


def test_a_trend_over_dates_is_learned(command):
    days = np.random.default_rng(0).integers(0, 1000, 3000)
    frame = noise(3000, 2).assign(day=pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D"))
    frame.assign(y=days / 290 + 0.16 * frame.pop("x1")).drop(columns="x1", errors="ignore").to_csv("t.csv", index=False)
    result = command("train", "t.csv", "--target", "y", "--hidden", 4, "--steps", 150, "--json").json
    assert result["test_nrmse"] == pytest.approx(0.16, abs=0.02)
    frame[:1].assign(day="14 May 2021").to_csv("new.csv", index=False)  # day 499
    assert command("predict", "run", "new.csv", "--json").json["predictions"] == pytest.approx([499 / 290], abs=0.1)


def test_the_estimators_take_dates_typed_or_as_text():
    x = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=100, tz="UTC")})
    model = SplineRegressor(2, steps=60).fit(x, np.arange(100))
    assert model.score(x, np.arange(100)) > 0.95
    np.testing.assert_array_equal(model.predict(x), model.predict(x.day.dt.strftime("%Y-%m-%d").to_frame()))


@pytest.mark.parametrize("name", ["sample_id", "Unnamed: 0", "PassengerId", "patient", "Nummer", None])
@pytest.mark.parametrize("step", [1, 3])
def test_a_counter_in_rows_sorted_by_class_is_left_out(read, name, step):
    frame = pd.concat([pd.Series(100 + step * np.arange(200), name=name), noise(200)], axis=1)
    dataset = read(frame.assign(y=np.repeat(["a", "b"], 100)), "y" if name else "5", header=bool(name))
    assert len(dataset.features.columns) == 3
    assert f"{name or 'column 1'!r} only numbers the rows" in dataset.notes[-1]


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("name", ["patient_no", "id"])
def test_a_counter_is_found_after_a_shuffle_and_with_gaps(read, classify, name):
    frame = noise(200).sort_values("x0").rename(columns={"x0": "y"}).assign(**{name: np.arange(200.0)})
    frame = frame.assign(y=np.where(frame.y > 0, "a", "b")) if classify else frame
    frame.loc[3, name], frame.loc[9, "y"] = np.nan, np.nan
    assert list(read(frame.sort_index()).features) == ["x1", "x2"]


def test_a_counter_does_not_hide_copies(read):
    dataset = read(pd.concat([noise(60)] * 10).assign(n=range(600)), "x0")
    learning, test = (dataset.take(rows) for rows in dataset.split(0.2, 0))
    assert not set(learning.features.x1) & set(test.features.x1)
    stations = pd.concat([noise(60)] * 10).assign(hour=range(600), x0=np.sin(np.arange(600)))
    assert "hour" in read(stations, "x0").features


def test_a_counter_does_not_reach_the_score(command):
    noise(400).assign(sample_id=range(400), y=np.repeat(["a", "b"], 200)).to_csv("t.csv", index=False)
    outcome = command("train", "t.csv", "--target", "y", "--hidden", 4, "--steps", 100, "--json")
    assert outcome.json["test_accuracy"] == pytest.approx(0.5, abs=0.12)


def test_a_column_that_counts_is_kept_where_it_is_the_signal(read):
    codes = pd.DataFrame({"adc": range(50), "y": np.sqrt(range(50))})
    assert list(read(codes).features) == ["adc"]
    assert list(read(codes.assign(x=noise(50).x0)).features) == ["adc", "x"]
    steps = codes.assign(x=noise(50).x0, y=codes.adc > 20)
    assert list(read(steps, numeric=["adc"]).features) == ["adc", "x"]
    assert list(read(noise(50, 1).assign(hour=range(50), y=np.sin(range(50)))).features) == ["x0", "hour"]


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("columns", [2, 6])
def test_copies_of_a_row_stay_on_one_side_of_both_splits(read, classify, columns):
    rows = noise(60, columns + 1).rename(columns={"x0": "y"})
    dataset = read(pd.concat([rows.assign(y=rows.y > 0) if classify else rows] * 10).assign(id=range(600)))
    learning, test = (dataset.take(rows) for rows in dataset.split(0.2, 0))
    assert len(test.target) == 120
    assert not set(learning.features.x1) & set(test.features.x1)
    data = LearningSet.prepare(learning.features, learning.target, classify=classify, validation=0.15, seed=0)
    assert not set(data.inputs[: data.training_rows, 0]) & set(data.inputs[data.training_rows :, 0])


def test_repeated_noise_is_not_learned(command):
    pd.concat([noise(60, 6)] * 10).to_csv("t.csv", index=False)
    outcome = command("train", "t.csv", "--target", "x0", "--steps", 300)
    assert "learned little or nothing" in outcome.out
    assert "repeat another" in outcome.err


def test_rows_that_are_equal_by_chance_are_split_like_any_others(read):
    flags = (noise(800) > 0).astype(int)
    dataset = read(flags.assign(y=flags.x0 ^ flags.x1))
    assert [len(dataset.features.iloc[rows].drop_duplicates()) for rows in dataset.split(0.2, 0)] == [8, 8]
