"""Where a corridor may be symmetric. This reads a sample only; a fold then checks every position."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from knotsmith.accuracy.corridor import Corridor
from knotsmith.compiler.operand import roundest
from knotsmith.compiler.reductions.tails import curved_span
from knotsmith.core.arrays import Bools, Floats, Ints

_COARSE_SAMPLES, _FINE_SAMPLES = 256, 2048
_LEAST_MIRRORED = 0.4  # of the curved span; a fold that covers less saves less than it costs
_MOST_PEAKS = 4  # of the correlation, to refine
_MISMATCH = 1 / 8  # of the corridor's height, that rounding a centre may put between the two sides
_FINEST = 8  # parts of a position. Each halving past the first doubles the folded corridor.
_MAX_FINER_BITS = 22  # past this, such a corridor takes too much memory


class Slopes(NamedTuple):
    """Of a ramp with its knee at the centre, in output codes for each position."""

    left: float = 0.0
    right: float = 0.0

    def at(self, distances: Floats | Ints) -> Floats:
        return np.where(distances < 0, self.left, self.right) * distances.astype(np.float64)


LEVEL = Slopes()


def centres(corridor: Corridor, slopes: Slopes = LEVEL) -> Iterator[Fraction]:
    """Positions about which the corridor, less a ramp, seems even or odd. The cheapest to fold at comes first."""
    count = len(corridor.low)
    if count < 8:
        return
    head, tail = sorted(curved_span(corridor, *slopes))
    margin = max((tail - head) // 16, 4)
    span = _CurvedPart(corridor, slopes, max(head - margin, 0), min(tail + margin, count) - 1)
    middle = Fraction(count, 2)
    # The middle needs no adder. But where one side is free or flat, it is a centre that spares the core nothing.
    leads = span.mirrored(middle) >= _LEAST_MIRRORED
    if leads and span.is_symmetric(middle):
        yield middle
    for peak, parity in span.peaks():
        for centre in _rounded(corridor, span.refined(peak, parity)):
            if centre != middle and span.is_symmetric(centre) and span.is_worth_folding(float(centre)):
                yield centre
    if not leads and span.is_symmetric(middle):
        yield middle


class _Estimate(NamedTuple):
    position: float
    tolerance: float  # how far the centre can move at little loss
    doubt: float  # how far from `position` it may truly be
    is_exact: bool  # whether most positions allow just one code


def _rounded(corridor: Corridor, estimate: _Estimate) -> list[Fraction]:
    """The roundest position within the tolerance, then closer ones."""
    # Finer than halves, the two sides interleave. That pays only if a smooth curve has room to pass through both.
    interleaves = not (corridor.direction or estimate.is_exact)
    parts = max(min(_FINEST, 2 << max(_MAX_FINER_BITS - corridor.bits, 0)) * interleaves, 2)
    found = []
    for reach in (estimate.tolerance + estimate.doubt, estimate.tolerance, estimate.tolerance / 4):
        first, last = math.ceil((estimate.position - reach) * parts), math.floor((estimate.position + reach) * parts)
        found += [Fraction(roundest(first, last), parts)] if first <= last else []
    # Last come those that narrow the corridor by up to a half, which the search may still prefer to no fold.
    nearest = Fraction(round(estimate.position * parts), parts)
    found += [nearest] if abs(nearest - estimate.position) <= 4 * estimate.tolerance else []
    found.append(Fraction(round(estimate.position * 2), 2))
    return [centre for centre in dict.fromkeys(found) if 0 < centre < len(corridor.low) - 1]


@dataclass(frozen=True, eq=False)
class _CurvedPart:
    """The positions from `first` to `last`, outside which the corridor follows the slopes."""

    corridor: Corridor
    slopes: Slopes
    first: int
    last: int

    def reach(self, centre: float | Fraction) -> float:
        return float(min(centre - self.first, self.last - centre))

    def mirrored(self, centre: float | Fraction) -> float:
        """The share of the span whose mirror image is in it too."""
        return 2 * self.reach(centre) / (self.last - self.first)

    def ends(self, positions: Floats) -> tuple[Floats, Floats]:
        """The corridor's low and high ends, with straight lines between positions."""
        positions = np.clip(positions, 0, len(self.corridor.low) - 1)
        below, above = np.floor(positions).astype(np.int64), np.ceil(positions).astype(np.int64)
        low, high = (
            ends[below].astype(np.float64) + (ends[above] - ends[below]) * (positions - below)
            for ends in (self.corridor.low, self.corridor.high)
        )
        return low, high

    def heights(self, positions: Floats) -> tuple[Floats, Floats]:
        """The corridor's middle line and its width. Less the mean slope, a ramp is even about its knee."""
        low, high = self.ends(positions)
        return (low + high) / 2 - sum(self.slopes) / 2 * positions, high - low

    def is_symmetric(self, centre: Fraction) -> bool:
        """Whether the two sides agree on a sample, give or take the code that a ramp's rounding or a carry moves."""
        reach = float(min(centre, len(self.corridor.low) - 1 - centre))
        near = max(self.reach(centre), 0)
        distances = np.r_[np.linspace(0, near, _FINE_SAMPLES), np.linspace(0, reach, _COARSE_SAMPLES)]
        distances = np.floor(float(centre) + distances) - float(centre)
        low, high = (ends - self.slopes.at(distances) for ends in self.ends(float(centre) + distances))
        other_low, other_high = (ends - self.slopes.at(-distances) for ends in self.ends(float(centre) - distances))
        is_even = (np.maximum(low, other_low) <= np.minimum(high, other_high) + 1).all()
        return bool(is_even or (low + other_low).max() <= (high + other_high).min() + 2)

    def peaks(self) -> list[tuple[float, int]]:
        """Rough centres, those that mirror most first, each with 1 if it looks even and -1 if odd."""
        stride = (self.last - self.first) // _COARSE_SAMPLES + 1
        positions = np.arange(self.first, self.last + 1, stride, dtype=np.float64)
        y, widths = self.heights(positions)
        sharp = _sharp(widths).astype(np.float64)
        y = (y - np.average(y, weights=sharp)) * sharp
        # Term k of a convolution sums over the pairs of samples that mirror each other about sample k / 2.
        pairs, sums, squares = (np.convolve(values, sharp) for values in (sharp, y, y * y))
        squared_mean = sums * sums / np.maximum(pairs, 1)
        correlation = (np.convolve(y, y) - squared_mean) / np.maximum(squares - squared_mean, 1e-9 * squares + 1e-9)
        strength = np.abs(correlation)
        is_peak = (strength[1:-1] > 0.9) & (strength[1:-1] >= np.maximum(strength[:-2], strength[2:]))
        terms: list[int] = (1 + np.flatnonzero(is_peak)).tolist()
        found = [(self.first + k * stride / 2, int(np.sign(correlation[k]))) for k in terms]
        found = [peak for peak in found if self.is_worth_folding(peak[0])]
        return sorted(found, key=lambda peak: -self.mirrored(peak[0]))[:_MOST_PEAKS]

    def is_worth_folding(self, centre: float) -> bool:
        """Not if little is mirrored, nor if that is straight: every line is odd, and costs a core almost nothing."""
        if self.mirrored(centre) < _LEAST_MIRRORED:
            return False
        reach = min(2 * self.reach(centre), centre, len(self.corridor.low) - 1 - centre)
        distances = np.linspace(-reach, reach, _COARSE_SAMPLES)
        y, widths = self.heights(centre + distances)
        paired = _sharp(np.maximum(widths, widths[::-1]))
        distances, y, widths = distances[paired], y[paired], widths[paired]
        line = np.polyval(np.polyfit(distances, y, 1), distances)
        return bool(np.mean(np.abs(y - line) > widths + 1) > 1 / 16)

    def refined(self, centre: float, parity: int) -> _Estimate:
        """Gauss-Newton steps on the mismatch between the two sides. Averaging finds it to well under a position."""
        reach = self.reach(centre)
        positions = np.unique(np.linspace(centre - reach, centre + reach, _FINE_SAMPLES).round())
        y, widths = self.heights(positions)
        run = max(reach / 32, 1)  # long enough that a slope is not lost in the rounding
        for _ in range(8):
            images = 2 * centre - positions
            (behind, image, ahead), image_widths = self.heights(images + np.array([[-run], [0], [run]]))
            usable = _sharp(np.maximum(widths, image_widths.max(axis=0)))
            # Where a settled value is pinned to one code, the middle line is biased against a side that is not.
            weights = usable * np.where(np.minimum(widths, image_widths[1]) > 0, 1, 1 / 16)
            mismatch, gradient = image - parity * y, (ahead - behind) / run
            steepest = float(np.abs(gradient[usable]).max()) + 1e-9
            if parity < 0:  # the two sides may sum to any constant
                gradient -= np.average(gradient, weights=weights)
            step = np.sum(weights * gradient * mismatch) / (np.sum(weights * gradient**2) + 1e-18)
            centre -= float(np.clip(step, -reach / 8, reach / 8))
        width = float(np.average(widths, weights=weights))
        # Rounding errors are alike along each step of the output, so it is the steps that average them away.
        steps = min(np.abs(np.diff(y[usable])).sum(), len(y)) + 1
        doubt = 1.5 / math.sqrt(steps * np.average(gradient**2, weights=weights) + 1e-18)
        tolerance = _MISMATCH * (width + 1) / steepest
        return _Estimate(centre, min(tolerance, reach / 4), min(doubt, reach / 4), not widths[usable].any())


def _sharp(widths: Floats) -> Bools:
    """Where the corridor says much about the curve: not outside the domain, nor past a clip."""
    return widths <= 4 * np.quantile(widths, 0.25) + 4
