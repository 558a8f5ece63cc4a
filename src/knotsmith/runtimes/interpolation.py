"""The 16-bit lookup of TOSA and TFLite, and the entries that give it the least worst error.

Between entries a and b, at offset r, the output depends only on the sum (128 - r) * a + r * b. A bound on the error
is then a set of inequalities in two integers each, as is the rule that b - a fits 16 bits. Over the statements
"entry i is at most k" these are two-literal clauses, so narrowing the entries' ranges is unit propagation in 2-SAT:
a guess that propagates without a conflict never has to be taken back. That decides each bound exactly, and bisection
finds the least.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from knotsmith.core.arrays import Floats, Ints

STEP, SEGMENTS = 128, 512
LEAST, MOST = -32768, 32767  # of an entry, and of the difference between neighbours
RESOLUTION = 2.0**-20  # ULP: no table beats the one returned by more than this

_RIGHT = np.arange(1.0, STEP)  # the weights of b and a, past the offset 0 where b has none
_LEFT = STEP - _RIGHT


def interpolate(entries: Ints, codes: Ints, *, rounded: bool) -> Ints:
    """Outputs with 7 fraction bits, as TOSA's TABLE gives them, or rounded half up, as TFLite's lookup does."""
    index, offset = np.divmod(codes - LEAST, STEP)
    total = (STEP - offset) * entries[index] + offset * entries[index + 1]
    return (total + STEP // 2) // STEP if rounded else total


def best_entries(
    values: Floats,
    *,
    rounded: bool,
    fixed: Mapping[int, int] | None = None,
    advance: Callable[[], None] = lambda: None,
) -> Ints:
    """`values` has the clipped exact output at each code of one unbroken run, and NaN at the codes that do not matter.

    `fixed` gives the entries that are not free to move, by index. Of the tables that have those and the least worst
    error, this one stays near the function, so that a kink spoils no other place.
    """
    rows = values.reshape(SEGMENTS, STEP)
    ranges = np.repeat([[float(LEAST)], [MOST]], SEGMENTS + 1, axis=1)
    for index, entry in (fixed or {}).items():
        ranges[:, index] = entry
    failed, met = 0.0, np.inf
    while met - failed > RESOLUTION:
        bound = max(4 * failed, 1) if met == np.inf else (failed + met) / 2
        limits = _Limits.within(rows, bound, rounded)
        narrowed = limits.start(ranges)
        if narrowed is not None and limits.can_be_met(narrowed):
            met, ranges = bound, narrowed
        else:
            failed = bound
        advance()
    return _Limits.within(rows, met, rounded).nearest(ranges, _natural_entries(values)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class _Limits:
    """The least and the most that each weighted sum may be, both (segments, step).

    `ranges` is always (2, entries): what each entry may still be. All are whole numbers, exact in floats.
    """

    low: Floats
    high: Floats

    @classmethod
    def within(cls, rows: Floats, bound: float, rounded: bool) -> "_Limits":
        if rounded:
            low, high = STEP * (np.ceil(rows - bound) - 0.5), STEP * (np.floor(rows + bound) + 0.5) - 1
        else:
            low, high = np.ceil(STEP * (rows - bound)), np.floor(STEP * (rows + bound))
        return cls(np.fmax(low, STEP * LEAST), np.fmin(high, STEP * MOST))

    def start(self, ranges: Floats) -> Floats | None:
        least = np.append(np.ceil(self.low[:, 0] / STEP), LEAST)
        most = np.append(np.floor(self.high[:, 0] / STEP), MOST)
        return None if (self.low > self.high).any() else self.narrow(ranges, np.arange(SEGMENTS + 1), least, most)

    def narrow(self, ranges: Floats, which: Ints, least: Floats | float, most: Floats | float) -> Floats | None:
        """The ranges once these entries are confined and all that follows has followed; None on a conflict."""
        low, high = ranges = ranges.copy()
        low[which], high[which] = np.maximum(low[which], least), np.minimum(high[which], most)
        changed = np.zeros(SEGMENTS + 1, bool)
        changed[which] = True
        while (low <= high).all():
            left = np.flatnonzero(changed[:-1] | changed[1:])
            if not len(left):
                return ranges
            widths, floors, ceilings = high - low, self.low[left, 1:], self.high[left, 1:]
            for own, other, own_weight, other_weight, fall, rise in (
                (left + 1, left, _RIGHT, _LEFT, LEAST, MOST),
                (left, left + 1, _LEFT, _RIGHT, -MOST, -LEAST),
            ):
                above = np.ceil(((floors - other_weight * high[other, None]) / own_weight).max(axis=1))
                below = np.floor(((ceilings - other_weight * low[other, None]) / own_weight).min(axis=1))
                low[own] = np.maximum(low[own], np.maximum(above, low[other] + fall))
                high[own] = np.minimum(high[own], np.minimum(below, high[other] + rise))
            changed = high - low != widths
        return None

    def can_be_met(self, ranges: Floats) -> bool:
        """The ends of narrowed ranges, high and low by turns, meet every limit: only a steep segment is in doubt."""
        knots = np.arange(SEGMENTS + 1)
        while True:
            rises = np.diff(ranges[knots % 2, knots])
            steep = np.flatnonzero((rises < LEAST) | (rises > MOST))
            if not len(steep):
                return True
            knot = steep[0] + np.argmax(np.diff(ranges[:, steep[0] : steep[0] + 2], axis=0))
            settled = self._settle(ranges, knot, ranges[:, knot].mean() // 1)
            if settled is None:
                return False
            ranges = settled

    def nearest(self, ranges: Floats, wanted: Floats) -> Floats:
        """Entries within the limits, each in turn as near its wanted value as those before it allow."""
        groups = [np.arange(SEGMENTS + 1)]
        while groups:
            group = groups.pop()
            guess = np.clip(wanted[group], *ranges[:, group])
            if len(group) == 1:
                narrowed = self._settle(ranges, group[0], guess[0])
            else:
                narrowed = self.narrow(ranges, group, guess, guess)
            if narrowed is None:
                assert len(group) > 1, "the limits can be met"
                groups += np.array_split(group, 2)[::-1]
            else:
                ranges = narrowed
        return ranges[0]

    def _settle(self, ranges: Floats, knot: int, wanted: float) -> Floats | None:
        """Fix one entry, as near the wanted value as it can be; None if the limits cannot be met."""
        which = np.array([knot])
        if (fixed := self.narrow(ranges, which, wanted, wanted)) is not None:
            return fixed
        while (low := ranges[0, knot]) < (high := ranges[1, knot]):
            cut = wanted if low < wanted < high else (low + high) // 2
            halves = [(low, cut), (cut + 1, high)][:: 1 if wanted <= cut else -1]
            narrowed = next((r for half in halves if (r := self.narrow(ranges, which, *half)) is not None), None)
            if narrowed is None:
                return None
            ranges = narrowed
        return ranges


def _natural_entries(values: Floats) -> Floats:
    """The function at the knots, moved by half the chords' sag where it bends the same way on both sides."""
    codes = np.flatnonzero(~np.isnan(values))
    known, first, last = values[codes], codes[0], codes[-1]
    # The knots just outside the known codes continue the end slopes, and those beyond them stay level.
    before, after = first % STEP, STEP - last % STEP
    slopes = np.diff(known)[[0, -1]] if len(known) > 1 else (0, 0)
    places = np.r_[first - before, codes, last + after]
    heights = np.r_[known[0] - before * slopes[0], known, known[-1] + after * slopes[1]]
    samples = np.interp(np.arange(0, SEGMENTS * STEP + 1, STEP // 2), places, heights)
    knots = samples[::2]
    sag = np.pad((knots[:-1] + knots[1:]) / 2 - samples[1::2], 1, "edge")
    return np.rint(knots - np.median([sag[:-1], sag[1:], np.zeros_like(knots)], axis=0) / 2)
