"""One seed's view of the data: its validation rows, its scaling, and the encoded arrays that training reads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from knotsmith.core.arrays import Ints
from knotsmith.core.errors import InputError
from knotsmith.training.data.encoding import Encoding, Response
from knotsmith.training.data.split import hold_out

_MAX_VALIDATION_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class LearningSet:
    seed: int
    encoding: Encoding
    target: Response
    inputs: NDArray[np.float32]  # (rows, inputs): the shuffled training rows, then the validation rows
    targets: NDArray[Any]
    training_rows: int

    @classmethod
    def prepare(cls, x: pd.DataFrame, y: pd.Series, *, classify: bool, validation: float, seed: int) -> "LearningSet":
        fraction = min(validation, _MAX_VALIDATION_ROWS / len(y))
        training, held = hold_out(x, y, fraction, np.random.default_rng([seed, 1]), stratify=classify)
        encoding, target = Encoding.learn(x, training), Response.learn(y, training, classify=classify)
        if not encoding.input_names:
            raise InputError("Every column is empty in the training rows. Give a column with values to predict from.")
        rows = np.concatenate([training, held])
        return cls(seed, encoding, target, encoding.encode(x, rows), target.encode(y)[rows], len(training))

    @property
    def input_order(self) -> Ints:
        """The inputs, sorted by their means and first values.

        Training takes them in this order, so that a seed gives the same model whatever the order of the columns.
        """
        head = self.inputs[: min(self.training_rows, 64)]
        return np.lexsort((*head, self.encoding.input_mean.astype(np.float32)))


def equally_long(sets: Sequence[LearningSet]) -> list[LearningSet]:
    """Each cut to the fewest training and validation rows of any: holding copies out whole makes them differ."""
    training = min(data.training_rows for data in sets)
    validation = min(len(data.inputs) - data.training_rows for data in sets)

    def cut(data: LearningSet) -> LearningSet:
        rows = np.r_[:training, data.training_rows : data.training_rows + validation]
        return replace(data, inputs=data.inputs[rows], targets=data.targets[rows], training_rows=training)

    return [data if len(data.inputs) == training + validation else cut(data) for data in sets]
