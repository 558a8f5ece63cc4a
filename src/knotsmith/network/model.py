"""The float network that gets compiled, and the rows that it is calibrated and scored on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, require_choice

MAX_WEIGHTS = 65_536

Curve = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False)
class Dense:
    """A weighted sum for each neuron, then its own curve, if the layer has any."""

    weight: Floats  # (neurons, inputs)
    bias: Floats
    curves: Sequence[Curve] = ()

    def sums(self, x: Floats | Ints) -> Floats:
        return x @ self.weight.T + self.bias

    def activate(self, sums: Floats) -> Floats:
        if not self.curves:
            return sums
        return np.stack([curve(column) for curve, column in zip(self.curves, sums.T.copy(), strict=True)], axis=1)


def forward(layers: Sequence[Dense], x: Floats) -> Floats:
    for layer in layers:
        x = layer.activate(layer.sums(x))
    return x


@dataclass(frozen=True, eq=False)
class Model:
    layers: Sequence[Dense]
    input_names: Sequence[str]
    output_names: Sequence[str]

    def __post_init__(self) -> None:
        if (count := sum(layer.weight.size for layer in self.layers)) > MAX_WEIGHTS:
            raise InputError(
                f"The network has {count:,} weights, and a fully parallel circuit can have at most {MAX_WEIGHTS:,}. "
                "Train a narrower network."
            )
        if not all(np.isfinite(layer.weight).all() and np.isfinite(layer.bias).all() for layer in self.layers):
            raise InputError("The network has a weight that is NaN or infinite. Train it again, with a lower rate.")
        if len(self.input_names) != (width := self.layers[0].weight.shape[1]):
            raise InputError(f"There are {len(self.input_names)} input names for {width} inputs. Give one for each.")

    def in_raw_units(self, input_mean: Floats, input_scale: Floats, mean: float, scale: float) -> "Model":
        """For a network trained on standardised values, the same one on raw values. It must end without a curve."""
        layers = list(self.layers)
        weight = layers[0].weight / input_scale
        layers[0] = replace(layers[0], weight=weight, bias=layers[0].bias - weight @ input_mean)
        layers[-1] = replace(layers[-1], weight=layers[-1].weight * scale, bias=layers[-1].bias * scale + mean)
        return replace(self, layers=layers)


def as_array(what: str, values: Any) -> Floats:
    """Finite floats from an array, a data frame, a list or a tensor on any device."""
    try:
        plain = values.detach().cpu().double() if hasattr(values, "detach") else values
        array = np.asarray(plain).astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"Cannot read {what} as numbers ({error}). Give an array or a tensor.") from error
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(np.atleast_1d(array)))[0, 0]
        raise InputError(f"Row {row} of {what} has a NaN or an infinity. Remove or fill it.")
    return array


def as_rows(what: str, values: Any, width: int, least: int = 1) -> Floats:
    rows = as_array(what, values)
    if rows.ndim < 2 or len(rows) < least or rows.size != len(rows) * width:
        raise InputError(f"The shape of {what} is {rows.shape}. Give at least {least} rows of {width} values each.")
    return rows.reshape(len(rows), width)


@dataclass(frozen=True, eq=False)
class TestSet:
    """Held-out rows. `targets` are class numbers (rows,) for accuracy, and values (rows, outputs) for NRMSE."""

    inputs: Floats
    targets: Floats
    metric: str
    threshold: float = 0.0  # above which a lone output means class 1

    @classmethod
    def of(cls, model: Model, test: Any, metric: str | None) -> "TestSet":
        if not (isinstance(test, tuple | list) and len(test) == 2):
            raise InputError("test must be a pair. Give test=(inputs, targets).")
        inputs = as_rows("the test inputs", test[0], len(model.input_names))
        targets, outputs = as_array("the test targets", test[1]), len(model.output_names)
        metric = metric or ("accuracy" if outputs > 1 and targets.size == len(inputs) else "nrmse")
        require_choice("metric", metric, ("nrmse", "accuracy"))
        shape = (len(inputs),) if metric == "accuracy" else (len(inputs), outputs)
        if targets.size != np.prod(shape) or targets.shape[:1] != shape[:1]:
            raise InputError(f"The shape of the test targets is {targets.shape}. For {metric}, give {shape}.")
        if metric == "accuracy" and not np.isin(targets, range(max(outputs, 2))).all():
            raise InputError(f"The test targets must be class numbers, from 0 to {max(outputs - 1, 1)}. Convert them.")
        # A lone output is a logit, unless a curve has squashed it: then the boundary is that curve's value at 0.
        threshold = float(model.layers[-1].activate(np.zeros((1, outputs)))[0, 0])
        return cls(inputs, targets.reshape(shape), metric, threshold)

    def score(self, outputs: Floats) -> float:
        if self.metric == "nrmse":
            return nrmse(outputs, self.targets)
        classes = outputs.argmax(axis=1) if outputs.shape[1] > 1 else outputs[:, 0] > self.threshold
        return float(np.mean(classes == self.targets))

    def loss(self, reference: float, score: float) -> float:
        """The fall in accuracy, or the rise in NRMSE as a share of the reference."""
        return reference - score if self.metric == "accuracy" else (score - reference) / max(reference, 1e-12)


def nrmse(outputs: Floats, targets: Floats) -> float:
    """The RMSE over the targets' standard deviation, with every output counting the same."""
    spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
    return float(np.sqrt(np.mean(((outputs - targets) / spread) ** 2)))
