import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, Ridge

from knotsmith.training.assessment import assess
from knotsmith.training.assessment.wording import score_sentences
from knotsmith.training.data.dataset import Dataset, read_dataset
from knotsmith.training.data.encoding import Encoding, Response, probabilities


def assessed(dataset, model, test_fraction=0.3):
    learning, test = (dataset.take(rows) for rows in dataset.split(test_fraction, 0))
    rows = np.arange(len(learning.target))
    encoding = Encoding.learn(learning.features, rows)
    target = Response.learn(learning.target, rows, classify=dataset.classify)
    x, x_test = encoding.encode(learning.features), encoding.encode(test.features)
    return assess(model, encoding, target, learning, test), (x, learning.target), (x_test, test.target)


def test_a_regressions_measures_and_baseline_are_scikit_learns(houses_csv):
    found, training, (x, y) = assessed(read_dataset(houses_csv, "price"), lambda x: x[:, :1] ** 2 - 1)
    predicted = found.target.decode(found.outputs)
    assert found.measures["rmse"] == pytest.approx(metrics.root_mean_squared_error(y, predicted))
    assert found.measures["mae"] == pytest.approx(metrics.mean_absolute_error(y, predicted))
    assert found.measures["r2"] == pytest.approx(metrics.r2_score(y, predicted))
    assert found.linear["r2"] == pytest.approx(Ridge().fit(*training).score(x, y), abs=1e-3)


def test_a_classifiers_measures_and_baseline_are_scikit_learns(houses_csv):
    found, training, (x, y) = assessed(read_dataset(houses_csv, "district"), lambda x: x.round())  # with ties
    auc = metrics.roc_auc_score(y, probabilities(found.outputs.astype(float)), multi_class="ovr")
    assert found.measures["auc"] == pytest.approx(auc, abs=1e-3)
    recall = metrics.recall_score(y, found.target.decode(found.outputs), average=None)
    assert list(found.measures["recall_by_class"].values()) == pytest.approx(recall)
    linear = LogisticRegression().fit(*training).predict_proba(x)
    assert found.linear["auc"] == pytest.approx(metrics.roc_auc_score(y, linear, multi_class="ovr"), abs=2e-3)


def test_effects_are_those_of_a_known_function():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(1000, 2)), columns=["idle", "slope"])
    x["kind"] = pd.Categorical(np.resize(["a", "b"], 1000))
    dataset = Dataset(x, pd.Series(np.resize([-10.0, 10.0], 1000), name="y"), False, "", [])
    found, *_ = assessed(dataset, lambda x: 2 * x[:, 1:2] + x[:, 3:], test_fraction=0)
    slope, kind, idle = found.effects
    # Two standard normal numbers differ by 2 / sqrt(pi) on average, and two labels differ half of the time.
    assert [slope.size, kind.size, idle.size] == pytest.approx([20 * 2 / np.pi**0.5, 5, 0], rel=0.1)
    assert np.polyfit(slope.settings, slope.predictions[:, 0], 1)[0] == pytest.approx(20 / x.slope.std(ddof=0))
    assert (kind.settings, np.diff(kind.predictions[:, 0])) == (["a", "b"], pytest.approx([10]))


@pytest.mark.parametrize(("strength", "learned"), [(0.9, True), (0, False)])
def test_a_rare_class_is_judged_by_its_ranking_and_not_by_accuracy(strength, learned):
    generator = np.random.default_rng(0)
    x = pd.DataFrame({"usage": generator.normal(size=4000)})
    churn = generator.random(4000) < 1 / (1 + np.exp(3.3 - strength * x.usage))
    dataset = Dataset(x, pd.Series(np.where(churn, "yes", "no"), name="churn"), True, "", [])
    found, *_ = assessed(dataset, lambda x: np.c_[0 * x, 0.9 * x - 3.3])
    assert found.measures["accuracy"] <= found.measures["commonest_share"]
    assert found.measures["auc"] == pytest.approx(0.73 if learned else 0.5, abs=0.07)
    text = " ".join(score_sentences(found.fields(), found.target))
    assert ("little or nothing" not in text, "--threshold" in text) == (learned, learned)
