"""Choosing the range and the format of each value from calibration rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats, Ints
from knotsmith.core.format import Format
from knotsmith.network.model import Curve

# How far the network's outputs move, squared, in each of some rows when one value is replaced there.
Harm = Callable[[Ints, Floats], Floats]

_CLIPPED_SHARES = (0, 0.0005, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1)
_PROBES = 512
_LEAST_BITS = 2
_LEAST_SPREAD = 1e-12  # relative; under this a value counts as constant


def spanning(low: float, high: float, bits: int) -> Format:
    """Unsigned codes from about `low` to about `high`, among which 0 would be exact."""
    if is_constant(low, high):
        return Format(1, False, abs(low), -int(np.sign(low))) if abs(low) > 1e-70 else Format(1, False)
    scale = (high - low) / ((1 << bits) - 1)
    return Format(bits, False, scale, -round(low / scale))


def is_constant(low: float, high: float) -> bool:
    return high - low <= max(_LEAST_SPREAD * max(abs(low), abs(high)), 1e-70)


@dataclass(frozen=True)
class Profile:
    """What clipping one value's outliers, and rounding the rest, does to the outputs' mean squared error."""

    lows: Floats
    highs: Floats
    clipping: Floats  # (lows, highs)
    sensitivity: float  # for each unit of variance that rounding adds

    def harms(self, bits: int) -> Floats:
        steps = (self.highs - self.lows[:, None]) / ((1 << bits) - 1)
        return np.where(steps > 0, self.clipping + self.sensitivity * steps**2 / 12, np.inf)

    def harm(self, bits: int) -> float:
        return 0.0 if self.lows[0] >= self.highs[0] else float(self.harms(bits).min())

    def format(self, bits: int, allowance: float) -> Format:
        """The best range, with the fewest bits that do at most `allowance` more harm than `bits` would."""
        fewest = next(
            width for width in range(_LEAST_BITS, bits + 1) if self.harm(width) <= self.harm(bits) + allowance
        )
        first, second = np.unravel_index(self.harms(fewest).argmin(), self.clipping.shape)
        return spanning(float(self.lows[first]), float(self.highs[second]), fewest)


def profile(values: Floats, low: float, high: float, harm: Harm) -> Profile:
    """Tries ranges within [low, high] that leave out more and more of the values."""
    if is_constant(low, high):
        return Profile(np.array([low]), np.array([low]), np.zeros((1, 1)), 0.0)
    order = np.argsort(values, kind="stable")
    counts = np.unique([int(share * len(values)) for share in _CLIPPED_SHARES])
    lows, highs = values[order[counts]].clip(low, high), values[order[-1 - counts]].clip(low, high)
    probes = np.arange(0, len(values), -(-len(values) // _PROBES))
    nudge = ((highs[-1] - lows[-1]) or (high - low)) / 64
    # One pass through the network serves all the trials: (rows, what the value becomes there).
    trials = [(order[:count], np.full(count, end)) for count, end in zip(counts, lows, strict=True)]
    trials += [(order[::-1][:count], np.full(count, end)) for count, end in zip(counts, highs, strict=True)]
    trials.append((probes, values[probes] + nudge * (-1) ** np.arange(len(probes))))
    rows, replaced = (np.concatenate(parts) for parts in zip(*trials, strict=True))
    totals = np.array([part.sum() for part in np.split(harm(rows, replaced), np.cumsum([*counts, *counts]))])
    below, above = totals[:-1].reshape(2, -1) / len(values)
    return Profile(lows, highs, below[:, None] + above, totals[-1] / len(probes) / nudge**2)


def varying(curve: Curve, low: float, high: float) -> tuple[float, float]:
    """The range less the ends on which the curve is flat, such as ReLU's negative side: saturating does that work."""
    for _ in range(2):
        x = np.linspace(low, high, 4097)
        changes = np.flatnonzero(np.diff(curve(x)))
        if not len(changes):
            return low, low
        low, high = float(x[changes[0]]), float(x[changes[-1] + 1])
    return low, high


def lattice(values: Floats, bits: int) -> Format | None:
    """For values in even steps, such as counts, pixels or flags: a code for each step, if `bits` bits suffice."""
    levels, counts = np.unique(values, return_counts=True)
    # Values seen only once would suggest that there are others between them, yet to be seen.
    if not 2 <= len(levels) <= 1 << bits or np.count_nonzero(counts == 1) > len(values) / 50:
        return None
    spread = levels[-1] - levels[0]
    step = spread / np.rint(spread / np.diff(levels).min())
    if np.abs(levels - np.rint(levels)).max() < 1e-3 * min(step, 1):
        levels, step = np.rint(levels), 1.0  # whole numbers, of which calibration may have missed some
    places = (levels - levels[0]) / step
    if np.abs(places - np.rint(places)).max() > 1e-3 or is_constant(levels[0], levels[-1]):
        return None
    width = round(spread / step).bit_length()
    return Format(width, False, step, round(-levels[0] / step, 4)) if width <= bits else None
