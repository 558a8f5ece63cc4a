"""From columns to a network's inputs, and from its outputs to the target's own units or labels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, UnseenDataWarning
from knotsmith.tables import frame_days, spelling_key

MAX_CATEGORIES = 100
MAX_CLASSES = 1000
MAX_MAGNITUDE = 1e150  # of a column, so that its variance is finite
_LARGEST = 1e30  # Encoded inputs are clipped to this, so that they stay finite in float32.


@dataclass(frozen=True)
class Feature:
    """A column of numbers gives the input `(value - mean) / scale`; one of categories gives a 0 or 1 for each."""

    name: str
    categories: list[str] | None = None
    mean: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0

    @classmethod
    def learn(cls, name: str, column: pd.Series) -> "Feature":
        if column.dtype == "category":
            counts = column.value_counts(sort=False)
            commonest = sorted((-count, _label(label)) for label, count in counts.items() if count)[:MAX_CATEGORIES]
            return cls(name, sorted(label for _, label in commonest))
        values = column.dropna().to_numpy()
        if not len(values):
            return cls(name, high=0.0)
        return cls(name, None, *_mean_and_scale(name, values), float(values.min()), float(values.max()))

    @property
    def input_names(self) -> list[str]:
        return [self.name] if self.categories is None else [f"{self.name}={label}" for label in self.categories]

    def codes(self, column: pd.Series) -> Ints:
        """Each cell's place among the categories; -1 if it is empty or new."""
        places = {label: place for place, label in enumerate(self.categories or ())}
        respelt = {spelling_key(label): place for label, place in places.items()}
        codes, labels = pd.factorize(column)
        # pandas codes an empty cell as -1, which picks the -1 that is appended here.
        return np.array([*(places.get(x, respelt.get(spelling_key(x), -1)) for x in map(_label, labels)), -1])[codes]

    def unseen(self, column: pd.Series) -> NDArray[np.bool_]:
        """Which cells hold a new label, or a number more than the training range's width beyond that range."""
        if self.categories is not None:
            return (self.codes(column) < 0) & column.notna().to_numpy()
        values, width = _numbers(self.name, column), self.high - self.low
        return ((values < self.low - width) | (values > self.high + width)) & (width > 0)

    def caution(self, example: object) -> str:
        """What to tell the user about unseen cells."""
        if self.categories is not None:
            return f"labels that the model has not learned, such as {_label(example)!r}, count as no category."
        return f"training saw {self.low:g} to {self.high:g}. Check the unit; those predictions are guesses."

    def encode(self, column: pd.Series) -> NDArray[Any]:
        """(rows, inputs). A missing number counts as the mean, and a missing or new category as none of them."""
        if self.categories is not None:
            return self.codes(column)[:, None] == np.arange(len(self.categories))
        standard = (_numbers(self.name, column) - self.mean) / self.scale
        return np.nan_to_num(standard.clip(-_LARGEST, _LARGEST), copy=False)[:, None]


@dataclass(frozen=True)
class Encoding:
    features: list[Feature]
    numbered_by_place: bool = False  # `column 3` is the file's third, even if one before it is empty
    is_precise: bool = False  # inputs are float64, so that a circuit's codes are those of the raw values

    @classmethod
    def learn(cls, frame: pd.DataFrame, rows: Ints) -> "Encoding":
        """Scales and categories from these rows alone."""
        return cls([Feature.learn(name, frame[name].iloc[rows]) for name in frame], numbered_by_place=True)

    @property
    def input_names(self) -> list[str]:
        return [name for feature in self.features for name in feature.input_names]

    @property
    def input_mean(self) -> Floats:
        return np.array([feature.mean for feature in self.features for _ in feature.input_names])

    @property
    def input_scale(self) -> Floats:
        return np.array([feature.scale for feature in self.features for _ in feature.input_names])

    @property
    def input_columns(self) -> Ints:
        """The number of each input's feature."""
        return np.repeat(np.arange(len(self.features)), [len(feature.input_names) for feature in self.features])

    def encode(self, frame: pd.DataFrame, rows: Ints | slice = slice(None)) -> NDArray[Any]:
        """(rows, inputs), from the frame's columns of the features' names."""
        inputs = np.empty(
            (len(frame.index[rows]), len(self.input_names)), np.float64 if self.is_precise else np.float32
        )
        start = 0
        for feature in self.features:
            if feature.name not in frame:
                raise InputError(f"The model needs a column {feature.name!r}, and the data have none. Add it.")
            end = start + len(feature.input_names)
            inputs[:, start:end] = feature.encode(frame[feature.name].iloc[rows])
            start = end
        return inputs

    def encode_new(self, frame: pd.DataFrame) -> NDArray[Any]:
        """`encode`, with a warning for each column that holds what training never saw."""
        inputs = self.encode(frame)
        for feature in self.features:
            column = frame[feature.name]
            if (unseen := feature.unseen(column)).any():
                first, count = unseen.argmax(), f"{unseen.sum():,} of {len(column):,} rows"
                where = f"Column {feature.name!r}, in {count}, the first at index {column.index[first]}"
                warnings.warn(f"{where}: {feature.caution(column.iloc[first])}", UnseenDataWarning, stacklevel=3)
        return inputs


@dataclass(frozen=True)
class Response:
    """The column to predict: `output * scale + mean` for a number, the class of the largest output for a label."""

    name: str
    classes: list[Any] | None = None
    mean: float = 0.0
    scale: float = 1.0

    @classmethod
    def learn(cls, y: pd.Series, rows: Ints, *, classify: bool) -> "Response":
        name = str(y.name)
        if not classify:
            return cls(name, None, *_mean_and_scale(name, y.to_numpy(dtype=np.float64)[rows]))
        classes = np.unique(np.asarray(y.unique())).tolist()
        if not 2 <= len(classes) <= MAX_CLASSES:
            found = "one class" if len(classes) == 1 else f"{len(classes):,} classes"
            raise InputError(f"The target {name!r} has {found}. Classification needs from 2 to {MAX_CLASSES:,}.")
        return cls(name, classes)

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    @property
    def metric(self) -> str:
        return "nrmse" if self.classes is None else "accuracy"

    @property
    def outputs(self) -> int:
        return 1 if self.classes is None else len(self.classes)

    @property
    def output_names(self) -> list[str]:
        return [self.name] if self.classes is None else [f"{self.name}={label}" for label in self.classes]

    def encode(self, y: pd.Series) -> NDArray[Any]:
        """Standardised values, or class numbers with -1 for a class that training never saw."""
        if self.classes is None:
            return (y.to_numpy(dtype=np.float64) - self.mean) / self.scale
        return pd.Index(self.classes).get_indexer(y.to_numpy()).astype(np.int64)

    def decode(self, outputs: Floats) -> NDArray[Any]:
        if self.classes is None:
            return outputs[:, 0] * self.scale + self.mean
        return np.array(self.classes)[outputs.argmax(axis=1)]

    def score(self, outputs: Floats, encoded: NDArray[Any]) -> float:
        """The accuracy, or the RMSE over these targets' standard deviation (the training rows', if they have none)."""
        if self.classes is not None:
            return float(np.mean(outputs.argmax(axis=1) == encoded))
        spread = encoded.std() if np.ptp(encoded) else 1
        return float(np.sqrt(np.mean((outputs[:, 0] - encoded) ** 2)) / spread)


def typed_column(name: str, column: pd.Series) -> pd.Series:
    """A DataFrame's column as floats or as categories. Text that is mostly numbers must be all numbers."""
    if column.dtype == "category":
        return column
    is_text = column.dtype.kind == "O" and frame_days(column) is None
    if is_text and 2 * pd.to_numeric(column, errors="coerce").count() < column.count():
        return column.astype("category")
    return pd.Series(_numbers(name, column), index=column.index, copy=False)


def _numbers(name: str, column: pd.Series) -> Floats:
    if column.dtype.kind in "mMO" and (days := frame_days(column)) is not None:
        return days
    parsed = pd.to_numeric(column.astype(object), errors="coerce") if column.dtype.kind == "O" else column
    values = parsed.to_numpy(dtype=np.float64, na_value=np.nan)
    faulty = ~np.isfinite(values) & column.notna().to_numpy()
    if faulty.any():
        raise InputError(
            f"Column {name!r} needs finite numbers, but has {str(column.iloc[faulty.argmax()])!r} at index "
            f"{column.index[faulty.argmax()]}. Correct it, or train with the dtype 'category' for a column of labels."
        )
    return values


def probabilities(outputs: Floats) -> Floats:
    weights = np.exp(outputs - outputs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _label(value: object) -> str:
    """A category as text. pandas holds 2 as 2.0 in a column that has a gap, and both must give the same label."""
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _mean_and_scale(name: str, values: Floats) -> tuple[float, float]:
    if np.abs(values).max() > MAX_MAGNITUDE:
        raise InputError(f"Column {name!r} reaches {np.abs(values).max():g}. Rescale it to below 1e150.")
    if not np.ptp(values):
        return float(values[0]), 1.0
    return float(values.mean()), float(values.std()) or 1.0
