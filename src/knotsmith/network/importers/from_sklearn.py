"""Reading a fitted multilayer perceptron, with the scalers around it.

It is scikit-learn's own, or any estimator that offers `float_network()`, as ours do from a package above this one.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.base import is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from knotsmith.core.errors import InputError
from knotsmith.functions import as_target
from knotsmith.network.floating import FloatNetwork, Sums
from knotsmith.network.importers import operators as ops
from knotsmith.network.importers.imported import Imported
from knotsmith.network.importers.recording import Recording, Signal

_STEPS = "StandardScaler, MinMaxScaler, MaxAbsScaler, RobustScaler, PCA, MLPRegressor and MLPClassifier"


def read_estimator(model: Any) -> Imported:
    steps = _steps(model, "the model")
    first: Any = steps[0][1] if steps else None
    for label, step in steps:
        try:
            check_is_fitted(step)
        except NotFittedError as error:
            raise InputError(f"Cannot compile {label}: it is not fitted. Call fit() first.") from error
    if not hasattr(first, "n_features_in_"):
        raise InputError(f"Cannot compile a {type(model).__name__}. Give a fitted model made of {_STEPS}.")
    if hasattr(first, "float_network"):
        return Imported(first.float_network(), named=True, classifier=is_classifier(first))
    recording = Recording()
    imported = recording.finish([_through(steps, recording.input([first.n_features_in_], 1))], 1)
    network, last = imported.network, steps[-1][1]
    if named := hasattr(first, "feature_names_in_"):
        network = replace(network, input_names=tuple(first.feature_names_in_))
    if classifier := _picks_one_class(last):
        network = replace(network, output_names=tuple(f"class={label}" for label in last.classes_))
    return replace(imported, network=network, named=named, classifier=classifier)


def _steps(model: Any, label: str) -> list[tuple[str, Any]]:
    if isinstance(model, Pipeline):
        return [step for name, part in model.steps for step in _steps(part, f"the step {name!r}")]
    return [] if model is None or isinstance(model, str) else [(f"{label} ({type(model).__name__})", model)]


def _picks_one_class(step: Any) -> bool:
    has_several_labels = isinstance(step, MLPClassifier) and step.out_activation_ != "softmax" and step.n_outputs_ > 1
    return is_classifier(step) and not has_several_labels


def _through(steps: list[tuple[str, Any]], x: Signal) -> Signal:
    for label, step in steps:
        x.recording.node = label
        if line := _line(step):
            x = x * line[0] + line[1]
            x = ops.clip(x, *getattr(step, "feature_range", (-1, 1))) if getattr(step, "clip", False) else x
        elif type(step) is PCA:
            x = ops.matmul(x + -step.mean_, step.components_.T)
            x = x * (1 / np.sqrt(step.explained_variance_).clip(np.finfo(float).eps)) if step.whiten else x
        elif isinstance(step, MLPRegressor | MLPClassifier):
            x = _perceptron(step, x)
        elif hasattr(step, "float_network") and len((own := step.float_network()).input_names) == x.shape[-1]:
            x = _replayed(own, x)
        elif type(step) is TransformedTargetRegressor and (line := _line(step.transformer_)):
            x = (_through(_steps(step.regressor_, "the regressor"), x) + -line[1]) * (1 / line[0])
        else:
            raise InputError(
                f"Cannot compile {label}: only {_STEPS} can be, and a TransformedTargetRegressor with one of those "
                "scalers. Compile the steps after it, such as pipeline[1:], on rows that it has transformed."
            )
    return x


def _line(step: Any) -> tuple[Any, Any] | None:
    """A scaler's slope and offset for each column."""
    match type(step):
        case preprocessing.MinMaxScaler:
            return step.scale_, step.min_
        case preprocessing.MaxAbsScaler:
            centre = None
        case preprocessing.StandardScaler:
            centre = step.mean_ if step.with_mean else None
        case preprocessing.RobustScaler:
            centre = step.center_
        case _:
            return None
    slope = 1.0 if step.scale_ is None else 1 / step.scale_.astype(np.float64)
    return slope, 0.0 if centre is None else -centre * slope


def _replayed(network: FloatNetwork, x: Signal) -> Signal:
    for layer in network.layers:
        assert isinstance(layer, Sums)
        results = x.recording.linear(x, layer.weight) + layer.bias
        if layer.curves:
            results = x.recording.activated(results, np.fromiter(layer.curves, object))
        x = x.holding(np.hstack([x.tags, results.tags]))
    return x[:, list(network.outputs)]


def _perceptron(model: Any, x: Signal) -> Signal:
    activations = [model.activation] * (len(model.coefs_) - 1)
    activations.append("identity" if _picks_one_class(model) else model.out_activation_)
    for weight, bias, activation in zip(model.coefs_, model.intercepts_, activations, strict=True):
        x = ops.matmul(x, weight) + bias
        x = x if activation == "identity" else ops.elementwise(as_target(activation), x)
    if not _picks_one_class(model):
        return x
    # Of two classes, scikit-learn scores only the second, against 0.
    return x.recording.softmax(ops.matmul(x, np.array([[0.0, 1.0]])) if model.n_outputs_ == 1 else x, -1)
