"""A saved run applied to a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.errors import InputError, require_choice
from knotsmith.core.files import StrPath
from knotsmith.core.spelling import UNSTATED, Spelling
from knotsmith.tables import spelling_key, to_csv
from knotsmith.training.data.encoding import Response, probabilities
from knotsmith.training.data.new_rows import read_features, read_new_rows
from knotsmith.training.run import Run
from knotsmith.training.settings import require_between

_DIGITS = 6  # of the target's standard deviation, and of a probability: about what the weights, in float32, can hold
_NEGATIVE_LABELS = ("0", "-1", "no", "n", "false", "f", "neg", "negative")


@dataclass(frozen=True, eq=False)
class Predictions:
    target: Response
    predictions: pd.Series
    kept: pd.DataFrame
    probabilities: pd.DataFrame  # a column for each class, if asked for
    notes: list[str]

    def to_csv(self) -> str:
        predictions = self.predictions
        if self.target.classes is None:
            predictions = _rounded(predictions, self.target.scale)
        if predictions.name in self.kept:
            predictions = predictions.rename(f"predicted {predictions.name}")
        shares = self.probabilities.round(_DIGITS).add_prefix("probability of ")
        return to_csv(pd.concat([self.kept, predictions, shares], axis=1))

    def to_fields(self) -> dict[str, Any]:
        fields = {"target": self.predictions.name, "predictions": self.predictions.tolist(), "notes": self.notes}
        if not self.kept.empty:
            fields["kept"] = self.kept.to_dict("list")
        if not self.probabilities.empty:
            fields |= {"classes": list(self.probabilities), "probabilities": self.probabilities.to_numpy().tolist()}
        return fields


def predict_table(
    run: Run,
    path: StrPath,
    *,
    keep: Sequence[str] = (),
    with_probabilities: bool = False,
    threshold: float | None = None,
    positive: str | None = None,
    spelling: Spelling = UNSTATED,
) -> Predictions:
    """With a `threshold`, the class `positive` is predicted wherever its probability reaches that, and nowhere else."""
    target = run.target
    if target.classes is None and (with_probabilities or threshold is not None):
        option = "--probabilities" if with_probabilities else "--threshold"
        raise InputError(f"The run predicts the number {target.name!r}, not a class. Leave out {option}.")
    if positive is not None and threshold is None:
        raise InputError("--positive names the class that a threshold applies to. Give --threshold too.")
    chosen = None if threshold is None else _positive_class(run, positive)
    limit = require_between("threshold", threshold or 0, 0, 1)

    table = read_new_rows(path, run.encoding, verbatim=keep, spelling=spelling)
    kept = pd.DataFrame({name: table.text(name) for name in map(table.find, keep)}, dtype=object)
    if skipped := table.rows[-1] - table.rows[0] + 1 - len(table):
        table.notes.append(f"Blank or skipped rows between the others get no prediction: {skipped:,}.")
    outputs = run.network(run.encoding.encode(read_features(table, run.encoding, target.name)))
    if chosen is None:
        predictions = target.decode(outputs)
    else:
        predictions = np.array(target.classes)[_decide(outputs, chosen, limit)]
        label = np.array(target.classes)[chosen].item()
        table.notes.append(f"{label!r} is predicted where its probability is at least {limit:g}.")
    shares = pd.DataFrame(probabilities(outputs), columns=target.classes) if with_probabilities else pd.DataFrame()
    return Predictions(target, pd.Series(predictions, name=target.name), kept, shares, table.notes)


def _positive_class(run: Run, label: str | None) -> int:
    """The class that was named. Of two, it is by default the one that is not `0` or `no`, and else the rarer."""
    labels = [str(each) for each in run.target.classes or ()]
    keys = [spelling_key(each).casefold() for each in labels]
    if label is not None:
        if label not in labels and keys.count(spelling_key(label).casefold()) == 1:
            return keys.index(spelling_key(label).casefold())
        require_choice("class", label, labels)
        return labels.index(label)
    if len(labels) > 2:
        raise InputError(f"The run has {len(labels)} classes. Name the one that --threshold is for with --positive.")
    negative = [key in _NEGATIVE_LABELS for key in keys]
    if sum(negative) == 1:
        return negative.index(False)
    first, second = run.record.get("class_rows") or [np.sum(run.test_targets == n) for n in range(2)]
    return int(second <= first)


def _decide(outputs: Floats, chosen: int, threshold: float) -> Ints:
    likeliest_other = np.where(np.arange(outputs.shape[1]) == chosen, -np.inf, outputs).argmax(axis=1)
    return np.where(probabilities(outputs)[:, chosen] >= threshold, chosen, likeliest_other)


def _rounded(values: pd.Series, spread: float) -> pd.Series:
    decimals = _DIGITS - 1 - math.floor(math.log10(spread))
    if decimals <= 0 and values.abs().max() < 1e15:
        return values.round(decimals).astype(np.int64)
    # NumPy rounds by way of a power of ten, which is exact only up to 1e22. Adding 0.0 turns -0.0 into 0.0.
    return (values.round(decimals) if abs(decimals) <= 22 else values) + 0.0
