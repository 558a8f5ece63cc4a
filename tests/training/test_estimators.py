import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_diabetes, load_wine
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from knotsmith import InputError, SplineClassifier, SplineRegressor, UnseenDataWarning


@parametrize_with_checks([SplineRegressor(8, steps=40), SplineClassifier(8, steps=40)])
def test_scikit_learns_own_checks_pass(estimator, check):
    check(estimator)


def test_the_classifier_works_in_a_pipeline_under_cross_validation():
    x, y = load_wine(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), PCA(6), SplineClassifier(steps=150))
    assert cross_val_score(pipeline, x, np.array(["a", "b", "c"])[y], cv=3).mean() > 0.9


def test_the_regressor_learns_a_curve_and_a_category_in_the_targets_units(houses):
    x, y = houses.drop(columns="price"), houses["price"]
    model = SplineRegressor(steps=500).fit(x[:300], y[:300])
    assert np.std(model.predict(x[300:]) - y[300:]) < 2500  # the noise is 1,500, and the price spreads by 30,000


def test_early_stopping_keeps_a_small_noisy_table_from_overfitting():
    x, y = load_diabetes(return_X_y=True)
    stopped, unstopped = (SplineRegressor(steps=800, early_stopping=s).fit(x[:300], y[:300]) for s in (True, False))
    assert stopped.record_["ending"] == "stopped early"
    assert unstopped.record_["best_step"] == 800
    linear = LinearRegression().fit(x[:300], y[:300]).score(x[300:], y[300:])
    assert stopped.score(x[300:], y[300:]) > max(linear - 0.05, unstopped.score(x[300:], y[300:]))


def test_a_seed_reproduces_whatever_the_column_order_and_leaves_global_state_alone(houses):
    def predictions(columns, seed):
        return SplineRegressor(steps=30, random_state=seed).fit(houses[columns], houses.price).predict(houses[columns])

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first = predictions(["size", "age", "district"], 5)
    with torch.no_grad():
        np.testing.assert_allclose(predictions(["district", "age", "size"], 5), first, rtol=1e-12)
    assert not np.allclose(predictions(["size", "age", "district"], 6), first, rtol=1e-3)
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads


def test_scaling_comes_from_the_training_rows_alone(houses):
    model = SplineRegressor(steps=1).fit(houses[["size", "age"]], houses.price)
    assert len(model.calibration_) == 340
    np.testing.assert_allclose([model.calibration_.mean(0), model.calibration_.std(0)], [[0, 0], [1, 1]], atol=1e-5)


def test_a_missing_number_counts_as_the_mean_and_a_new_category_as_none(houses):
    model = SplineRegressor(steps=20).fit(houses[["size", "district"]], houses.price)
    rows = pd.DataFrame({"size": [np.nan, model.encoding_.features[0].mean], "district": ["east", None]})
    with pytest.warns(UnseenDataWarning, match="'east'"):
        first, second = model.predict(rows)
    assert first == second


def test_numbered_categories_match_when_a_gap_turns_them_into_floats(houses):
    model = SplineRegressor(steps=20).fit((houses[["age"]] // 20).astype("category"), houses.price)
    assert model.predict(pd.DataFrame({"age": [2, None]}))[0] == model.predict(pd.DataFrame({"age": [2, 1]}))[0]
    assert len(set(model.predict(pd.DataFrame({"age": [0.0, 1.0, 2.0]})))) == 3


def test_a_stray_word_in_a_data_frame_is_named(houses):
    x = houses[["size"]].astype(object)
    x.loc[17, "size"] = "large"
    with pytest.raises(InputError, match="'large' at index 17"):
        SplineRegressor().fit(x, houses.price)


def test_ctrl_c_is_raised_and_leaves_the_best_model_so_far(houses, ctrl_c):
    ctrl_c(after=100)
    model = SplineRegressor()
    with pytest.raises(KeyboardInterrupt):
        model.fit(houses.drop(columns="price"), houses.price)
    assert model.score(houses.drop(columns="price"), houses.price) > 0.9


@pytest.mark.parametrize(
    "setting",
    [
        {"hidden": ()},
        {"hidden": (8, 0)},
        {"activation": "Hermit"},
        {"learning_rate": float("nan")},
        {"steps": 0},
        {"init": np.tanh},
        {"domain": (1, 1)},
        {"validation_fraction": None},
        {"random_state": -1},
    ],
)
def test_a_bad_setting_is_refused_by_name(houses, setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        SplineRegressor(**setting).fit(houses[["size"]], houses.price)


def test_data_without_any_values_are_refused(houses):
    with pytest.raises(InputError, match="Every column is empty"):
        SplineRegressor().fit(pd.DataFrame({"kind": pd.Categorical([None] * 400)}), houses.price)


def test_a_network_too_large_for_memory_is_refused(houses):
    with pytest.raises(InputError, match="the limit is"):
        SplineRegressor((4096,) * 3).fit(houses[["size"]], houses.price)
