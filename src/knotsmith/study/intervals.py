"""Paired 95% confidence intervals over seeds."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from knotsmith.core.arrays import Floats

NO_DIFFERENCE = "no difference"


@dataclass(frozen=True)
class Interval:
    estimate: float
    low: float
    high: float
    verdict: str


def paired_difference(
    first: Floats, second: Floats, words: tuple[str, str], *, overlap: float = 0, resolution: float = 0
) -> Interval:
    """Student's interval for the mean of `first - second`. `words` are the verdicts for below and above zero.

    Random splits of one table share rows, so their results are not independent. `overlap`, the ratio of test rows to
    the others, widens the interval to allow for that (Nadeau and Bengio's corrected resampled t-test). Counts can agree
    across seeds by chance, so the spread is taken to be at least their `resolution`.
    """
    gaps = first - second
    half = stdtrit(len(gaps) - 1, 0.975) * max(gaps.std(ddof=1), resolution) * np.sqrt(1 / len(gaps) + overlap)
    low, high = float(gaps.mean() - half), float(gaps.mean() + half)
    return Interval(float(gaps.mean()), low, high, _verdict(low, high, words))


def paired_ratio(first: Floats, second: Floats, words: tuple[str, str], *, allowance: float = 0) -> Interval:
    """The geometric mean of `first / second`, with its interval, widened by `allowance` for an error all share."""
    logs = paired_difference(np.log(first), np.log(second), words)
    estimate, low, high = np.exp([logs.estimate, logs.low - allowance, logs.high + allowance]).tolist()
    return Interval(estimate, low, high, _verdict(low - 1, high - 1, words))


def _verdict(low: float, high: float, words: tuple[str, str]) -> str:
    return words[0] if high < 0 else words[1] if low > 0 else NO_DIFFERENCE
