"""How good a compiled network is: against its float model, and on held-out rows."""

from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats
from knotsmith.network.classes import Classifier


@dataclass(frozen=True)
class Scores:
    """A figure is None where there was no float model, or no test targets, to measure it against."""

    rows: int
    deviation: float | None = None  # the NRMSE of the fixed-point outputs against the float ones
    deviation_in_range: float | None = None  # the same, counting only the errors of rows in which nothing saturates
    saturated: float = 0.0  # the share of the rows in which an input or a neuron saturates
    metric: str | None = None
    float_score: float | None = None
    fixed_score: float | None = None

    def __str__(self) -> str:
        if self.fixed_score is not None:
            label, style = ("NRMSE", ".4f") if self.metric == "nrmse" else ("accuracy", ".2%")
            against = "" if self.float_score is None else f", against {self.float_score:{style}} in float,"
            return f"Test {label} {self.fixed_score:{style}}{against} on {self.rows:,} rows."
        if self.deviation is None:
            return "Not scored, for want of test rows."
        return f"Outputs differ from float by {self.deviation:.2%} of their spread on {self.rows:,} calibration rows."


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Test rows. `targets` are class numbers (rows,) for a classifier, and otherwise values (rows, outputs)."""

    inputs: Floats
    targets: Floats
    classifier: Classifier | None = None

    @property
    def metric(self) -> str:
        return "nrmse" if self.classifier is None else "accuracy"

    def score(self, outputs: Floats) -> float:
        if self.classifier is None:
            return nrmse(outputs, self.targets)
        return float(np.mean(self.classifier.classes(outputs) == self.targets))


def nrmse(outputs: Floats, targets: Floats) -> float:
    """The RMSE over the targets' standard deviation, with every output counting the same."""
    spread = np.where(np.ptp(targets, axis=0) > 0, targets.std(axis=0), 1)
    return float(np.sqrt(np.mean(((outputs - targets) / spread) ** 2)))
