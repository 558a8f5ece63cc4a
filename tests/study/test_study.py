import numpy as np
import pytest
from scipy import stats

from knotsmith import SplineRegressor
from knotsmith.study.comparison import run_study
from knotsmith.study.intervals import NO_DIFFERENCE, paired_difference, paired_ratio
from knotsmith.study.page import findings
from knotsmith.training.data.dataset import read_dataset
from knotsmith.training.settings import Settings

WORDS = ("less", "more")


def test_intervals_are_those_of_scipys_paired_test():
    first, second = np.random.default_rng(0).uniform(1, 2, (2, 10))
    found = paired_difference(first, second, WORDS)
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_rel(first, second).confidence_interval()))
    widened = paired_difference(first, second, WORDS, overlap=0.3)
    assert widened.high - widened.low == pytest.approx(2 * (found.high - found.low))
    ratio = paired_ratio(first, second, WORDS)
    assert ratio.estimate == pytest.approx(stats.gmean(first / second))


def test_verdicts_follow_the_interval():
    base = np.array([1.0, 2, 3, 4])
    noise = np.array([0.01, -0.01, 0.02, -0.02])
    verdicts = [paired_difference(base + noise + shift, base, WORDS).verdict for shift in (-0.1, 0.01, 0.1)]
    assert verdicts == ["less", NO_DIFFERENCE, "more"]
    assert paired_difference(base + 1, base, WORDS, resolution=1).verdict == NO_DIFFERENCE
    assert paired_difference(base, base, WORDS).verdict == NO_DIFFERENCE
    assert [paired_ratio(0.95 * base, base, WORDS, allowance=a).verdict for a in (0, 0.1)] == ["less", NO_DIFFERENCE]


def test_an_arm_is_what_training_gives_with_that_activation_and_seed(houses_csv):
    dataset = read_dataset(houses_csv, "price")
    study = run_study(dataset, Settings(hidden=(6,), steps=60), activations=["hermite", "tanh"], seeds=3)
    learning, test = dataset.split(0.2, 2)
    x, y = dataset.features, dataset.target
    for name, arm in study.arms.items():
        model = SplineRegressor(6, activation=name, steps=60, random_state=2).fit(x.iloc[learning], y.iloc[learning])
        assert arm.scores[2] == pytest.approx(np.sqrt(1 - model.score(x.iloc[test], y.iloc[test])), rel=1e-3)
        for curve, loss, steps in zip(
            arm.training_loss, study.common_loss, arm.steps_to(study.common_loss), strict=True
        ):
            assert np.interp(steps, arm.steps, curve) == pytest.approx(loss)
        assert np.isinf(arm.steps_to(np.zeros(3))).all()


def test_a_real_difference_is_found(houses, tmp_path):
    houses["price"] = np.sin(houses["size"] / 9)  # three waves, which two ReLUs cannot follow
    houses.to_csv(tmp_path / "waves.csv", index=False)
    dataset = read_dataset(tmp_path / "waves.csv", "price", ignore=["age", "district"])
    study = run_study(dataset, Settings(hidden=(2,), steps=400, knot_rate=1), activations=["relu", "hermite"], seeds=5)
    assert "(hermite against relu): better test error" in findings(study)[0]


def test_noise_shows_no_difference_in_test_error(houses, tmp_path):
    houses["price"] = np.random.default_rng(1).normal(size=len(houses))
    houses.to_csv(tmp_path / "noise.csv", index=False)
    study = run_study(read_dataset(tmp_path / "noise.csv", "price"), Settings(hidden=(4,), steps=60), seeds=6)
    assert {comparison.error.verdict for comparison in study.comparisons} == {NO_DIFFERENCE}
    assert all("no difference in test error" in finding for finding in findings(study))
