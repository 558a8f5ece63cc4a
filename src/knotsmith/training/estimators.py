"""The scikit-learn interface to training."""

from collections.abc import Sequence
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.utils import check_array, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from knotsmith.area.options import AreaOptions
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import require_integer
from knotsmith.core.files import StrPath
from knotsmith.fitting import Fit
from knotsmith.network.design import NetworkDesign
from knotsmith.network.floating import FloatNetwork
from knotsmith.network.options import NetworkOptions
from knotsmith.training.circuit import TrainedCircuit
from knotsmith.training.data.dataset import MAX_SEED
from knotsmith.training.data.encoding import probabilities, typed_column
from knotsmith.training.hardware import compile_run, float_network
from knotsmith.training.run import Run
from knotsmith.training.settings import Settings, choose_training

if TYPE_CHECKING:
    from torch import nn


class _SplineNetwork(BaseEstimator):
    def __init__(
        self,
        hidden: Sequence[int] = Settings.hidden,
        *,
        area: int | None = None,
        device: str = AreaOptions.device,
        effort: float = AreaOptions.effort,
        teacher: Any = True,
        activation: str | None = None,
        init: str = Settings.init,
        knots: int = Settings.knots,
        domain: tuple[float, float] = Settings.domain,
        steps: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        knot_rate: float = Settings.knot_rate,
        smoothing: float = Settings.smoothing,
        early_stopping: bool = True,
        validation_fraction: float = Settings.validation_fraction,
        random_state: Any = 0,
    ) -> None:
        self.hidden = hidden
        self.area = area
        self.device = device
        self.effort = effort
        self.teacher = teacher
        self.activation = activation
        self.init = init
        self.knots = knots
        self.domain = domain
        self.steps = steps
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.knot_rate = knot_rate
        self.smoothing = smoothing
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train. After Ctrl-C the interrupt is raised as usual, and the estimator holds the best model so far."""
        # A fit that fails must not leave the last one's model beside the new data's column names.
        for name in [name for name in vars(self) if name.endswith("_") or name == "_run"]:
            delattr(self, name)
        descent = {field.name: getattr(self, field.name) for field in fields(Settings) if field.name != "activation"}
        areas = () if self.area is None else [self.area]
        settings = choose_training(descent, self.activation, areas, self.device, self.effort, self.teacher)
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        validate_data(self, X, y, skip_check_array=True)
        x, target = self._frame(X, reset=True), self._series(y)
        check_consistent_length(x, target)
        seed = require_integer("random_state", seed, 0, MAX_SEED)
        if isinstance(settings, Settings):
            from knotsmith.training.descent.learn import learn  # only this kind needs torch

            run, self.history_ = learn(x, target, settings, classify=is_classifier(self), seed=seed)
        else:
            from knotsmith.training.for_area.learn import learn_for_area

            teaching = {"teacher": self.teacher, "as_frame": hasattr(self, "feature_names_in_")}
            (run,) = learn_for_area(x, target, settings, classify=is_classifier(self), seed=seed, **teaching).values()
        self._run, self.record_, self.calibration_ = run, run.record, run.calibration
        self.encoding_, self.target_, self.network_ = run.encoding, run.target, run.network
        if is_classifier(self):
            self.classes_ = np.unique(np.asarray(target.unique()))
        if run.was_interrupted:
            raise KeyboardInterrupt
        return self

    def curve(self, layer: int = 0, channel: int = 0) -> Fit:
        """The learned activation of one neuron, ready for `knotsmith.fit` or `knotsmith.compile`."""
        check_is_fitted(self)
        return Fit.of(self._run.perceptron.curve(layer, channel), f"activation {layer}:{channel}")

    def to_torch(self) -> "nn.Sequential":
        """The network as PyTorch modules, from standardised inputs to standardised outputs or logits."""
        from knotsmith.training.descent.modules import to_torch

        check_is_fitted(self)
        return to_torch(self._run.perceptron)

    def float_network(self) -> FloatNetwork:
        """What `knotsmith.compile_network` compiles: from raw values to the target's, or to a score for each class."""
        check_is_fitted(self)
        return float_network(self._run)

    def trained_design(self, options: NetworkOptions, test: tuple[Any, Any] | None) -> NetworkDesign | None:
        """What `knotsmith.compile_network` gives instead, if the model was trained for area."""
        check_is_fitted(self)
        if not isinstance(self.network_, TrainedCircuit):
            return None
        return compile_run(self._run if test is None else self.to_run(*test), options)

    def to_run(self, X_test: ArrayLike, y_test: ArrayLike) -> Run:
        """The model with its score on rows that it has not seen, of which it keeps a bounded number."""
        inputs, targets = self._inputs(X_test), self.target_.encode(self._series(y_test))
        check_consistent_length(inputs, targets)
        return self._run.tested(inputs, targets)

    def save(self, folder: StrPath, X_test: ArrayLike, y_test: ArrayLike, *, overwrite: bool = False) -> Path:
        """Write a run folder for `knotsmith predict` and `knotsmith compile`."""
        return self.to_run(X_test, y_test).save(folder, overwrite=overwrite)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_run")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _inputs(self, X: ArrayLike) -> NDArray[np.float32]:
        check_is_fitted(self)
        return self.encoding_.encode_new(self._frame(X, reset=False))

    def _frame(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Float and categorical columns, under the names that the encoding uses."""
        if not isinstance(X, pd.DataFrame) or X.empty or (reset and len(X) < 2):
            checks = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 1 + reset}
            frame = pd.DataFrame(check_array(X, dtype=np.float64, estimator=self, **checks), copy=False)
        else:
            frame = X
        if not reset:
            validate_data(self, X, skip_check_array=True, reset=False)
        names = getattr(self, "feature_names_in_", [f"x{n}" for n in range(frame.shape[1])])
        columns = [column for _, column in frame.items()]
        if reset:
            columns = [typed_column(name, column) for name, column in zip(names, columns, strict=True)]
        return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)

    def _series(self, y: Any) -> pd.Series:
        name = getattr(y, "name", None)
        values = column_or_1d(y, warn=True)
        values = check_array(values, ensure_2d=False, dtype=None if is_classifier(self) else np.float64, input_name="y")
        if is_classifier(self):
            check_classification_targets(values)
        return pd.Series(values, name="y" if name is None else str(name))


class SplineRegressor(RegressorMixin, _SplineNetwork):
    """A multilayer perceptron for one numeric target, in which every neuron learns its own activation.

    It scales its inputs and its target, fills in missing numbers, encodes a DataFrame's text and categorical
    columns, and picks the learning rate, the weight decay and the stopping point on validation rows that it sets
    aside. With an `area` it learns a circuit of at most that size instead, and `teacher` may be any fitted model.
    The parameters are the options of `knotsmith train`.
    """

    def predict(self, X: ArrayLike) -> Floats:
        inputs = self._inputs(X)
        return self.target_.decode(self.network_(inputs))


class SplineClassifier(ClassifierMixin, _SplineNetwork):
    """As `SplineRegressor`, for a target of two or more classes."""

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: ArrayLike) -> Floats:
        inputs = self._inputs(X)
        return probabilities(self.network_(inputs))
