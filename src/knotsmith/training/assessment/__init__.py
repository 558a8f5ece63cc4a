"""How good a model is, in the user's terms. A model here is any function from encoded rows to outputs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from knotsmith.core.arrays import Floats
from knotsmith.training.assessment.baseline import linear_model, rows_for_linear_model
from knotsmith.training.assessment.effects import Effect, column_effects
from knotsmith.training.assessment.measures import measures
from knotsmith.training.data.dataset import Dataset
from knotsmith.training.data.encoding import Encoding, Response


@dataclass(frozen=True, eq=False)
class Assessment:
    target: Response
    scored: str  # "test", or "seen" where there are no test rows
    targets: NDArray[Any]  # of the scored rows, as `Response.encode` gives them
    outputs: Floats
    measures: dict[str, Any]
    linear: dict[str, Any]  # the same measures, for a linear model
    effects: list[Effect]  # the largest first
    class_rows: list[int] | None  # among the rows that it learned from

    def fields(self) -> dict[str, Any]:
        """For a run's record, from which `wording.score_sentences` words it."""
        fields = {"test_rows": 0, f"{self.scored}_rows": len(self.targets)}
        fields |= {f"{self.scored}_{name}": value for name, value in self.measures.items()}
        effects = {effect.feature.name: effect.size for effect in self.effects}
        return fields | {"linear_model": self.linear, "effects": effects, "class_rows": self.class_rows}


def assess(
    model: Callable[[NDArray[np.float32]], Floats],
    encoding: Encoding,
    target: Response,
    learning: Dataset,
    test: Dataset,
) -> Assessment:
    """`model` takes rows as `encoding` gives them, and gives a standardised value, or a logit for each class.

    `learning` must be in random order, as a split leaves it. Without test rows, it is scored in their place.
    """
    answers = target.encode(learning.target)
    sample = slice(rows_for_linear_model(len(encoding.input_names), target.outputs))
    typical = encoding.encode(learning.features, sample)
    linear = linear_model(typical, answers[sample], target)
    if len(test.target):
        scored, inputs, targets = "test", encoding.encode(test.features), target.encode(test.target)
    else:
        scored, inputs, targets = "seen", typical, answers[sample]
    outputs = np.asarray(model(inputs))
    return Assessment(
        target=target,
        scored=scored,
        targets=targets,
        outputs=outputs,
        measures=measures(target, outputs, targets),
        linear=measures(target, linear(inputs), targets),
        effects=column_effects(model, encoding, target, typical),
        class_rows=None if target.classes is None else np.bincount(answers, minlength=target.outputs).tolist(),
    )
