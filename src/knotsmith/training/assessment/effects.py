"""How much each column moves a model's prediction, and in which direction."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.training.data.encoding import Encoding, Feature, Response, probabilities

MAX_INPUTS = 2500  # The work grows with their square.
MAX_CURVES = 8
_CELLS = 100_000_000  # given to the model in all, for the sizes
_BATCH_CELLS = 4_000_000
_POINTS = 21
_MAX_LABELS = 8


@dataclass(frozen=True, eq=False)
class Effect:
    feature: Feature
    size: float  # the prediction's mean change when the column is shuffled: in the target's units, or in probability
    settings: list[Any] | None = None  # values or labels of the column
    predictions: Floats | None = None  # (settings, outputs): the mean, with the column at that setting in every row


def column_effects(
    model: Callable[[NDArray[np.float32]], Floats], encoding: Encoding, target: Response, inputs: NDArray[np.float32]
) -> list[Effect]:
    """The largest first; only the first few have settings. `inputs` are typical encoded rows, in random order."""
    width, features = inputs.shape[1], encoding.features
    if width > MAX_INPUTS:
        return []
    rows = inputs[: int(np.clip(_CELLS // (width * len(features)), 16, 1000))]
    ends = list(accumulate(len(feature.input_names) for feature in features))
    spans = [slice(end - len(feature.input_names), end) for feature, end in zip(features, ends, strict=True)]

    def predictions(changes: Iterator[tuple[slice, Any]], rows: NDArray[np.float32]) -> Iterator[Floats]:
        """For each change to a span of the inputs. Several go into one call, since a call can cost more than a row."""
        while batch := list(islice(changes, max(_BATCH_CELLS // rows.size, 1))):
            changed = np.repeat(rows[None], len(batch), axis=0)
            for block, (span, values) in zip(changed, batch, strict=True):
                block[:, span] = values
            outputs = np.asarray(model(changed.reshape(-1, width)))
            outputs = probabilities(outputs) if target.classes else outputs * target.scale + target.mean
            yield from outputs.reshape(len(batch), len(rows), -1)

    no_change = slice(0), 0
    shuffles = [no_change, *((span, np.roll(rows[:, span], 1, axis=0)) for span in spans)]
    shuffled = predictions(iter(shuffles), rows)
    unchanged = next(shuffled)
    # Probability that one class gains another loses, so the sum over the classes counts it twice.
    sizes = [float(np.abs(each - unchanged).sum(axis=1).mean()) / (2 if target.classes else 1) for each in shuffled]
    order = np.argsort(np.negative(sizes), kind="stable")
    effects = [Effect(features[n], sizes[n]) for n in order]
    for rank, n in enumerate(order[:MAX_CURVES]):
        settings, encoded = _settings(features[n], inputs[:, spans[n]])
        means = [each.mean(axis=0) for each in predictions(((spans[n], value) for value in encoded), rows[:200])]
        effects[rank] = replace(effects[rank], settings=settings, predictions=np.array(means))
    return effects


def _settings(feature: Feature, inputs: NDArray[np.float32]) -> tuple[list[Any], Floats]:
    """Values across the column's usual range, or its commonest labels; and the same, encoded."""
    if feature.categories is not None:
        commonest = np.sort(np.argsort(-inputs.sum(axis=0), kind="stable")[:_MAX_LABELS])
        return [feature.categories[n] for n in commonest], np.eye(len(feature.categories))[commonest]
    standard = np.unique(inputs).astype(np.float64)
    if len(standard) > _POINTS:
        low, high = np.quantile(inputs, [0.01, 0.99]).tolist()
        standard = np.linspace(low, high, _POINTS) if low < high else standard[[0, -1]]
    return (standard * feature.scale + feature.mean).tolist(), standard
