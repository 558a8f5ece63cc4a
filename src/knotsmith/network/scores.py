"""How good a compiled network is: against its float model, and on held-out rows."""

from dataclasses import dataclass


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
