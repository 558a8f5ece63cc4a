"""A user's model as a teacher: it is given rows like the user's own, and its answers become targets."""

import sys
from typing import Any

import numpy as np
import pandas as pd

from knotsmith.area.teachers import Teacher
from knotsmith.core.arrays import Floats
from knotsmith.core.errors import InputError
from knotsmith.training.data.encoding import Encoding, Feature, Response, probabilities


def as_teacher(model: Any, x: pd.DataFrame, encoding: Encoding, target: Response, *, as_frame: bool) -> Teacher:
    """The result takes raw inputs. `x` has the training columns, under the names that the model knows."""
    torch = sys.modules.get("torch")  # whoever has a module has imported it
    is_module = torch is not None and isinstance(model, torch.nn.Module)
    if not is_module and not hasattr(model, "predict"):
        raise InputError(
            f"teacher={model!r:.60} is not allowed. Give a fitted model with predict, an nn.Module, True or False."
        )
    if is_module and (labelled := [each.name for each in encoding.features if each.categories is not None]):
        raise InputError(
            f"An nn.Module takes numbers, but column {labelled[0]!r} holds labels. Wrap it in a class with predict."
        )
    labels = {each.name: _labels(each, x[each.name]) for each in encoding.features if each.categories is not None}

    def teacher(inputs: Any) -> Any:
        if is_module:
            return _targets(_run_module(model, inputs), len(inputs), target)
        rows = _frame(inputs, encoding, labels) if as_frame else inputs
        if target.classes is not None and hasattr(model, "predict_proba") and hasattr(model, "classes_"):
            return np.asarray(model.predict_proba(rows)) @ _one_hot(np.asarray(model.classes_), target)
        answers = np.asarray(model.predict(rows))
        is_labels = (
            target.classes is not None and answers.ndim == 1 and (answers.dtype.kind != "f" or (answers % 1 == 0).all())
        )
        return _one_hot(answers, target) if is_labels else _targets(answers, len(inputs), target)

    teacher(encoding.encode(x, slice(2)) * encoding.input_scale + encoding.input_mean)  # so that a misfit shows at once
    return teacher


def _labels(feature: Feature, column: pd.Series) -> pd.Series:
    """A cell of the user's own for each category, and last one for none of them: a gap or a rare label, if any."""
    found, first = np.unique(feature.codes(column), return_index=True)
    # The code -1, for none of them, sorts first, and is moved to the end so that it can serve as an index.
    return column.iloc[np.roll(first, -1) if found[0] < 0 else first]


def _frame(inputs: Floats, encoding: Encoding, labels: dict[str, pd.Series]) -> pd.DataFrame:
    columns, numbers = {}, encoding.input_columns
    for number, feature in enumerate(encoding.features):
        block = inputs[:, numbers == number]
        if feature.name in labels:
            codes = np.where(block.any(axis=1), block.argmax(axis=1), -1) if block.size else np.full(len(block), -1)
            columns[feature.name] = labels[feature.name].array.take(codes)
        else:
            columns[feature.name] = block[:, 0]
    return pd.DataFrame(columns)


def _run_module(module: Any, inputs: Floats) -> Floats:
    import torch

    modes = {part: part.training for part in module.modules()}
    weight = next(module.parameters(), torch.empty(0))
    try:
        with torch.no_grad():
            return module.eval()(torch.as_tensor(inputs).to(weight)).double().cpu().numpy()
    finally:
        for part, mode in modes.items():
            part.training = mode


def _one_hot(labels: Any, target: Response) -> Floats:
    numbers = target.encode(pd.Series(labels))
    if (numbers < 0).any():
        raise InputError(
            f"The teacher gives the class {labels[numbers < 0].tolist()[0]!r}, which {target.name!r} does not "
            "have. Train it on the same labels."
        )
    return np.eye(target.outputs)[numbers]


def _targets(answers: Any, rows: int, target: Response) -> Floats:
    """From values, or from a score for each class or for the second of two: probabilities if possible, else logits."""
    sizes = {target.outputs, 1} if target.outputs == 2 else {target.outputs}
    if answers.dtype.kind not in "fiu" or answers.shape[:1] != (rows,) or answers.size // rows not in sizes:
        raise InputError(
            f"The teacher gives {answers.dtype} of shape {answers.shape} for {rows} rows. It must "
            f"give {target.outputs} numbers a row."
        )
    if not np.isfinite(answers).all():
        raise InputError(
            "The teacher gives NaN or infinity for a row within the columns' ranges. Give one that answers every row."
        )
    answers = answers.reshape(rows, -1).astype(np.float64)
    if target.classes is None:
        return (answers - target.mean) / target.scale
    are_shares = answers.min() >= 0 and answers.max() <= 1
    if answers.shape[1] == 1:
        first_class = 1 - answers if are_shares else np.zeros_like(answers)
        answers = np.hstack([first_class, answers])
    return answers if are_shares and np.allclose(answers.sum(axis=1), 1, atol=1e-3) else probabilities(answers)
