import numpy as np
import pandas as pd
import pytest
from scipy import special
from sklearn import preprocessing
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor

import knotsmith as ks
from knotsmith.network.importers import import_model

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).normal([5, -2, 0], [3, 1, 0.1], (60, 3))
Y = X[:, 0] ** 2 + 1


def small(kind=MLPRegressor, **options):
    return kind(hidden_layer_sizes=(4, 3), max_iter=3, random_state=0, **options)


@pytest.mark.parametrize(
    "model",
    [
        *(small(activation=name) for name in ("identity", "logistic", "tanh", "relu")),
        small(loss="poisson"),
        make_pipeline(preprocessing.StandardScaler(), "passthrough", PCA(2, whiten=True), small()),
        make_pipeline(preprocessing.StandardScaler(with_mean=False), make_pipeline(PCA(), small())),
        make_pipeline(preprocessing.MinMaxScaler((-1, 2), clip=True), small()),
        make_pipeline(preprocessing.MaxAbsScaler(), preprocessing.RobustScaler(with_scaling=False), small()),
        TransformedTargetRegressor(
            make_pipeline(preprocessing.RobustScaler(), small()), transformer=preprocessing.StandardScaler()
        ),
    ],
)
def test_a_regressor_equals_its_predictions(model):
    np.testing.assert_allclose(import_model(model.fit(X, Y)).network(3 * X)[:, 0], model.predict(3 * X))


@pytest.mark.parametrize("classes", [["no", "yes"], [3, 5, 9]])
def test_a_classifier_gives_one_score_for_each_class(classes):
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = make_pipeline(preprocessing.StandardScaler(), small(MLPClassifier)).fit(frame, np.resize(classes, 60))
    imported = import_model(model)
    np.testing.assert_allclose(special.softmax(imported.network(X), axis=1), model.predict_proba(frame))
    assert imported.network.output_names == tuple(f"class={label}" for label in classes)
    assert (imported.network.input_names, imported.named, imported.classifier) == (("a", "b", "c"), True, True)


def test_our_estimators_alone_and_in_a_pipeline():
    regressor = ks.SplineRegressor([3], steps=20)
    classifier = make_pipeline(preprocessing.StandardScaler(), PCA(2), ks.SplineClassifier([3], steps=20))
    regressor.fit(X, Y), classifier.fit(X, Y > 20)
    np.testing.assert_allclose(import_model(regressor).network(X)[:, 0], regressor.predict(X), rtol=1e-4)
    imported = import_model(classifier)
    np.testing.assert_allclose(special.softmax(imported.network(X), axis=1), classifier.predict_proba(X), atol=1e-5)
    assert (imported.classifier, import_model(regressor).classifier) == (True, False)


def test_several_labels_keep_their_probabilities():
    model = small(MLPClassifier).fit(X, X > 0)
    np.testing.assert_allclose(import_model(model).network(X), model.predict_proba(X))
    assert not import_model(model).classifier


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (make_pipeline(preprocessing.Normalizer(), small()).fit(X, Y), r"the step 'normalizer' \(Normalizer\)"),
        (DecisionTreeRegressor().fit(X, Y), "only StandardScaler"),
        (small(), "not fitted"),
        (MLPRegressor, "the class MLPRegressor"),
        ([1, 2], "Cannot compile this list"),
    ],
)
def test_other_models_are_refused(model, message):
    with pytest.raises(ks.InputError, match=message):
        import_model(model)
